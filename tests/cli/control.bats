load common
load live

CACHES=(slow_cache mixed_cache leak_beside_cache)

setup_file() {
    local name
    for name in leak "${CACHES[@]}"; do
        start "$name" heaptrend run --paused -o "$name.ht" running "$name" 300
    done
    for name in "${CACHES[@]}"; do
        FORK=1 record "forked_$name" running "$name" 11
    done
    FORK=1 SANDBOX=1 record sandboxed running slow_cache 11
    start_redis redis 100000 heaptrend run --paused -o redis.ht
    load_redis redis turn_over
    start window heaptrend run -o window.ht running leak 300

    eventually has_lasted window 2
    heaptrend snapshot -o still_paused.ht "$(<leak.pid)"
    for name in leak redis "${CACHES[@]}"; do
        heaptrend resume "$(<"$name.pid")"
    done
    heaptrend pause "$(<window.job)"
    eventually has_lasted window 3
    heaptrend resume "$(<window.job)"
    heaptrend mark "$(<window.pid)" new release
    eventually has_lasted window 7
    heaptrend mark "$(<window.pid)" >nameless
    for name in leak window "${CACHES[@]}"; do
        stop "$name"
    done
    stop_redis redis
    finish
}

@test "a run that starts paused names no site until it is resumed" {
    holds '.verdict == "too-early" and all(.sites[]; .site == null)' report still_paused.ht
    only_finding leak planted_leak 6000000
}

@test "a pause is left out of the rate" { only_finding window planted_leak 6000000; }

@test "marks are listed, and serve as times" {
    [[ $(<nameless) == mark-1 ]]
    holds '[.marks[].text] == ["pause", "resume", "new release", "mark-1"]' report window.ht
    holds '.window_seconds[0] == .marks[2].seconds and .window_seconds[1] == .marks[3].seconds and (.findings | length) == 1' \
        report --from 'new release' --to mark-1 window.ht
    heaptrend snapshot --at 'new release' -o before.ht window.ht
    holds '.findings[0].site.function == "planted_leak"' diff before.ht window.ht
}

@test "a cache that was filled during a pause turns over, and is no leak" {
    replaces slow_cache
    replaces mixed_cache
    replaces redis
    only_finding leak_beside_cache planted_leak 6000000
}

@test "nor is one that a worker inherits" {
    replaces forked_slow_cache
    replaces forked_mixed_cache
    replaces sandboxed
    only_finding forked_leak_beside_cache planted_leak 6000000
}

@test "bad input gets one line" {
    refuses 2 'pause needs one pid' pause
    refuses 2 '"redis" is not a pid' resume redis
    refuses 2 'there is no process 999999999' mark 999999999 deploy
    refuses 2 'is not tracked' pause $$
    refuses 2 'at most 200 bytes' mark $$ "$(printf '%0201d' 0)"
}

@test "an installation whose path has a space and a colon tracks programs and their children" {
    mkdir 'my tools: new'
    cp -r "$BUILD/bin" "$BUILD/lib" 'my tools: new'
    start spaced 'my tools: new/bin/heaptrend' run -o spaced.ht sh -c "running leak 300"
    is_tracked "$(<spaced.pid)"
    local link
    link=$(tr '\0' '\n' <"/proc/$(<spaced.pid)/environ" | sed -n 's|^LD_PRELOAD=\(.*\)/libheaptrend.so$|\1|p')
    stop spaced
    [[ ! -L $link ]] || rm "$link"
    run ! grep -i 'ld.so\|untracked' spaced.log
}
