"""A bad config or command line is explained, and exits 2 before any port is touched."""
import tomllib

import pytest

from harness import RNIC, ROOT, SWITCH

SWITCH_CONFIG = """\
[switch]
mac = "02:00:00:00:01:00"
gateway = "198.18.0.1/24"

[port.host0]
device = "net_pcap0,tx_pcap=touched.pcap"
rate = "100Gbps"

[port.up0]
role = "fabric"
device = "net_null0,no-rx=1"
peer_mac = "02:00:00:00:02:00"

[route.default]
prefix = "0.0.0.0/0"
ports = ["up0"]

[fault.flaky]
kind = "loss"
port = "host0"
probability = 0.01
"""

RNIC_CONFIG = """\
[port.eth0]
device = "net_pcap0,tx_pcap=touched.pcap"
address = "198.18.0.10/24"

[rnic]
path_mtu = 4096

[workload.bulk]
kind = "stream"
to = "198.18.0.11"
op = "write"
size = "1MiB"
count = 10
"""

CONFIGS = {SWITCH: SWITCH_CONFIG, RNIC: RNIC_CONFIG}
BOTH_PROGRAMS = pytest.mark.parametrize("program", [SWITCH, RNIC], ids=["switch", "rnic"])

# The program, a good line, the bad line that replaces it, and what the message must mention.
MISTAKES = [
    (SWITCH, 'gateway = "198.18.0.1/24"', 'gatway = "198.18.0.1/24"', ["switch.gatway", "gateway"]),
    (SWITCH, '[fault.flaky]', '[fualt.flaky]', ["fualt", "fault"]),
    (SWITCH, 'mac = "02:00:00:00:01:00"', 'mac = "02:00:00:00:01"', ["switch.mac", "MAC"]),
    (SWITCH, 'gateway = "198.18.0.1/24"', 'gateway = "198.18.0.1/33"', ["switch.gateway", "expected"]),
    (SWITCH, 'rate = "100Gbps"', 'rate = "100G"', ["port.host0.rate", "Gbps"]),
    (SWITCH, 'rate = "100Gbps"', 'rate = "100Gbps', []),
    (SWITCH, 'rate = "100Gbps"', 'vlan = 5000', ["port.host0.vlan", "4094"]),
    (SWITCH, 'role = "fabric"', 'role = "spine"', ["port.up0.role", "host", "fabric"]),
    (SWITCH, 'ports = ["up0"]', 'ports = ["up1"]', ["route.default.ports", "up1"]),
    (SWITCH, 'port = "host0"', 'port = "host9"', ["fault.flaky.port", "host9"]),
    (SWITCH, 'probability = 0.01', 'probability = 1.5', ["fault.flaky.probability", "expected"]),
    (RNIC, 'path_mtu = 4096', 'pathmtu = 4096', ["rnic.pathmtu", "path_mtu"]),
    (RNIC, 'path_mtu = 4096', 'path_mtu = 1500', ["rnic.path_mtu", "256", "4096"]),
    (RNIC, 'to = "198.18.0.11"', 'to = "198.18.0.256"', ["workload.bulk.to", "address"]),
    (RNIC, 'op = "write"', 'op = "wrte"', ["workload.bulk.op", "write", "send", "read"]),
    (RNIC, 'size = "1MiB"', 'size = "1M"', ["workload.bulk.size", "MiB"]),
    (RNIC, 'size = "1MiB"', 'size = "3GiB"', ["workload.bulk.size", "GiB"]),
    (RNIC, 'count = 10', 'count = "many"', ["workload.bulk.count", "expected"]),
    (RNIC, 'count = 10', 'count = -1', ["workload.bulk.count", "expected"]),
]


def refusal(lab, *command):
    process = lab.run(*command, status=2)
    assert process.stdout == ""
    assert not (lab.folder / "touched.pcap").exists()
    return process.stderr


@pytest.mark.parametrize("program, good, bad, mentions", MISTAKES, ids=[mistake[2] for mistake in MISTAKES])
def test_mistake_is_named_with_its_file_and_line(lab, program, good, bad, mentions):
    lines = CONFIGS[program].splitlines()
    index = lines.index(good)
    lab.write("node.toml", "\n".join([*lines[:index], bad, *lines[index + 1:]]))

    message = refusal(lab, program, "--config", "node.toml")

    for mention in (f"node.toml:{index + 1}", *mentions):
        assert mention in message


@BOTH_PROGRAMS
def test_missing_key_is_named(lab, program):
    lab.write("node.toml", CONFIGS[program].replace('device = "net_pcap0,tx_pcap=touched.pcap"', ""))
    message = refusal(lab, program, "--config", "node.toml")
    assert "node.toml" in message and "device" in message


@BOTH_PROGRAMS
@pytest.mark.parametrize("arguments, mention", [
    ([], "--config"),
    (["--config", "absent.toml"], "absent.toml"),
    (["--config", "."], "."),
    (["--config", "node.toml", "--frobnicate"], "--frobnicate"),
    (["--config", "node.toml", "--duration", "soon"], "duration"),
    (["--config", "node.toml", "--set", "no_equals_sign"], "no_equals_sign"),
    (["--config", "node.toml", "--set", "dpdk.lcore=[0]"], "lcores"),
], ids=lambda value: " ".join(value) if isinstance(value, list) else "")
def test_bad_command_line(lab, program, arguments, mention):
    lab.write("node.toml", CONFIGS[program])
    assert mention in refusal(lab, program, *arguments)


@BOTH_PROGRAMS
def test_help_lists_every_flag(lab, program):
    text = lab.run(program, "--help").stdout
    for flag in ("--config", "--set", "--check", "--duration", "--out"):
        assert flag in text


@BOTH_PROGRAMS
def test_check_shows_what_set_changed_and_runs_nothing(lab, program):
    lab.write("node.toml", CONFIGS[program])

    effective = lab.run(program, "--config", "node.toml", "--check", "--set", "name=renamed").stdout

    assert tomllib.loads(effective)["name"] == "renamed"
    assert not (lab.folder / "touched.pcap").exists() and not (lab.folder / "out").exists()
    lab.write("effective.toml", effective)
    assert lab.run(program, "--config", "effective.toml", "--check").stdout == effective


@pytest.mark.parametrize("config", sorted((ROOT / "configs").glob("*.toml")), ids=lambda path: path.name)
def test_every_example_is_valid(lab, config):
    program = SWITCH if "switch" in tomllib.loads(config.read_text()) else RNIC
    clock = "virtual" if config.stem.endswith("-replay") else "live"
    warnings = lab.run(program, "--config", config, "--clock", clock, "--check").stderr.splitlines()

    # Someone may be running an example, and this machine may lack its CPUs.
    of_this_host = ("warning: dpdk.lcores: CPU ", ": the socket /tmp/spindrift-")
    assert [line for line in warnings if not any(text in line for text in of_this_host)] == []
