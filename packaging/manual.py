"""A manual page from a program's help."""
import re
from typing import Iterator

from help_text import Block, Help

SUMMARIES = {"spindrift": "run, compare and control RoCEv2 fabrics in user space",
             "spindrift-switch": "top-of-rack switch for RoCEv2, on DPDK",
             "spindrift-rnic": "RDMA NIC in user space, on DPDK"}

ENDING = r""".SH ENVIRONMENT
.TP
.B SPINDRIFT_RUN_DIR
The folder in which running nodes keep their sockets.
The default is /run/spindrift for root, and $XDG_RUNTIME_DIR/spindrift or /tmp/spindrift\-UID for others.
.SH FILES
.TP
.I /etc/spindrift/NAME.toml
The config of the services spindrift\-switch@NAME and spindrift\-rnic@NAME.
.TP
.I PREFIX/share/spindrift/configs/
The configs and scenarios that the examples name. PREFIX is /usr for the Debian package.
.TP
.I PREFIX/share/doc/spindrift/
The manual. docs/configuration.md has every key.
.SH SEE ALSO"""


def escaped(text: str) -> str:
    for plain, roff in (("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ('"', r"\(dq")):
        text = text.replace(plain, roff)
    return r"\&" + re.sub(r"`([^`]*)`", r"\\fB\1\\fR", text)


def block_lines(block: Block) -> Iterator[str]:
    if block.prose:
        yield from (".PP", *map(escaped, block.prose))
    for item in block.items:
        if block.is_examples:
            yield from (".IP \"\" 2", ".EX", escaped(item.term), ".EE")
        else:
            yield from (".TP", rf"\fB{escaped(item.term)}\fR", escaped(item.meaning))


def body_lines(command: Help, heading: str) -> Iterator[str]:
    for usage in command.usage:
        yield from (rf"\fB{escaped(usage)}\fR", ".br")
    if heading:
        yield heading
    for block in command.blocks:
        yield from block_lines(block)


def manual_page(program: Help, version: str) -> str:
    lines = [f'.TH {program.name.upper()} 1 "" "Spindrift {version}" "User Commands"', ".nh", ".ad l",
             ".SH NAME", rf"{program.name} \- {SUMMARIES[program.name]}",
             ".SH SYNOPSIS", *body_lines(program, ".SH DESCRIPTION")]
    for command in program.commands:
        lines += [f".SH {command.name.upper()}", *body_lines(command, "")]
    others = ", ".join(rf"\fB{escaped(name)}\fR(1)" for name in SUMMARIES if name != program.name)
    return "\n".join([*lines, ENDING, others, ""])
