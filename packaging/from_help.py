"""usage: from_help.py OUTPUT PROGRAM...

Writes a manual page if OUTPUT is PROGRAM.1, zsh's completion if its name begins with _, and otherwise bash's.
"""
import sys
from pathlib import Path

from completion import bash_completion, zsh_completion
from help_text import output_of, read_help
from manual import manual_page


def text_of(output: Path, programs: list[Path]) -> str:
    if output.name.startswith("_"):
        return zsh_completion([read_help(program) for program in programs])
    program, = (program for program in programs if program.name == output.stem)
    if output.suffix == ".1":
        return manual_page(read_help(program), output_of(program, "--version").split()[-1])
    return bash_completion(read_help(program))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    target, *given = map(Path, sys.argv[1:])
    target.write_text(text_of(target, given))
