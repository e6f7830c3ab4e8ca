# The terminal view, as a user meets it.
load common

setup_file() {
    record daemon daemon 10
    record threads --no-scan shapes threads 10
    record two_leaks shapes two_leaks 10
    record late shapes late 6
    record pair --no-scan sh -c 'daemon 10 & shapes plain 10; wait'
    "$BUILD/bench/stacks" large.ht 100000
    finish
}

setup() {
    here=$BATS_TEST_TMPDIR
    load terminal
}

teardown() {
    close_terminal
    if [[ -n ${target:-} ]]; then
        kill "$target" 2>/dev/null || true
    fi
}

# top [VARIABLE=VALUE...] ARGUMENT...: under a shell that does not tidy the terminal up after it
top() {
    local variables=()
    while [[ $1 == *=* ]]; do
        variables+=("$1")
        shift
    done
    # shellcheck disable=SC2016
    terminal bash -c 'trap : INT QUIT; stty -g >"$0/before"; echo earlier; "$@"; status=$?
        stty -g >"$0/after"; echo "exited $status"; exec cat' "$here" env "${variables[@]}" heaptrend top "$@"
}

# The command, and the child of it that draws.
find_pids() {
    outer=$(pgrep -P "$(term display -p '#{pane_pid}')")
    inner=$(pgrep -P "$outer")
}

is_restored() {
    [[ $(term display -p '#{alternate_on}#{cursor_flag}#{keypad_cursor_flag}') == 010 ]]
}

# ends_with STATUS: and leaves the terminal as it found it
ends_with() {
    shows "exited $1\$" '^earlier'
    is_restored
    cmp "$here/before" "$here/after"
}

@test "at 80x24 it shows the charts, and a finding's verdict, rate, interval and sparkline" {
    top daemon.ht
    shows '^1 leak in daemon' 'Heap [0-9.]+ MB .* RSS [0-9.]+ MB' '░' '█████' \
        '^>leak +1[0-9] MB/min +[0-9]+-[0-9]+ +[0-9.]+ MB [▁▂▃▄▅▆▇]{7}█ remember_client daemon.c:[0-9]+$' \
        '^ transient .* render_report' '< accept_client daemon.c:[0-9]+ < main' '^\? Help'
    press q
    ends_with 0
}

@test "it follows a live process until the leak is confirmed, freezes, and sees the end" {
    heaptrend run -o "$here/live.ht" daemon 300 >/dev/null 2>&1 3>&- &
    eventually pgrep -P $! -x daemon
    target=$(pgrep -P $! -x daemon)
    eventually heaptrend snapshot -o "$here/first.ht" "$target"
    top "$target"
    shows ' live$' '^>leak .* remember_client'
    press Space
    shows ' frozen$'
    frozen=$(screen | head -1 | grep -oE '[0-9.]+ s,' | tr -dc 0-9.)
    eventually holds ".window_seconds[1] > $frozen + 3" report "$here/live.ht"
    has ", $frozen s, .* frozen$"
    press w
    type_line "$here/live.ht"
    press Enter
    shows "own file"
    [[ ! -e $here/live.ht.1 ]]
    press w
    type_line "$here/frozen.ht"
    shows 'Saved the run'
    holds ".window_seconds[1] - $frozen | fabs <= 0.5" report "$here/frozen.ht"
    press Space
    eventually lacks ", $frozen s, "
    heaptrend pause "$target"
    shows ' paused$' '┄'
    kill "$target"
    shows ' ended$' '^>leak .* remember_client'
}

@test "it follows a file that is replaced, and the cursor stays with its site" {
    cp daemon.ht "$here/run.ht"
    top "$here/run.ht"
    shows '^1 leak'
    press Down
    shows '^>transient' ' 2/'
    site=$(screen | awk '/^>/ { print $(NF - 1) }')
    cp pair.ht "$here/next.ht"
    mv "$here/next.ht" "$here/run.ht"
    shows '^2 growing sites' "^>transient .* $site " ' [3-9]/'
}

@test "Enter opens a site's stacks, with the source of the frame under the cursor" {
    top daemon.ht
    shows '^>leak'
    press Enter
    shows 'Stacks of remember_client' 'It leaked from the start' '^> +remember_client' '> +[0-9]+ +last_client = calloc'
    press Down
    shows '^> +< accept_client' '> +[0-9]+ +remember_client\('
    press Enter
    eventually lacks 'Stacks of'
    shows 'daemon.c:[0-9]+' '> +[0-9]+ +remember_client\('
    press Escape
    shows '^> +< accept_client'
}

