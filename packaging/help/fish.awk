# Completion for fish. Follows parse.awk.

function arguments(c, o,    kind) {
    kind = value_kind(c, o)
    if (!value[c, o])
        return ""
    if (kind == "choices")
        return " -xa " quoted(choices[option[c, o]])
    if (kind == "folders")
        return " -xa '(__fish_complete_directories)'"
    return kind == "files" ? " -rF" : kind == "pids" ? " -xa '(__fish_complete_pids)'" : " -x"
}

function write_command(c,    o, start, valued) {
    print "\ncomplete -c heaptrend -n __fish_use_subcommand -a " name[c] " -d " quoted(summary[c])
    start = "complete -c heaptrend -n '__heaptrend_is " name[c] "'"
    for (o = 1; o <= options[c]; o++) {
        print start (letter[c, o] ? " -s " substr(letter[c, o], 2) : "") " -l " substr(option[c, o], 3) \
            arguments(c, o) " -d " quoted(help[c, o])
        if (value[c, o])
            valued = valued (letter[c, o] ? " " letter[c, o] : "") " " option[c, o]
    }
    if (takes_command(c))
        print start " -a '(__fish_complete_subcommand --fcs-skip=2" valued ")'"
    if (takes_files(c))
        print start " -F"
    if (takes_pids(c))
        print start " -a '(__fish_complete_pids)'"
}

END {
    print "# Made from heaptrend --help."
    print "function __heaptrend_is\n    set -l words (commandline -opc)\n    test \"$words[2]\" = $argv[1]\nend\n"
    print "complete -c heaptrend -f"
    print "complete -c heaptrend -n __fish_use_subcommand -l help -d 'list the commands'"
    print "complete -c heaptrend -n __fish_use_subcommand -l version -d 'show the version'"
    for (c = 1; c <= commands; c++)
        write_command(c)
}
