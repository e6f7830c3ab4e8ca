load common

setup_file() {
    record glibc entries every_entry 8
    LD_PRELOAD=libjemalloc.so.2 record jemalloc entries every_entry 8
    LD_PRELOAD=libtcmalloc_minimal.so.4 record tcmalloc entries every_entry 8
    LD_PRELOAD=libmimalloc.so record mimalloc entries every_entry 8
    record scripted sh -c 'LD_PRELOAD=libjemalloc.so.2 exec entries every_entry 8'
    record static shapes-static clean 9
    record wrapped_static sh -c 'exec shapes-static plain 10'
    record own own_allocator
    cc -D_GNU_SOURCE -I"$BATS_TEST_DIRNAME/../../include" -fsanitize=address "$BATS_TEST_DIRNAME/../programs/shapes.c" -o sanitized
    record sanitized ./sanitized clean 0.5
    finish
}

# Each way of allocating is one stack, counted once, and no way of freeing is missed.
counts_every_entry() {
    [[ $(<"$1.out") == "$2" ]]
    holds "[.findings[] | select(.kind == \"malloc\")] == .findings
        and ([.findings[].blocks_per_minute] | add | near($2 * 6000; 0.04))
        and ([.findings[].stacks[] | first(.frames[].function | values | select(test(\"_(leaks|frees)$\")))]
             | length == $2 and length == (unique | length) and all(endswith(\"_leaks\")))" report "$1.ht"
}

@test "glibc" { counts_every_entry glibc 12; }
@test "jemalloc, with its extended calls" { counts_every_entry jemalloc 14; }
@test "tcmalloc" { counts_every_entry tcmalloc 13; }
@test "mimalloc" { counts_every_entry mimalloc 13; }
@test "an allocator that a script preloads" { counts_every_entry scripted 14; }

@test "a program built with AddressSanitizer still starts" {
    [[ $(<sanitized.status) == 0 ]]
}

@test "a stripped static program is named as such at once, and is never steady" {
    head -1 static.err | grep -q 'shapes-static is statically linked.*link it dynamically'
    holds '.verdict == "too-early" and .processes[0].untracked == "static"' report static.ht
    run -3 heaptrend check static.ht
}

@test "one that a script starts is found too" {
    holds '.verdict != "steady" and (.processes[-1] | .untracked == "static"
        and (.rss_bytes_per_minute.total | near(6e6; 0.3)))' report wrapped_static.ht
}

@test "an allocator in the executable is said, and its RSS is trended" {
    head -1 own.err | grep -q 'allocator linked into its executable'
    holds '.verdict == "growing" and (.processes[0].rss_bytes_per_minute.total | near(120e6; 0.2))' report own.ht
}

@test "a 32-bit program runs without a word from its loader" {
    printf '%s\n' '.globl _start' "_start: mov \$1, %eax; mov \$7, %ebx; int \$0x80" >seven.s
    as --32 seven.s -o seven.o && ld -m elf_i386 seven.o -o old
    heaptrend run -o old.ht ./old 2>&1 | grep -q 'old is a 32-bit program'
}

@test "a setuid program is named as such" {
    needs_root
    install -o nobody -m 4755 /bin/true setuid
    heaptrend run -o setuid.ht ./setuid 2>&1 | head -1 | grep -q 'is setuid'
}

@test "a program with Go's build information is named as such" {
    objcopy --add-section .go.buildinfo=/etc/passwd /bin/true go
    heaptrend run -o go.ht ./go 2>&1 | head -1 | grep -q 'is a Go program'
}
