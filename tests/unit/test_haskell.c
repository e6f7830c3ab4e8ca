/* The verdicts on a Haskell heap that is counted at random times, and the names of its code. */
#include "unit.h"

#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include "findings/analysis.h"
#include "profile/census.h"
#include "profile/sorts.h"
#include "supervisor/ghc/mirror.h"
#include "symbols/haskell.h"
#include "symbols/symbols.h"

enum { TICKS = 200, TICK_MS = 100, RUNS = 400 };

#define SPAN_MS ((double)TICKS * TICK_MS)
#define FULL_BYTES 5e6
#define ROOM_BYTES (12 * FULL_BYTES)

enum scene_shape { LINE, JERKY, STARVED, SAWTOOTH, QUEUE, CACHE, FILLED, STEP, FLAT };

struct scene {
    enum scene_shape shape;
    double counts;   /* on average; 0 for one at each doubling, as a bare leak brings */
    double sampling; /* the bytes that a sampled block stands for, or 0 */
    bool pauses;     /* for a fifth of the run */
};

static double normal(unsigned short seed[3])
{
    return sqrt(-2 * log(1 - erand48(seed))) * cos(2 * M_PI * erand48(seed));
}

/* In units of FULL_BYTES. `time` runs from 0 to 1, and `trait`, fixed for a run, lies between. */
static double level_of(enum scene_shape shape, double time, double trait, double before,
                       unsigned short seed[3])
{
    switch (shape) {
    case LINE:
        return time;
    case JERKY:
        /* The program gets the CPU now and then, and catches up. */
        return erand48(seed) < 0.02 || time - before > 0.1 + 0.05 * trait ? time : before;
    case STARVED:
        /* It gets little until the machine's other work ends. */
        return time < 0.7 + 0.15 * trait ? time / 8 : before + 0.03;
    case SAWTOOTH:
        return 10 * fmod(time / (0.02 + 0.23 * trait), 1);
    case QUEUE:
        return fabs(before * (0.8 + 0.17 * trait) + normal(seed) / 10);
    case CACHE:
        return 1 - exp(-time / (0.02 + 0.18 * trait));
    case FILLED:
        return fmin(time / (0.1 + 0.45 * trait), 1);
    case STEP:
        return time > trait;
    default:
        return 1;
    }
}

static struct profile *play(struct scene scene, unsigned short run)
{
    unsigned short seed[3] = {run, (unsigned short)scene.shape, (unsigned short)scene.counts};
    struct profile *profile = profile_new();
    struct process *process =
        profile_add_process(profile, (struct process){.pid = 1, .name = "a", .program = "/a"});
    uint32_t labels = profile_module(profile, SORT_LABELS, NULL, 0);
    uint32_t frames[] = {profile_frame(profile, profile_module(profile, "/a", NULL, 0), 1),
                         profile_frame(profile, labels, SORT_THUNK)};
    uint32_t spare_frame = profile_frame(profile, labels, SORT_SPARE);
    struct census *closures = census_new(profile, process, KIND_GHC_HEAP);
    struct census *spare = census_new(profile, process, KIND_POOL);
    erand48(seed);
    double trait = erand48(seed), limit = (1 + erand48(seed)) / 64, level = 0;
    for (uint32_t tick = 1; tick <= TICKS; tick++) {
        PUSH(profile->ticks, (uint64_t)tick * TICK_MS);
        level = level_of(scene.shape, (double)tick / TICKS, trait, level, seed);
        double bytes = level * FULL_BYTES;
        struct gauge gauge = {.epoch = tick};
        gauge.meters[METER_HEAP] = (struct reading){bytes, bytes, bytes};
        /* The runtime has had room for peaks all along, so the total shows nothing. */
        gauge.meters[METER_CHARGED] = (struct reading){ROOM_BYTES, ROOM_BYTES, ROOM_BYTES};
        gauge.meters[METER_ARENAS] = gauge.meters[METER_RESIDENT] = gauge.meters[METER_CHARGED];
        bool paused = scene.pauses && tick > TICKS * 2 / 5 && tick <= TICKS * 3 / 5;
        gauge.paused_ms = paused ? TICK_MS : 0;
        PUSH(process->gauges, gauge);
        if (paused)
            continue;
        if (tick > 1 && (scene.counts > 0 ? erand48(seed) * TICKS >= scene.counts : level < limit))
            continue;
        limit = fmax(2 * level, limit);
        bytes = fmax(bytes + normal(seed) * sqrt(bytes * scene.sampling), 0);
        double samples = scene.sampling > 0 ? bytes / scene.sampling : 0;
        census_count(closures, frames, 2, (struct stock){bytes, bytes / 40, samples});
        census_count(spare, &spare_frame, 1, (struct stock){1, 1, .allocated_bytes = tick});
        census_close(closures);
        census_close(spare);
    }
    census_free(closures);
    census_free(spare);
    return profile;
}

