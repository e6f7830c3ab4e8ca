/*
 * A cache that one stack filled and another refreshes, or that was full before an attach, a fork or
 * a resume, moves from stack to stack. The stack that it moves to looks like a leak.
 *
 * The gain is what was born in the middle of the window and is still alive at its end. The loss is
 * the older blocks that died in the middle. In a cache that stays full the two are equal, and are
 * of the same sizes. A candidate's growth is net if too little of its sizes is lost, or if it
 * explains an excess of all gains over all losses that is beyond chance.
 */
#include <math.h>

#include "findings/reconcile.h"

/* Block sizes, four to each doubling. The last stands for blocks whose sizes differ. */
enum { SIZES = 128, MIXED = SIZES - 1, QUARTERS = 4 };

struct gain {
    double bytes, variance;
    double covered; /* of the bytes: as many as were lost in blocks of the same sizes */
};

struct turnover {
    struct timeline window;
    enum kind kind;
    double quarters[SIZES][QUARTERS]; /* bytes lost in each quarter of the middle */
    double loss[SIZES], total_loss, loss_variance;
};

/* The kinds whose blocks can take each other's place. */
static enum kind kind_family(enum kind kind)
{
    return kind_is_allocated(kind) ? KIND_MALLOC : kind;
}

static int size_of(double bytes)
{
    return (int)(4 * log2(fmin(fmax(bytes, 1), 2e9)));
}

static int uniform_size(const struct track *track)
{
    struct mass all = {0};
    FOR_EACH_COHORT(cohort, track, (const bool *)NULL)
        mass_add(&all, cohort->mass, 1);
    /* A recording rounds the blocks to a sixteenth. */
    FOR_EACH_COHORT(cohort, track, (const bool *)NULL)
        if (fabs(cohort->mass.bytes * all.blocks / all.bytes - cohort->mass.blocks) >
            0.03 * cohort->mass.blocks + 1. / 16)
            return MIXED;
    return all.blocks > 0 ? size_of(all.bytes / all.blocks) : MIXED;
}

/* A block that was certain to be sampled adds no error. */
static double variance_of(struct mass mass)
{
    return mass.squares * fmax(1 - mass.samples / mass.blocks, 0);
}

/* Shares out what died in one of the profile's epochs. */
static void add_loss(struct turnover *turnover, uint32_t epoch, int size, double bytes)
{
    const struct timeline *window = &turnover->window;
    uint32_t tick = timeline_own(window, epoch);
    if (!tick || window->ms[tick] <= window->ms[tick - 1])
        return;
    double from = window->ms[tick - 1], until = window->ms[tick];
    double length = timeline_width(window) * OUTLINE_RECENT_SHARE / QUARTERS;
    double start = timeline_start(window) + timeline_width(window) * (1 - OUTLINE_RECENT_SHARE) / 2;
    for (int i = 0; i < QUARTERS; i++) {
        double overlap = fmin(until, start + (i + 1) * length) - fmax(from, start + i * length);
        turnover->quarters[size][i] += bytes * fmax(overlap, 0) / (until - from);
    }
}

/* A stack that is still at work replaces its own blocks, and is no other's loss. */
static bool only_drains(const struct timeline *window, const struct track *track)
{
    uint32_t filled = timeline_tick(window, timeline_start(window) + timeline_width(window) / 3);
    double born = 0, died = 0;
    FOR_EACH(level, track->levels)
        born += timeline_own(window, level->epoch) > filled ? level->bytes : 0;
    FOR_EACH(cohort, track->dead)
        died += timeline_own(window, cohort->death) > window->first ? cohort->mass.bytes : 0;
    return died > 4 * born;
}

/* It had been there for most of the window when it died, as a peak has not. */
static bool is_old(const struct timeline *window, const struct cohort *cohort)
{
    return 2 * window->ms[timeline_own(window, cohort->birth)] <=
           window->ms[timeline_own(window, cohort->death)] + timeline_start(window);
}

/* Blocks that no site saw born are counted exactly as they go, if they are the allocator's. */
static void count_losses(struct turnover *turnover, const struct process *process)
{
    bool is_exact = process->counts_outflow && kind_is_allocated(turnover->kind);
    FOR_EACH(outflow, process->outflows)
        add_loss(turnover, outflow->epoch, size_of(outflow->size), is_exact ? outflow->bytes : 0);
    FOR_EACH_TRACK(track, process) {
        if ((track->depth ? kind_family(track->kind) != turnover->kind : is_exact) ||
            !only_drains(&turnover->window, track))
            continue;
        int size = uniform_size(track);
        FOR_EACH(cohort, track->dead) {
            if (!is_old(&turnover->window, cohort))
                continue;
            add_loss(turnover, cohort->death, size, cohort->mass.bytes);
            turnover->loss_variance +=
                cohort->death < turnover->window.origin + turnover->window.closing
                    ? variance_of(cohort->mass)
                    : 0;
        }
    }
    double totals[QUARTERS] = {0};
    for (int size = 0; size < SIZES; size++)
        for (int i = 0; i < QUARTERS; i++)
            totals[i] += turnover->quarters[size][i];
    /* A cache that is emptied once is not turning over, so each quarter's loss is capped. */
    qsort(totals, QUARTERS, sizeof *totals, compare_doubles);
    for (int size = 0; size < SIZES; size++) {
        for (int i = 0; i < QUARTERS; i++)
            turnover->loss[size] += fmin(turnover->quarters[size][i], 4 * totals[1]);
        turnover->total_loss += turnover->loss[size];
    }
}

