# Completion for bash, with the bash-completion package. Follows parse.awk.

function offer(words) {
    return "mapfile -t -O ${#COMPREPLY[@]} COMPREPLY < <(compgen -W " words " -- \"$cur\")"
}

function offer_pids() {
    return offer("\"$(cd /proc && echo [0-9]*)\"")
}

function offer_value(c, o,    kind) {
    kind = value_kind(c, o)
    if (kind == "choices")
        return offer(quoted(choices[option[c, o]])) "; "
    if (kind == "pids")
        return offer_pids() "; "
    return kind == "files" ? "_filedir; " : kind == "folders" ? "_filedir -d; " : ""
}

function spellings(c, o) {
    return (letter[c, o] ? letter[c, o] " | " : "") option[c, o]
}

# What follows the program's name is the program's to complete.
function write_hand_over(c,    o, valued) {
    for (o = 1; o <= options[c]; o++)
        if (value[c, o])
            valued = valued (valued ? " | " : "") spellings(c, o)
    print "        local i"
    print "        for ((i = 2; i <= cword; i++)); do"
    print "            case ${words[i]} in"
    print "            " valued ") ((i++)) ;;"
    print "            -*) ;;"
    print "            *)"
    print "                # bash counts an equals sign or a colon as a word."
    print "                local at word=${words[i]%%[=:]*}"
    print "                for ((at = i; at < COMP_CWORD; at++)); do"
    print "                    [[ ${COMP_WORDS[at]} == \"$word\" ]] && break"
    print "                done"
    print "                _command_offset $at"
    print "                return"
    print "                ;;"
    print "            esac"
    print "        done"
}

function write_command(c,    o, all) {
    print "    " name[c] ")"
    if (takes_command(c))
        write_hand_over(c)
    print "        case $prev in"
    for (o = 1; o <= options[c]; o++) {
        all = all (o > 1 ? " " : "") option[c, o]
        if (value[c, o])
            print "        " spellings(c, o) ") " offer_value(c, o) "return ;;"
    }
    print "        esac"
    print "        if [[ $cur == -* ]]; then"
    print "            " offer(quoted(all))
    print "            return"
    print "        fi"
    if (takes_files(c))
        print "        _filedir"
    # Beside files, hundreds of pids would be noise until a digit is typed.
    if (takes_pids(c))
        print "        " (takes_files(c) ? "[[ $cur != [0-9]* ]] || " : "") offer_pids()
    print "        ;;"
}

END {
    for (c = 1; c <= commands; c++)
        names = names name[c] " "
    print "# Made from heaptrend --help."
    print "_heaptrend() {"
    print "    # shellcheck disable=SC2034"
    print "    local cur prev words cword split"
    print "    _init_completion -s -n : || return"
    print "    if ((cword == 1)); then"
    print "        " offer(quoted(names "--help --version"))
    print "        return"
    print "    fi"
    print "    case ${words[1]} in"
    for (c = 1; c <= commands; c++)
        write_command(c)
    print "    esac"
    print "}"
    print "complete -F _heaptrend heaptrend"
}