struct score {
    double flagged, covered, cleared; /* shares of the runs */
};

static struct score score_of(struct scene scene)
{
    struct score score = {0};
    double truth = FULL_BYTES / SPAN_MS * MINUTE_MS;
    for (int run = 0; run < RUNS; run++) {
        AUTO_PROFILE struct profile *profile = play(scene, (unsigned short)run);
        AUTO_ANALYSIS struct analysis analysis;
        analysis_run(&analysis, profile, &(struct selection){0});
        score.cleared += analysis.outcome == OUTCOME_STEADY;
        FOR_EACH(finding, analysis.findings) {
            const struct growth *growth = &finding->trend.growth;
            score.flagged++;
            score.covered += growth->low <= truth && truth <= growth->high;
        }
    }
    score = (struct score){score.flagged / RUNS, score.covered / RUNS, score.cleared / RUNS};
    if (getenv("VERBOSE"))
        print_message(
            "shape %d, %g counts, sampling %g: flagged %.3f, covered %.3f, cleared %.3f\n",
            scene.shape, scene.counts, scene.sampling, score.flagged, score.covered, score.cleared);
    return score;
}

TEST(a_steady_leak_is_found_from_few_counts)
{
    static const struct {
        struct scene scene;
        double least;
    } cases[] = {{{LINE, 0, 0}, 0.99},
                 {{LINE, 8, 0}, 0.9},
                 {{LINE, 24, 0}, 0.99},
                 {{LINE, 24, 0, true}, 0.99},
                 {{LINE, 24, 16384}, 0.9}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct score score = score_of(cases[i].scene);
        assert_true(score.flagged >= cases[i].least);
        assert_true(score.covered >= 0.9 * score.flagged);
    }
}

TEST(peaks_queues_and_caches_are_not)
{
    static const double counts[] = {0, 5, 8, 24};
    double worst = 0;
    for (enum scene_shape shape = SAWTOOTH; shape <= FLAT; shape++)
        for (size_t i = 0; i < COUNT_OF(counts); i++)
            for (int sampled = 0; sampled < 2; sampled++)
                worst = fmax(worst,
                             score_of((struct scene){shape, counts[i], sampled * 16384}).flagged);
    assert_near(worst, 0, 0.01);
}

TEST(a_growing_heap_with_too_few_counts_is_never_cleared)
{
    assert_near(score_of((struct scene){LINE, 2, 0}).cleared, 0, 0.03);
}

TEST(a_rise_too_uneven_for_a_finding_is_not_cleared)
{
    assert_near(score_of((struct scene){JERKY, 12, 0}).cleared, 0, 0.005);
    assert_near(score_of((struct scene){STARVED, 12, 0}).cleared, 0, 0.01);
    assert_near(score_of((struct scene){LINE, 12, 65536}).cleared, 0, 0.05);
}

TEST(peaks_and_level_heaps_that_are_counted_often_are_cleared)
{
    for (enum scene_shape shape = SAWTOOTH; shape <= FLAT; shape++)
        if (shape != STEP)
            assert_true(score_of((struct scene){shape, 24, 0}).cleared >= 0.95);
}

