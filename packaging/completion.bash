# Completion for Spindrift. Each program answers --complete from its own table of flags.
# shellcheck shell=bash
_spindrift() {
    local choices
    COMPREPLY=()
    [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]] && return
    # A lone "--" would end the program's own arguments.
    choices=$("${1/#\~/$HOME}" --complete "${COMP_WORDS[@]:1:COMP_CWORD-1}" "${COMP_WORDS[COMP_CWORD]:0:1}" 2>/dev/null)
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "${COMP_WORDS[COMP_CWORD]}")
}
complete -o default -F _spindrift spindrift spindrift-switch spindrift-rnic
