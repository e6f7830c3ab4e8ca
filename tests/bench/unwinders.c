/*
 * Checks the tracker's stack walk against libunwind's, through libc and through frames of every
 * shape, and times the two. Exits with 1 if they disagree.
 */
#define UNW_LOCAL_ONLY
#include <alloca.h>
#include <libunwind.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "modules.h"
#include "runtimes.h"
#include "walk.h"

enum { ROUNDS = 20000 };

static struct segment segment;
static int disagreements;

/* This program has no runtime, and so needs no more of the tracker. */
void runtimes_continue_stack(struct segment *unused, const struct walk_end *end,
                             struct call_stack *stack)
{
    (void)unused;
    (void)end;
    (void)stack;
}

static __attribute__((noinline)) void compare(void)
{
    struct walk_bounds bounds = {0};
    struct call_stack ours;
    void *theirs[SEGMENT_DEPTH];
    uint64_t times[5] = {clock_now_ns()};
    int depth = 0;
    for (int phase = 0; phase < 4; phase++) {
        for (int round = 0; round < (phase < 2 ? 1 : ROUNDS); round++) {
            if (phase % 2)
                depth = unw_backtrace(theirs, SEGMENT_DEPTH);
            else
                walk_stack(&segment, &bounds, __builtin_return_address(0), &ours);
        }
        times[phase + 1] = clock_now_ns();
    }
    /* libunwind starts one frame further in, and does not fold recursion. */
    uint32_t matched = 0;
    for (int i = 1; i < depth; i++) {
        struct module_span module;
#ifdef __aarch64__
        /* There it gives an address within the call. Instructions are four bytes. */
        theirs[i] = (void *)(((uintptr_t)theirs[i] + 3) & ~(uintptr_t)3);
#endif
        if (theirs[i] == theirs[i - 1])
            continue;
        disagreements += !modules_find(&segment, (uintptr_t)theirs[i] - 1, &module) ||
                         matched >= ours.depth ||
                         ours.frames[matched++] !=
                             SEGMENT_FRAME(module.slot, (uintptr_t)theirs[i] - module.bias);
    }
    disagreements += matched != ours.depth || matched < 16;
    printf("%u frames: first in a thread %.1f us (libunwind %.1f), warm %.0f ns (libunwind %.0f)\n",
           ours.depth, (double)(times[1] - times[0]) / 1e3, (double)(times[2] - times[1]) / 1e3,
           (double)(times[3] - times[2]) / ROUNDS, (double)(times[4] - times[3]) / ROUNDS);
}

static void with_alloca(int depth);

static int from_libc(const void *depth, const void *other)
{
    (void)other;
    with_alloca(*(const int *)depth);
    return 0;
}

static __attribute__((noinline)) void with_large_frame(int depth) /* NOLINT(misc-no-recursion) */
{
    int room[5000] = {depth, depth};
    if (depth % 4)
        with_alloca(depth);
    else
        qsort(room, 2, sizeof *room, from_libc);
    __asm__ volatile("" : : "r"(room) : "memory");
}

static __attribute__((noinline)) void with_alloca(int depth) /* NOLINT(misc-no-recursion) */
{
    void *room = alloca((size_t)depth * 100 + 1);
    if (depth)
        with_large_frame(depth - 1);
    else
        compare();
    __asm__ volatile("" : : "r"(room) : "memory");
}

static void *start(void *argument)
{
    with_alloca(10);
    return argument;
}

int main(void)
{
    pthread_t thread;
    start(NULL);
    pthread_create(&thread, NULL, start, NULL);
    pthread_join(thread, NULL);
    return disagreements > 0;
}
