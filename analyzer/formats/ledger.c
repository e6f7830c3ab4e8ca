#include "formats/ledger.h"

#include "formats/frames.h"
#include "formats/series.h"

enum { FIRST_CUT_DEPTH = 16, LAST_CUT_DEPTH = 4 };

void ledger_init(struct ledger *ledger, struct profile *profile, bool unsaved)
{
    *ledger = (struct ledger){profile, profile_add_process(profile, (struct process){0}), unsaved};
    EXTEND(ledger->traces, 1);
    EXTEND(ledger->stacks, 1);
    EXTEND(ledger->batches, 1);
}

void ledger_release(struct ledger *ledger)
{
    intern_free(&ledger->cut_stacks);
    free(ledger->traces.items);
    free(ledger->stacks.items);
    free(ledger->sorts.items);
    free(ledger->batches.items);
    free(ledger->active_stacks.items);
}

static uint32_t frames_of(const struct ledger *ledger, const struct stack *stack, uint32_t *frames)
{
    const struct trace *traces = ledger->traces.items, *trace = &traces[stack->trace];
    uint32_t depth = 0;
    for (; !trace->depth && trace != traces && depth < stack->depth; trace = &traces[trace->caller])
        frames[depth++] = trace->frame;
    uint32_t rest = trace->depth < stack->depth - depth ? trace->depth : stack->depth - depth;
    if (rest)
        memcpy(frames + depth, trace->frames, rest * sizeof *frames);
    return depth + rest;
}

/* Stacks share most of their callers, and the next that does will copy them from this track. */
static void share_frames(struct ledger *ledger, const struct stack *stack)
{
    struct trace *traces = ledger->traces.items, *trace = &traces[stack->trace];
    const struct track *track = stack->track;

    for (uint32_t at = 0; !trace->depth && trace != traces; at++) {
        struct trace *caller = &traces[trace->caller];
        trace->frames = track->frames + at;
        trace->depth = track->depth - at;
        trace = caller;
    }
}

static void find_track(struct ledger *ledger, struct stack *stack)
{
    uint32_t frames[PROFILE_MAX_DEPTH], depth = frames_of(ledger, stack, frames);
    /* heaptrack writes each stack once, so only those that have been cut can be the same. */
    bool is_whole = depth && depth < stack->depth;
    if (!depth)
        frames[depth++] = frames_label(ledger->profile, "(no stack)");
    stack->track = (is_whole && ledger->unsaved ? profile_add_track : profile_track)(
        ledger->profile, ledger->process, KIND_MALLOC, frames, depth);
    ledger->track_frames += depth;
    if (is_whole)
        share_frames(ledger, stack);
}

static struct mass mass_of(const struct sort *sort, uint64_t blocks)
{
    double size = (double)sort->size, bytes = (double)blocks * size;
    return (struct mass){bytes, bytes * size, (double)blocks, (double)blocks};
}

static void add_batch(struct ledger *ledger, struct sort *sort)
{
    struct batch batch = {sort->newest, profile_last_tick(ledger->profile),
                          sort->live - sort->live_before};
    if (!ledger->spare_batch) {
        ledger->spare_batch = ledger->batches.count;
        PUSH(ledger->batches, (struct batch){0});
    }
    sort->newest = ledger->spare_batch;
    ledger->spare_batch = ledger->batches.items[sort->newest].older;
    ledger->batches.items[sort->newest] = batch;
}

static void release_batches(struct ledger *ledger, struct sort *sort, struct track *track)
{
    for (uint64_t left = sort->live_before - sort->live; left;) {
        uint32_t number = sort->newest;
        struct batch *batch = &ledger->batches.items[number];
        uint64_t blocks = left < batch->blocks ? left : batch->blocks;
        uint64_t age_ms = LAST(ledger->profile->ticks) - ledger->profile->ticks.items[batch->birth];
        track_bury(track, (struct cohort){.birth = (uint16_t)batch->birth,
                                          .death = (uint16_t)profile_last_tick(ledger->profile),
                                          .lifetime_ms = (float)age_ms,
                                          .mass = mass_of(sort, blocks)});
        left -= blocks;
        if ((batch->blocks -= blocks))
            break;
        sort->newest = batch->older;
        batch->older = ledger->spare_batch;
        ledger->spare_batch = number;
    }
}

static void close_stack(struct ledger *ledger, struct stack *stack)
{
    struct mass born = {0};
    uint32_t dead = stack->track->dead.count;
    while (stack->active_sorts) {
        struct sort *sort = &ledger->sorts.items[stack->active_sorts - 1];
        mass_add(&born, mass_of(sort, sort->births - 1), 1);
        if (sort->live > sort->live_before)
            add_batch(ledger, sort);
        if (sort->live < sort->live_before) {
            release_batches(ledger, sort, stack->track);
            stack->guessed +=
                sort->live ? (float)mass_of(sort, sort->live_before - sort->live).bytes : 0;
        }
        sort->live_before = sort->live;
        sort->births = 0;
        stack->active_sorts = sort->next_active;
    }
    ledger->deaths += stack->track->dead.count - dead;
    ledger->histories++;
    struct level *level = track_level(stack->track, profile_last_tick(ledger->profile), 0);
    level->low += (float)stack->bytes.low;
    level->high += (float)stack->bytes.high;
    level->bytes += born.bytes;
    level->blocks += (float)born.blocks;
    level->samples = level->blocks;
    ledger->process->samples_taken += (uint64_t)born.blocks;
    stack->bytes.low = stack->bytes.high = stack->bytes.live;
}

