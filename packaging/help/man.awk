# The manual page. Follows parse.awk.

# Options take minus signs, and a line that starts with a dot or a quote would be a request.
function roff(text) {
    gsub(/-/, "\\-", text)
    gsub(/\n[.']/, "\n\\\\\\&&", text)
    sub(/\n$/, "", text)
    return text ~ /^[.']/ ? "\\&" text : text
}

function write_command(c,    o) {
    print ".SS heaptrend " roff(name[c] " " usage[c])
    print roff(details[c])
    for (o = 1; o <= options[c]; o++) {
        if (option[c, o] == "--help")
            continue
        print ".TP"
        print (letter[c, o] ? "\\fB" roff(letter[c, o]) "\\fR, " : "") "\\fB" roff(option[c, o]) "\\fR" \
            (value[c, o] ? " \\fI" roff(value[c, o]) "\\fR" : "")
        print roff(help[c, o])
        if (option[c, o] == "--format")
            print ".br\n" value[c, o] " is one of " roff(listed(choices["--format"])) "."
    }
    print ".PP\nExample:\n.RS\n.nf\n" roff(example[c]) "\n.fi\n.RE"
}

function listed(words) {
    gsub(/ /, ", ", words)
    return words
}

END {
    print ".TH HEAPTREND 1 " date " \"heaptrend " version "\""
    print ".nh\n.ad l"
    print ".SH NAME\nheaptrend \\- find slow memory leaks in running programs\n.SH SYNOPSIS"
    for (c = 1; c <= commands; c++)
        print ".B heaptrend " roff(name[c]) "\n" roff(usage[c]) "\n.br"
    print ".B heaptrend\n[COMMAND]\n.B \\-\\-help\n.br\n.B heaptrend \\-\\-version"
    print ".SH DESCRIPTION\n" roff(purpose)
    print "It names the line that leaks and its bytes per minute, or says what it has ruled out."
    print "The program needs no rebuild."
    print ".SH COMMANDS"
    for (c = 1; c <= commands; c++)
        write_command(c)
    print ".SH EXIT STATUS\n0 on success and 2 on an error, unless the command says otherwise above."
    print ".SH FILES\nThese are under the prefix of the installation, such as /usr."
    print ".TP\n.I share/doc/heaptrend/docs\nThe manual: verdicts, production use, formats and measurements."
    print ".TP\n.I share/doc/heaptrend/deploy\nExamples for Prometheus, Grafana, systemd and containers."
    print ".TP\n.I include/heaptrend/heaptrend.h\nLets a program report its own pools, pause, and set marks."
}
