/*
 * heaptrack's interpreted traces. A line is a letter and hexadecimal numbers:
 *
 *     s TEXT                                     numbered from 1, as are the next two
 *     i ADDRESS MODULE [FUNCTION FILE LINE]...   a frame
 *     t FRAME CALLER                             a stack
 *     a SIZE STACK                               a sort of block, numbered from 0
 *     + SORT, - SORT                             one is allocated, or freed
 *     c MILLISECONDS, R PAGES                    the time, and the resident memory
 *
 * A free names a sort and not a block, so the youngest of the sort is taken to have died.
 */
#include <inttypes.h>
#include <math.h>

#include "formats/frames.h"
#include "formats/readers.h"

enum {
    NEWEST_VERSION = 3,
    /* An epoch lasts this part of the time before it, so an hour has 600 and a year 1,200. */
    EPOCHS_PER_RUN = 64,
    MAX_TRACES = 100000000,
    /* A stack takes over a kilobyte. Each time that this many have come, later ones are shorter. */
    WHOLE_STACKS = 250000,
    FIRST_CUT_DEPTH = 16,
    LAST_CUT_DEPTH = 4,

    NONE = 0,
};

#define MAX_BLOCK_BYTES (1ULL << 48)

struct trace {
    union {
        struct {
            uint32_t frame, caller;
        };
        const uint32_t *frames; /* once its depth is known: the outer part of some track's */
    };
    uint32_t depth; /* 0 until then */
    uint32_t stack; /* NONE until something is allocated from it */
};

/* Bytes, with their extremes in this epoch. A damaged trace may make them wrap round. */
struct tide {
    uint64_t live, low, high;
};

/* A trace that allocates, or all those that begin with the same `depth` frames. */
struct stack {
    uint32_t trace, depth;
    uint32_t active_sorts; /* the first of those used in this epoch, plus one */
    float guessed;         /* bytes that were freed, at ages that had to be guessed */
    struct tide bytes;
    struct track *track; /* NULL until its first epoch closes */
};

/* The blocks of one sort and one epoch that are still alive. */
struct batch {
    uint32_t older; /* or the next spare one */
    uint32_t birth;
    uint64_t blocks;
};

struct sort {
    uint64_t size, live;
    uint64_t births; /* in this epoch, plus one; 0 if it has had no event yet */
    uint64_t live_before;
    uint32_t stack, newest, next_active;
};

struct text {
    const char *whole, *function;
    uint32_t module;
};

struct reader {
    struct series *series;
    struct input *input;
    struct profile *profile;
    struct process *process;
    uint64_t version, page_bytes, now_ms;
    bool finished;
    ARRAY(struct text) texts;
    ARRAY(uint32_t) frames;
    ARRAY(struct trace) traces;
    ARRAY(struct stack) stacks;
    ARRAY(struct sort) sorts;
    ARRAY(struct batch) batches;
    uint32_t spare_batch;
    struct intern cut_stacks; /* they follow the whole ones in `stacks` */
    ARRAY(uint32_t) active_stacks;
    struct tide heap;
    struct reading resident;
};

bool heaptrack_begins(char *line)
{
    uint64_t release, version;
    return scan_word(&line, "v ") && scan_hex(&line, &release) && release >= 0x10000 &&
           (scan_end(&line) || scan_hex(&line, &version)) && scan_end(&line);
}

static uint32_t frames_of(const struct reader *reader, const struct stack *stack, uint32_t *frames)
{
    const struct trace *traces = reader->traces.items, *trace = &traces[stack->trace];
    uint32_t depth = 0;
    for (; !trace->depth && trace != traces && depth < stack->depth; trace = &traces[trace->caller])
        frames[depth++] = trace->frame;
    uint32_t rest = trace->depth < stack->depth - depth ? trace->depth : stack->depth - depth;
    if (rest)
        memcpy(frames + depth, trace->frames, rest * sizeof *frames);
    return depth + rest;
}

/* Stacks share most of their callers, and the next that does will copy them from this track. */
static void share_frames(struct reader *reader, const struct stack *stack)
{
    struct trace *traces = reader->traces.items, *trace = &traces[stack->trace];
    const struct track *track = stack->track;

    for (uint32_t at = 0; !trace->depth && trace != traces; at++) {
        struct trace *caller = &traces[trace->caller];
        trace->frames = track->frames + at;
        trace->depth = track->depth - at;
        trace = caller;
    }
}

