"""Takes a program's --help apart, and that of each command which it lists."""
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

# boost::program_options prints a flag that has two names as "-h [ --help ]".
TWO_NAMES = re.compile(r"(-\w) \[ (--[\w-]+) \]")


@dataclass
class Item:
    """An indented line: a flag or a command with its meaning, or an example with none."""
    term: str
    meaning: str


@dataclass
class Block:
    """Lines of prose, then the items that follow them."""
    prose: list[str] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)

    @property
    def is_examples(self) -> bool:
        return bool(self.prose) and self.prose[-1].startswith("Example")


@dataclass
class Help:
    name: str
    usage: list[str]
    blocks: list[Block]
    commands: list["Help"] = field(default_factory=list)

    @property
    def items(self) -> list[Item]:
        return [item for block in self.blocks if not block.is_examples for item in block.items]

    @property
    def flags(self) -> dict[str, str]:
        """The long flags, each with the name of its value or with nothing."""
        found = (re.search(r"(--[\w-]+) ?(\S*)", item.term) for item in self.items if item.term.startswith("-"))
        return {"--help": ""} | {match[1]: match[2] for match in found if match}

    @property
    def words(self) -> list[str]:
        """The first words of the commands that it lists."""
        found = (re.match(r"[a-z][\w-]*", item.term) for item in self.items)
        return list(dict.fromkeys(match[0] for match in found if match))


def parse(name: str, text: str) -> Help:
    lines = TWO_NAMES.sub(r"\1, \2", text).splitlines()
    if not lines or not lines[0].startswith("Usage: "):
        raise ValueError(f"the help of {name} does not begin with its usage")
    usage = [lines.pop(0).removeprefix("Usage: ")]
    while lines and lines[0].startswith(" "):
        usage.append(lines.pop(0).strip())

    blocks = [Block()]
    for line in lines:
        block = blocks[-1]
        if not line:
            blocks.append(Block())
        elif not line.startswith(" "):
            if block.items:
                blocks.append(Block())
            blocks[-1].prose.append(line)
        elif block.is_examples:
            block.items.append(Item(line[2:], ""))
        elif line.startswith("    ") and block.items:
            block.items[-1].meaning = f"{block.items[-1].meaning} {line.strip()}".strip()
        else:
            term, _, meaning = line.strip().partition("  ")
            block.items.append(Item(term, meaning.strip()))
    return Help(name, usage, [block for block in blocks if block.prose or block.items])


def output_of(program: Path, *arguments: str) -> str:
    return subprocess.run([program.absolute(), *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def read_help(program: Path) -> Help:
    top = parse(program.name, output_of(program, "--help"))
    top.commands = [parse(f"{program.name} {word}", output_of(program, word, "--help")) for word in top.words]
    return top
