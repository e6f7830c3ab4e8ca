load common
load terminal

setup_file() {
    record leak daemon 5
    finish
    heaptrend report leak.ht >leak.txt
}

# A pipe with no writer keeps a command waiting for as long as a test needs.
setup() {
    cd "$BATS_TEST_TMPDIR" || return
    mkfifo slow
}

teardown() {
    close_terminal
}

feed() {
    cat "$BATS_FILE_TMPDIR/leak.ht" >"$1"
}

# leaves_just_the_report: the terminal has the same text as a file does
leaves_just_the_report() {
    shows '^done$'
    diff <(term capture-pane -p -J -S - | sed 's/ *$//; /^$/d') <(sed '/^$/d; $a done' "$BATS_FILE_TMPDIR/leak.txt")
}

@test "slow work shows its step and its time, and leaves nothing behind" {
    terminal 'heaptrend report slow; echo done; sleep 60'
    shows '^heaptrend: [12] s, opening: slow$' '^heaptrend: [2-9] s, opening: slow$'
    feed slow
    leaves_just_the_report
}

@test "the line goes before a pipe's reader prints" {
    terminal 'heaptrend report slow | cat; echo done; sleep 60'
    shows opening
    feed slow
    leaves_just_the_report
}

@test "a long name with escapes stays one line of text" {
    mv slow $'\e[2J\n'"$(printf 'é%.0s' {1..100})"
    terminal 'heaptrend report ./?[[]*; echo done; sleep 60'
    shows '^heaptrend: [2-9] s, opening: \./\\x1b\[2J\\x0a(é)+\.\.\.$'
    [[ $(screen | grep -c .) == 1 ]]
    feed ./?[[]*
    leaves_just_the_report
}

@test "it counts the files, and makes way for messages" {
    head -c -1 "$BATS_FILE_TMPDIR/leak.ht" >cut.ht
    mkfifo later
    terminal 'heaptrend report slow later; sleep 60'
    shows 'opening: slow \(1 of 2\)$'
    cat cut.ht >slow
    shows '^heaptrend: slow is cut off' '^heaptrend: [0-9]+ s, opening: later \(2 of 2\)$'
    : >later
    shows '^heaptrend: later is empty$'
    lacks opening
}

@test "it says how far a step has come" {
    "$BUILD/bench/stacks" many.ht 20000
    # With a reader that waits, the pipe fills midway.
    terminal 'heaptrend report --format pprof -o slow many.ht; echo done; sleep 60'
    exec 4<slow
    shows '^heaptrend: [0-9]+ s, writing, [0-9]+%: slow$'
    gzip -t <&4
    shows '^done$'
}

@test "top shows the step of its first reading" {
    exec 4<>slow
    terminal 'heaptrend top slow'
    shows '^Reading slow… reading'
}

@test "a log, a background job and a running program get no progress" {
    mkfifo quiet
    heaptrend report quiet >/dev/null 2>log 3>&- &
    local logged=$!
    terminal bash -mc 'heaptrend report slow & heaptrend run -o /dev/null sleep 60'
    # One in the foreground, which starts later, shows that the others have had the time.
    mkfifo shown
    term new-window 'heaptrend report shown'
    shows '^heaptrend: ([2-9]|[0-9]{2}) s, opening: shown$'
    term last-window
    lacks .
    feed quiet
    feed slow
    wait "$logged"
    [[ ! -s log ]]
}
