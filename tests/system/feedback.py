"""The RC packets in a capture of a port, for following NAKs through a switch."""
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from scapy.utils import RawPcapReader

from harness.frames import ROCE_PORT

# Offsets in an untagged IPv4 frame.
IP, TTL, CHECKSUM, UDP, BTH, PSN, AETH = 14, 22, 24, 34, 42, 51, 54
ACKNOWLEDGE, SEQUENCE_ERROR = 0x11, 0x60
LAST_WRITE_OPCODE = 0x0B


@dataclass(frozen=True, order=True)
class Seen:
    time_ns: int
    frame: bytes

    @property
    def psn(self) -> int:
        return int.from_bytes(self.frame[PSN:PSN + 3], "big")

    @property
    def source_port(self) -> int:
        return int.from_bytes(self.frame[UDP:UDP + 2], "big")

    @property
    def is_data(self) -> bool:
        return self.frame[BTH] <= LAST_WRITE_OPCODE

    @property
    def is_feedback(self) -> bool:
        return self.frame[BTH] == ACKNOWLEDGE

    @property
    def is_nak(self) -> bool:
        return self.is_feedback and self.frame[AETH] == SEQUENCE_ERROR

    def likeness(self, hops: int = 0) -> bytes:
        """Its datagram after so many more hops, without the IP checksum, the PSN, the syndrome and the ICRC."""
        frame = bytearray(self.frame)
        frame[TTL] -= hops
        return bytes(frame[IP:CHECKSUM] + frame[CHECKSUM + 2:PSN] + frame[AETH + 1:-4])


def roce_in(*captures: Path) -> list[Seen]:
    """In time order."""
    seen = []
    for capture in captures:
        with closing(RawPcapReader(str(capture))) as reader:
            seen += [Seen(meta.sec * 10**9 + meta.usec, frame) for frame, meta in reader
                     if frame[12:14] == b"\x08\x00" and frame[UDP + 2:UDP + 4] == ROCE_PORT.to_bytes(2, "big")]
    return sorted(seen)