static void add_gain(struct gain *gain, const struct turnover *turnover, const struct track *track)
{
    struct outline outline = track_outline(&turnover->window, track, NULL, NULL);
    double bytes = outline.recent.bytes;
    if (bytes <= 0)
        return;
    /* Rounding may put a track one size off. */
    int size = uniform_size(track);
    const double *loss = &turnover->loss[size];
    gain->covered +=
        fmin(size == MIXED ? turnover->total_loss : loss[-!!size] + loss[0] + loss[1], bytes);
    gain->bytes += bytes;
    gain->variance += variance_of(outline.kept) * bytes / outline.kept.bytes;
}

static struct gain gain_of(const struct turnover *turnover, const struct measured *candidate)
{
    struct gain gain = {0};
    FOR_EACH(stack, candidate->stacks)
        add_gain(&gain, turnover, (*stack)->track);
    /* Blocks that are replaced as they grow leave no survivors to count. */
    if (candidate->evidence.growth.rule == RULE_FLOOR)
        gain.bytes =
            fmax(gain.bytes, candidate->evidence.growth.rate * timeline_width(&turnover->window) *
                                 OUTLINE_RECENT_SHARE / MINUTE_MS);
    return gain;
}

static void find_in_family(const struct survey *survey, const measured_list *growing,
                           enum kind kind)
{
    struct turnover turnover = {survey->timeline, kind};
    uint32_t onset = timeline_tick(&turnover.window, growing->items[0].evidence.growth.began_ms);
    turnover.window.first = onset > turnover.window.first ? onset : turnover.window.first;
    count_losses(&turnover, survey->process);
    if (turnover.total_loss <= 0)
        return;
    /* The other stacks use up loss too, but their own growth is no evidence for a candidate. */
    struct gain all = {0};
    FOR_EACH(stack, survey->stacks)
        if (!stack->claimed && stack->keeps && kind_family(stack->kind) == kind)
            add_gain(&all, &turnover, stack->track);
    double excess = all.covered - turnover.total_loss;
    AUTO_FREE struct gain *gains = xcalloc(growing->count, sizeof *gains);
    for (uint32_t i = 0; i < growing->count; i++) {
        if (kind_family(growing->items[i].kind) != kind)
            continue;
        gains[i] = gain_of(&turnover, &growing->items[i]);
        excess += gains[i].bytes;
        all.variance += gains[i].variance;
    }
    /* Old blocks that are freed over twice as fast as new ones come are not being replaced. */
    if (!survey->process->counts_outflow && -excess > turnover.total_loss / 2)
        return;
    double margin = OFFSET_ERRORS * sqrt(all.variance + turnover.loss_variance) +
                    OFFSET_SLACK * turnover.total_loss;
    double imbalance = fabs(excess) + margin;
    for (uint32_t i = 0; i < growing->count; i++) {
        /* Where the total is level, blocks have taken the place of others of another size. */
        if (gains[i].bytes > 0 &&
            (gains[i].covered >= OFFSET_SHARE * gains[i].bytes || imbalance < gains[i].bytes / 2))
            growing->items[i].offset = OFFSET_OLDER_BLOCKS;
        else
            excess -= gains[i].bytes;
    }
    while (excess > margin) {
        uint32_t best = 0;
        double least = INFINITY;
        for (uint32_t i = 0; i < growing->count; i++) {
            double misfit = fabs(log(excess / gains[i].bytes));
            if (growing->items[i].offset && excess >= gains[i].bytes * (1 - OFFSET_SHARE) &&
                misfit < least) {
                best = i;
                least = misfit;
            }
        }
        if (isinf(least))
            return;
        growing->items[best].offset = OFFSET_NONE;
        excess -= gains[best].bytes;
    }
}

void turnover_find(const struct survey *survey, const measured_list *growing)
{
    unsigned kinds = 0;
    FOR_EACH(each, *growing)
        kinds |= 1U << kind_family(each->kind);
    for (; kinds; kinds &= kinds - 1)
        find_in_family(survey, growing, (enum kind)__builtin_ctz(kinds));
}
