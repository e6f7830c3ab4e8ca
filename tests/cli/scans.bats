# Scans: when they come, what they find, and what the program goes through.
load common
load live

setup_file() {
    [[ $(uname -m) == x86_64 ]] || skip "scans work only on x86-64"
    record leaking scanned keeping 12
    record level scanned steady 8
    record crowd scanned workers 8
    capture off heaptrend run --no-scan -o off.ht scanned keeping 8
    finish
}

teardown() {
    local file
    for file in *.job; do
        [[ -e $file ]] || continue
        # One that has ended may have left its pid to a stranger.
        if [[ $(readlink "/proc/$(<"${file%.job}.pid")/cwd") == "$PWD" ]]; then kill -KILL "$(<"${file%.job}.pid")"; fi
        rm "$file"
    done
}

begin() {
    start "$1" "${@:3}" heaptrend run -o "$1.ht" scanned "${2:-$1}" $((600 + ${SCANS:-0}))
}

why() {
    heaptrend why "$(<"$1.pid")" | tee "$1.why"
}

# why_says NAME PATTERN
why_says() {
    why "$1" | grep -E "$2"
}

# site_is FILE FUNCTION PATTERN: of the lines under that site
site_is() {
    awk -v site="$2" '/^ +[0-9.]+ [kMG]?B  / { on = $3 == site; next } on' "$1" | grep -E "$3"
}

# unharmed NAME: it ends well, and has had nothing to complain of
unharmed() {
    stop "$1"
    run ! grep wrong "$1.said"
}

# unpaused NAME CAUSE: it is scanned as it runs, and says why
unpaused() {
    eventually why_says "$1" "no loss is certain: .*$2"
    site_is "$1.why" planted_leak 'Probably lost'
    site_is "$1.why" register_entry 'Held by registry'
    unharmed "$1"
}

# helpers NAME: the pids of the scanner and the copy. They alone share its folder and have these names.
helpers() {
    local pid
    for pid in $(pgrep -x "${1:-heap-scanner|scan-copy}"); do
        if [[ $(readlink "/proc/$pid/cwd") == "$PWD" ]]; then echo "$pid"; fi
    done
}

no_helpers() {
    [[ -z $(helpers) ]]
}

ask_until_refused() {
    while heaptrend why "$(<"$1.pid")" || (($? == 3)); do :; done >"$1.whys" 2>&1 3>&-
}

# await_pause NAME: returns as its main thread is seen to be stopped
await_pause() {
    local state file
    file=/proc/$(<"$1.pid")/stat
    until read -r _ _ state _ <"$file" && [[ $state == t ]]; do [[ -e $file ]]; done
}

@test "a process that grows is scanned unasked, and the results are in its recording" {
    heaptrend why leaking.ht | tee leaking.why
    site_is leaking.why planted_leak '[Ll]ost: no pointer'
    site_is leaking.why register_entry 'Held by registry \(scanned.c:[0-9]+\)'
    holds '(.processes | length) == 1' report leaking.ht
    run ! grep wrong leaking.out
}

@test "a snapshot keeps the scans up to its time" {
    heaptrend snapshot -o whole.ht leaking.ht
    diff <(heaptrend why leaking.ht) <(heaptrend why whole.ht)
    heaptrend snapshot --at 1s -o early.ht leaking.ht
    run -3 heaptrend why early.ht
}

@test "a level process is not scanned, nor any with --no-scan" {
    run -3 heaptrend why level.ht
    [[ $output == "No process was scanned." ]]
    run -3 heaptrend why off.ht
    start off heaptrend run --no-scan -o off.ht scanned steady 600
    refuses 2 --no-scan why "$(<off.pid)"
    stop off
}

@test "of eight workers, one or two are scanned" {
    heaptrend why crowd.ht | tee crowd.why
    (($(grep -c 'was scanned' crowd.why) <= 2))
    holds '(.processes | length) == 9' report crowd.ht
}

@test "why names what is lost and what holds the rest, with epoll's data and unforked memory as roots" {
    begin keeping
    eventually why_says keeping 'a pause of'
    site_is keeping.why planted_leak 'Lost: no pointer'
    site_is keeping.why register_entry 'Held by registry'
    site_is keeping.why watch_event Held
    site_is keeping.why fill_unforked Held
    for site in register_entry watch_event fill_unforked; do run ! site_is keeping.why $site '[Ll]ost'; done
    heaptrend why "$(<keeping.job)" | grep -F "(pid $(<keeping.pid))"
    unharmed keeping
    refuses 2 'no process' why "$(<keeping.pid)"
    refuses 2 'not tracked' why $$
}

@test "why works beside --detach, and after an attach shows what holds the older blocks" {
    needs_root
    start detached heaptrend run --detach -o detached.ht scanned keeping 600
    eventually why_says detached 'a pause of'
    unharmed detached
    MEGABYTES=50 start old scanned large 600
    heaptrend attach -o old.ht "$(<old.pid)" 2>/dev/null 3>&- &
    eventually why_says old 'a pause of'
    sed -n '/^The whole heap/,$p' old.why | grep -E '^ +(4[5-9]|5[0-9])[.0-9]* MB  Held by registry'
    unharmed old
    wait $!
}

@test "a loss is taken back for good when a lost block is freed" {
    begin disguising
    eventually why_says disguising 'Lost: no pointer'
    kill -USR2 "$(<disguising.pid)"
    eventually why_says disguising 'has since been freed'
    run ! site_is disguising.why disguised_block 'Lost'
    stop disguising
    heaptrend why disguising.ht | grep 'has since been freed'
}

