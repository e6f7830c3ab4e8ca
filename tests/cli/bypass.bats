# Calls that are bound to glibc itself, and not to the first library that has the name.
load common

setup_file() {
    local compile=(cc -D_GNU_SOURCE -O2 -g -fno-builtin "$BATS_TEST_DIRNAME/../programs/bypass.c")
    "${compile[@]}" -o bypass
    "${compile[@]}" -DPLUGIN -shared -fPIC -o libbypass.so
    cc -D_GNU_SOURCE -shared -fPIC -o libbetween.so -x c - <<<'#include <dlfcn.h>
        void *calloc(unsigned long count, unsigned long size) {
            return ((__typeof__(&calloc))dlsym(RTLD_NEXT, "calloc"))(count, size);
        }'
    record deep ./bypass deep_binding 10
    record handle ./bypass libcs_handle 10
    finish
}

@test "a library loaded with RTLD_DEEPBIND leaks, and frees its host's blocks" {
    only_finding deep planted_leak 6000000
}

@test "so do functions from dlsym on glibc's handle, which equal the program's own" {
    only_finding handle leak_through 6000000
}

@test "a library between the tracker and glibc still finds glibc's function" {
    run -0 heaptrend run -o between.ht env LD_PRELOAD="$BUILD/lib/libheaptrend.so:$PWD/libbetween.so" ./bypass deep_binding 0.1
}
