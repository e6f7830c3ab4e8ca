# The ledger where it needs more than a recording can give: a real memory limit, and an attach.
load common

teardown() {
    [[ -z ${target:-} ]] || kill "$target" 2>/dev/null || true
    [[ ! -d ${group:-} ]] || eventually rmdir "$group"
}

# make_group BYTES: a cgroup of version 1 or 2, in $group
make_group() {
    local own
    own=$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)
    group=/sys/fs/cgroup${own:+/memory$own}/heaptrend-test-$$
    mkdir "$group" || skip "needs a cgroup of its own"
    if [[ $own ]]; then
        echo "$1" >"$group/memory.limit_in_bytes" && echo 0 >"$group/memory.swappiness"
    else
        echo "$1" >"$group/memory.max" && echo 0 >"$group/memory.swap.max"
    fi || skip "needs the memory controller"
}

@test "a program that the kernel kills at its limit is a runaway, with what it held" {
    make_group 80000000
    # shellcheck disable=SC2016
    run -137 heaptrend run -o killed.ht sh -c 'echo $$ >"$0/cgroup.procs" && exec ledger surge 4' "$group"
    holds '[.findings[] | .site.function, .reason] == ["expand_entity", "runaway"]
        and (.processes[] | select(.name == "ledger") | .oom_killed and .ended == {signal: "SIGKILL"})' report killed.ht
    [[ $output == *'killed by the kernel for want of memory'* ]]
    run -1 heaptrend check killed.ht
}

@test "fragmentation is a finding after an attach" {
    [[ $(uname -m) == x86_64 ]] || skip "attach works only on x86-64"
    ledger holes 60 3>&- &
    target=$!
    eventually test "/proc/$target/exe" -ef "$BUILD/programs/ledger"
    heaptrend attach -o holes.ht --duration 14s "$target"
    holds '.findings[0].kind == "allocator-free"' report holes.ht
}
