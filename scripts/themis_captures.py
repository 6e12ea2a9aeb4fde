"""Writes the input captures of configs/themis-replay.toml, one for each port, into the folder that is named."""
import sys
from pathlib import Path

from scapy.contrib.roce import AETH, BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapWriter

TOR_MAC, RECEIVER_MAC = "02:00:00:00:02:00", "02:00:00:00:00:0b"
SENDER, RECEIVER = "198.18.0.10", "198.18.1.11"
SENDER_QPN, RECEIVER_QPN = 0x11, 0x22
SEND_ONLY, ACKNOWLEDGE = 0x04, 0x11
ACK, SEQUENCE_ERROR = 0x1F, 0x60
ETHERNET_LINK_TYPE = 1

Arrival = tuple[str, bytes]


def roce(source_mac: str, source: str, destination: str) -> Ether:
    return (Ether(src=source_mac, dst=TOR_MAC) / IP(src=source, dst=destination, id=0, flags="DF", tos=26 << 2 | 2)
            / UDP(sport=0xC123, dport=4791, chksum=0))


def data(psn: int) -> Arrival:
    """The far ToR sprays even PSNs over one spine, and odd ones over the other."""
    spine = psn % 2
    return f"up{spine}", bytes(roce(f"02:00:00:00:1{spine}:00", SENDER, RECEIVER)
                               / BTH(opcode=SEND_ONLY, dqpn=RECEIVER_QPN, psn=psn, ackreq=1) / bytes(32))


def feedback(syndrome: int, psn: int, messages: int) -> Arrival:
    return "host0", bytes(roce(RECEIVER_MAC, RECEIVER, SENDER) / BTH(opcode=ACKNOWLEDGE, dqpn=SENDER_QPN, psn=psn)
                          / AETH(syndrome=syndrome, msn=messages))


def ack(psn: int) -> Arrival:
    return feedback(ACK, psn, psn + 1)


def nak(psn: int) -> Arrival:
    return feedback(SEQUENCE_ERROR, psn, psn)


# One frame each microsecond.
ARRIVALS = [
    data(0), data(1), ack(1),
    data(2), data(4), nak(3), data(3), data(5), ack(5),  # 3 is late
    data(7), data(8), nak(6), data(6), data(9), ack(9),  # 6 is lost, and 8 is ahead of the NAK
    data(10), data(12), nak(11), data(13), data(11), ack(13),  # 11 is lost, and 13 is behind the NAK
]


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for port in ("host0", "up0", "up1"):
        with RawPcapWriter(str(folder / f"{port}.pcap"), linktype=ETHERNET_LINK_TYPE, endianness="<") as writer:
            writer.write_header(None)
            for microsecond, (ingress, frame) in enumerate(ARRIVALS):
                if ingress == port:
                    writer.write_packet(frame, sec=0, usec=microsecond)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: themis_captures.py FOLDER")
    main(Path(sys.argv[1]))
