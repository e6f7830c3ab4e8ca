/*
 * Measures the verdicts on simulated runs of 20 seconds to 30 days, and fails if a target is
 * missed.
 *
 * usage: simulate FIRST_SEED RUNS [leaks|nulls|onset]
 */
#include <math.h>

#include "baselines.h"
#include "findings/analysis.h"
#include "scenarios.h"
#include "supervisor/alarms.h"
#include "views/names.h"

#define DAY_MS UINT64_C(86400000)
#define PART_BYTES 100e6
#define LEAST_BASELINE_BYTES (8 * 50e3)

enum { METHODS = 1 + BASELINE_COUNT, NEIGHBOURS = WORLD_STACKS_PER_CALLER / 2 };

static const uint64_t lengths_ms[] = {20000, 300000, 3600000, DAY_MS, 30 * DAY_MS};
static uint64_t first_seed;
static unsigned runs, met, missed;

struct score {
    unsigned trials, found, covered;
    ARRAY(double) errors;
};

static void target(const char *what, double value, const char *relation, double bound)
{
    bool good = relation[0] == '>' ? value >= bound : value <= bound;
    printf("%s %s: %.1f (target %s %g)\n", good ? "ok  " : "MISS", what, value, relation, bound);
    met += good;
    missed += !good;
}

/* A recall must not lie three standard errors below its target. */
static void target_recall(const char *name, double percent, double least)
{
    AUTO_FREE char *what = xasprintf("recall, %s, %%", name);
    target(what, percent, ">=", fmax(floor(least - 3 * sqrt(least * (100 - least) / runs)), 0));
}

static void tally(struct score *score, struct estimate estimate, double truth)
{
    score->trials++;
    if (!estimate.flagged)
        return;
    score->found++;
    score->covered += estimate.low <= truth && truth <= estimate.high;
    PUSH(score->errors, fabs(estimate.rate / truth - 1));
}

static double median_error(struct score *score)
{
    SORT(score->errors, compare_doubles);
    return score->errors.count ? 100 * score->errors.items[score->errors.count / 2] : NAN;
}

static void write_row(const char *name, struct score scores[METHODS])
{
    printf("%-26s", name);
    for (struct score *score = scores; score < scores + METHODS; score++)
        printf("  %6.1f %6.1f %6.1f", 100. * score->found / score->trials, median_error(score),
               100. * score->covered / (score->found ?: 1));
    putchar('\n');
}

/* The mean rate over the span that the finding names, from the blocks that did leak in it. */
static double leaked_between(const struct script *script, double from, double until)
{
    double bytes = 0;
    FOR_EACH(event, script->events)
        if (event->size != EVENT_FREE && event->stack == 0 && event->time >= from &&
            event->time < until)
            bytes += (double)event->size;
    return bytes / (until - from);
}

/* The leak is on stacks 0 to 49, and 50 innocent ones share its caller. */
static void try_leak(const struct scenario *leak, double count, uint64_t seed,
                     struct score *const scores[2])
{
    struct script script = {.random = hash_mix(seed, (uint64_t)count + strlen(leak->name))};
    script_add_innocents(&script, NEIGHBOURS, NEIGHBOURS);
    double truth = leak->write(&script, count);
    uint64_t run_ms = lengths_ms[seed % COUNT_OF(lengths_ms)];
    double minutes = (double)run_ms / MINUTE_MS;
    struct world *world = script_play(&script, run_ms, run_ms, NULL, NULL);
    AUTO_ANALYSIS struct analysis analysis;
    analysis_run(&analysis, world->profile, &(struct selection){.findings_only = true});

    struct estimate estimates[METHODS] = {0};
    double own_truth = truth;
    FOR_EACH(site, analysis.findings) {
        const struct growth *growth = &site->trend.growth;
        bool is_ours = false;
        FOR_EACH(share, site->shares)
            is_ours |= world_stack_of(world->profile, share->track) < NEIGHBOURS;
        if (!is_ours || estimates[0].flagged)
            continue;
        estimates[0] = (struct estimate){true, growth->rate * minutes, growth->low * minutes,
                                         growth->high * minutes};
        if (leak->uneven)
            own_truth = leaked_between(&script, growth->from_ms / (double)run_ms,
                                       growth->until_ms / (double)run_ms);
    }
    FOR_EACH(track, world->profile->tracks)
        if (world_stack_of(world->profile, *track) == 0)
            baselines_of(world->profile, *track, 200, LEAST_BASELINE_BYTES, estimates + 1);
    for (int i = 0; i < 2 && scores[i]; i++)
        for (int method = 0; method < METHODS; method++)
            tally(&scores[i][method], estimates[method], method ? truth : own_truth);
    if (getenv("SIMULATE_VERBOSE") && !estimates[0].flagged && count >= 100)
        printf("  missed: %s, seed %llu\n", leak->name, (unsigned long long)seed);
    world_free(world);
    free(script.events.items);
}

