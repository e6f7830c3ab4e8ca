# Reads the output of `gather` into arrays. A second script then writes one file from them.
#
# For command c of `commands`: name, summary, usage, details, example and options. For its option o:
# letter[c, o] ("-o", or ""), option[c, o] ("--output"), value[c, o] ("FILE", or "") and help[c, o].

$1 == "@version" { version = $3; next }
$1 == "@date" { date = $2; next }
$1 == "@overview" { part = "overview"; next }
$1 == "@command" { c = ++commands; name[c] = $2; summary[c] = summaries[$2]; part = "details"; next }
$1 == "@choices" { choices[$2] = after($0, 2); next }
/^Example/ { part = c ? "example" : ""; next }
!NF { next }

part == "overview" && /^  / { summaries[$1] = after($0, 1) }
part == "overview" && /^[A-Z].*\.$/ && !/^Usage/ && !purpose { purpose = $0 }
part == "example" { example[c] = example[c] after($0, 0) "\n" }
part == "details" && /^Usage/ { usage[c] = after($0, 3); next }
part == "details" && /^  (-.,|   ) --/ { add_option(); next }
part == "details" { details[c] = details[c] $0 "\n" }

# The text after its first `count` words.
function after(text, count) {
    sub(/^ +/, "", text)
    while (count--)
        sub(/^[^ ]+ */, "", text)
    return text
}

# A value's name follows its option after one space, and is in capitals.
function add_option(    o, words, rest) {
    o = ++options[c]
    words = $1 ~ /^-.,$/ ? 2 : 1
    letter[c, o] = words == 2 ? substr($1, 1, 2) : ""
    option[c, o] = $words
    rest = substr($0, index($0, $words) + length($words))
    value[c, o] = rest ~ /^ [^ a-z]+ / ? $(++words) : ""
    help[c, o] = after($0, words)
}

# What completes an option's value: "choices", "files", "folders", "pids" or "nothing".
function value_kind(c, o) {
    if (option[c, o] in choices)
        return "choices"
    if (value[c, o] ~ /FILE|OUT|SNAP/)
        return "files"
    return value[c, o] ~ /FOLDER/ ? "folders" : value[c, o] ~ /PID/ ? "pids" : "nothing"
}

function takes_command(c) { return usage[c] ~ /COMMAND/ }
function takes_pids(c) { return usage[c] ~ /PID/ }
function takes_files(c) { return usage[c] ~ /FILE|SNAP/ }

# Single quotes, as bash, zsh and fish all read them. The help has no backslash.
function quoted(text,    parts, count, i, result) {
    count = split(text, parts, "'")
    for (i = 1; i <= count; i++)
        result = result (i > 1 ? "'\"'\"'" : "") parts[i]
    return "'" result "'"
}
