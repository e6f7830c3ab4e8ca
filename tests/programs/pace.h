/* What the test programs share: a paced loop, and the leak that each plants. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))
/* Keeps a block from being optimised away, and the call before it from becoming a jump. */
#define KEEP(block) __asm__ volatile("" : : "r"(block) : "memory")

/* With glibc, 1,000 bytes are also the usable size. */
enum { LEAK_BYTES = 1000, STEPS_PER_SECOND = 100 };

static inline double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline void nap(double seconds)
{
    struct timespec span = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
    if (seconds > 0)
        nanosleep(&span, NULL);
}

/* Runs its body STEPS_PER_SECOND times a second, catching up when it is late. */
#define PACED(step, seconds)                                                                       \
    for (long step = 0, start_ms_ = (long)(seconds_now() * 1e3);                                   \
         (double)step < (seconds)*STEPS_PER_SECOND;                                                \
         step++, nap((double)start_ms_ / 1e3 + (double)step / STEPS_PER_SECOND - seconds_now()))

static inline void require(bool condition, const char *what)
{
    if (!condition) {
        perror(what);
        exit(99);
    }
}

static inline __attribute__((always_inline)) void *filled(void *block, size_t size)
{
    require(block, "allocation");
    memset(block, 1, size);
    KEEP(block);
    return block;
}

/* Once a step, this is 6 MB a minute. */
static NOINLINE __attribute__((unused)) void planted_leak(void)
{
    filled(malloc(LEAK_BYTES), LEAK_BYTES);
}

struct mode {
    const char *name;
    void (*run)(double seconds);
};

/* The whole of a program's main: PROGRAM MODE SECONDS. */
static inline int run_mode(const struct mode *modes, size_t count, int argc, char **argv)
{
    for (const struct mode *mode = modes; argc == 3 && mode < modes + count; mode++) {
        if (strcmp(mode->name, argv[1]) == 0) {
            mode->run(strtod(argv[2], NULL));
            return 0;
        }
    }
    for (const struct mode *mode = modes; mode < modes + count; mode++)
        puts(mode->name);
    return argc != 1;
}

#define MODES(...)                                                                                 \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        static const struct mode modes[] = {__VA_ARGS__};                                          \
        return run_mode(modes, sizeof modes / sizeof *modes, argc, argv);                          \
    }
#define MODE(function)                                                                             \
    {                                                                                              \
#function, function                                                                        \
    }
