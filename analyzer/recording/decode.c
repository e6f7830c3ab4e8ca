#include "recording/decode.h"

#include "base/buckets.h"
#include "base/progress.h"
#include "profile/retime.h"
#include "recording/format.h"

/* Three centuries. */
#define MAX_TIME_MS (UINT64_C(1) << 43)

/* After the first fault every read gives 0, so a record is checked once, at its end. */
struct cursor {
    const uint8_t *at, *end;
    const char *fault;
};

static uint64_t refuse(struct cursor *cursor, const char *fault)
{
    cursor->fault = cursor->fault ?: fault;
    cursor->at = cursor->end;
    return 0;
}

static inline uint64_t get(struct cursor *cursor)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    return refuse(cursor, "a record ends early");
}

/* Whether the record has the fields that were added to its end. */
static bool has_more(const struct cursor *cursor)
{
    return cursor->at < cursor->end;
}

static uint64_t get_below(struct cursor *cursor, uint64_t limit, const char *fault)
{
    uint64_t number = get(cursor);
    return number < limit ? number : refuse(cursor, fault);
}

static struct cursor get_bytes(struct cursor *cursor, size_t limit)
{
    uint64_t size = get(cursor);
    if (size > limit || size > (size_t)(cursor->end - cursor->at))
        size = refuse(cursor, "a length is out of range");
    cursor->at += size;
    return (struct cursor){cursor->at - size, cursor->at, NULL};
}

static const char *get_text(struct cursor *cursor, struct profile *profile)
{
    struct cursor text = get_bytes(cursor, FORMAT_MAX_TEXT_BYTES);
    const char *start = (const char *)text.at;
    return intern_text(&profile->texts, start, strnlen(start, (size_t)(text.end - text.at)));
}

static const char *get_optional_text(struct cursor *cursor, struct profile *profile)
{
    const char *text = get_text(cursor, profile);
    return *text ? text : NULL;
}

static struct process *get_process(struct cursor *cursor, struct profile *profile)
{
    uint64_t number = get_below(cursor, profile->processes.count, "a process is not defined");
    return cursor->fault ? NULL : profile->processes.items[number];
}

static void read_run(struct cursor *cursor, struct profile *profile)
{
    struct cursor id = get_bytes(cursor, sizeof profile->run_id);
    memcpy(profile->run_id, id.at, (size_t)(id.end - id.at));
    profile->start_unix_ms = get(cursor);
    if (!has_more(cursor))
        return;
    profile->source = get_optional_text(cursor, profile);
    profile->timebase.unit = get_optional_text(cursor, profile);
    profile->timebase.units_per_ms = (double)get(cursor) / FORMAT_UNIT_FRACTION / TIMEBASE_SPAN_MS;
    if (profile->timebase.units_per_ms <= 0)
        profile->timebase.unit = NULL;
    profile->awaits_end = has_more(cursor) && get(cursor);
}

static void read_tick(struct cursor *cursor, struct profile *profile)
{
    uint64_t previous = LAST(profile->ticks);
    uint64_t step = get_below(cursor, MAX_TIME_MS - previous, "a time is out of range");
    profile->brief_processes = get(cursor);
    if (!step || profile->ticks.count >= PROFILE_MAX_TICKS)
        refuse(cursor, step ? "there are too many ticks" : "time stands still");
    PUSH(profile->ticks, previous + step);
}

static void read_module(struct cursor *cursor, struct profile *profile)
{
    const char *path = get_text(cursor, profile);
    struct cursor id = get_bytes(cursor, PROFILE_BUILD_ID_BYTES);
    uint32_t expected = profile->modules.count;
    if (profile_module(profile, path, id.at, (size_t)(id.end - id.at)) != expected)
        refuse(cursor, "a module is defined twice");
}

static void read_frame(struct cursor *cursor, struct profile *profile)
{
    uint32_t module =
        (uint32_t)get_below(cursor, profile->modules.count, "a module is not defined");
    uint32_t expected = profile->frames.count;
    if (profile_frame(profile, module, get(cursor)) != expected)
        refuse(cursor, "a frame is defined twice");
}

