"""Receipts, telemetry and trimmed packets have the bytes that docs/reference/wire-formats.md gives."""
from harness.frames import read_capture
from harness.scenario import ULTRA_ETHERNET, leaf_spine, star, table, workload
from system.judges import assert_icrcs_are_valid
from system.transports import finish

WRITE_MIDDLE, ACK, RECEIPT, TRIMMED = 0x07, 0x11, 0xc0, 0xc1
WANTS_RECEIPT, HAS_TELEMETRY, MAY_TRIM, IS_RESEND = 0x04, 0x08, 0x10, 0x20
WAS_TRIMMED, AT_LAST_HOP = 8, 16
ONE_FLOW = leaf_spine(2, 2, 1) | workload("stream", from_=1, to=0, size="256KiB", count=1, verify=False)
INCAST = star(5) | ULTRA_ETHERNET | workload("incast", to=0, size="256KiB")


class Packet:
    def __init__(self, frame):
        self.length, self.dscp, self.source_port = len(frame), frame[15] >> 2, frame[34:36]
        self.opcode, self.bits, self.psn = frame[42], frame[50] & 0x3c, int.from_bytes(frame[51:54], "big")
        self.body = frame[54:-4]


def last_hop(lab, scenario):
    """Its packets by opcode, and the file."""
    file = finish(lab, scenario | table("capture.c", from_="leaf0", to="host0")).folder / "c.pcap"
    packets = {}
    for packet in map(Packet, read_capture(file)):
        packets.setdefault(packet.opcode, []).append(packet)
    return packets, file


def test_dcqcn_adds_nothing(lab):
    packets, _ = last_hop(lab, ONE_FLOW)

    assert RECEIPT not in packets
    assert {(each.length, each.bits) for each in packets[WRITE_MIDDLE]} == {(1024 + 58, 0)}


def test_each_packet_has_a_receipt_and_every_sixteenth_an_ack(lab):
    packets, _ = last_hop(lab, ONE_FLOW | {"rnic.congestion_control": "swift"})

    assert {(each.length, each.bits) for each in packets[WRITE_MIDDLE]} == {(1024 + 58, WANTS_RECEIPT)}
    assert [each.psn for each in packets[RECEIPT]] == list(range(256))
    assert {(each.length, each.dscp, each.body[0]) for each in packets[RECEIPT]} == {(66, 48, 0)}
    assert [int.from_bytes(each.body[4:8], "big") for each in packets[RECEIPT]] == list(range(1, 257))
    assert len(packets[ACK]) == 16


def test_three_switches_write_telemetry_and_the_receipt_returns_it(lab):
    packets, _ = last_hop(lab, ONE_FLOW | {"rnic.congestion_control": "hpcc"})

    receipts = {each.psn: each for each in packets[RECEIPT]}
    assert len(packets[WRITE_MIDDLE]) == 254
    for packet in packets[WRITE_MIDDLE]:
        telemetry = packet.body[:44]
        assert (packet.length, packet.bits) == (1024 + 58 + 44, WANTS_RECEIPT | HAS_TELEMETRY)
        assert (telemetry[:2], telemetry[3] & 7) == (b"ST", 3)
        assert [any(telemetry[at:at + 8]) for at in range(4, 44, 8)] == [True] * 3 + [False] * 2
        assert receipts[packet.psn].body[8:] == telemetry


def test_a_trimmed_packet_is_a_header_and_is_sent_again(lab):
    packets, _ = last_hop(lab, INCAST)

    assert {(each.length, each.dscp, each.body[0] & ~2) for each in packets[TRIMMED]} == {
        (66, 48, WAS_TRIMMED | AT_LAST_HOP)}
    assert sum(each.body[0] & WAS_TRIMMED > 0 for each in packets[RECEIPT]) == len(packets[TRIMMED])
    assert {each.bits for each in packets[WRITE_MIDDLE]} == {WANTS_RECEIPT | MAY_TRIM,
                                                             WANTS_RECEIPT | MAY_TRIM | IS_RESEND}


def test_oblivious_spraying_uses_each_source_port_once_in_a_cycle(lab):
    packets, _ = last_hop(lab, ONE_FLOW | {"rnic.entropy": "oblivious", "rnic.oblivious.values": 16})

    ports = {each.psn: each.source_port for each in packets[WRITE_MIDDLE]}
    assert len({ports[psn] for psn in range(16, 32)}) == len(set(ports.values())) == 16
    assert all(each.source_port == ports[each.psn] for each in packets[RECEIPT] if each.psn in ports)


def test_what_switches_rewrite_has_a_valid_icrc(lab, test_data):
    for scenario in (ONE_FLOW | {"rnic.congestion_control": "hpcc"}, INCAST):
        assert_icrcs_are_valid(lab, test_data, last_hop(lab, scenario)[1])