static void find_track(struct reader *reader, struct stack *stack)
{
    uint32_t frames[PROFILE_MAX_DEPTH], depth = frames_of(reader, stack, frames);
    /* heaptrack writes each stack once, so only those that have been cut can be the same. */
    bool is_whole = depth && depth < stack->depth;
    if (!depth)
        frames[depth++] = frames_label(reader->profile, "(no stack)");
    stack->track = (is_whole && reader->series->unsaved ? profile_add_track : profile_track)(
        reader->profile, reader->process, KIND_MALLOC, frames, depth);
    if (is_whole)
        share_frames(reader, stack);
}

static struct mass mass_of(const struct sort *sort, uint64_t blocks)
{
    double size = (double)sort->size, bytes = (double)blocks * size;
    return (struct mass){bytes, bytes * size, (double)blocks, (double)blocks};
}

static void add_batch(struct reader *reader, struct sort *sort)
{
    struct batch batch = {sort->newest, profile_last_tick(reader->profile),
                          sort->live - sort->live_before};
    if (!reader->spare_batch) {
        reader->spare_batch = reader->batches.count;
        PUSH(reader->batches, (struct batch){0});
    }
    sort->newest = reader->spare_batch;
    reader->spare_batch = reader->batches.items[sort->newest].older;
    reader->batches.items[sort->newest] = batch;
}

static void release_batches(struct reader *reader, struct sort *sort, struct track *track)
{
    for (uint64_t left = sort->live_before - sort->live; left;) {
        uint32_t number = sort->newest;
        struct batch *batch = &reader->batches.items[number];
        uint64_t blocks = left < batch->blocks ? left : batch->blocks;
        uint64_t age_ms = LAST(reader->profile->ticks) - reader->profile->ticks.items[batch->birth];
        track_bury(track, (struct cohort){.birth = (uint16_t)batch->birth,
                                          .death = (uint16_t)profile_last_tick(reader->profile),
                                          .lifetime_ms = (float)age_ms,
                                          .mass = mass_of(sort, blocks)});
        left -= blocks;
        if ((batch->blocks -= blocks))
            break;
        sort->newest = batch->older;
        batch->older = reader->spare_batch;
        reader->spare_batch = number;
    }
}

static void close_stack(struct reader *reader, struct stack *stack)
{
    struct mass born = {0};
    while (stack->active_sorts) {
        struct sort *sort = &reader->sorts.items[stack->active_sorts - 1];
        mass_add(&born, mass_of(sort, sort->births - 1), 1);
        if (sort->live > sort->live_before)
            add_batch(reader, sort);
        if (sort->live < sort->live_before) {
            release_batches(reader, sort, stack->track);
            stack->guessed +=
                sort->live ? (float)mass_of(sort, sort->live_before - sort->live).bytes : 0;
        }
        sort->live_before = sort->live;
        sort->births = 0;
        stack->active_sorts = sort->next_active;
    }
    struct level *level = track_level(stack->track, profile_last_tick(reader->profile), 0);
    level->low += (float)stack->bytes.low;
    level->high += (float)stack->bytes.high;
    level->bytes += born.bytes;
    level->blocks += (float)born.blocks;
    level->samples = level->blocks;
    reader->process->samples_taken += (uint64_t)born.blocks;
    stack->bytes.low = stack->bytes.high = stack->bytes.live;
}

/* Each step towards what closing a stack reads needs the one before. */
PREFETCHER stacks_prefetch(const struct reader *reader, const struct stack *near,
                           const struct stack *middle, const struct stack *far)
{
    __builtin_prefetch(far);
    __builtin_prefetch(&reader->sorts.items[middle->active_sorts - 1]);
    __builtin_prefetch(middle->track ?: (const void *)&reader->traces.items[middle->trace]);
    __builtin_prefetch(&reader->batches.items[reader->sorts.items[near->active_sorts - 1].newest]);
    if (near->track)
        track_prefetch_history(near->track);
}