@test "callers and callees, which fold" {
    top daemon.ht
    shows '^>leak'
    press c
    shows 'CALLERS' '^>1[0-9] MB/min .* remember_client' '▾ accept_client' '▾ main'
    lacks render_report
    press Down Down C
    shows 'CALLEES' '^>.*▾ main' 'remember_client' 'render_report'
    press Down Enter
    shows '^>.*▸ accept_client'
    lacks remember_client
    press Tab
    shows 'CALLERS' '^>.*▾ main' '_start'
}

@test "sorting, and a filter that ignores case" {
    top daemon.ht
    shows 'GROWTH▼' '^>leak'
    press s s
    shows 'PEAK▼' '^>transient .* render_report'
    press / R E M E M
    shows '^>leak' ' 1/1' 'Only filter REMEM'
    lacks render_report
    press x
    shows 'No site matches'
    press Escape
    shows render_report
}

@test "a process is picked" {
    top pair.ht
    shows '^2 growing sites' remember_client planted_leak
    press p
    shows '^>All processes' ' shapes ' ' daemon '
    for _ in {1..4}; do
        row=$(screen | grep '^>')
        [[ $row != *' shapes '* ]] || break
        press Down
        eventually lacks "^$row\$"
    done
    press Enter
    shows '^1 growing site in shapes' 'Only process [0-9]+'
    lacks remember_client
    press Escape
    shows '^2 growing sites'
}

@test "a thread is picked" {
    top threads.ht
    shows '^2 growing sites'
    press t
    shows ' indexer '
    row=$(screen | grep -n ' indexer ' | cut -d: -f1)
    tid=$(screen | awk '/ indexer / { print $1 }')
    press -N $((row - 3)) Down
    press Enter
    shows '^1 growing site' "Only thread $tid" '^>growing +(1\.[5-9]|2\.[0-2]) MB/min'
}

@test "an export has the sites that are shown, in the format that its name gives" {
    top daemon.ht
    shows '^>leak'
    press s s e
    type_line "$here/all.csv"
    shows 'Exported to'
    [[ $(grep -oE 'render_report|remember_client' "$here/all.csv" | uniq | xargs) == 'render_report remember_client' ]]
    press /
    type_line remember
    press e
    type_line "$here/one é.json"
    press q
    ends_with 0
    jq -e '.verdict == "leak" and [.findings[].site.function] == ["remember_client"]' "$here/one é.json"
    run ! grep render_report "$here/one é.json"
}

@test "a file is replaced only at a second Enter, a recording never, and a failure is said" {
    echo precious >"$here/old.csv"
    cp daemon.ht "$here/run.ht"
    top "$here/run.ht"
    shows '^>leak'
    press e
    type_line "$here/old.csv"
    shows 'It exists'
    [[ $(<"$here/old.csv") == precious ]]
    press Enter
    shows 'Exported to'
    grep -q remember_client "$here/old.csv"
    press e
    type_line "$here/run.ht"
    press Enter
    shows 'destroy'
    cmp daemon.ht "$here/run.ht"
    press w
    type_line /no/such/folder.ht
    shows 'No such file'
}

@test "another profiler's series of dumps" {
    MALLOC_CONF=prof:true,lg_prof_sample:12,lg_prof_interval:24,prof_prefix:$here/jeprof LD_PRELOAD=libjemalloc.so.2 daemon 2
    top "$here"/jeprof.*.heap
    shows '^read [0-9]+ jemalloc dumps' 'Heap .*floor' ' remember_client '
    dumps=("$here"/jeprof.*.heap)
    cp "${dumps[1]}" "$here/copy"
    press e
    type_line "${dumps[1]}"
    press Enter
    shows 'input'
    cmp "${dumps[1]}" "$here/copy"
    press e
    type_line "$here/copy"
    press Enter
    shows 'is a jemalloc profile'
    cmp "${dumps[1]}" "$here/copy"
}

@test "marks are in the chart" {
    top late.ht
    shows '│' '─{10}1─{10}' 'marks 1 deploy \([0-9]+ s\)'
}

@test "? lists the keys that the manual does" {
    top daemon.ht
    press '?'
    shows 'draw the screen again'
    # shellcheck disable=SC2016
    diff <(screen | sed -n 3,23p | sed -E 's/^ //; s/ {2,}/|/' | grep .) \
        <(sed -nE '/^## Keys/,/^## [^K]/s/^\| (`.*`) \| (.*) \|$/\1|\2/p' "$BATS_TEST_DIRNAME/../../docs/top.md" | tr -d '`')
}

