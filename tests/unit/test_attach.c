#include "unit.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "findings/analysis.h"
#include "profile/retime.h"
#include "recording/read.h"
#include "recording/write.h"
#include "supervisor/attach/filters.h"
#include "supervisor/attach/safety.h"
#include "world.h"

enum { CACHE_STACK = 100, LEAK_STACK = 200, SLOTS = 1 << 18, STEP_MS = 10, RUN_MS = 60000 };

struct late_start {
    double turnover; /* entries a step */
    uint64_t least_size, size_range;
    uint64_t leak_size; /* once a step, or 0 */
    bool flushes;       /* half way through, half of the old entries go at once */
};

struct cache {
    struct actor *actor;
    bool is_new[SLOTS];
    uint64_t outflow[SEGMENT_SIZES];
};

static void evict(struct cache *cache, const struct late_start *how, uint64_t slot)
{
    uint64_t size = how->least_size + hash_mix(1, slot) % how->size_range;
    if (cache->is_new[slot])
        actor_free(cache->actor, slot);
    else
        cache->outflow[segment_size_class(size)] += size;
    cache->is_new[slot] = true;
}

/* The number of findings at each of the two stacks, after a round trip through a recording. */
static void count_findings(struct profile *profile, unsigned found[2])
{
    AUTO_CLOSE int file = recording_in_memory(profile);
    struct error error;
    bool whole;
    AUTO_PROFILE struct profile *copy = recording_read(file, "copy", &whole, &error);
    assert_true(copy && whole);
    assert_int_equal(copy->processes.items[0]->outflows.count,
                     profile->processes.items[0]->outflows.count);
    AUTO_ANALYSIS struct analysis analysis;
    analysis_run(&analysis, copy, &(struct selection){.findings_only = true});
    FOR_EACH(finding, analysis.findings)
        FOR_EACH(share, finding->shares)
            found[world_stack_of(copy, share->track) == LEAK_STACK]++;
}

static void simulate(struct late_start how, uint64_t seed, unsigned found[2])
{
    struct world *world = world_new(seed);
    AUTO_FREE struct cache *cache = xcalloc(1, sizeof *cache);
    struct segment *segment = (cache->actor = world_spawn(world))->segment;
    segment->attached = segment->counts_outflow = 1;
    uint64_t start_ns = world->now_ns, random = seed;
    double due = 0;
    for (uint64_t ms = STEP_MS; ms <= RUN_MS; ms += STEP_MS) {
        world->now_ns = start_ns + ms * 1000000;
        for (due += how.turnover; due >= 1; due--) {
            uint64_t slot = random_next(&random) % (SLOTS / 2);
            evict(cache, &how, slot);
            actor_allocate(cache->actor, slot, CACHE_STACK,
                           how.least_size + random_next(&random) % how.size_range);
        }
        for (uint64_t slot = SLOTS / 2; how.flushes && ms == RUN_MS / 2 && slot < SLOTS; slot++)
            evict(cache, &how, slot);
        if (how.leak_size)
            actor_allocate(cache->actor, SLOTS + ms, LEAK_STACK, how.leak_size);
        if (ms % 100)
            continue;
        for (size_t i = 0; i < SEGMENT_SIZES; i++)
            segment->outflow[i] = cache->outflow[i];
        world_tick(world);
    }
    count_findings(world->profile, found);
    world_free(world);
}

enum { SEEDS = 4 };

static void expect(struct late_start how)
{
    unsigned found[2] = {0};
    for (uint64_t seed = 1; seed <= SEEDS; seed++)
        simulate(how, seed, found);
    assert_int_equal(found[0], 0);
    assert_int_equal(found[1], how.leak_size ? SEEDS : 0);
}

TEST(turnover_is_no_leak_at_any_pace)
{
    static const double paces[] = {0.02, 1, 8};
    for (size_t i = 0; i < COUNT_OF(paces); i++) {
        expect((struct late_start){paces[i], 1000, 1});
        expect((struct late_start){paces[i], 16, 4000});
    }
}

TEST(a_leak_is_told_from_turnover_by_its_size_or_its_rate)
{
    expect((struct late_start){8, 1000, 1, 48});
    expect((struct late_start){2, 1000, 1, 1000});
    expect((struct late_start){0.3, 1000, 1, 1000});
    expect((struct late_start){1, 16, 4000, 1000});
}

TEST(one_flush_of_old_blocks_hides_no_leak)
{
    expect((struct late_start){0, 1000, 1, 1000, true});
}

TEST(a_size_class_rounds_down_by_under_a_fifth)
{
    for (uint64_t size = 4; size <= UINT32_MAX; size += size / 37 + 1) {
        uint32_t number = segment_size_class(size);
        assert_in_range(number, 0, SEGMENT_SIZES - 1);
        assert_in_range(segment_least_size(number), size - size / 5, size);
    }
    assert_int_equal(segment_size_class(UINT64_MAX), SEGMENT_SIZES - 1);
}

/* A letter for each frame, innermost first: the program, libc, the loader, an allocator, the
 * tracker. */
