"""Writes Chakra's execution traces: protobuf messages, each with its length in front."""
from typing import Sequence

METADATA, COMPUTE, SEND, RECEIVE, COLLECTIVE = 1, 4, 5, 6, 7
ALLREDUCE, REDUCE, ALLGATHER, GATHER, SCATTER, BROADCAST, ALLTOALL, REDUCE_SCATTER = range(8)
BARRIER = 9


def varint(number: int) -> bytes:
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    body = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(body)) + body


def node(number: int, kind: int, after: Sequence[int] = (), us: int = 0, inputs: str = "",
         **attributes: int | str) -> bytes:
    fields: list[tuple[int, int | str | bytes]] = [
        (1, number), (2, f"n{number}"), (3, kind), (5, b"".join(map(varint, after))), (7, us),
        (8, inputs and field(1, inputs))]
    fields += [(10, field(1, name) + field({bool: 27, int: 9, str: 29}[type(value)], value))
               for name, value in attributes.items()]
    return b"".join(field(place, value) for place, value in fields if value)


def trace(*nodes: bytes) -> bytes:
    return b"".join(varint(len(message)) + message for message in (field(1, "0.0.4"), *nodes))
