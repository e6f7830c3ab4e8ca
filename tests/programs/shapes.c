/* Heaps of many shapes, each with a right verdict. */
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "heaptrend/heaptrend.h"
#include "pace.h"

enum { ROOM = 1 << 16 };

static void *held[ROOM];

static NOINLINE void churn(void)
{
    for (int i = 0; i < 20; i++)
        free(filled(malloc(300), 300));
}

/* Nothing in its name says that it is a wrapper. */
static NOINLINE void *obtain(size_t size)
{
    void *block = malloc(size);
    KEEP(block);
    return block;
}

static void plain(double seconds)
{
    PACED(step, seconds)
        planted_leak();
}

static void clean(double seconds)
{
    PACED(step, seconds)
        churn();
}

static NOINLINE void on_login(void)
{
    filled(obtain(1000), 1000);
}

static NOINLINE void on_search(void)
{
    filled(obtain(312), 312);
}

static NOINLINE void event_loop(double seconds)
{
    PACED(step, seconds) {
        on_login();
        on_search();
        free(obtain(5000));
    }
}

static void two_leaks(double seconds)
{
    event_loop(seconds);
    KEEP(0);
}

struct order {
    char *customer, *notes;
};

static NOINLINE char *read_notes(void)
{
    return filled(malloc(600), 600);
}

static NOINLINE void make_order(void)
{
    struct order *order = malloc(400);
    require(order, "malloc");
    order->customer =
        strdup("a customer with a name that is rather long, as names go, and then some");
    order->notes = read_notes();
    KEEP(order);
}

static void one_object(double seconds)
{
    PACED(step, seconds) {
        make_order();
        churn();
    }
}

static NOINLINE void descend(long depth) /* NOLINT(misc-no-recursion) */
{
    if (depth % 2)
        descend(depth - 1);
    else if (depth)
        descend(depth - 1 - (depth % 4 == 0));
    else
        planted_leak();
    KEEP(depth);
}

static void recursion(double seconds)
{
    PACED(step, seconds)
        descend(step * 7 % 50);
}

static NOINLINE void *cache_entry(void)
{
    return filled(malloc(2000), 2000);
}

static void turn_over(double seconds, long entries)
{
    PACED(step, seconds) {
        free(held[step % entries]);
        held[step % entries] = cache_entry();
    }
}

static void cache(double seconds)
{
    turn_over(seconds, (long)(seconds * STEPS_PER_SECOND / 4));
}

static NOINLINE long preload(double seconds)
{
    long entries = (long)(2 * seconds * STEPS_PER_SECOND);
    nap(0.6);
    for (long i = 0; i < entries; i++)
        held[i] = filled(malloc(2000), 2000);
    return entries;
}

/* No refreshed entry is ever freed within the run, and yet nothing grows. */
static void refreshed_cache(double seconds)
{
    turn_over(seconds, preload(seconds));
}

static NOINLINE void keep_entry(void)
{
    static void **last;
    void **entry = filled(malloc(2200), 2200);
    *entry = last;
    last = entry;
}

static void leak_beside_refresh(double seconds)
{
    long entries = preload(seconds);
    PACED(step, seconds) {
        free(held[step % entries]);
        held[step % entries] = cache_entry();
        if (step % 3)
            keep_entry();
    }
}

static void inherited_cache(double seconds)
{
    long entries = preload(seconds);
    if (fork() == 0) {
        turn_over(seconds, entries);
        _exit(0);
    }
    wait(NULL);
}

static void paused_cache(double seconds)
{
    heaptrend_pause();
    long entries = preload(seconds);
    heaptrend_resume();
    turn_over(seconds, entries);
}

/* Long enough for an alarm, and then for its withdrawal. */
static void slow_fill(double seconds)
{
    PACED(step, seconds) {
        if ((double)step < seconds * STEPS_PER_SECOND * 0.55)
            held[step] = cache_entry();
        churn();
    }
}

static void late(double seconds)
{
    clean(seconds / 2);
    heaptrend_mark("deploy");
    PACED(step, seconds / 2) {
        planted_leak();
        churn();
    }
}

/* One leak goes on at one pace from another call, as when a JIT has compiled the function anew. */
static void moving(double seconds)
{
    PACED(step, seconds / 2)
        filled(malloc(LEAK_BYTES), LEAK_BYTES);
    PACED(step, seconds / 2)
        filled(calloc(1, LEAK_BYTES), LEAK_BYTES);
}

static void idle_tail(double seconds)
{
    plain(seconds * 0.8);
    nap(seconds * 0.2);
}

static void slow_teardown(double seconds)
{
    long count = 0;
    PACED(step, seconds * 0.85)
        held[count++] = cache_entry();
    for (long i = 0; i < count; i++) {
        free(held[i]);
        nap(i % 20 ? 0 : seconds * 0.1 * 20 / (double)count);
    }
}

static NOINLINE char *append_log(char *log, size_t size)
{
    log = realloc(log, size);
    require(log, "realloc");
    log[size - 1] = 1;
    return log;
}

