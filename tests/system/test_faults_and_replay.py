"""Faults and captures on a daemon's ports, and daemons under the virtual clock."""
import struct
from contextlib import closing

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapReader

from harness.frames import read_capture, roce_frame
from harness.scenario import table
from system.rack import Rack

VIRTUAL = ("--clock", "virtual")
EPOCH = 1_700_000_000 * 10**9
RECEIVER = "02:00:00:00:00:0b"


def frame(psn, sender=1):
    """976 bytes, which take 1 us at 8 Gb/s."""
    return roce_frame(f"02:00:00:00:00:0{sender}", RECEIVER, "198.18.0.10", "198.18.0.11", psn=psn, payload=bytes(918))


def pcap(timed_frames, tick=1, link_type=1):
    """Times are nanoseconds from EPOCH. A tick of 1000 gives a microsecond file."""
    data = struct.pack("<IHHiIII", 0xA1B23C4D if tick == 1 else 0xA1B2C3D4, 2, 4, 0, 0, 65535, link_type)
    for time, content in timed_frames:
        seconds, rest = divmod(EPOCH + time, 10**9)
        data += struct.pack("<IIII", seconds, rest // tick, len(content), len(content)) + content
    return data


def pcapng(timed_frames):
    def block(kind, body):
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    data = block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1)) + block(1, struct.pack("<HHI", 1, 0, 65535))
    for time, content in timed_frames:
        high, low = divmod((EPOCH + time) // 1000, 1 << 32)
        data += block(6, struct.pack("<5I", 0, high, low, len(content), len(content)) + content)
    return data


def timeline(path):
    """Each frame's time from EPOCH, and its PSN."""
    with closing(RawPcapReader(str(path))) as reader:
        assert reader.nano
        return [(meta.sec * 10**9 + meta.usec - EPOCH, Ether(content)[BTH].psn) for content, meta in reader]


def replay(lab, settings={}, **inputs):
    """Starts a switch that floods its inputs to the port "out"."""
    for port, data in inputs.items():
        (lab.folder / f"{port}.pcap").write_bytes(data)
    ports = {f"port.{port}.replay": f"{port}.pcap" for port in inputs}
    return lab.switch("tor0", ports | table("port.out", record="out.pcap", rate="8Gbps") | settings, *VIRTUAL)


def test_inputs_merge_by_time_and_the_output_repeats(lab):
    inputs = {"a": pcap([(5, frame(1)), (86_400 * 10**9 + 7, frame(5))]),
              "b": pcap([(0, frame(0, 2)), (9000, frame(3, 2))], tick=1000),
              "c": pcapng([(4000, frame(2, 3)), (9000, frame(4, 3))])}
    runs = []
    for _ in range(2):
        summary = replay(lab, **inputs).finish()
        runs.append((summary, (lab.folder / "out.pcap").read_bytes()))
    assert runs[0] == runs[1]
    assert summary["clock"] == "virtual"
    assert timeline(lab.folder / "out.pcap") == [(0, 0), (1000, 1), (4000, 2), (9000, 3), (10_000, 4),
                                                 (86_400 * 10**9 + 7, 5)]


@pytest.mark.parametrize("fault, expected, lost", [
    ({"kind": "drop", "psn": 1}, [(0, 0), (4, 2), (6, 3)], 1),
    ({"kind": "down", "at": "1us", "until": "5us"}, [(0, 0), (6, 3)], 2),
    ({"kind": "rate", "rate": "1Gbps", "at": "1us", "until": "9us"}, [(0, 0), (2, 1), (10, 2), (11, 3)], 0),
    ({"kind": "delay", "by": "1ms", "match": "data", "until": "1us"}, [(2, 1), (4, 2), (6, 3), (1000, 0)], 0),
], ids=["drop", "down", "rate", "delay"])
def test_fault_on_a_replayed_port(lab, fault, expected, lost):
    switch = replay(lab, table("fault.f", port="out", **fault) | {"capture.tap.port": "out"},
                    a=pcap([(2000 * psn, frame(psn)) for psn in range(4)]))
    assert switch.finish()["switch"]["drops"]["fault"] == lost
    assert timeline(lab.folder / "out.pcap") == [(1000 * time, psn) for time, psn in expected]
    assert timeline(lab.folder / "out/tor0/tap.pcap") == timeline(lab.folder / "out.pcap")


GOOD = pcap([(0, frame(0)), (10, frame(1))])


@pytest.mark.parametrize("data, settings, message", [
    (pcap([], link_type=113), {}, "expected the link type Ethernet"),
    (GOOD[:-5], {}, "frame 2: truncated"),
    (pcap([(10, frame(0)), (3, frame(1))]), {}, "frame 2: its time goes back by 7 ns"),
    (b"not a capture at all, only some text", {}, "as pcap or pcapng"),
    (GOOD, {"port.out.record": "./a.pcap"}, "would erase it"),
    (GOOD, {"port.b.device": "net_null0"}, "drives no device"),
    (GOOD, {'capture."../up".port': "a"}, 'cannot have a "/"'),
], ids=["link type", "truncated", "backwards", "text", "erase", "device", "escape"])
def test_bad_replay_is_refused_before_anything_is_written(lab, data, settings, message):
    switch = replay(lab, settings, a=data)
    assert switch.wait() == 2
    assert message in switch.transcript()
    assert (lab.folder / "a.pcap").read_bytes() == data
    assert not (lab.folder / "out.pcap").exists()


def test_replay_needs_the_virtual_clock(lab):
    switch = lab.switch("tor0", {"port.a.replay": "a.pcap"})
    assert switch.wait() == 2
    assert "needs --clock virtual" in switch.transcript()


def test_full_disk_fails_the_run(lab):
    switch = replay(lab, {"port.out.record": "/dev/full"}, a=GOOD)
    assert switch.wait() == 1
    assert "No space left" in switch.transcript()


def test_rnic_that_is_never_answered_gives_up_in_virtual_time(lab):
    settings = (table("port.eth0", record="out.pcap", address="198.18.0.10/24")
                | table("workload.bulk", kind="stream", to="198.18.0.11", count=1))
    summary = lab.rnic("host0", settings | {"rnic.connect_timeout": "200s"}, *VIRTUAL).finish(status=1)
    assert summary["elapsed_us"] >= 200e6
    assert Ether(read_capture(lab.folder / "out.pcap")[0]).pdst == "198.18.0.11"


def test_live_transfer_survives_faults_and_is_captured(lab):
    rack = Rack(lab)
    faults = (table("fault.bad", kind="corrupt", port="host1", probability=0.01, match="data")
              | table("fault.twice", kind="duplicate", port="host0", probability=0.1, match="ack")
              | table("fault.late", kind="delay", port="host0", direction="in", by="20us", probability=0.01)
              | table("fault.third", kind="drop", port="host1", nth=3))
    switch = rack.start_switch(faults | {"capture.last_hop.port": "host1"})
    receiver = rack.start_receiver()
    switch.wait_for_output("port host1: link up")  # or the first ARP request is dropped
    rack.transfer(count=4, settings={"rnic.ack_timeout": "20ms"})
    received = receiver.shut_down()["rnic"]
    summary = switch.shut_down()

    assert received["icrc_errors"] > 0
    assert switch.drops == {"fault": 1}
    port = summary["nodes"]["tor0"]["ports"]["host1"]
    with closing(RawPcapReader(str(lab.folder / "out/tor0/last_hop.pcap"))) as reader:
        times = [(meta.sec, meta.usec) for _, meta in reader]
    assert times == sorted(times)
    assert len(times) == port["rx_packets"] + port["tx_packets"] - 1