static void read_names(struct cursor *cursor, struct profile *profile)
{
    if (profile->named_frames == profile->frames.count) {
        refuse(cursor, "names come before their frame");
        return;
    }
    struct frame *frame = &profile->frames.items[profile->named_frames++];
    uint64_t distance = get(cursor);
    frame->function_offset = distance ? frame->offset - distance : 0;
    frame->first_symbol = profile->symbols.count;
    frame->symbol_count =
        (uint32_t)get_below(cursor, PROFILE_MAX_INLINED + 1, "a frame has too many names");
    for (uint32_t i = 0; i < frame->symbol_count; i++) {
        struct symbol symbol;
        symbol.function = get_optional_text(cursor, profile);
        symbol.file = get_optional_text(cursor, profile);
        symbol.line = (uint32_t)get(cursor);
        PUSH(profile->symbols, symbol);
    }
    if (has_more(cursor)) {
        uint64_t language = get(cursor);
        frame->language = language < LANGUAGE_COUNT ? (uint8_t)language : LANGUAGE_NATIVE;
        frame->roles = (uint16_t)get(cursor);
    }
}

static void read_process(struct cursor *cursor, struct profile *profile)
{
    struct process process = {0};
    process.pid = (int32_t)get(cursor);
    process.parent_pid = (int32_t)get(cursor);
    process.start_ms = get_below(cursor, MAX_TIME_MS, "a time is out of range");
    process.name = get_text(cursor, profile);
    process.program = get_text(cursor, profile);
    process.sample_interval = has_more(cursor) ? (double)get(cursor) : 0;
    profile_add_process(profile, process);
}

static void read_outflows(struct cursor *cursor, struct process *process, uint32_t epoch)
{
    process->attached = get(cursor);
    process->counts_outflow = get(cursor);
    for (uint64_t left = get_below(cursor, 1024, "a status has too many sizes"); left; left--) {
        uint32_t size = (uint32_t)get(cursor);
        double bytes = (double)get(cursor);
        if (cursor->fault)
            break;
        PUSH(process->outflows, (struct outflow){epoch, size, bytes});
    }
}

static void read_status(struct cursor *cursor, struct profile *profile)
{
    struct process *process = get_process(cursor, profile);
    struct gauge gauge = {.epoch = profile_last_tick(profile)};
    if (!process)
        return;
    process->end_ms = get_below(cursor, LAST(profile->ticks) + 1, "a process ends in the future");
    uint64_t blind = get(cursor);
    process->blind = blind < BLIND_COUNT ? (enum blind)blind : BLIND_UNKNOWN;
    process->memory_limit = get(cursor);
    process->memory_used = get(cursor);
    process->samples_taken = get(cursor);
    process->samples_lost = get(cursor);
    process->spent_ns = get(cursor);
    gauge.paused_ms = (float)get(cursor);
    uint64_t meters = get(cursor);
    for (uint64_t i = 0; i < meters && !cursor->fault; i++) {
        struct reading reading;
        reading.low = (double)get(cursor);
        reading.high = (double)get(cursor);
        reading.last = (double)get(cursor);
        if (i < METER_COUNT)
            gauge.meters[i] = reading;
    }
    if (meters <= METER_CHARGED)
        gauge.meters[METER_CHARGED] = gauge.meters[METER_RESIDENT];
    if (has_more(cursor))
        read_outflows(cursor, process, gauge.epoch);
    gauge.uncounted = has_more(cursor) && get(cursor);
    if (has_more(cursor)) {
        uint64_t how = get(cursor);
        process->ending.how = how < ENDING_COUNT ? how : ENDING_UNKNOWN;
        process->ending.number = (uint8_t)get(cursor);
        process->ending.oom_killed = get(cursor);
    }
    if (!gauge.epoch || (process->gauges.count && LAST(process->gauges).epoch == gauge.epoch) ||
        (process->end_ms && process->end_ms < process->start_ms))
        refuse(cursor, "a status is out of place");
    PUSH(process->gauges, gauge);
}