/* Each step towards what closing a stack reads needs the one before. */
PREFETCHER stacks_prefetch(const struct ledger *ledger, const struct stack *near,
                           const struct stack *middle, const struct stack *far)
{
    __builtin_prefetch(far);
    __builtin_prefetch(&ledger->sorts.items[middle->active_sorts - 1]);
    __builtin_prefetch(middle->track ?: (const void *)&ledger->traces.items[middle->trace]);
    __builtin_prefetch(&ledger->batches.items[ledger->sorts.items[near->active_sorts - 1].newest]);
    if (near->track)
        track_prefetch_history(near->track);
}

void ledger_close_epoch(struct ledger *ledger, uint64_t time_ms, struct reading resident)
{
    struct profile *profile = ledger->profile;
    PUSH(profile->ticks, time_ms);
    const uint32_t *numbers = ledger->active_stacks.items;
    struct stack *stacks = ledger->stacks.items;
    for (uint32_t i = 0, count = ledger->active_stacks.count; i < count; i++) {
        if (count - i > 3 * PREFETCH_AHEAD)
            stacks_prefetch(ledger, &stacks[numbers[i + PREFETCH_AHEAD]],
                            &stacks[numbers[i + 2 * PREFETCH_AHEAD]],
                            &stacks[numbers[i + 3 * PREFETCH_AHEAD]]);
        if (!stacks[numbers[i]].track)
            find_track(ledger, &stacks[numbers[i]]);
        close_stack(ledger, &stacks[numbers[i]]);
    }
    ledger->active_stacks.count = 0;
    struct reading heap = {(double)ledger->heap.low, (double)ledger->heap.high,
                           (double)ledger->heap.live};
    PUSH(ledger->process->gauges,
         (struct gauge){
             .epoch = profile_last_tick(profile),
             .meters = {
                 [METER_HEAP] = heap, [METER_RESIDENT] = resident, [METER_CHARGED] = resident}});
    ledger->heap.low = ledger->heap.high = ledger->heap.live;
}

const char *ledger_excess(const struct ledger *ledger)
{
    return ledger->histories > SERIES_MAX_ROWS ||
                   ledger->deaths + ledger->batches.count > SERIES_MAX_ROWS
               ? "the limit is 50 million changes of stacks over time"
               : limit_exceeded(LIMIT_TRACK_FRAMES, ledger->track_frames);
}

void ledger_activate(struct ledger *ledger, struct sort *sort)
{
    struct stack *stack = &ledger->stacks.items[sort->stack];
    if (!stack->active_sorts)
        PUSH(ledger->active_stacks, sort->stack);
    sort->births = 1;
    sort->next_active = stack->active_sorts;
    stack->active_sorts = (uint32_t)(sort - ledger->sorts.items) + 1;
}

static uint32_t stack_for(struct ledger *ledger, uint32_t trace)
{
    struct stack stack = {.trace = trace, .depth = PROFILE_MAX_DEPTH};
    uint32_t number = ledger->stacks.count, rounds = number / LEDGER_WHOLE_STACKS;
    if (rounds) {
        uint32_t frames[FIRST_CUT_DEPTH];
        stack.depth = FIRST_CUT_DEPTH;
        while (--rounds && stack.depth > LAST_CUT_DEPTH)
            stack.depth /= 2;
        number =
            LEDGER_WHOLE_STACKS + intern_number(&ledger->cut_stacks, frames,
                                                frames_of(ledger, &stack, frames) * sizeof *frames);
    }
    if (number == ledger->stacks.count)
        PUSH(ledger->stacks, stack);
    return number;
}

void ledger_add_sort(struct ledger *ledger, uint64_t size, uint32_t trace)
{
    uint32_t *stack = &ledger->traces.items[trace].stack;
    *stack = *stack ?: stack_for(ledger, trace);
    PUSH(ledger->sorts, (struct sort){.size = size, .stack = *stack});
}

void ledger_finish(struct ledger *ledger)
{
    FOR_EACH(sort, ledger->sorts) {
        for (uint32_t number = sort->newest; number; number = ledger->batches.items[number].older) {
            const struct batch *batch = &ledger->batches.items[number];
            mass_add(&track_alive(ledger->stacks.items[sort->stack].track, batch->birth, 0)->mass,
                     mass_of(sort, batch->blocks), 1);
        }
    }
    /* The survivors of a queue or a cache would be mere artefacts of the guess. */
    FOR_EACH(stack, ledger->stacks)
        if (stack->bytes.live && stack->guessed > (float)stack->bytes.live / 8)
            stack->track->ageless = true;
}
