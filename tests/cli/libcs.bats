# Programs on musl and on an older glibc. tests/real/safety runs the safety tests on them.
load common
load doors
load live

SOURCES=$BATS_TEST_DIRNAME/../programs
FLAGS=(-D_GNU_SOURCE -O2 -g -fno-builtin -pthread -I"$BATS_TEST_DIRNAME/../../include")
# musl-tools has no headers of the kernel's.
MUSL=(musl-gcc "${FLAGS[@]}" -idirafter /usr/include -idirafter "/usr/include/$(cc -print-multiarch)")

setup_file() {
    "${MUSL[@]}" "$SOURCES/running.c" -o musl
    "${MUSL[@]}" -O1 "$SOURCES/doors.c" -o doors
    "${MUSL[@]}" "$SOURCES/bypass.c" -DRTLD_DEEPBIND=0 -o bypass
    "${MUSL[@]}" "$SOURCES/bypass.c" -DPLUGIN -shared -fPIC -Wl,--eh-frame-hdr -o libbypass.so
    record musl sh -c 'env -i ./musl leak 10'
    FORK=1 record forked ./musl leak_beside_cache 10
    record plugin ./bypass deep_binding 10
    record handle ./bypass libcs_handle 10
    mkdir old
    LC_ALL=C sed 's/_dl_find_object/_dl_lost_object/g' "$(cc -print-file-name=libc.so.6)" >old/libc.so.6
    record old env LD_LIBRARY_PATH="$PWD/old" insides reloaded 10
    finish
}

teardown() {
    [[ ! -e target.pid ]] || kill -KILL "$(<target.pid)" 2>/dev/null || true
}

# has_caller NAME FUNCTION: musl-gcc leaves the unwind tables without their header
has_caller() {
    holds "any(.findings[0].stacks[0].frames[]; .function == \"$2\")" report "$1.ht"
}

@test "a musl program that a glibc program starts" {
    only_finding musl planted_leak 6000000
    has_caller musl leak_in_thread
}

@test "a forked child, whose inherited cache is no leak" { only_finding forked planted_leak 6000000; }

@test "a library that is loaded later" {
    only_finding plugin planted_leak 6000000
    has_caller plugin main
}

@test "functions from dlsym on musl's handle" { only_finding handle leak_through 6000000; }

@test "each entry counts once, though musl's call one another" {
    counts_once ./doors malloc calloc realloc reallocarray posix_memalign aligned_alloc memalign valloc strdup strndup free \
        __libc_malloc __libc_free
}

@test "on a glibc without _dl_find_object, a library takes an unloaded one's address" {
    only_finding old second_plugin 6000000
    has_caller old main
}

@test "attach refuses a musl program" {
    start target ./musl leak 300
    refuses 2 'runs on musl; start it under heaptrend run' attach "$(<target.pid)"
}