@test "every screen survives any size, and a wide one has more columns" {
    top two_leaks.ht
    shows '^>leak'
    lacks ALLOCATED
    for key in x Enter c p r '?' e; do
        press "$key"
        for size in 1x1 200x2 3x50 30x8 47x13; do
            term resize-window -x "${size%x*}" -y "${size#*x}"
            press C-l
        done
    done
    term resize-window -x 80 -y 24
    shows '^Export as'
    press C-u Enter q q q q q
    term resize-window -x 160 -y 50
    shows ALLOCATED '─{60}'
    [[ $(screen | sed -n 50p) == '? Help'* ]]
}

@test "without Unicode or colour" {
    top LC_ALL=C NO_COLOR=1 late.ht
    shows '^>.* [_.,=+*#-]{8} ' '####' '-{10}1-{10}' '\|'
    run ! env LC_ALL=C grep -P '[\x80-\xff]' <(screen)
    run ! grep -E $'\e\\[3[0-7]m' <(term capture-pane -pe)
}

@test "on a VT100" {
    top LC_ALL=C TERM=vt100 daemon.ht
    shows '^>leak .* remember_client'
}

@test "names from the program stay text" {
    cp "$BUILD/programs/shapes" "$here/"$'a\e]2;x\a%n漢'
    heaptrend run -o "$here/odd.ht" "$here/"$'a\e]2;x\a%n漢' plain 1 2>/dev/null
    top "$here/odd.ht"
    shows 'in a\\x1b]2;x\\x07%n漢'
    press p
    shows '^ [0-9]+ .* a\\x1b]2;x\\x07%n漢'
    [[ $(term display -p '#{pane_title}') != x ]]
}

# restores SIGNAL outer|inner
restores() {
    top daemon.ht
    shows '^>leak'
    run ! is_restored
    find_pids
    kill -"$1" "${!2}"
    ends_with $((128 + $(kill -l "$1")))
}

@test "the terminal is restored after SIGTERM" { restores TERM outer; }
@test "the terminal is restored after SIGHUP" { restores HUP outer; }
@test "the terminal is restored after a signal that nothing handles" { restores USR1 outer; }
@test "the terminal is restored after a crash" { ulimit -c 0 && restores SEGV inner; }
@test "the terminal is restored after the OOM killer's SIGKILL" { restores KILL inner; }

@test "the terminal is restored after SIGKILL to the command itself" {
    top daemon.ht
    shows '^>leak'
    find_pids
    kill -KILL "$outer"
    eventually is_restored
    eventually eval "[[ \$(stty -g -F $(term display -p '#{pane_tty}')) == \$(<'$here/before') ]]"
}

@test "the terminal is restored after Ctrl-C" {
    top daemon.ht
    shows '^>leak'
    press C-c
    ends_with 130
}

@test "Ctrl-Z gives the terminal to the shell, and fg takes it back" {
    terminal env HISTFILE=/dev/null bash --norc -i
    type_line 'heaptrend top daemon.ht'
    shows '^>leak'
    # The stop races with the signal that reports it, so once proves little.
    for round in {1..10}; do
        press C-z
        eventually is_restored
        type_line "clear; echo round $round; fg"
        shows '^>leak'
        press '?'
        shows 'list the keys'
        press q
    done
    press Down
    shows '^>transient'
}

@test "it ends when its terminal goes" {
    top daemon.ht
    shows '^>leak'
    find_pids
    term kill-server
    eventually eval "! grep -qs '^State:.[^Z]' /proc/$inner/status /proc/$outer/status"
}

@test "keys are answered while a reading hangs" {
    mkfifo "$here/slow.ht"
    top "$here/slow.ht"
    shows '^Reading'
    press '?'
    shows 'list the keys'
    press q
    cat daemon.ht >"$here/slow.ht"
    shows '^>leak'
}

@test "100,000 stacks" {
    top large.ht
    shows '^>leak' ' 1/[0-9]{5}'
    press End
    shows ' ([0-9]{5})/\1 *$'
    press Home Enter
    shows 'Stacks of' '< main'
    press a
    shows '▾ \(everything\)' ' main$'
}

@test "refusals" {
    refuses 2 'needs a pid or a recording' top
    refuses 2 'needs a terminal' top daemon.ht
    top missing.ht
    shows '^heaptrend: cannot open missing.ht'
    ends_with 2
}

@test "a terminal that cannot move its cursor is refused" {
    top TERM=dumb daemon.ht
    shows 'cannot draw on the terminal "dumb"'
    ends_with 2
}