static void release_scores(struct score scores[METHODS])
{
    for (int method = 0; method < METHODS; method++)
        free(scores[method].errors.items);
}

static double measure_leak(const struct scenario *leak, double count, struct score *pool,
                           bool shown)
{
    struct score scores[METHODS] = {0};
    for (uint64_t seed = first_seed; seed < first_seed + runs; seed++)
        try_leak(leak, count, seed, (struct score *const[]){scores, pool});
    if (shown)
        write_row(leak->name, scores);
    release_scores(scores);
    return 100. * scores[0].found / runs;
}

static void measure_leaks(void)
{
    printf("%-26s  %-20s  %-20s  %s\n", "", "heaptrend", "least squares", "two snapshots");
    printf("%-26s", "Leak of 100 blocks, in %");
    for (int method = 0; method < METHODS; method++)
        printf("  %6s %6s %6s", "recall", "error", "cover");
    putchar('\n');
    struct score pool[METHODS] = {0}, thinner[METHODS] = {0};
    double recalls[LEAK_COUNT];
    for (size_t i = 0; i < LEAK_COUNT; i++)
        recalls[i] = measure_leak(&leaks[i], 100, i < SCORED_LEAKS ? pool : NULL, true);
    write_row("the first eight", pool);
    for (size_t i = 0; i < SCORED_LEAKS; i++)
        measure_leak(&leaks[i], 30, thinner, false);
    write_row("the same, of 30 blocks", thinner);
    struct scenario headline = {"5 MB under 60 MB peaks", write_headline_leak, false};
    target("5 MB under 60 MB peaks found, %", measure_leak(&headline, 1250, NULL, true), ">=", 99);
    for (size_t i = 0; i < LEAK_COUNT; i++)
        target_recall(leaks[i].name, recalls[i], leaks[i].least_recall);
    target_recall("of 30 blocks", 100. * thinner[0].found / thinner[0].trials, 65);
    target("recall at 100 samples, %", 100. * pool[0].found / pool[0].trials, ">=", 95);
    target("median rate error, %", median_error(pool), "<=", 10);
    target("coverage of the 95% interval, %", 100. * pool[0].covered / pool[0].found, ">=", 93);
    release_scores(pool);
    release_scores(thinner);
}

/* One part of the ledger grows by 100 MB, beside 50 innocent stacks. */
static void measure_parts(void)
{
    for (enum kind kind = KIND_ALLOCATOR_FREE; kind <= KIND_UNEXPLAINED; kind++) {
        struct score score = {0};
        for (uint64_t seed = first_seed; seed < first_seed + runs; seed++) {
            struct script script = {.random = hash_mix(seed, kind)};
            script_add_innocents(&script, 0, NEIGHBOURS);
            script.part_bytes[kind - KIND_ALLOCATOR_FREE] = PART_BYTES;
            uint64_t run_ms = lengths_ms[seed % COUNT_OF(lengths_ms)];
            struct world *world = script_play(&script, run_ms, run_ms, NULL, NULL);
            AUTO_ANALYSIS struct analysis analysis;
            analysis_run(&analysis, world->profile, &(struct selection){.findings_only = true});
            struct estimate estimate = {0};
            if (analysis.findings.count == 1 && analysis.findings.items[0].kind == kind)
                estimate = (struct estimate){true, analysis.findings.items[0].trend.growth.rate};
            tally(&score, estimate, PART_BYTES / (double)run_ms * MINUTE_MS);
            world_free(world);
            free(script.events.items);
        }
        target_recall(name_kind(kind), 100. * score.found / runs, 90);
        target("its median rate error, %", median_error(&score), "<=", 10);
        free(score.errors.items);
    }
}

