# shellcheck shell=bash
# For tests that act on a program while it runs. Every program has a time limit of its own.

# start NAME COMMAND...: returns once it has said that it is ready, with its pid in NAME.pid
start() {
    rm -f "$1.said"
    "${@:2}" >"$1.said" 2>"$1.log" </dev/null 3>&- &
    echo $! >"$1.job"
    eventually grep -q '^ready' "$1.said"
    awk '/^ready/ { print $2 }' "$1.said" >"$1.pid"
}

# stop NAME: fails unless the program then ends well
stop() {
    kill -USR1 "$(<"$1.pid")"
    wait "$(<"$1.job")"
}

# start_redis NAME KEYS [COMMAND...]: full, and listening on NAME.sock alone
start_redis() {
    timeout 300 "${@:3}" redis-server --port 0 --unixsocket "$PWD/$1.sock" --save '' --enable-debug-command yes \
        >"$1.said" 2>"$1.log" </dev/null 3>&- &
    echo $! >"$1.job"
    eventually redis-cli -s "$1.sock" ping
    redis-cli -s "$1.sock" info server | awk -F '[:\r]' '$1 == "process_id" { print $2 }' >"$1.pid"
    redis-cli -s "$1.sock" debug populate "$2" key 200 >/dev/null
}

# load_redis NAME grow|turn_over: a hundred times a second, until redis ends
load_redis() {
    local -A scripts=(
        [grow]="redis.call('set', 'session:' .. n, string.rep('x', 1000))"
        [turn_over]="redis.call('del', 'key:' .. n) redis.call('set', 'new:' .. n, string.rep('x', 200))"
    )
    redis-cli -s "$1.sock" -r -1 -i 0.01 eval "local n = redis.call('incr', 'n') ${scripts[$2]}" 0 >/dev/null 2>&1 3>&- &
}

stop_redis() {
    redis-cli -s "$1.sock" shutdown nosave
    wait "$(<"$1.job")"
}

# replaces NAME [OPTION...]: no finding, though a site did gain blocks as a leak would
replaces() {
    holds '.verdict == "steady" and .findings == [] and any(.sites[]; .replaces_older)' report "${@:2}" "$1.ht"
}

is_tracked() {
    grep -q 'memfd:heaptrend\.' "/proc/$1/maps"
}

is_untracked() {
    [[ -e /proc/$1/maps ]] && ! is_tracked "$1"
}
