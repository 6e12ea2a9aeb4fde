"""tshark and an independent ICRC checker accept what Spindrift sends."""
import pytest

from harness import BUILD, RNIC, SWITCH
from harness.frames import read_capture
from harness.namespace import Namespace
from harness.topology import SUBNETS, host, stream, tor
from system.judges import assert_icrcs_are_valid, assert_tshark_accepts, dissect
from system.rack import PATIENT, assert_delivered

# SEND (0-5), WRITE (6-11), READ and its responses (12-16), ACK, atomic ACK, compare-swap and fetch-add (17-20).
RC_OPCODES = set(range(21))
UD_SEND_ONLY, CNP = 0x64, 0x81
ACK, RNR_NAK, NAK = 0, 1, 3
CM_REQ, CM_REP, CM_RTU, CM_DREQ = 0x10, 0x13, 0x14, 0x15
IP_LAYERS = pytest.mark.parametrize("layer", ["ip", "ipv6"])


def values(lab, capture, display_filter, field):
    return {int(value, 0) for value, in dissect(lab, capture, f"({display_filter}) && {field}", field)}


@pytest.fixture
def every_opcode(lab):
    lab.run(BUILD / "tests/write_opcode_capture", "opcodes.pcap")
    return lab.folder / "opcodes.pcap"


@IP_LAYERS
def test_the_engines_send_every_opcode(lab, every_opcode, layer):
    assert values(lab, every_opcode, layer, "infiniband.bth.opcode") == RC_OPCODES | {UD_SEND_ONLY, CNP}
    assert values(lab, every_opcode, layer, "infiniband.aeth.syndrome.opcode") == {ACK, RNR_NAK, NAK}
    assert values(lab, every_opcode, layer, "infiniband.mad.attributeid") >= {CM_REQ, CM_REP, CM_RTU}


def test_tshark_accepts_every_opcode(lab, every_opcode):
    assert_tshark_accepts(lab, every_opcode)
    assert values(lab, every_opcode, "macc", "macc.opcode") == {0x0101}  # priority flow control


def test_every_opcode_has_a_valid_icrc(lab, test_data, every_opcode):
    assert_icrcs_are_valid(lab, test_data, every_opcode)


@pytest.fixture(params=[4, 6], ids=["ipv4", "ipv6"])
def conversation(request, lab):
    """All that crosses host0's link while three daemons, on af_packet ports, write, send and read."""
    version, capture = request.param, lab.folder / "link.pcap"
    subnet, (tor0, host0, host1) = SUBNETS[version][0], (Namespace(lab) for _ in range(3))
    tor0.add_veth("port0", "eth0", host0)
    tor0.add_veth("port1", "eth0", host1)
    dumpcap = lab.start(*host0.enter, "dumpcap", "-q", "-P", "-i", "eth0", "-w", capture)
    dumpcap.wait_for_output("File: ")

    def device(n, interface):
        return f"net_af_packet{n},iface={interface},qdisc_bypass=0"  # frames that bypass it are not captured

    lab.daemon([*tor0.enter, SWITCH], "tor0", tor(0, version, device(0, "port0"), device(1, "port1")))
    lab.daemon([*host1.enter, RNIC], "host1", host(device(0, "eth0"), subnet, 11))
    workloads = stream(subnet.host(11), op="write", count=3, size=3001)
    for op in ("send", "read"):
        workloads |= stream(subnet.host(11), op, op=op, count=3, size=3001)
    sender = lab.daemon([*host0.enter, RNIC], "host0", host(device(0, "eth0"), subnet, 10) | PATIENT | workloads)
    assert_delivered(sender, 3, 3001)

    # dumpcap writes in batches, so it is stopped only once it has caught up.
    frames = int(host0.run("awk '/eth0:/ { print $3 + $11 }' /proc/net/dev").stdout)
    dumpcap.wait_until(lambda: len(read_capture(capture)) >= frames, "the capture to be written")
    dumpcap.stop()
    return capture


@pytest.mark.root
def test_what_the_daemons_send_is_accepted(lab, test_data, conversation):
    first_middle_last = {0, 1, 2} | {6, 7, 8} | {13, 14, 15}
    assert values(lab, conversation, "udp", "infiniband.bth.opcode") >= first_middle_last | {12, 17, UD_SEND_ONLY}
    assert values(lab, conversation, "udp", "infiniband.mad.attributeid") >= {CM_REQ, CM_REP, CM_RTU, CM_DREQ}
    assert_tshark_accepts(lab, conversation)
    assert_icrcs_are_valid(lab, test_data, conversation)