@test "many scans of a busy, threaded program: no child, signal, failed call, descriptor or lock" {
    local mode
    for mode in forking closing; do
        begin $mode
        for _ in $(seq "${SCANS:-30}"); do eventually why_says $mode 'a pause of'; done
        unharmed $mode
        grep -qx 'done' $mode.said
    done
    holds '(.processes | length) == 1' report closing.ht
}

@test "a supervisor that is killed in a pause leaves the program unharmed, and no copy" {
    for _ in $(seq "${KILLS:-5}"); do
        begin killed forking
        ask_until_refused killed &
        await_pause killed
        kill -KILL "$(<killed.job)"
        wait $!
        eventually no_helpers
        kill -USR1 "$(<killed.pid)"
        eventually grep -qx 'done' killed.said
        run ! grep wrong killed.said
    done
}

@test "a scanner that is killed at any step of a pause costs neither the program nor the recording" {
    needs_root
    begin survivor keeping
    local step=0 supervisor
    supervisor=$(<survivor.job)
    until grep -qs 'a pause of' survivor.why; do
        ((++step < 100))
        strace -qf -o /dev/null -e trace=ptrace -e inject=ptrace:signal=KILL:when=$step -p "$supervisor" 2>/dev/null 3>&- &
        eventually grep -q 'TracerPid:.[1-9]' "/proc/$supervisor/status"
        why survivor | grep -E 'the scan failed|was scanned'
        kill $!
        wait $! || true
    done
    ((step > 15))
    unharmed survivor
    no_helpers
    holds '.lapses == []' report survivor.ht
}

@test "a subreaper is not handed the copy, its own or its child's" {
    begin subreaper
    unpaused subreaper 'adopts orphans'
    begin under_subreaper
    unpaused under_subreaper 'adopts orphans'
}

@test "nor is the first process of a pid namespace, and the copy does not become one" {
    needs_root
    begin unshared
    unpaused unshared 'a copy that it would not see'
    start first heaptrend run -o first.ht unshare -pf scanned keeping 600
    pgrep -P "$(pgrep -x unshare -P "$(<first.job)")" >first.pid
    unpaused first 'pid namespace'
}

@test "a process with a seccomp filter is not stopped" {
    begin sandboxed
    unpaused sandboxed seccomp
}

@test "nor one that is blocked in a write" {
    begin writing
    unpaused writing 'could cut short'
}

@test "nor one that has locked a file that it maps" {
    begin locking
    unpaused locking 'lock on a mapped file'
}

@test "a process can be traced after a scan, and is scanned while it is traced" {
    needs_root
    begin traced keeping
    eventually why_says traced 'a pause of'
    strace -qo /dev/null -p "$(<traced.pid)" 3>&- &
    unpaused traced 'being traced'
}

@test "without the right to trace, a process is scanned as it runs" {
    needs_root
    begin refused keeping
    strace -qf -o /dev/null -e trace=ptrace -e inject=ptrace:error=EPERM -p "$(<refused.job)" 3>&- &
    unpaused refused 'may not trace'
}

@test "where Yama allows only a named tracer, the tracker names the scanner" {
    [[ $(cat /proc/sys/kernel/yama/ptrace_scope) == 1 ]] || skip "needs kernel.yama.ptrace_scope at 1"
    local powerless=(env)
    [[ $(id -u) != 0 ]] || powerless=(setpriv --bounding-set -sys_ptrace)
    begin admitting keeping "${powerless[@]}"
    eventually why_says admitting 'a pause of'
    site_is admitting.why planted_leak 'Lost: no pointer'
    unharmed admitting
    begin naming_a_tracer naming_a_tracer "${powerless[@]}"
    unpaused naming_a_tracer 'may not trace'
}

@test "unasked, a heap whose copy would take over 25 ms is scanned without a pause" {
    (($(awk '$1 == "MemAvailable:" { print $2 }' /proc/meminfo) > 6000000)) || skip "needs 6 GB"
    needs_root
    MEGABYTES=1300 BLOCK_BYTES=100000 start huge scanned large 600
    heaptrend attach -o huge.ht "$(<huge.pid)" 2>/dev/null 3>&- &
    eventually eval 'heaptrend why huge.ht | grep "over 25 ms"'
    eventually why_says huge 'a pause of'
    unharmed huge
    wait $!
}

# available KILOBYTES: in place, and always as long
available() {
    printf 'MemTotal: 8000000 kB\nMemAvailable: %8d kB\n' "$1" 1<>meminfo
}

@test "no copy is made without room for it, and one is dropped when room runs short" {
    needs_root
    available 480000
    MEGABYTES=200 BLOCK_BYTES=200 begin cramped large unshare -m sh -c 'mount --bind meminfo /proc/meminfo && exec "$@"' -
    eventually why_says cramped 'no room for a copy'
    until grep -q 'not examined: memory ran short' cramped.why; do
        available 700000
        why cramped 3>&- &
        until [[ -n $(helpers scan-copy) || ! -e /proc/$! ]]; do :; done
        available 1000
        wait $!
        ((++tries < 20))
    done
    eventually no_helpers
    unharmed cramped
}

@test "a run that ends in a scan takes the scanner and the copy with it" {
    MEGABYTES=200 BLOCK_BYTES=24 SHUFFLED=1 begin ending large
    ask_until_refused ending &
    until [[ -n $(helpers scan-copy) ]]; do :; done
    unharmed ending
    no_helpers
    wait $!
}
