"""A malformed frame is dropped and counted by its reason, and the frames behind it are served."""
from scapy.layers.inet import ICMP, IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP, Ether

from harness.frames import ROCE_PORT, roce_frame
from harness.topology import TOR_MACS
from system.judges import assert_tshark_accepts
from system.pcap_ports import PcapPorts

SENDER_MAC, RNIC_MAC = "02:00:00:00:00:10", "02:00:00:00:00:11"
SENDER, RNIC_ADDRESS, FAR_HOST = "198.18.0.10", "198.18.0.11", "198.18.1.10"


def malformed_frames(mac, address):
    """By reason. Each has a different number of frames, so that two swapped counters would show."""
    good = roce_frame(SENDER_MAC, mac, SENDER, address)
    ethernet = Ether(src=SENDER_MAC, dst=mac)
    ip, udp = {"src": SENDER, "dst": address}, UDP(sport=0xC000, dport=ROCE_PORT, chksum=0)
    rdma_write_only = b"\x0a"
    return {
        "truncated": [good[:10], good[:30], good[:-1], ethernet / IPv6(src="2001:db8::10", dst="2001:db8::1", plen=99)],
        "bad_roce_header": [ethernet / IP(**ip) / udp / bytes(11),
                            ethernet / IP(**ip) / udp / (rdma_write_only + bytes(19)),  # no room for its RETH
                            ethernet / IP(**ip) / UDP(dport=ROCE_PORT, len=200, chksum=0) / bytes(32)],
        "bad_ip_header": [ethernet / IP(**ip, version=5) / udp / bytes(32), ethernet / IP(**ip, ihl=4) / bytes(40)],
        "bad_ip_checksum": [ethernet / IP(**ip, chksum=0x1234) / udp / bytes(32)],
    }


def flatten(by_reason):
    return [frame for frames in by_reason.values() for frame in frames]


def counts(by_reason):
    return {reason: len(frames) for reason, frames in by_reason.items()}


def test_switch(lab):
    ethernet = Ether(src=SENDER_MAC, dst=TOR_MACS[0])
    bad = malformed_frames(TOR_MACS[0], FAR_HOST) | {
        "no_route": [ethernet / IP(src=SENDER, dst="192.0.2.1") / UDP(dport=9)] * 5,
        "ttl_expired": [ethernet / IP(src=SENDER, dst=FAR_HOST, ttl=1) / UDP(dport=9)] * 6,
    }
    good = roce_frame(SENDER_MAC, TOR_MACS[0], SENDER, FAR_HOST)
    arp = Ether(src=SENDER_MAC, dst="ff:ff:ff:ff:ff:ff") / ARP(hwsrc=SENDER_MAC, psrc=SENDER, pdst="198.18.0.1")
    ports = PcapPorts(lab, host0=[arp, *flatten(bad), good], up0=[])

    switch = ports.play({"switch.mac": TOR_MACS[0], "switch.gateway": "198.18.0.1/24",
                         "port.up0.role": "fabric", "port.up0.peer_mac": TOR_MACS[1],
                         "route.far.prefix": "198.18.1.0/24", "route.far.ports": ["up0"]},
                        until=lambda: bool(ports.sent("up0")))

    assert switch.drops == counts(bad)
    assert [frame[34:] for frame in ports.sent("up0")] == [good[34:]]


def test_rnic(lab):
    bad = malformed_frames(RNIC_MAC, RNIC_ADDRESS)
    good = roce_frame(SENDER_MAC, RNIC_MAC, SENDER, RNIC_ADDRESS)
    one_bit_flipped = good[:60] + bytes([good[60] ^ 1]) + good[61:]
    ping = Ether(src=SENDER_MAC, dst=RNIC_MAC) / IP(src=SENDER, dst=RNIC_ADDRESS) / ICMP() / b"still there?"
    arp = Ether(src=SENDER_MAC, dst="ff:ff:ff:ff:ff:ff") / ARP(hwsrc=SENDER_MAC, psrc=SENDER, pdst=RNIC_ADDRESS)
    ports = PcapPorts(lab, eth0=[arp, *flatten(bad), one_bit_flipped, ping])
    rnic = lab.rnic("host1", ports.settings | {"port.eth0.address": f"{RNIC_ADDRESS}/24", "port.eth0.mac": RNIC_MAC})

    rnic.wait_until_polling().wait_until(lambda: b"still there?" in b"".join(ports.sent("eth0")), "the echo reply")

    counters = rnic.shut_down()["rnic"]
    assert {reason: counters["drops"][reason] for reason in bad} == counts(bad)
    assert (counters["icrc_errors"], counters["received_bytes"]) == (1, 0)
    assert_tshark_accepts(lab, ports.capture("eth0"))