TEST(code_is_named_as_in_the_source)
{
    static const struct {
        const char *described, *symbol;
        bool is_own;
        const char *name;
    } cases[] = {
        {NULL, "Stats_zdwrecordHit_info", true, "Stats.recordHit"},
        {NULL, "Stats_recordHit_info", false, "Stats.recordHit (inferred)"},
        {NULL, "Stats_zdwmerge_slow", false, "Stats.merge (inferred)"},
        {"sat_s2Lq", "Stats_report_info", false, "Stats.report (inferred)"},
        {"$wgo", "appzm1zi0_AppziStats_report1_info", false, "app:App.Stats.go"},
        {"fetch", "Main_fetch1_info", true, "Main.fetch"},
        {"sha256", "Main_Row_con_info", false, "Main.sha256"},
        {"main", "main", true, NULL},
        {NULL, "stg_C_FINALIZER_LIST_info", true, "rts:CFinalizer"},
        {NULL, "stg_ap_2_upd_info", true, "rts:apply"},
        {NULL, "stg_AP_STACK_info", true, "rts:AP_STACK"},
        {NULL, "stg_AP_STACK_info", false, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *name =
            haskell_name_code(cases[i].described, cases[i].symbol, cases[i].is_own);
        assert_string_equal(name ?: "none", cases[i].name ?: "none");
    }
    static const char *const constructors[][2] = {
        {"main:Main.Row", "Main.Row"},
        {"ghc-prim:GHC.Types.:", "list cells"},
        {"base64-bytestring-1.2.1-9xZ:Data.Base64.:|", "base64-bytestring:Data.Base64.:|"},
        {"x509-1-inplace:Cert.Key", "x509:Cert.Key"}};
    for (size_t i = 0; i < COUNT_OF(constructors); i++) {
        AUTO_FREE char *name = haskell_name_stored(constructors[i][0]);
        assert_string_equal(name, constructors[i][1]);
    }
    assert_true(haskell_is_library("containers-0.6.4.1:Data.Map.Internal.Bin"));
    assert_true(haskell_is_library("rts:apply"));
    assert_false(haskell_is_library("text-tools-1.0:Tools.Row") ||
                 haskell_is_library("base::Bind"));
}

/* These two make this program look like GHC's. As with its local code, DWARF has another name. */
static __attribute__((used)) void stg_upd_frame_info(void)
{
}

static void coldRows(void) __asm__("Cache_coldRows_info");
static void coldRows(void)
{
}

static uint32_t add_own_module(struct profile *profile)
{
    AUTO_CLOSE int file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    Elf *elf = elf_begin(file, ELF_C_READ_MMAP, NULL);
    const void *id;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &id);
    uint32_t module = profile_module(profile, "/moved", id, size > 0 ? (size_t)size : 0);
    elf_end(elf);
    return module;
}

/* The file comes after a search has failed, whose remains the sanitizer would report as a leak. */
TEST(a_name_is_not_cut_as_if_it_were_a_clones)
{
    AUTO_PROFILE struct profile *profile = profile_new();
    struct symbols *symbols = symbols_new((struct symbols_search){0});
    struct dl_find_object self;
    assert_int_equal(_dl_find_object(coldRows, &self), 0);
    uint32_t module = add_own_module(profile);
    profile_frame(profile, module, (uintptr_t)coldRows + 1 - self.dlfo_link_map->l_addr);
    symbols_name_next(symbols, profile);
    assert_true(symbols_offer(symbols, profile, module, "/proc/self/exe"));
    symbols_improve(symbols, profile);
    symbols_free(symbols);
    assert_string_equal(LAST(profile->symbols).function, "Cache.coldRows");
}

TEST(a_copy_crosses_pages_but_not_from_an_unaligned_address)
{
    static _Alignas(GHC_BLOCK) uint64_t pages[2][GHC_BLOCK / 8] = {{0}, {7}};
    AUTO_FREE struct mirror *mirror = mirror_new(getpid());
    uint64_t words[2], address = (uintptr_t)pages[1] - sizeof *words;
    assert_int_equal(mirror_copy(mirror, address, 0, words, 2), 2);
    assert_int_equal(words[1], 7);
    assert_int_equal(mirror_copy(mirror, address + 1, 0, words, 2), 0);
}

RUN_TESTS(CASE(a_steady_leak_is_found_from_few_counts), CASE(peaks_queues_and_caches_are_not),
          CASE(a_growing_heap_with_too_few_counts_is_never_cleared),
          CASE(a_rise_too_uneven_for_a_finding_is_not_cleared),
          CASE(peaks_and_level_heaps_that_are_counted_often_are_cleared),
          CASE(code_is_named_as_in_the_source), CASE(a_name_is_not_cut_as_if_it_were_a_clones),
          CASE(a_copy_crosses_pages_but_not_from_an_unaligned_address))
