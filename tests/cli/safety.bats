load common

PROCESSES=(threaded_fork bare_fork raw_clone by_vfork by_spawn by_system cleared_environment
    overwritten_environment daemonize drop_privileges namespaces network_namespace reused_descriptors
    sandbox sandboxed_shell locked_memory abrupt_exit crash killed scribble)
INSIDES=(life_cycle cxx_plugin reloaded small_fiber deep_recursion generated_code false_tables
    many_threads failures signal_stack)

setup_file() {
    local each all=("${PROCESSES[@]/#/processes:}" "${INSIDES[@]/#/insides:}")
    # Through a pipe, so that this too waits for a daemon that has forked away.
    local alone=(bash -c 'set -o pipefail; "$@" | cat' -)
    for each in "${all[@]}"; do
        record "${each#*:}" "${each%:*}" "${each#*:}" 12
    done
    # Only a verdict takes time. This one prints a count of its steps, and the others the same after any number.
    capture cxx_plugin.bare "${alone[@]}" insides cxx_plugin 12
    for each in "${all[@]}"; do
        [[ $each == *:cxx_plugin ]] || in_turn "${each#*:}.bare" "${alone[@]}" "${each%:*}" "${each#*:}" 0.5
    done
    finish
}

# unharmed MODE [FUNCTION [BYTES_PER_MINUTE]]: it ran as it does alone, and its leak was found
unharmed() {
    diff "$1.bare.out" "$1.out"
    diff "$1.bare.status" "$1.status"
    [[ $(<"$1.status") != 99 ]]
    only_finding "$1" "${2:-planted_leak}" "${3:-6000000}"
}

@test "fork while other threads allocate and dlopen" { unharmed threaded_fork; }
@test "_Fork" { unharmed bare_fork; }
@test "a raw clone" { unharmed raw_clone; }
@test "vfork" { unharmed by_vfork; }
@test "posix_spawn with an environment of its own" { unharmed by_spawn; }
@test "system" { unharmed by_system; }
@test "exec with a cleared environment" { unharmed cleared_environment; }
@test "an overwritten environ" { unharmed overwritten_environment; }
@test "a daemon that forks twice" { unharmed daemonize; }
@test "a worker in a chroot, without privileges" { unharmed drop_privileges; }
@test "a worker in user, mount and pid namespaces" { unharmed namespaces; }
@test "a worker in a network namespace" { unharmed network_namespace; }
@test "descriptors closed and reused" { unharmed reused_descriptors planted_leak 12000000; }
@test "system from inside a sandbox" { unharmed sandboxed_shell; }
@test "mlockall under the usual limit" { unharmed locked_memory; }
@test "_exit" { unharmed abrupt_exit; }
@test "a crash" { unharmed crash; }
@test "SIGKILL" { unharmed killed; }
@test "before constructors, after destructors, and in the destructors of passing threads" { unharmed life_cycle; }
@test "exceptions, bad_alloc and pthread_exit in a plug-in found by \$ORIGIN" { unharmed cxx_plugin; }
@test "a 16 KiB fiber" { unharmed small_fiber; }
@test "10,000 frames of recursion" { unharmed deep_recursion; }
@test "frames of generated code" { unharmed generated_code; }
@test "unwind tables that lie" { unharmed false_tables; }
@test "2,000 threads" { unharmed many_threads; }
@test "failing calls, errno, dlerror and the floating-point flags" { unharmed failures; }
@test "a handler on an alternate stack" { unharmed signal_stack; }

@test "another library at an unloaded one's address" {
    unharmed reloaded second_plugin
    holds '[.findings[0].stacks[].frames[].function] | index("main")' report reloaded.ht
}

@test "a seccomp allowlist, and a child inside it that is reported as untracked" {
    unharmed sandbox
    holds '[.processes[].untracked] == [null, "sandbox"]' report sandbox.ht
}

@test "a program that scribbles on its segment" {
    unharmed scribble
    grep -q "overwritten the tracker's memory" scribble.err
}