static void read_thread(struct cursor *cursor, struct profile *profile)
{
    struct process *process = get_process(cursor, profile);
    struct thread thread;
    thread.tid = (int32_t)get(cursor);
    thread.name = get_text(cursor, profile);
    if (process && process->threads.count < PROFILE_MAX_THREADS)
        PUSH(process->threads, thread);
    else
        refuse(cursor, "a process has too many threads");
}

static void read_track(struct cursor *cursor, struct profile *profile)
{
    struct process *process = get_process(cursor, profile);
    enum kind kind = (enum kind)get_below(cursor, KIND_COUNT, "a kind of memory is unknown");
    uint32_t forgotten = (uint32_t)get_below(cursor, PROFILE_MAX_TICKS, "an epoch is out of range");
    uint32_t depth = (uint32_t)get_below(cursor, PROFILE_MAX_DEPTH + 1, "a stack is too deep");
    uint32_t frames[PROFILE_MAX_DEPTH];
    for (uint32_t i = 0; i < depth; i++)
        frames[i] = (uint32_t)get_below(cursor, profile->frames.count, "a frame is not defined");
    if (cursor->fault)
        return;
    struct track *track = profile_add_track(profile, process, kind, frames, depth);
    track->forgotten = forgotten;
    track->ageless = has_more(cursor) && get(cursor);
    if (has_more(cursor))
        track->holder =
            (uint32_t)get_below(cursor, profile->paths.count + 1, "a path is not defined");
}

/* Nearly all live cohorts are listed in order of birth. Each other one moves those after it. */
enum { MAX_MOVED_COHORTS = 1 << 28 };

static void set_alive(struct cursor *cursor, struct track *track, const struct cohort *cohort,
                      uint64_t *moved)
{
    uint32_t before = track->alive.count;
    struct cohort *place = track_alive(track, cohort->birth, cohort->thread);
    place->mass = cohort->mass;
    *moved += track->alive.count > before ? (uint64_t)(&LAST(track->alive) - place) : 0;
    if (*moved > MAX_MOVED_COHORTS)
        refuse(cursor, "live cohorts are far out of order");
}

static void read_cohort(struct cursor *cursor, struct track *track, uint32_t epoch, uint64_t *moved)
{
    struct cohort cohort = {.death = EPOCH_NEVER};
    cohort.birth = (uint16_t)(epoch - get_below(cursor, epoch + 1, "an epoch is out of range"));
    uint64_t span = get_below(cursor, PROFILE_MAX_TICKS - cohort.birth, "an epoch is out of range");
    if (span) {
        cohort.death = (uint16_t)(cohort.birth + span - 1);
        cohort.lifetime_ms = (float)get(cursor);
    }
    cohort.thread =
        (uint16_t)get_below(cursor, track->process->threads.count, "a thread is not defined");
    struct mass *mass = &cohort.mass;
    mass->samples = (double)get(cursor);
    if (mass->samples > 0) {
        mass->bytes = (double)get(cursor);
        mass->blocks = (double)get(cursor) / FORMAT_FRACTION;
        double root = mass->samples > 1 ? (double)get(cursor) / FORMAT_FRACTION : mass->bytes;
        mass->squares = root * root;
    }
    if (span)
        PUSH(track->dead, cohort);
    else
        set_alive(cursor, track, &cohort, moved);
}

static void read_history(struct cursor *cursor, struct track *track, uint32_t epoch,
                         uint64_t *moved)
{
    if (get(cursor)) {
        struct level level = {.epoch = epoch};
        double low = (double)get(cursor);
        level.low = (float)low;
        level.high = (float)(low + (double)get(cursor));
        level.bytes = (double)get(cursor);
        level.blocks = (float)get(cursor);
        level.samples = (float)get(cursor);
        PUSH(track->levels, level);
    }
    for (uint64_t count = get(cursor); count && !cursor->fault; count--)
        read_cohort(cursor, track, epoch, moved);
}

static void read_mark(struct cursor *cursor, struct profile *profile)
{
    struct mark mark;
    mark.time_ms = get_below(cursor, LAST(profile->ticks) + 1, "a mark lies in the future");
    mark.text = get_text(cursor, profile);
    PUSH(profile->marks, mark);
}

