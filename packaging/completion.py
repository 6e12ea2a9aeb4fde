"""Completion for bash and zsh from the programs' help. Both shells run the same table of choices."""
import textwrap

from help_text import Help

VALUES = {"CLOCK": "live virtual"}
PATHS = ("FILE", "DIR")


def choices_of(command: Help, pattern: str, position: int) -> list[str]:
    """The arms of a `case` on "PROGRAM FIRST-WORD:PREVIOUS:POSITION:CURRENT". One that sets no words offers files."""
    arms = []
    for flag, value in command.flags.items():
        if value:
            action = "" if value in PATHS else f"choices='{VALUES.get(value, ' ')}'"
            arms.append(f"{pattern}:{flag}:*) {action} ;;")
    arms.append(f"{pattern}:*:*:-*) choices='{' '.join(command.flags)}' ;;")
    if command.words:
        # The words of a command that takes a node come after it.
        position += " NODE " in command.usage[0]
        arms.append(f"{pattern}:*:{position}:*) choices='{' '.join(command.words)}' ;;")
    return arms


def table(programs: list[Help]) -> str:
    arms = []
    for program in programs:
        for command in program.commands:
            arms += choices_of(command, f"'{command.name}'", 2)
        arms += choices_of(program, f"'{program.name} '*", 1)
    return "\n".join(["case $context in", *arms, "esac"])


def bash_completion(program: Help) -> str:
    function = "_" + program.name.replace("-", "_")
    return f"""# Completion for Spindrift, made from its --help.
{function}() {{
    local current=${{COMP_WORDS[COMP_CWORD]}} choices=
    local context="${{1##*/}} ${{COMP_WORDS[1]}}:${{COMP_WORDS[COMP_CWORD - 1]}}:$COMP_CWORD:$current"
    COMPREPLY=()
    [[ " ${{COMP_WORDS[*]:0:COMP_CWORD}} " == *" -- "* ]] && return
{textwrap.indent(table([program]), "    ")}
    [[ $choices ]] || return 0
    compopt +o default 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
}}
complete -o default -F {function} {program.name}
"""


def zsh_completion(programs: list[Help]) -> str:
    return f"""#compdef {" ".join(program.name for program in programs)}
# Completion for Spindrift, made from its --help.
local choices context="${{words[1]:t}} $words[2]:$words[CURRENT-1]:$((CURRENT - 1)):$words[CURRENT]"
if (( ${{words[(i)--]}} >= CURRENT )); then
{textwrap.indent(table(programs), "    ")}
fi
if [[ -n $choices ]]; then
    compadd -- ${{=choices}}
else
    _files
fi
"""
