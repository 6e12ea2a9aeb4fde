"""Outside opinions on a capture: tshark's, and that of the ICRC checker in the test data."""
import sys
from pathlib import Path

from harness.lab import Lab

# These guess from a payload's bytes that it is theirs, and then call it malformed. Workloads send random bytes.
PAYLOAD_GUESSERS = ("rpcordma", "fcoib", "infiniband.eoib", "infiniband_sdp", "iser", "lnet", "nvme-rdma",
                    "smb_direct", "smc")
TSHARK = ("tshark", "-n", *(word for name in PAYLOAD_GUESSERS for word in ("--disable-protocol", name)),
          "-o", "ip.check_checksum:TRUE", "-o", "udp.ignore_ipv6_zero_checksum:TRUE")


def dissect(lab: Lab, capture: Path, display_filter: str, *fields: str) -> list[list[str]]:
    columns = (word for field in fields for word in ("-e", field))
    tshark = lab.run(*TSHARK, "-r", capture, "-Y", display_filter, "-T", "fields", *columns)
    return [line.split("\t") for line in tshark.stdout.splitlines()]


def assert_tshark_accepts(lab: Lab, capture: Path) -> None:
    faulty = "_ws.malformed || _ws.expert.severity >= warning || (udp.dstport == 4791 && !infiniband.bth)"
    assert dissect(lab, capture, faulty, "frame.number", "_ws.col.Info", "_ws.expert.message") == []


def assert_icrcs_are_valid(lab: Lab, test_data: Path, *captures: Path) -> None:
    lab.run(sys.executable, test_data / "tools/icrc.py", *captures)