static void buffer(double seconds)
{
    char *log = NULL;
    PACED(step, seconds)
        for (size_t i = 1; i <= 100; i++)
            log = append_log(log, 100000 + (size_t)step * 1000 + i * 10);
    free(log);
}

/* It grows in three spurts, which is too uneven for a rate, and is freed at the exit. */
static void uneven_buffer(double seconds)
{
    char *log = NULL;
    size_t size = 1000;
    PACED(step, seconds) {
        double done = step / (seconds * STEPS_PER_SECOND);
        if (done < 0.05 || (done > 0.3 && done < 0.5) || done > 0.92)
            log = append_log(log, size += 30000);
    }
    free(log);
}

static NOINLINE char *double_journal(char *old, size_t size)
{
    char *journal = malloc(2 * size);
    require(journal, "allocation");
    memcpy(journal, old, size);
    free(old);
    return journal;
}

/* Grows by 6 MB a minute, but starts so large that it doubles only twice. */
static void large_vector(double seconds)
{
    size_t room = 1000000, used = room;
    char *journal = filled(malloc(room), room);
    PACED(step, seconds) {
        if (used == room) {
            journal = double_journal(journal, room);
            room *= 2;
        }
        filled(journal + used, LEAK_BYTES);
        used += LEAK_BYTES;
    }
    free(journal);
}

/* Nothing is allocated as it fills, so no site can be blamed. */
static void reserved(double seconds)
{
    char *ring = malloc(64000000);
    PACED(step, seconds)
        filled(ring + step * LEAK_BYTES, LEAK_BYTES);
}

/* The allocator keeps the peaks' pages, and the first peak comes late, so RSS rises in one step. */
static void reserved_under_peaks(double seconds)
{
    enum { PARTS = 400, PART_BYTES = 50000 };
    char *ring = malloc(64000000);
    PACED(step, seconds) {
        filled(ring + step * 4 * LEAK_BYTES, 4 * (size_t)LEAK_BYTES);
        for (int i = 0; i < PARTS && step % 400 == 399; i++)
            held[i] = filled(malloc(PART_BYTES), PART_BYTES);
        if (step == 399)
            filled(malloc(PART_BYTES), PART_BYTES);
        for (int i = 0; i < PARTS && step % 400 == 399; i++)
            free(held[i]);
    }
}

static NOINLINE void *open_session(void)
{
    return filled(malloc(LEAK_BYTES), LEAK_BYTES);
}

/* Five sessions in six expire after a quarter of the run. */
static void among_expiring(double seconds)
{
    long life = 6 * (long)(seconds * STEPS_PER_SECOND / 4);
    PACED(step, seconds) {
        for (long number = 6 * step; number < 6 * step + 6; number++) {
            if (number % 6)
                free(held[number % life]);
            held[number % life] = open_session();
        }
    }
}

/* A full cache: one new entry a step earns a lasting place, and shortens the others' queue. */
static void displacing(double seconds)
{
    long queued = 0, first = 0, room = (long)(1.5 * seconds * STEPS_PER_SECOND);
    PACED(step, seconds) {
        for (volatile int i = 0; i < 20; i++) {
            held[(first + queued) % ROOM] = open_session();
            queued += i > 0;
        }
        for (room--; queued > room; queued--)
            free(held[first++ % ROOM]);
    }
}

/* Each table is built before the last is freed, and a tenth of that is forgotten. */
static void reloads(double seconds)
{
    enum { ENTRIES = 2000 };
    PACED(step, seconds) {
        for (int i = 0; i < ENTRIES && step % (long)(seconds * STEPS_PER_SECOND / 10) == 0; i++) {
            void *fresh = open_session();
            if (i % 10)
                free(held[i]);
            held[i] = fresh;
        }
    }
}

/* Sessions end at random, after a tenth of the run on average, and one in twenty never does. */
static void among_random_lives(double seconds)
{
    unsigned seed = 1, room = (unsigned)(2 * seconds * STEPS_PER_SECOND);
    PACED(step, seconds) {
        for (int i = 0; i < 20; i++) {
            void **slot = &held[rand_r(&seed) % room];
            if (i)
                free(*slot);
            *slot = open_session();
        }
    }
}

/* In the second half the sessions that do end dwindle as fast as the others pile up. */
static void dwindling(double seconds)
{
    long first = 0, end = 0, steps = (long)(seconds * STEPS_PER_SECOND);
    PACED(step, seconds) {
        for (volatile int i = 0; i < 20; i++) {
            held[end % ROOM] = open_session();
            end += i > 0;
        }
        while (end - first > (step < steps / 2 ? steps : steps * 3 / 2 - step))
            free(held[first++ % ROOM]);
    }
}

static NOINLINE void *small_malloc(void)
{
    return filled(malloc(104), 104);
}

static NOINLINE void *large_malloc(void)
{
    return filled(malloc(792), 792);
}

/* Its callers' blocks differ in size on average, but they pass none to it. */
static NOINLINE void add_rule(int parts)
{
    static void *(*const volatile makers[])(void) = {small_malloc, large_malloc};
    for (volatile int i = 0; i < parts; i++)
        KEEP(makers[i]());
}

static void mixed_sizes(double seconds)
{
    PACED(step, seconds) {
        add_rule(1);
        add_rule(2);
    }
}