static bool is_safe(const char *frames, enum call_sort call, bool interrupted)
{
    static const char letters[] = "pcdat";
    enum object_role roles[16];
    for (size_t i = 0; frames[i]; i++)
        roles[i] = (enum object_role)(strchr(letters, frames[i]) - letters);
    return safety_judge(roles, strlen(frames), false,
                        &(struct stop){.call = call, .interrupted = interrupted});
}

TEST(only_a_stack_clear_of_the_allocator_and_the_loader_is_safe)
{
    assert_true(is_safe("ppccp", CALL_NONE, false));
    assert_true(is_safe("ccppcc", CALL_WAIT, true));
    assert_true(is_safe("cccppccp", CALL_READ, true));
    assert_true(is_safe("cppccp", CALL_WRITE, false));
    assert_false(is_safe("cppccp", CALL_NONE, false));   /* in malloc */
    assert_false(is_safe("cccppccp", CALL_PLAIN, true)); /* waiting for an arena */
    assert_false(is_safe("cccppccp", CALL_READ, false)); /* malloc reads /proc */
    assert_false(is_safe("cppccp", CALL_OTHER, false));  /* fork, or munmap */
    assert_false(is_safe("caacc", CALL_WAIT, true));     /* jemalloc's own thread */
    assert_false(is_safe("papccp", CALL_NONE, false));   /* a hook of the allocator */
    assert_false(is_safe("cpcppccp", CALL_WAIT, true));  /* a signal handler */
    assert_false(is_safe("cpddcpccp", CALL_WAIT, true)); /* a constructor, under dlopen */
    assert_false(is_safe("cpccccp", CALL_WAIT, true));   /* an exit handler */
    assert_false(is_safe("tppccp", CALL_NONE, false));
}

TEST(a_filter_is_run_on_the_call_and_its_arguments)
{
    const struct sock_filter no_code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 10, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 4),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 4, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    for (int i = 0; i < 128; i++) {
        struct seccomp_data call = {.nr = i / 8, .args[2] = i % 8};
        assert_int_equal(filters_run(no_code, COUNT_OF(no_code), &call),
                         i / 8 == 10 && i % 8 >= 4 ? SECCOMP_RET_TRAP : SECCOMP_RET_ALLOW);
    }
}

TEST(a_filter_that_never_returns_reads_as_a_kill)
{
    uint64_t random = 1;
    for (int round = 0; round < 20000; round++) {
        struct sock_filter program[24];
        for (struct sock_filter *step = program; step < program + COUNT_OF(program); step++) {
            uint64_t bits = random_next(&random);
            *step = (struct sock_filter){(uint8_t)bits, bits >> 8 & 3, bits >> 10 & 3,
                                         (uint32_t)(bits >> 32) >> (bits >> 12 & 31)};
            step->code ^= BPF_CLASS(step->code) == BPF_RET;
        }
        assert_int_equal(filters_run(program, COUNT_OF(program), &(struct seccomp_data){0}),
                         SECCOMP_RET_KILL_PROCESS);
    }
}

/* A process may map anything as code, and root may attach to it. */
TEST(a_damaged_object_in_the_target_does_no_harm)
{
    enum { BYTES = 1 << 18, HEADER_BYTES = 800 };
    size_t size;
    Dl_info info;
    assert_true(dladdr((void *)getauxval(AT_BASE), &info));
    AUTO_FREE char *loader = read_file(info.dli_fname, 1 << 24, &size);
    AUTO_CLOSE int file = memfd_create("object", 0);
    assert_true(loader && ftruncate(file, BYTES) == 0);
    char *code = mmap(NULL, BYTES, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_SHARED, file, 0);
    assert_true(code != MAP_FAILED);
    uint64_t random = 1;
    unsigned accepted = 0;
    for (int round = 0; round < 100; round++) {
        memcpy(code, loader, size < BYTES ? size : BYTES);
        for (int i = 0; i < 12; i++)
            code[random_next(&random) % HEADER_BYTES] = (char)random_next(&random);
        struct target target;
        assert_true(target_open(&target, getpid()));
        accepted += target_object_at(&target, (uintptr_t)code) != NULL;
        assert_int_equal(
            target_symbol(&target, target_object(&target, OBJECT_LIBC), "getppid").st_value,
            (uintptr_t)dlsym(RTLD_DEFAULT, "getppid"));
        safety_free(safety_new(&target));
        target_release(&target);
    }
    assert_in_range(accepted, 10, 99);
    munmap(code, BYTES);
}

RUN_TESTS(CASE(a_damaged_object_in_the_target_does_no_harm), CASE(turnover_is_no_leak_at_any_pace),
          CASE(a_leak_is_told_from_turnover_by_its_size_or_its_rate),
          CASE(one_flush_of_old_blocks_hides_no_leak),
          CASE(a_size_class_rounds_down_by_under_a_fifth),
          CASE(only_a_stack_clear_of_the_allocator_and_the_loader_is_safe),
          CASE(a_filter_is_run_on_the_call_and_its_arguments),
          CASE(a_filter_that_never_returns_reads_as_a_kill))
