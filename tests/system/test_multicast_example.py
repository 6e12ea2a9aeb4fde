"""examples/multicast.c runs as docs/explanations/cepheus.md says."""
import pytest

from harness import SPINDRIFT
from harness.examples import EXAMPLES, MULTICAST_PACKETS, MULTICAST_RECEIVED, build_example
from harness.scenario import Run

GROUP = "198.19.0.1"
LOSS = ("--set", "fault.f.kind=loss", "--set", "fault.f.to=host3", "--set", "fault.f.probability=0.01")


@pytest.mark.parametrize("faults", [(), LOSS], ids=["lossless", "lossy"])
def test_a_plain_verbs_program_multicasts(lab, faults):
    program = build_example("multicast", lab.folder)
    fabric = Run(lab, EXAMPLES / "multicast.toml", "--clock", "live", *faults)
    fabric.process.wait_until((lab.folder / "run/multicast/host3.verbs").exists, "its hosts took programs")

    def member(host, role):
        return lab.start(SPINDRIFT, "exec", "--rnic", f"multicast/host{host}", "--qpn", "100", "--",
                         program, role, GROUP)

    receivers = [member(host, "receive") for host in (1, 2, 3)]
    for receiver in receivers:
        receiver.wait_for_output(f"QP 100 has joined {GROUP}")
    assert member(0, "send").wait() == 0
    for receiver in receivers:
        assert receiver.wait() == 0 and MULTICAST_RECEIVED in receiver.stdout

    fabric.process.stop()
    rnic = fabric.finish().summary["rnic"]
    assert rnic["data_packets"] - rnic["retransmitted_packets"] == MULTICAST_PACKETS
    if faults:
        assert rnic["naks_received"] > 0 and rnic["retransmitted_packets"] > 0
