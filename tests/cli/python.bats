#!/usr/bin/env bats
# CPython's objects, frames and holders. PYTHON chooses the interpreter.
load common
load live

PYTHON=${PYTHON:-/usr/bin/python3}
SCRIPTS=$BATS_TEST_DIRNAME/../programs/python
HABITS=(forks traced subinterpreters daemons recursion generated_code)
ALLOCATORS=(malloc debug malloc_debug)
export PYTHONDONTWRITEBYTECODE=1 PYTHONWARNINGS=ignore

setup_file() {
    local name
    for name in "${HABITS[@]}" callbacks; do
        in_turn "$name" heaptrend run -o "$name.ht" "$PYTHON" "$SCRIPTS/habits.py" "$name"
    done
    for name in "${ALLOCATORS[@]}"; do
        in_turn "$name" env PYTHONMALLOC="$name" heaptrend run -o "$name.ht" "$PYTHON" "$SCRIPTS/habits.py" recursion
    done
    in_turn early heaptrend run -o early.ht "$PYTHON" -X tracemalloc "$SCRIPTS/habits.py" traced
    for name in "${HABITS[@]}"; do
        in_turn "$name.alone" "$PYTHON" "$SCRIPTS/habits.py" "$name"
    done
    finish
}

# stacks NAME: outermost frame first, and then the bytes alive at the end
stacks() {
    heaptrend report --format folded "$1.ht"
}

tracks_what_is_kept() {
    holds 'all(.processes[]; .untracked == null) and any(.sites[]; .kind == "python"
        and (.site | .function == "keep" and .language == "python" and (.file | endswith("habits.py"))))' report "$1.ht"
}

@test "a program behaves as it does alone, and its objects stay tracked" {
    for name in "${HABITS[@]}"; do
        echo "$name"
        [[ $(cat "$name.status") == 0 && -s $name.out ]]
        diff "$name.alone.out" "$name.out"
    done
    for name in forks traced subinterpreters recursion early; do
        tracks_what_is_kept "$name"
    done
}

@test "each allocator that PYTHONMALLOC chooses is kept, and tracked" {
    for name in "${ALLOCATORS[@]}"; do
        diff recursion.out "$name.out"
        tracks_what_is_kept "$name"
    done
}

@test "Python frames and native ones are interleaved, without the interpreter's own" {
    stacks callbacks | grep ';keep ' | tee kept
    grep -E 'in_thread;[^;]*generate;.*ffi_call;.*qsort[^;]*;.*compare;keep ' kept
    run ! grep -E '_Py(Eval|Object|Function)|python3[.0-9]*\+' kept
}

@test "code beyond the room for names is still counted" {
    stacks generated_code | grep -F '(Python code)'
}

@test "a libpython that is loaded late, ended, unloaded and started again" {
    local library
    library=$("$PYTHON" -c 'import sysconfig; print("{LIBDIR}/libpython{LDVERSION}.so.1.0".format(**sysconfig.get_config_vars()))')
    [[ -e $library ]] || skip "this Python has no shared library"
    PYTHONHOME=$("$PYTHON" -c 'import sys; print(sys.base_prefix)') heaptrend run -o embedded.ht embedding "$library" 'import time
def keep():
    return [time.sleep(0.001) or "kept" * 2000 + str(number) for number in range(700)]
kept = keep()
time.sleep(0.4)
print(len(kept))' >embedded.out
    [[ $(xargs <embedded.out) == "700 700 700" ]]
    holds 'any(.sites[]; .kind == "python" and (.site.function // "" | test("keep|listcomp")))' report embedded.ht
}

@test "an interpreter of a release that is not known bars a verdict" {
    cat >future.c <<'SOURCE'
#include <sys/mman.h>
#include <unistd.h>
const char *Py_GetVersion(void) { return "3.99.0"; }
void PyEval_EvalCode(void) {}
int main(void) { return mmap(0, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED || sleep(1); }
SOURCE
    cc -rdynamic future.c -o future
    heaptrend run -o future.ht ./future 2>future.err
    grep -F 'but not its Python objects' future.err
    holds '.verdict == "too-early" and .processes[0].untracked == "python"' report future.ht
}

# held_by PATH...: each keeps over a megabyte of the whole heap
held_by() {
    local path
    heaptrend why "$(<target.pid)" | sed -n '/^The whole heap/,$p' | tee why.txt
    for path; do
        grep -F "$path" why.txt | grep ' MB  ' || return
    done
}

@test "holders are named by their variables, and no key or value is recorded" {
    [[ $(uname -m) == x86_64 ]] || skip "scans work only on x86-64"
    start target heaptrend run -o variables.ht "$PYTHON" "$SCRIPTS/holders.py" variables
    held_by 'holders.SEEN (list) > Request' 'holders.BY_USER (dict) > list > str' 'batch (list) in work > str' \
        'pending (list) in consume > str' 'They hang from bytes'
    stop target
    zstd -dc variables.ht >records
    grep -q BY_USER records
    run ! grep -i confidential records
}

@test "attributes are named after an attach too, and cycles that await the collector are not lost" {
    [[ $(uname -m) == x86_64 ]] || skip "attach works only on x86-64"
    start target "$PYTHON" "$SCRIPTS/holders.py" members
    capture attached heaptrend attach -o attached.ht "$(<target.pid)"
    eventually held_by 'holders.Session (type) > known (dict) > str' 'holders.SLOTTED (Slotted) > entries (set) > str' \
        'holders.SERVER (Server) > backlog (collections.deque) > str' 'holders.OPENED (Request) > parts (list) > str' \
        "Held by nothing but the cycle collector's list"
    stop target
    finish
}

@test "objects from a free list are blamed on the line that keeps them, and a dict's table hides no keys" {
    # The rates are tracemalloc's.
    local corpus=$BATS_TEST_DIRNAME/../corpus
    only_finding "$corpus/reused_dicts" 'reused_dicts.<locals>.audit' 5390000 python
    heaptrend report --context 0 "$corpus/reused_dicts.ht" >reused.txt
    grep -F 'Held by leaks.EVENTS (list) > dict' reused.txt
    run ! grep -E 'render|another caller' reused.txt
    only_finding "$corpus/small_values" 'small_values.<locals>.note_visit' 4010000 python
}