static NOINLINE void leak_some(long count)
{
    while (count--)
        planted_leak();
    KEEP(0);
}

/* Late in the run, an eighth as much again comes at once. */
static void lump(double seconds)
{
    long steps = (long)(seconds * STEPS_PER_SECOND);
    PACED(step, seconds)
        leak_some(step == steps * 3 / 4 ? steps / 8 : 1);
}

static void last_moments(double seconds)
{
    PACED(step, seconds)
        for (int i = 0; i < 4 && (double)step > 0.78 * seconds * STEPS_PER_SECOND; i++)
            planted_leak();
}

/* Each is built before the last is freed, the final one in the run's last quarter. */
static void rebuilt(double seconds)
{
    void *table = NULL;
    PACED(step, seconds) {
        if (step % (long)(0.28 * seconds * STEPS_PER_SECOND))
            continue;
        void *fresh = filled(malloc(2000000), 2000000);
        free(table);
        table = fresh;
    }
}

static void recycled(double seconds)
{
    for (int i = 0; i < 7; i++) {
        if (fork() == 0) {
            plain(seconds / 7);
            _exit(0);
        }
        wait(NULL);
    }
}

static void workers(double seconds)
{
    for (int i = 0; i < 3; i++) {
        if (fork() == 0) {
            plain(seconds);
            _exit(0);
        }
    }
    while (wait(NULL) > 0)
        continue;
}

static void *named_thread(void *seconds)
{
    prctl(PR_SET_NAME, "indexer");
    PACED(step, *(double *)seconds)
        on_search();
    return NULL;
}

static void threads(double seconds)
{
    pthread_t thread;
    pthread_create(&thread, NULL, named_thread, &seconds);
    plain(seconds);
    pthread_join(thread, NULL);
}

static NOINLINE void take_slot(char *slot)
{
    heaptrend_pool_alloc(slot, 1000);
    KEEP(slot);
}

static void pool(double seconds)
{
    char *slots = malloc((size_t)ROOM * 1000);
    PACED(step, seconds) {
        take_slot(slots + step * 1000);
        heaptrend_pool_alloc(slots + 1, 50000);
        heaptrend_pool_free(slots + 1);
    }
    KEEP(slots);
}

/* 60 kB a minute, beside 1 GB a second through the same wrapper. */
static NOINLINE void rare_event(size_t size)
{
    filled(obtain(size), size);
}

static NOINLINE void deeper(size_t size)
{
    rare_event(size);
    KEEP(size);
}

static NOINLINE void flood(size_t size)
{
    for (size_t i = 0; i < 1000000000 / STEPS_PER_SECOND / size; i++)
        free(obtain(size));
}

static void needle_by_size(double seconds)
{
    PACED(step, seconds) {
        for (size_t i = 0; i < 1000000000 / STEPS_PER_SECOND / 1000; i++)
            free(obtain(1000));
        if (step % 10 == 0)
            KEEP(obtain(104));
    }
}

static void needle_by_depth(double seconds)
{
    PACED(step, seconds) {
        flood(104);
        if (step % 10 == 0)
            deeper(104);
    }
}

static NOINLINE void **add_chunk(void **last)
{
    void **chunk = filled(malloc(8 * LEAK_BYTES), 8 * LEAK_BYTES);
    *chunk = last;
    return chunk;
}

#define PHASE(name)                                                                                \
    static NOINLINE void **name(void **last)                                                       \
    {                                                                                              \
        void **chunk = add_chunk(last);                                                            \
        __asm__ volatile("# " #name : : "r"(chunk));                                               \
        return chunk;                                                                              \
    }
PHASE(first_phase)
PHASE(second_phase)
PHASE(third_phase)
PHASE(last_phase)

/* 800 kB a minute in a few chunks, which each stack adds for a while, and the exit frees. */
static void chunks(double seconds)
{
    static void **(*const phases[])(void **) = {first_phase, first_phase, second_phase, third_phase,
                                                last_phase};
    void **last = NULL;
    PACED(step, seconds)
        if (step % 60 == 0)
            last = phases[(int)((double)step / STEPS_PER_SECOND / seconds * 5)](last);
    for (void **earlier; last; last = earlier) {
        earlier = *last;
        free(last);
    }
}

MODES(MODE(plain), MODE(chunks), MODE(clean), MODE(two_leaks), MODE(one_object), MODE(recursion),
      MODE(cache), MODE(refreshed_cache), MODE(leak_beside_refresh), MODE(inherited_cache),
      MODE(paused_cache), MODE(slow_fill), MODE(late), MODE(moving), MODE(idle_tail),
      MODE(slow_teardown), MODE(buffer), MODE(uneven_buffer), MODE(large_vector), MODE(reserved),
      MODE(reserved_under_peaks), MODE(among_expiring), MODE(lump), MODE(dwindling),
      MODE(mixed_sizes), MODE(displacing), MODE(reloads), MODE(among_random_lives),
      MODE(last_moments), MODE(rebuilt), MODE(recycled), MODE(workers), MODE(threads), MODE(pool),
      MODE(needle_by_size), MODE(needle_by_depth))
