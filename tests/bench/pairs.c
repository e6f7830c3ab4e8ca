/*
 * Prints the CPU time, in nanoseconds, of one allocation and its release, 32 frames deep.
 *
 * usage: pairs malloc|calloc|realloc|new|mmap SIZE_MASK THREADS local|remote|full|ballast SECONDS
 *
 * Sizes are 16 plus a random number within the mask. `remote` hands every block to another thread
 * to free. `full` first builds a heap of two million blocks, and replaces them at random. `ballast`
 * first builds one of 4 GB, and leaves it alone. The parent's CPU time counts too, since under
 * heaptrend that is the supervisor.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { BATCH = 4096, WINDOW = 256, FULL_BLOCKS = 1 << 21, SLICES = 41, MAX_THREADS = 64 };

enum { MMAP_BATCH = 16, BALLAST_BLOCKS = 1 << 22, BALLAST_BYTES = 1024 };

enum call { MALLOC, CALLOC, REALLOC, NEW, MMAP, CALL_COUNT };

void *operator_new(size_t size) __asm__("_Znwm");
void operator_delete(void *block) __asm__("_ZdlPv");

struct worker {
    _Alignas(128) _Atomic uint64_t pairs;
    pthread_t thread;
    uint64_t random;
    void **held;
};

static struct worker workers[MAX_THREADS];
static unsigned size_mask, thread_count;
static size_t held_count = WINDOW;
static enum call chosen_call;
static bool remote;
static atomic_bool stopping;
static atomic_uint ready;
/* A full batch, which the next thread to come by takes in exchange for its own. */
static _Atomic(void **) exchanged;

static inline uint64_t next(uint64_t *random)
{
    return (*random = *random * 6364136223846793005U + 1442695040888963407U) >> 24;
}

static void *checked(void *block)
{
    if (!block)
        abort();
    return block;
}

static inline __attribute__((always_inline)) void *renew(enum call call, void *old, size_t size)
{
    switch (call) {
    case CALLOC:
        free(old);
        return calloc(1, size);
    case REALLOC:
        return realloc(old, size);
    case NEW:
        operator_delete(old);
        return operator_new(size);
    case MMAP:
        if (old)
            munmap(old, size_mask);
        return mmap(NULL, size_mask, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    default:
        free(old);
        return malloc(size);
    }
}

/* Makes a batch of pairs. Out of order unless `in_turn`, as a server's blocks go. */
static inline __attribute__((always_inline)) void replace(struct worker *worker, enum call call,
                                                          bool in_turn)
{
    uint64_t random = worker->random;
    void **held = worker->held;
    unsigned mask = size_mask;
    size_t count = held_count;
    size_t batch = call == MMAP ? MMAP_BATCH : BATCH;
    for (size_t i = 0; i < batch; i++) {
        uint64_t bits = next(&random);
        void **slot = &held[in_turn ? i : (bits >> 16) & (count - 1)];
        *slot = renew(call, *slot, 16 + (bits & mask));
    }
    worker->random = random;
    atomic_store_explicit(&worker->pairs, worker->pairs + batch, memory_order_relaxed);
}

static __attribute__((noinline)) void work(struct worker *worker)
{
    worker->held = checked(calloc(held_count, sizeof *worker->held));
    for (size_t i = 0; i < held_count; i++)
        worker->held[i] = renew(chosen_call, NULL, 16 + (next(&worker->random) & size_mask));
    ready++;
    while (!stopping) {
        if (remote) {
            replace(worker, MALLOC, true);
            worker->held = atomic_exchange(&exchanged, worker->held);
        } else if (chosen_call == MALLOC) {
            /* The hottest loop gets a copy without the choice. */
            replace(worker, MALLOC, false);
        } else {
            replace(worker, chosen_call, false);
        }
    }
}

/* Distinct functions, since a profiler may fold recursion. */
#define LEVEL(name, inner)                                                                         \
    static __attribute__((noinline)) void name(struct worker *worker)                              \
    {                                                                                              \
        inner(worker);                                                                             \
        __asm__ volatile("# " #name ::: "memory");                                                 \
    }
#define LEVELS4(name, inner)                                                                       \
    LEVEL(name##a, inner) LEVEL(name##b, name##a) LEVEL(name##c, name##b) LEVEL(name, name##c)
LEVELS4(at4, work)
LEVELS4(at8, at4)
LEVELS4(at12, at8)
LEVELS4(at16, at12)
LEVELS4(at20, at16)
LEVELS4(at24, at20)
LEVELS4(at28, at24)

static void *start(void *worker)
{
    at28(worker);
    return NULL;
}

static double ns_on(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* A running thread's time is up to date only on its own clock. */
static void measure(double *ns, double *pairs)
{
    *ns = *pairs = 0;
    for (unsigned i = 0; i < thread_count; i++) {
        clockid_t clock;
        pthread_getcpuclockid(workers[i].thread, &clock);
        *ns += ns_on(clock);
        *pairs += (double)workers[i].pairs;
    }
}

static int by_value(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) -
           (*(const double *)one < *(const double *)other);
}

int main(int argc, char **argv)
{
    static const char *const calls[CALL_COUNT] = {"malloc", "calloc", "realloc", "new", "mmap"};
    while (argc == 6 && chosen_call < CALL_COUNT && strcmp(argv[1], calls[chosen_call]) != 0)
        chosen_call++;
    if (argc != 6 || chosen_call == CALL_COUNT)
        return 2;
    argv++;
    bool has_ballast = !strcmp(argv[3], "ballast");
    for (int i = 0; has_ballast && i < BALLAST_BLOCKS; i++)
        checked(malloc(BALLAST_BYTES));
    size_mask = (unsigned)strtoul(argv[1], NULL, 10);
    thread_count = (unsigned)strtoul(argv[2], NULL, 10);
    if (!thread_count || thread_count > MAX_THREADS)
        return 2;
    remote = !strcmp(argv[3], "remote");
    held_count = remote ? BATCH : !strcmp(argv[3], "full") ? FULL_BLOCKS : WINDOW;
    exchanged = checked(calloc(BATCH, sizeof(void *)));
    for (unsigned i = 0; i < thread_count; i++) {
        workers[i].random = i + 1;
        pthread_create(&workers[i].thread, NULL, start, &workers[i]);
    }
    while (ready < thread_count)
        usleep(1000);
    /* Past heaptrend's start-up, in which it samples less, and its loading of debug files. */
    usleep(held_count == FULL_BLOCKS || has_ballast ? 2000000 : 800000);

    clockid_t parent;
    clock_getcpuclockid(getppid(), &parent);
    double slices[SLICES], ns, pairs, parent_ns = ns_on(parent);
    measure(&ns, &pairs);
    double first_pairs = pairs;
    for (int i = 0; i < SLICES;) {
        double earlier_ns = ns, earlier_pairs = pairs;
        usleep((useconds_t)(strtod(argv[4], NULL) * 1e6 / SLICES));
        measure(&ns, &pairs);
        /* Beside its rivals on one core, it may not have run at all. */

        if (pairs > earlier_pairs)
            slices[i++] = (ns - earlier_ns) / (pairs - earlier_pairs);
    }
    qsort(slices, SLICES, sizeof *slices, by_value);
    printf("%.3f\n", slices[SLICES / 2] + (ns_on(parent) - parent_ns) / (pairs - first_pairs));
    fflush(stdout);
    _exit(0);
}