static void measure_nulls(uint32_t stacks, double most_percent)
{
    unsigned alarms[METHODS] = {0};
    for (uint64_t seed = first_seed; seed < first_seed + runs; seed++) {
        struct script script = {.random = hash_mix(seed, stacks)};
        script_add_innocents(&script, 0, stacks);
        uint64_t run_ms = lengths_ms[seed % COUNT_OF(lengths_ms)];
        struct world *world = script_play(&script, run_ms, run_ms, NULL, NULL);
        AUTO_ANALYSIS struct analysis analysis;
        analysis_run(&analysis, world->profile, &(struct selection){.findings_only = true});
        bool alarmed[METHODS] = {analysis.findings.count > 0};
        FOR_EACH(site, analysis.findings)
            if (getenv("SIMULATE_VERBOSE"))
                printf("  false alarm: seed %llu, %s, %s, %u stacks, %.0f blocks held, "
                       "began %.2f\n",
                       (unsigned long long)seed,
                       site->shares.count
                           ? innocents[world_stack_of(world->profile, site->shares.items[0].track) %
                                       INNOCENT_COUNT]
                                 .name
                           : "no site",
                       site->reason->name, site->shares.count, site->held / 50e3,
                       site->trend.growth.began_ms / (double)run_ms);
        for (uint32_t i = 0; i < world->profile->tracks.count && !(alarmed[1] && alarmed[2]); i++) {
            struct estimate estimates[BASELINE_COUNT];
            baselines_of(world->profile, world->profile->tracks.items[i], stacks,
                         LEAST_BASELINE_BYTES, estimates);
            for (int method = 1; method < METHODS; method++)
                alarmed[method] |= estimates[method - 1].flagged;
        }
        for (int method = 0; method < METHODS; method++)
            alarms[method] += alarmed[method];
        world_free(world);
        free(script.events.items);
    }
    AUTO_FREE char *what = xasprintf(
        "runs of %u innocent stacks with a finding (least squares %.0f, two snapshots %.0f), %%",
        stacks, 100. * alarms[1] / runs, 100. * alarms[2] / runs);
    target(what, 100. * alarms[0] / runs, "<=", most_percent);
}

struct watch {
    struct alarms alarms;
    uint64_t judge_after_ms, confirmed_ms;
};

static void on_confirmed(void *context, const struct analysis *analysis, const struct site *site)
{
    struct watch *watch = context;
    if (!watch->confirmed_ms && site->shares.count &&
        world_stack_of(analysis->profile, site->shares.items[0].track) == 0)
        watch->confirmed_ms = analysis->until_ms;
}

static void on_withdrawn(void *context, const char *label)
{
    (void)context, (void)label;
}

static void on_tick(void *context, struct world *world)
{
    struct watch *watch = context;
    uint64_t now_ms = LAST(world->profile->ticks);
    if (now_ms < watch->judge_after_ms || watch->confirmed_ms)
        return;
    AUTO_ANALYSIS struct analysis analysis;
    analysis_run(&analysis, world->profile, &(struct selection){.findings_only = true});
    alarms_update(&watch->alarms, &analysis);
    watch->judge_after_ms = now_ms + alarms_period_ms(now_ms);
}

/* On every other seed, the stack has since day 0 freed blocks of ten seconds, and some of ten
 * minutes. */
static void measure_onset(void)
{
    const uint64_t onset_ms = 25 * DAY_MS, run_ms = onset_ms + 2 * UINT64_C(3600000);
    double worst_minutes = 0;
    for (uint64_t seed = first_seed; seed < first_seed + runs / 10 + 2; seed++) {
        struct script script = {.random = hash_mix(seed, 25)};
        script_add_innocents(&script, NEIGHBOURS, 200);
        script.size = 1000;
        script_leak(&script, 120e3, (double)onset_ms / (double)run_ms, 1);
        if (seed % 2) {
            script_churn(&script, 500e3, 10e3 / (double)run_ms);
            script_churn(&script, 20e3, 10 * MINUTE_MS / (double)run_ms);
        }
        struct watch watch = {
            {.confirmed = on_confirmed, .withdrawn = on_withdrawn, .context = &watch}, onset_ms, 0};
        world_free(script_play(&script, run_ms, onset_ms, on_tick, &watch));
        worst_minutes = fmax(
            worst_minutes,
            watch.confirmed_ms ? (double)(watch.confirmed_ms - onset_ms) / MINUTE_MS : INFINITY);
        alarms_release(&watch.alarms);
        free(script.events.items);
    }
    target("longest wait to confirm 1 MB/min from day 25, minutes", worst_minutes, "<=", 60);
}

int main(int argc, char **argv)
{
    if (argc < 3 || !(runs = (unsigned)strtoul(argv[2], NULL, 10))) {
        fputs("usage: simulate FIRST_SEED RUNS [leaks|nulls|onset]\n", stderr);
        return 2;
    }
    first_seed = strtoull(argv[1], NULL, 10);
    if (argc == 3 || equals(argv[3], "leaks")) {
        measure_leaks();
        measure_parts();
    }
    if (argc == 3 || equals(argv[3], "nulls")) {
        measure_nulls(200, 1);
        measure_nulls(2000, 5);
    }
    if (argc == 3 || equals(argv[3], "onset"))
        measure_onset();
    printf("simulate: %u passed, %u failed\n", met, missed);
    return missed > 0;
}