static void close_epoch(struct reader *reader, uint64_t time_ms)
{
    struct profile *profile = reader->profile;
    PUSH(profile->ticks, time_ms);
    const uint32_t *numbers = reader->active_stacks.items;
    struct stack *stacks = reader->stacks.items;
    for (uint32_t i = 0, count = reader->active_stacks.count; i < count; i++) {
        if (count - i > 3 * PREFETCH_AHEAD)
            stacks_prefetch(reader, &stacks[numbers[i + PREFETCH_AHEAD]],
                            &stacks[numbers[i + 2 * PREFETCH_AHEAD]],
                            &stacks[numbers[i + 3 * PREFETCH_AHEAD]]);
        if (!stacks[numbers[i]].track)
            find_track(reader, &stacks[numbers[i]]);
        close_stack(reader, &stacks[numbers[i]]);
    }
    reader->active_stacks.count = 0;
    struct reading heap = {(double)reader->heap.low, (double)reader->heap.high,
                           (double)reader->heap.live};
    PUSH(reader->process->gauges,
         (struct gauge){.epoch = profile_last_tick(profile),
                        .meters = {[METER_HEAP] = heap, [METER_RESIDENT] = reader->resident}});
    reader->heap.low = reader->heap.high = reader->heap.live;
    reader->resident.low = reader->resident.high = reader->resident.last;
}

static void activate(struct reader *reader, struct sort *sort)
{
    struct stack *stack = &reader->stacks.items[sort->stack];
    if (!stack->active_sorts)
        PUSH(reader->active_stacks, sort->stack);
    sort->births = 1;
    sort->next_active = stack->active_sorts;
    stack->active_sorts = (uint32_t)(sort - reader->sorts.items) + 1;
}

static inline void tide_rise(struct tide *tide, uint64_t bytes)
{
    tide->live += bytes;
    tide->high = tide->live > tide->high ? tide->live : tide->high;
}

static inline void tide_fall(struct tide *tide, uint64_t bytes)
{
    tide->live -= bytes;
    tide->low = tide->live < tide->low ? tide->live : tide->low;
}

__attribute__((always_inline)) static inline const char *add_event(struct reader *reader,
                                                                   uint64_t number, bool is_birth)
{
    if (number >= reader->sorts.count)
        return "an allocation or free refers to no earlier \"a\" line";
    struct sort *sort = &reader->sorts.items[number];
    if (!is_birth && !sort->live)
        return NULL;
    if (!sort->births)
        activate(reader, sort);
    uint64_t size = sort->size;
    struct stack *stack = &reader->stacks.items[sort->stack];
    sort->births += is_birth;
    sort->live += is_birth ? 1 : UINT64_MAX;
    (is_birth ? tide_rise : tide_fall)(&stack->bytes, size);
    (is_birth ? tide_rise : tide_fall)(&reader->heap, size);
    return NULL;
}

static const char *read_time(struct reader *reader, char *line)
{
    uint64_t time_ms, last_ms = LAST(reader->profile->ticks);
    if (!scan_hex(&line, &time_ms) || *line || time_ms >> 40)
        return "a time is a number of milliseconds";
    reader->now_ms = time_ms > reader->now_ms ? time_ms : reader->now_ms;
    if (reader->now_ms > last_ms + last_ms / EPOCHS_PER_RUN)
        close_epoch(reader, reader->now_ms);
    return NULL;
}

static const char *read_text(struct reader *reader, char *line)
{
    uint64_t length;
    if (reader->version >= 3 && !scan_hex(&line, &length))
        return "a text begins with its length";
    PUSH(reader->texts, (struct text){.whole = profile_text(reader->profile, scan_space(&line))});
    return NULL;
}

static const char *read_frame(struct reader *reader, char *line)
{
    uint64_t address, module, function, file, number;
    if (!scan_hex(&line, &address) || !scan_hex(&line, &module) || module >= reader->texts.count)
        return "a frame refers to no earlier text for its module";
    struct symbol symbols[PROFILE_MAX_INLINED];
    uint32_t count = 0;
    while (scan_hex(&line, &function)) {
        if (!scan_hex(&line, &file) || !scan_hex(&line, &number))
            file = number = 0;
        if (function >= reader->texts.count || file >= reader->texts.count)
            return "a frame refers to no earlier text for its function or file";
        struct text *name = &reader->texts.items[function];
        if (function && !name->function)
            name->function = frames_function(reader->profile, name->whole);
        if ((function || file) && count < COUNT_OF(symbols))
            symbols[count++] =
                (struct symbol){name->function, reader->texts.items[file].whole, (uint32_t)number};
    }
    struct text *path = &reader->texts.items[module];
    if (module && !path->module)
        path->module = frames_module(reader->profile, path->whole);
    uint32_t frame = frames_named(reader->profile, path->module, address + 1, symbols, count);
    PUSH(reader->frames, frame);
    return *line ? "a frame is a list of hexadecimal numbers" : NULL;
}