static void read_lapse(struct cursor *cursor, struct profile *profile)
{
    struct lapse lapse;
    lapse.first_ms = get_below(cursor, LAST(profile->ticks) + 1, "a lapse lies in the future");
    lapse.last_ms = get_below(cursor, LAST(profile->ticks) + 1, "a lapse lies in the future");
    lapse.text = get_text(cursor, profile);
    profile_add_lapse(profile, lapse);
}

static void read_path(struct cursor *cursor, struct profile *profile)
{
    struct holder_path path = {0};
    path.is_cycle = get(cursor);
    path.is_vague = get(cursor);
    path.count = (uint32_t)get_below(cursor, HOLDER_MAX_STEPS + 1, "a path is too long");
    for (struct holder_step *step = path.steps; step < path.steps + path.count; step++) {
        uint64_t kind = get(cursor);
        step->kind = kind < STEP_KIND_COUNT ? (enum step_kind)kind : STEP_OBJECT;
        step->name = get_optional_text(cursor, profile);
        step->function = get_optional_text(cursor, profile);
        step->file = get_optional_text(cursor, profile);
        step->line = (uint32_t)get(cursor);
    }
    uint32_t expected = profile->paths.count + 1;
    if (profile_path(profile, &path) != expected)
        refuse(cursor, "a path is empty, or is defined twice");
}

/* Returns their time. */
static uint64_t get_portions(struct cursor *cursor, const struct profile *profile,
                             portion_list *portions)
{
    uint64_t count = get(cursor);
    struct portion portion = {
        .time_ms = get_below(cursor, LAST(profile->ticks) + 1, "a scan lies in the future")};
    for (; count && !cursor->fault; count--) {
        portion.state = get_below(cursor, PORTION_STATE_COUNT, "a scan's result is unknown");
        portion.certain = get(cursor);
        portion.path =
            (uint32_t)get_below(cursor, profile->paths.count + 1, "a path is not defined");
        portion.birth_ms = get_below(cursor, portion.time_ms + 1, "a time is out of range");
        portion.samples = (uint32_t)get(cursor);
        portion.bytes = (double)get(cursor);
        PUSH(*portions, portion);
    }
    return portion.time_ms;
}

static void read_scan(struct cursor *cursor, struct profile *profile)
{
    struct scan scan = {0};
    scan.time_ms = get_portions(cursor, profile, &scan.heap);
    struct process *process = get_process(cursor, profile);
    scan.began_ms = get_below(cursor, scan.time_ms + 1, "a time is out of range");
    uint64_t grade = get(cursor);
    scan.examined = grade >= 1;
    scan.certain = grade >= 2;
    scan.trouble = get_optional_text(cursor, profile);
    scan.pause_us = get(cursor);
    scan.took_ms = get(cursor);
    scan.cpu_ms = get(cursor);
    scan.peak_bytes = get(cursor);
    if (process)
        PUSH(process->scans, scan);
    else
        free(scan.heap.items);
}

static void read_portions(struct cursor *cursor, struct profile *profile)
{
    AUTO_FREE portion_list portions = {0};
    uint64_t time_ms = get_portions(cursor, profile, &portions);
    uint64_t number = get_below(cursor, profile->tracks.count, "a track is not defined");
    if (cursor->fault)
        return;
    struct track *track = profile->tracks.items[number];
    if (track->portions.count && LAST(track->portions).time_ms > time_ms)
        refuse(cursor, "a scan is out of place");
    FOR_EACH(portion, portions) {
        portion->is_pool = has_more(cursor) && get(cursor);
        PUSH(track->portions, *portion);
    }
}

static void read_end(struct cursor *cursor, struct profile *profile)
{
    (void)cursor;
    profile->finished = true;
    profile->awaits_end = false;
}

static void (*const readers[RECORD_COUNT])(struct cursor *, struct profile *) = {
    [RECORD_RUN] = read_run,       [RECORD_TICK] = read_tick,     [RECORD_MODULE] = read_module,
    [RECORD_FRAME] = read_frame,   [RECORD_NAMES] = read_names,   [RECORD_PROCESS] = read_process,
    [RECORD_STATUS] = read_status, [RECORD_THREAD] = read_thread, [RECORD_TRACK] = read_track,
    [RECORD_MARK] = read_mark,     [RECORD_END] = read_end,       [RECORD_LAPSE] = read_lapse,
    [RECORD_PATH] = read_path,     [RECORD_SCAN] = read_scan,     [RECORD_PORTIONS] = read_portions,
};

