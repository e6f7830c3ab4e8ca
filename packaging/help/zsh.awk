# Completion for zsh. Follows parse.awk.

# Brackets and colons divide the parts of a specification.
function escaped(text) {
    gsub(/\[|\]|:/, "\\\\&", text)
    return text
}

function action(c, o,    kind) {
    kind = value_kind(c, o)
    if (kind == "choices")
        return "(" choices[option[c, o]] ")"
    return kind == "files" ? "_files" : kind == "folders" ? "_files -/" : kind == "pids" ? "_pids" : " "
}

function write_option(c, o, spelling) {
    print "            " quoted("*" spelling "[" escaped(help[c, o]) "]" \
        (value[c, o] ? ":" escaped(value[c, o]) ":" action(c, o) : "")) " \\"
}

function operands(c) {
    if (takes_command(c))
        return "'(-)1:command:_command_names -e' '*::argument:_normal'"
    if (takes_files(c) && takes_pids(c))
        return "'*:pid or file:_alternative files:file:_files processes:pid:_pids'"
    return takes_files(c) ? "'*:file:_files'" : takes_pids(c) ? "'1:pid:_pids' '*:text: '" : "'*:text: '"
}

END {
    print "#compdef heaptrend\n# Made from heaptrend --help.\n"
    print "if ((CURRENT == 2)); then"
    print "    local -a subcommands=("
    for (c = 1; c <= commands; c++)
        print "        " quoted(name[c] ":" summary[c])
    print "    )"
    print "    _describe command subcommands"
    print "    _arguments '--help[list the commands]' '--version[show the version]'"
    print "else"
    print "    shift words\n    ((CURRENT--))"
    print "    case $words[1] in"
    for (c = 1; c <= commands; c++) {
        print "    " name[c] ")\n        _arguments -S " (takes_command(c) ? "-A '-*' " : "") "\\"
        for (o = 1; o <= options[c]; o++) {
            if (letter[c, o])
                write_option(c, o, letter[c, o] (value[c, o] ? "+" : ""))
            write_option(c, o, option[c, o] (value[c, o] ? "=" : ""))
        }
        print "            " operands(c) "\n        ;;"
    }
    print "    esac\nfi"
}
