/* What every part of the tracker needs. It links nothing: libc/bound.h says how it calls libc. */
#pragma once

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>

#include "machine/machine.h"

#define EXPORT __attribute__((visibility("default")))
#define COLD __attribute__((noinline, cold))
/* On a declaration, lets the compiler address a variable directly rather than through the GOT. */
#define HIDDEN __attribute__((visibility("hidden")))
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#define load_relaxed(p) atomic_load_explicit(p, memory_order_relaxed)
#define load_acquire(p) atomic_load_explicit(p, memory_order_acquire)
#define store_relaxed(p, v) atomic_store_explicit(p, v, memory_order_relaxed)
#define store_release(p, v) atomic_store_explicit(p, v, memory_order_release)
#define add_relaxed(p, v) atomic_fetch_add_explicit(p, v, memory_order_relaxed)
/* For a counter with one writer at a time, which needs no locked instruction. */
#define add_alone(p, v) store_relaxed(p, load_relaxed(p) + (v))

static inline uint64_t hash_mix(uint64_t hash, uint64_t word)
{
    __uint128_t product = (__uint128_t)(hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t random_next(uint64_t *state)
{
    *state += UINT64_C(0xd1b54a32d192ed03);
    return hash_mix(hash_mix(*state, 0), *state >> 29);
}

/* Uniform in (0, 1]. */
static inline double random_unit(uint64_t *state)
{
    return (double)(int64_t)((random_next(state) >> 11) + 1) * 0x1p-53;
}

/* Reads lower-case digits, and moves *text past them. strtoul's symbol varies with the headers. */
static inline uint64_t read_number(const char **text, unsigned base)
{
    for (uint64_t value = 0;; ++*text) {
        unsigned digit = **text >= 'a'  ? **text - 'a' + 10U
                         : **text > '9' ? base
                                        : (unsigned)(**text - '0');
        if (digit >= base)
            return value;
        value = value * base + digit;
    }
}

static inline uint64_t clock_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* rt_sigprocmask copies the new set in before it looks at `how`, and so changes nothing. */
static inline bool is_readable(uintptr_t address)
{
    return raw_syscall(SYS_rt_sigprocmask, -1, (long)address, 0, 8, 0, 0) == -EINVAL;
}