static void pass_over(struct cursor *cursor, uint64_t numbers)
{
    while (numbers-- && has_more(cursor))
        get(cursor);
}

/* A record cannot have more items than bytes. If it says so, decoding will name that fault. */
static uint64_t get_count(struct cursor *cursor)
{
    return get_below(cursor, (uint64_t)(cursor->end - cursor->at), "");
}

static void count_record(uint64_t *of, uint64_t type, struct cursor *record)
{
    /* How many numbers stand before the counts. docs/format.md has the fields. */
    enum { BEFORE_METERS = 9, METER = 3, BEFORE_OUTFLOWS = 2, BEFORE_DEPTH = 3, LEVEL = 5 };
    of[LIMIT_TICKS] += type == RECORD_TICK;
    of[LIMIT_MODULES] += type == RECORD_MODULE;
    of[LIMIT_FRAMES] += type == RECORD_FRAME;
    of[LIMIT_PROCESSES] += type == RECORD_PROCESS;
    of[LIMIT_THREADS] += type == RECORD_THREAD;
    of[LIMIT_MARKS] += type == RECORD_MARK || type == RECORD_LAPSE;
    of[LIMIT_PATHS] += type == RECORD_PATH;
    of[LIMIT_SCANS] += type == RECORD_SCAN;
    if (type == RECORD_HISTORY) {
        of[LIMIT_HISTORIES]++;
        get(record);
        pass_over(record, get(record) ? LEVEL : 0);
        of[LIMIT_COHORTS] += get_count(record);
    } else if (type == RECORD_TRACK) {
        of[LIMIT_TRACKS]++;
        pass_over(record, BEFORE_DEPTH);
        of[LIMIT_TRACK_FRAMES] += get_count(record);
    } else if (type == RECORD_STATUS) {
        of[LIMIT_STATUSES]++;
        pass_over(record, BEFORE_METERS);
        pass_over(record, METER * get_count(record) + BEFORE_OUTFLOWS);
        of[LIMIT_OUTFLOWS] += get_count(record);
    } else if (type == RECORD_NAMES) {
        get(record);
        of[LIMIT_SYMBOLS] += get_count(record);
    } else if (type == RECORD_SCAN || type == RECORD_PORTIONS) {
        of[LIMIT_PORTIONS] += get_count(record);
    }
}

const char *recording_count(struct amounts *amounts, const uint8_t *records, size_t *size)
{
    struct cursor all = {records, records + *size, NULL};
    while (has_more(&all)) {
        uint64_t type = get(&all);
        struct cursor record = get_bytes(&all, *size);
        if (all.fault)
            break;
        count_record(amounts->of, type, &record);
        *size = (size_t)(all.end - all.at);
    }
    return limits_exceeded(*amounts);
}

/* A history record that has yet to be read. */
struct pending {
    uint32_t offset, size; /* of the fields after the track's number */
    uint32_t epoch;
};

struct decoder {
    struct profile *profile;
    const uint8_t *records;
    ARRAY(struct pending) pending;
    ARRAY(uint32_t) pending_tracks;
    struct record_fault *fault;
};

static void put_off(struct decoder *decoder, struct cursor *cursor)
{
    const struct profile *profile = decoder->profile;
    uint32_t track = (uint32_t)get_below(cursor, profile->tracks.count, "a track is not defined");
    if (!profile_last_tick(profile))
        refuse(cursor, "history comes before the first tick");
    PUSH(decoder->pending_tracks, track);
    PUSH(decoder->pending,
         (struct pending){(uint32_t)(cursor->at - decoder->records),
                          (uint32_t)(cursor->end - cursor->at), profile_last_tick(profile)});
}

/* Looking up several at once is faster. Frames end only before a tick, so the fault names the right
 * one. */
static bool check_tracks(struct decoder *decoder, size_t last_offset)
{
    bool distinct = profile_index_tracks(decoder->profile);
    if (!distinct)
        *decoder->fault = (struct record_fault){"a track is defined twice", last_offset};
    return distinct;
}