static inline const char *add_trace(struct reader *reader, uint64_t frame, uint64_t caller)
{
    if (frame >= reader->frames.count || caller >= reader->traces.count)
        return "a stack refers to no earlier frame or caller";
    PUSH(reader->traces,
         (struct trace){.frame = reader->frames.items[frame], .caller = (uint32_t)caller});
    return NULL;
}

static uint32_t stack_for(struct reader *reader, uint32_t trace)
{
    struct stack stack = {.trace = trace, .depth = PROFILE_MAX_DEPTH};
    uint32_t number = reader->stacks.count, rounds = number / WHOLE_STACKS;
    if (rounds) {
        uint32_t frames[FIRST_CUT_DEPTH];
        stack.depth = FIRST_CUT_DEPTH;
        while (--rounds && stack.depth > LAST_CUT_DEPTH)
            stack.depth /= 2;
        number = WHOLE_STACKS + intern_number(&reader->cut_stacks, frames,
                                              frames_of(reader, &stack, frames) * sizeof *frames);
    }
    if (number == reader->stacks.count)
        PUSH(reader->stacks, stack);
    return number;
}

static const char *add_sort(struct reader *reader, uint64_t size, uint64_t number)
{
    if (size > MAX_BLOCK_BYTES || number >= reader->traces.count)
        return "an \"a\" line has a size and an earlier stack";
    struct trace *trace = &reader->traces.items[number];
    trace->stack = trace->stack ?: stack_for(reader, (uint32_t)number);
    PUSH(reader->sorts, (struct sort){.size = size, .stack = trace->stack});
    return NULL;
}

static const char *read_rare_line(struct reader *reader, char letter, char *line)
{
    uint64_t number;
    struct reading *resident = &reader->resident;
    switch (letter) {
    case 'R':
        if (!scan_hex(&line, &number) || number >> 40)
            return "the resident memory is a number of pages";
        /* What the process had before its first reading is not known. */
        if (resident->last <= 0)
            resident->low = INFINITY;
        resident->last = (double)number * (double)reader->page_bytes;
        resident->low = lesser(resident->low, resident->last);
        resident->high = greater(resident->high, resident->last);
        return NULL;
    case 'v':
        if (!scan_hex(&line, &number))
            return "the version is missing";
        if (!scan_hex(&line, &reader->version))
            reader->version = number == 0x10200;
        return reader->version && reader->version <= NEWEST_VERSION
                   ? NULL
                   : "only versions 1 to 3 of heaptrack's format can be read";
    case 'X':
        series_set_command(reader->series, scan_space(&line));
        return NULL;
    case 'I':
        return scan_hex(&line, &reader->page_bytes) && reader->page_bytes <= 1 << 30
                   ? NULL
                   : "the page size is missing";
    case 'x':
    case 'm':
        return "this trace is raw; pass it through heaptrack_interpret first";
    case 'A':
        reader->process->attached = true;
        return NULL;
    case '#':
        reader->finished |= scan_word(&line, "ips:");
        return NULL;
    case 'S':
        return NULL;
    default:
        return "heaptrack writes no such line";
    }
}

/* Stands for a number that is missing or malformed, and is out of every range. */
#define BAD_NUMBER UINT64_MAX

static bool is_common(char letter)
{
    return letter == '+' || letter == '-' || letter == 't' || letter == 'a';
}

static inline const char *add_definition(struct reader *reader, char letter, uint64_t first,
                                         uint64_t second)
{
    if (reader->traces.count + reader->sorts.count > MAX_TRACES)
        return "the limit is 100 million stacks and sizes";
    return letter == 't' ? add_trace(reader, first, second) : add_sort(reader, first, second);
}

/* Returns where the next line begins, or NULL if this one was not taken. */
static inline char *read_common_line(struct reader *reader, char *line)
{
    char *at = line + 2;
    uint64_t first, second;
    if (!is_common(line[0]) || line[1] != ' ' || !scan_hex_digits(&at, &first))
        return NULL;
    if (line[0] == '+')
        return *at != '\n' || add_event(reader, first, true) ? NULL : at + 1;
    if (line[0] == '-')
        return *at != '\n' || add_event(reader, first, false) ? NULL : at + 1;
    return *at++ != ' ' || !scan_hex_digits(&at, &second) || *at != '\n' ||
                   add_definition(reader, line[0], first, second)
               ? NULL
               : at + 1;
}

/*
 * Takes common lines straight from the buffer, for as long as they are valid and spaced as
 * heaptrack does it. That spares each a search for its end, and a trimming.
 */
