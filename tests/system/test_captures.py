"""Traffic recorded from other RoCEv2 stacks crosses the switch on pcap ports, and stays intact."""
import os
from collections import Counter
from pathlib import Path

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

from harness.frames import ROCE_PORT, read_capture
from harness.topology import TOR_MACS
from system.judges import assert_icrcs_are_valid
from system.pcap_ports import PcapPorts

pytestmark = pytest.mark.patient

TEST_DATA = os.environ.get("SPINDRIFT_TEST_DATA")
CAPTURES = sorted(Path(TEST_DATA).glob("captures/*/*.pcap")) if TEST_DATA else []
EVERY_CAPTURE = pytest.mark.parametrize("capture", CAPTURES or [None], ids=lambda path: path and path.stem)
MAC_CONTROL = 0x8808


def is_roce(frame):
    packet = Ether(frame)
    return UDP in packet and packet[UDP].dport == ROCE_PORT


def roce_in(frames):
    return [frame for frame in frames if is_roce(frame)]


def last_frame(port_number):
    """Follows a capture into a port. Once it has come out of the other, the capture has too."""
    return bytes(Ether(src=f"02:00:00:00:ee:0{port_number}", dst="ff:ff:ff:ff:ff:ff", type=0x88B5) / bytes(46))


def split_by_source(frames):
    """The host that takes part in most of the RoCE traffic goes on one port, and all others on the second."""
    stations = Counter(mac for frame in roce_in(frames) or frames for mac in (frame[6:12], frame[:6]))
    (busiest, _), = stations.most_common(1)
    return [[frame for frame in frames if (frame[6:12] == busiest) == first] for first in (True, False)]


def with_distinct_macs(frame):
    """No bridge forwards a frame that is addressed to its own sender, as those of one synthetic capture are."""
    return b"\x02" + frame[1:] if frame[:6] == frame[6:12] else frame


@EVERY_CAPTURE
def test_bridged_capture_is_unchanged(lab, test_data, capture):
    left, right = split_by_source([with_distinct_macs(frame) for frame in read_capture(capture)])
    ports = PcapPorts(lab, left=[*left, last_frame(0)], right=[*right, last_frame(1)])

    switch = ports.play({"switch.mac": TOR_MACS[0]},
                        until=lambda: last_frame(0) in ports.sent("right") and last_frame(1) in ports.sent("left"))

    assert switch.summary["switch"]["rx_packets"] == len(left) + len(right) + 2
    for played, sent in ((left, ports.sent("right")), (right, ports.sent("left"))):
        assert roce_in(sent) == roce_in(played)
        assert set(sent) <= {*played, last_frame(0), last_frame(1)}
        assert MAC_CONTROL not in {Ether(frame).type for frame in sent}, "pause frames end at the link"


def test_routed_captures_keep_their_icrcs(lab, test_data):
    datagrams = [packet[IP] if IP in packet else packet[IPv6]
                 for capture in CAPTURES for packet in map(Ether, roce_in(read_capture(capture)))]
    routable = [datagram for datagram in datagrams if not datagram.src.startswith("fe80:")]
    assert len(routable) > 1000
    ports = PcapPorts(lab, up0=[Ether(src=TOR_MACS[1], dst=TOR_MACS[0]) / datagram for datagram in routable], up1=[])
    settings = {"switch.mac": TOR_MACS[0]}
    for port in ("up0", "up1"):
        settings |= {f"port.{port}.role": "fabric", f"port.{port}.peer_mac": TOR_MACS[1]}
    for name, prefix in (("v4", "0.0.0.0/0"), ("v6", "::/0")):
        settings |= {f"route.{name}.prefix": prefix, f"route.{name}.ports": ["up1"]}

    ports.play(settings, until=lambda: len(ports.sent("up1")) >= len(routable))

    expected = Counter(bytes(Ether(src=TOR_MACS[0], dst=TOR_MACS[1]) / one_hop_later(each)) for each in routable)
    assert Counter(ports.sent("up1")) == expected  # priorities may overtake each other
    assert_icrcs_are_valid(lab, test_data, ports.capture("up1"))


def one_hop_later(datagram):
    later = datagram.copy()
    if later.version == 4:
        later.ttl -= 1
        del later.chksum
    else:
        later.hlim -= 1
    return later
