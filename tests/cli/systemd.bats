# deploy/systemd-override.conf, and the confinement that units ask for. No systemd is started.
load common

OVERRIDE=$BATS_TEST_DIRNAME/../../deploy/systemd-override.conf

needs_systemd() {
    command -v systemd-analyze || skip "needs systemd"
}

# calls_in SET...: by systemd's own lists
calls_in() {
    local name
    for name in $(systemd-analyze syscall-filter "$@" 2>/dev/null | awk '/^ +[^ #]/ { print $1 }'); do
        if [[ $name == @* ]]; then calls_in "$name"; else echo "$name"; fi
    done | sort -u
}

# with_exec_paths 'PATH...' COMMAND...: in a copy of the installation, as under NoExecPaths= and ExecPaths=
with_exec_paths() {
    # shellcheck disable=SC2016
    unshare --mount sh -ec 'for path in $0; do mount --bind "$path" "$path"; done
        mount --rbind local local; mount -o remount,bind,noexec local; exec "$@"' "$@"
}

@test "systemd accepts the override, with and without the lines for special cases" {
    needs_systemd
    mkdir -p units/daemon.service.d
    printf '[Service]\nExecStart=/bin/true\n' >units/daemon.service
    for edit in '' 's/^#([A-Z])/\1/'; do
        sed -E "s|=heaptrend run|=$BUILD/bin/heaptrend run|; $edit" "$OVERRIDE" >units/daemon.service.d/heaptrend.conf
        run -0 systemd-analyze verify units/daemon.service
        [[ $output != *daemon.service* ]]
    done
}

@test "a leak is found under the SystemCallFilter= of Debian's redis" {
    needs_systemd
    comm -23 <(calls_in @system-service) <(calls_in @privileged @resources) >allowed
    filtered() {
        /usr/bin/python3 "$BATS_TEST_DIRNAME/../programs/filtered.py" "$@" <allowed
    }
    run -159 filtered nice true
    filtered heaptrend run --detach --listen 0 -o filtered.ht -- processes by_spawn 10 2>filtered.err 3>&-
    eventually grep -q '^Recording: ' filtered.err
    only_finding filtered planted_leak 6000000
    [[ $(uname -m) != x86_64 ]] || heaptrend why filtered.ht | grep "own seccomp filter forbids a pause"
}

@test "under NoExecPaths= the override's ExecPaths= are needed, and are enough" {
    unshare --mount true || skip "needs a mount namespace"
    mkdir local
    cp -r "$BUILD/bin" "$BUILD/lib" local
    local command=(local/bin/heaptrend run --detach -o confined.ht -- shapes plain 8)
    run -126 with_exec_paths '' "${command[@]}"
    with_exec_paths "$(sed -n '/^#ExecPaths=/ { s/.*=//; s|/usr/||g; p }' "$OVERRIDE")" "${command[@]}" 2>confined.err 3>&-
    eventually grep -q '^Recording: ' confined.err
    only_finding confined planted_leak 6000000
}