/* A process has a status at each tick of its life, and costs as much where those are left out. */
static bool check_lives(struct decoder *decoder, size_t last_offset)
{
    uint64_t ticks = 0;
    FOR_EACH(process, decoder->profile->processes)
        if ((*process)->gauges.count)
            ticks += LAST((*process)->gauges).epoch - (*process)->gauges.items[0].epoch + 1;
    *decoder->fault = (struct record_fault){limit_exceeded(LIMIT_STATUSES, ticks), last_offset};
    return !decoder->fault->cause;
}

static bool read_all_but_histories(struct decoder *decoder, size_t size)
{
    enum { TRACKS_AT_ONCE = 64 };
    const struct profile *profile = decoder->profile;
    struct cursor all = {decoder->records, decoder->records + size, NULL};
    size_t offset = 0;
    progress_step("reading stacks", size);
    while (all.at < all.end) {
        size_t before = offset;
        progress_at(offset = (size_t)(all.at - decoder->records));
        uint64_t type = get(&all);
        if ((type == RECORD_TICK ||
             profile->tracks.count - profile->track_numbers.count >= TRACKS_AT_ONCE) &&
            !check_tracks(decoder, before))
            return false;
        struct cursor record = get_bytes(&all, size);
        if (!all.fault && type == RECORD_HISTORY)
            put_off(decoder, &record);
        else if (!all.fault && type < RECORD_COUNT && readers[type])
            readers[type](&record, decoder->profile);
        if (all.fault || record.fault) {
            *decoder->fault = (struct record_fault){all.fault ?: record.fault, offset};
            return false;
        }
    }
    return check_tracks(decoder, offset) && check_lives(decoder, offset);
}

/*
 * The file lists histories by tick. They are read by track, so that each track's memory is visited
 * once, and lies next to that of the track before.
 */
static bool read_histories(struct decoder *decoder)
{
    const struct profile *profile = decoder->profile;
    const struct pending *all = decoder->pending.items;
    progress_step("reading histories", profile->tracks.count);
    AUTO_BUCKETS struct buckets buckets =
        buckets_of(decoder->pending_tracks.items, decoder->pending.count, profile->tracks.count);
    struct track draft = {0};
    uint64_t moved = 0;
    for (uint32_t number = 0, at = 0; number < profile->tracks.count && !decoder->fault->cause;
         number++) {
        struct track *track = profile->tracks.items[number];
        progress_at(number);
        draft.process = track->process;
        draft.alive.count = draft.dead.count = draft.levels.count = 0;
        for (; all && at < buckets.starts[number + 1] && !decoder->fault->cause; at++) {
            __builtin_prefetch(&all[buckets_ahead(&buckets, at, 2 * PREFETCH_AHEAD)]);
            __builtin_prefetch(decoder->records +
                               all[buckets_ahead(&buckets, at, PREFETCH_AHEAD)].offset);
            const struct pending *pending = &all[buckets.order[at]];
            const uint8_t *start = decoder->records + pending->offset;
            struct cursor record = {start, start + pending->size, NULL};
            read_history(&record, &draft, pending->epoch, &moved);
            *decoder->fault = (struct record_fault){record.fault, pending->offset};
        }
        COPY(track->alive, draft.alive);
        COPY(track->dead, draft.dead);
        COPY(track->levels, draft.levels);
    }
    free(draft.alive.items);
    free(draft.dead.items);
    free(draft.levels.items);
    return !decoder->fault->cause;
}

struct profile *recording_decode(const uint8_t *records, size_t size, struct record_fault *fault)
{
    *fault = (struct record_fault){0};
    struct decoder decoder = {profile_new(), records, .fault = fault};
    bool read = read_all_but_histories(&decoder, size) && read_histories(&decoder);
    free(decoder.pending.items);
    free(decoder.pending_tracks.items);
    if (!read) {
        profile_free(decoder.profile);
        return NULL;
    }
    /* Settles what the records promised of times that they did not reach. */
    profile_cut(decoder.profile, profile_last_tick(decoder.profile));
    return decoder.profile;
}