static void read_common_lines(struct reader *reader)
{
    struct bytes bytes = input_peek(reader->input, 0);
    /* A whole line's end stops every scan before it. */
    const uint8_t *last = memrchr(bytes.at, '\n', bytes_left(bytes));
    char *line = (char *)bytes.at;
    uint64_t lines = 0;
    for (char *next; last && line < (const char *)last && (next = read_common_line(reader, line));
         line = next)
        lines++;
    input_skip(reader->input, (size_t)(line - (const char *)bytes.at));
    reader->input->line += lines;
}

static const char *read_any_line(struct reader *reader, char letter, char *line)
{
    if (is_common(letter)) {
        uint64_t first = BAD_NUMBER, second = BAD_NUMBER;
        if (scan_hex(&line, &first))
            scan_hex(&line, &second);
        first = *line ? BAD_NUMBER : first;
        if (letter == 't' || letter == 'a')
            return add_definition(reader, letter, first, second);
        return add_event(reader, second == BAD_NUMBER ? first : BAD_NUMBER, letter == '+');
    }
    if (reader->texts.count + reader->frames.count > SERIES_MAX_ITEMS)
        return "the limit is 10 million frames and texts";
    switch (letter) {
    case 'i':
        return read_frame(reader, line);
    case 's':
        return read_text(reader, line);
    case 'c':
        return read_time(reader, line);
    default:
        return read_rare_line(reader, letter, line);
    }
}

static const char *read_line(void *context, char *line)
{
    struct reader *reader = context;
    /* A number that is cut short still reads as one. */
    if (reader->input->open_line && line[0] != '#')
        return "the line has no end";
    const char *fault = read_any_line(reader, line[0], line + 1);
    if (!fault)
        read_common_lines(reader);
    return fault;
}

static void keep_survivors(struct reader *reader)
{
    FOR_EACH(sort, reader->sorts) {
        for (uint32_t number = sort->newest; number; number = reader->batches.items[number].older) {
            const struct batch *batch = &reader->batches.items[number];
            mass_add(&track_alive(reader->stacks.items[sort->stack].track, batch->birth, 0)->mass,
                     mass_of(sort, batch->blocks), 1);
        }
    }
}

static void finish(struct reader *reader)
{
    struct profile *profile = reader->profile;
    struct process *process = reader->process;
    if (reader->now_ms > LAST(profile->ticks) || reader->active_stacks.count)
        close_epoch(reader, reader->now_ms + (reader->now_ms == LAST(profile->ticks)));
    if (!process->samples_taken)
        return;
    reader->input->cut |= !reader->finished;
    /* Reports pass over an ended process's last gauge, so that one only repeats the one before. */
    if (reader->finished) {
        close_epoch(reader, LAST(profile->ticks) + 1);
        process->end_ms = LAST(profile->ticks);
    }
    keep_survivors(reader);
    /* The survivors of a queue or a cache would be mere artefacts of the guess. */
    FOR_EACH(stack, reader->stacks)
        if (stack->bytes.live && stack->guessed > (float)stack->bytes.live / 8)
            stack->track->ageless = true;
    if (reader->cut_stacks.count)
        series_note(reader->series,
                    "after the first %d stacks, only the innermost %u frames or more are kept",
                    WHOLE_STACKS, LAST(reader->stacks).depth);
    process->program = reader->series->open.program ?: profile_text(profile, reader->input->name);
    process->name = profile_text(profile, base_name(process->program));
    profile->start_unix_ms -= reader->now_ms < profile->start_unix_ms ? reader->now_ms : 0;
    series_note(reader->series, "read %" PRIu64 " allocations that heaptrack traced in %.3f s",
                process->samples_taken, (double)(reader->now_ms + 1) / 1e3);
}

bool heaptrack_read(struct series *series, struct input *input, struct error *error)
{
    struct reader reader = {series, input, series->profile,
                            profile_add_process(series->profile, (struct process){0}),
                            .page_bytes = 4096};
    /* Number 0 stands for none. */
    EXTEND(reader.texts, 1);
    PUSH(reader.frames, profile_frame(series->profile, 0, 0));
    EXTEND(reader.traces, 1);
    EXTEND(reader.stacks, 1);
    EXTEND(reader.batches, 1);
    bool read = input_read_lines(input, read_line, &reader, error);
    if (read)
        finish(&reader);
    intern_free(&reader.cut_stacks);
    void *arrays[] = {reader.texts.items,        reader.frames.items, reader.traces.items,
                      reader.stacks.items,       reader.sorts.items,  reader.batches.items,
                      reader.active_stacks.items};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
    return read;
}
