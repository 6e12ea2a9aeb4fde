"""Capture files, and RoCEv2 frames made without any of Spindrift's code."""
from contextlib import closing
from pathlib import Path
from typing import Any, Iterable

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapReader, RawPcapWriter

ROCE_PORT = 4791
ETHERNET_LINK_TYPE = 1
RC_SEND_ONLY = 0x04


def read_capture(path: Path) -> list[bytes]:
    with closing(RawPcapReader(str(path))) as reader:
        return [frame for frame, _ in reader]


def write_capture(path: Path, frames: Iterable[Any]) -> Path:
    with RawPcapWriter(str(path), linktype=ETHERNET_LINK_TYPE) as writer:
        writer.write_header(None)
        for frame in frames:
            writer.write_packet(bytes(frame), sec=0, usec=0)
    return path


def roce_frame(source_mac: str, destination_mac: str, source: str, destination: str, *,
               qpn: int = 17, psn: int = 0, payload: bytes = bytes(64), opcode: int = RC_SEND_ONLY) -> bytes:
    """An IPv4 frame with a valid ICRC. Each QP has its own UDP source port, as on a NIC."""
    return bytes(Ether(src=source_mac, dst=destination_mac)
                 / IP(src=source, dst=destination, flags="DF", tos=26 << 2 | 2)
                 / UDP(sport=0xC000 + qpn % 0x4000, dport=ROCE_PORT, chksum=0)
                 / BTH(opcode=opcode, dqpn=qpn, psn=psn, ackreq=opcode == RC_SEND_ONLY) / payload)
