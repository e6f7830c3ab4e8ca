/*
 * Records go out in order of time, and each definition just before its first use, so that every
 * prefix of whole frames is a recording. For that a whole recording lists a dead cohort under its
 * birth, with a death that is still to come.
 */
#include "recording/encode.h"

#include <errno.h>
#include <math.h>
#include <zstd.h>

#include "base/progress.h"
#include "profile/retime.h"
#include "recording/decode.h"
#include "recording/format.h"

/* Ticks are packed into one frame until it has this much, to give zstd something to work with. */
enum { FRAME_BYTES = 32 << 10, TIGHT_FRAME_BYTES = 128 << 10, TIGHT_LEVEL = 9 };

typedef ARRAY(uint8_t) buffer;

struct encoder {
    ZSTD_CCtx *zstd;
    buffer frame, record;
    struct profile *profile;
    bool whole, tight;
    /* The next_epoch of each track while `whole`, so that a tick need not visit them all. */
    uint32_t *due;
    /* How many of each the recording holds. */
    uint32_t ticks, modules, frames, names, processes, tracks, marks, paths;
    struct amounts amounts;
    uint64_t bytes;     /* the greater of packed and unpacked, for each frame */
    const char *excess; /* the limit that has stopped it, or NULL */
};

static inline void put_to(buffer *bytes, uint64_t number)
{
    enum { LONGEST = 10 };
    if (bytes->room - bytes->count < LONGEST)
        SET_ROOM(*bytes, 2 * (size_t)bytes->room + LONGEST);
    uint8_t *end = bytes->items + bytes->count;
    for (; number >= 0x80; number >>= 7)
        *end++ = (uint8_t)(number | 0x80);
    *end++ = (uint8_t)number;
    bytes->count = (uint32_t)(end - bytes->items);
}

static void put_bytes_to(buffer *bytes, const void *data, size_t size)
{
    put_to(bytes, size);
    if (bytes->count + size > bytes->room)
        bytes->items = array_resize(bytes->items, &bytes->room, 2 * (bytes->count + size), 1);
    if (size)
        memcpy(bytes->items + bytes->count, data, size);
    bytes->count += (uint32_t)size;
}

static void put(struct encoder *encoder, uint64_t number)
{
    put_to(&encoder->record, number);
}

static void put_real(struct encoder *encoder, double value)
{
    put(encoder, value > 0 ? (uint64_t)lesser(value + 0.5, 0x1p62) : 0);
}

static void put_text(struct encoder *encoder, const char *text)
{
    put_bytes_to(&encoder->record, text, text ? strnlen(text, FORMAT_MAX_TEXT_BYTES) : 0);
}

static void end_record(struct encoder *encoder, enum record_type type)
{
    put_to(&encoder->frame, type);
    put_bytes_to(&encoder->frame, encoder->record.items, encoder->record.count);
    encoder->record.count = 0;
}

static void define_frames(struct encoder *encoder, uint32_t count)
{
    const struct profile *profile = encoder->profile;
    for (; encoder->frames < count; encoder->frames++) {
        const struct frame *frame = &profile->frames.items[encoder->frames];
        for (; encoder->modules <= frame->module; encoder->modules++) {
            const struct module *module = &profile->modules.items[encoder->modules];
            put_text(encoder, module->path);
            put_bytes_to(&encoder->record, module->build_id, module->build_id_size);
            end_record(encoder, RECORD_MODULE);
        }
        put(encoder, frame->module);
        put(encoder, frame->offset);
        end_record(encoder, RECORD_FRAME);
    }
    for (; encoder->names < profile->named_frames && encoder->names < encoder->frames;
         encoder->names++) {
        const struct frame *frame = &profile->frames.items[encoder->names];
        put(encoder, frame->function_offset ? frame->offset - frame->function_offset : 0);
        put(encoder, frame->symbol_count);
        for (uint32_t i = 0; i < frame->symbol_count; i++) {
            const struct symbol *symbol = &profile->symbols.items[frame->first_symbol + i];
            put_text(encoder, symbol->function);
            put_text(encoder, symbol->file);
            put(encoder, symbol->line);
        }
        put(encoder, frame->language);
        put(encoder, frame->roles);
        end_record(encoder, RECORD_NAMES);
    }
}

static void define_processes(struct encoder *encoder, uint32_t count)
{
    for (; encoder->processes < count; encoder->processes++) {
        struct process *process = encoder->profile->processes.items[encoder->processes];
        put(encoder, (uint32_t)process->pid);
        put(encoder, (uint32_t)process->parent_pid);
        put(encoder, process->start_ms);
        put_text(encoder, process->name);
        put_text(encoder, process->program);
        put_real(encoder, process->sample_interval);
        end_record(encoder, RECORD_PROCESS);
    }
}

static void define_threads(struct encoder *encoder, struct process *process)
{
    define_processes(encoder, process->index + 1);
    for (; process->saved.threads + 1 < process->threads.count; process->saved.threads++) {
        const struct thread *thread = &process->threads.items[process->saved.threads + 1];
        put(encoder, process->index);
        put(encoder, (uint32_t)thread->tid);
        put_text(encoder, thread->name);
        end_record(encoder, RECORD_THREAD);
    }
}

static void define_paths(struct encoder *encoder, uint32_t count)
{
    for (; encoder->paths < count; encoder->paths++) {
        const struct holder_path *path = &encoder->profile->paths.items[encoder->paths];
        put(encoder, path->is_cycle);
        put(encoder, path->is_vague);
        put(encoder, path->count);
        for (const struct holder_step *step = path->steps; step < path->steps + path->count;
             step++) {
            put(encoder, step->kind);
            put_text(encoder, step->name);
            put_text(encoder, step->function);
            put_text(encoder, step->file);
            put(encoder, step->line);
        }
        end_record(encoder, RECORD_PATH);
    }
}

static void define_tracks(struct encoder *encoder, uint32_t count)
{
    for (; encoder->tracks < count; encoder->tracks++) {
        const struct track *track = encoder->profile->tracks.items[encoder->tracks];
        define_processes(encoder, track->process->index + 1);
        for (uint32_t i = 0; i < track->depth; i++)
            define_frames(encoder, track->frames[i] + 1);
        define_paths(encoder, track->holder);
        put(encoder, track->process->index);
        put(encoder, track->kind);
        put(encoder, track->forgotten);
        put(encoder, track->depth);
        for (uint32_t i = 0; i < track->depth; i++)
            put(encoder, track->frames[i]);
        put(encoder, track->ageless);
        if (track->holder)
            put(encoder, track->holder);
        end_record(encoder, RECORD_TRACK);
    }
}

static void put_outflows(struct encoder *encoder, struct process *process, uint32_t epoch)
{
    uint32_t end = process->saved.outflows;
    while (end < process->outflows.count && process->outflows.items[end].epoch <= epoch)
        end++;
    put(encoder, end - process->saved.outflows);
    for (; process->saved.outflows < end; process->saved.outflows++) {
        put(encoder, process->outflows.items[process->saved.outflows].size);
        put_real(encoder, process->outflows.items[process->saved.outflows].bytes);
    }
}

static void put_status(struct encoder *encoder, struct process *process, uint32_t epoch)
{
    if (process->saved.gauges == process->gauges.count ||
        process->gauges.items[process->saved.gauges].epoch > epoch)
        return;
    define_threads(encoder, process);
    const struct gauge *gauge = &process->gauges.items[process->saved.gauges++];
    bool is_latest = process->saved.gauges == process->gauges.count;
    put(encoder, process->index);
    put(encoder, is_latest ? process->end_ms : 0);
    put(encoder, process->blind);
    put(encoder, process->memory_limit);
    put(encoder, process->memory_used);
    put(encoder, process->samples_taken);
    put(encoder, process->samples_lost);
    put(encoder, process->spent_ns);
    put_real(encoder, gauge->paused_ms);
    put(encoder, METER_COUNT);
    for (size_t i = 0; i < METER_COUNT; i++) {
        put_real(encoder, gauge->meters[i].low);
        put_real(encoder, gauge->meters[i].high);
        put_real(encoder, gauge->meters[i].last);
    }
    put(encoder, process->attached);
    put(encoder, process->counts_outflow);
    put_outflows(encoder, process, gauge->epoch);
    put(encoder, gauge->uncounted);
    if (is_latest && process->end_ms) {
        put(encoder, process->ending.how);
        put(encoder, process->ending.number);
        put(encoder, process->ending.oom_killed);
    }
    end_record(encoder, RECORD_STATUS);
}

static void put_cohort(struct encoder *encoder, const struct cohort *cohort, uint32_t epoch)
{
    put(encoder, epoch - cohort->birth);
    put(encoder, cohort->death == EPOCH_NEVER ? 0 : cohort->death - cohort->birth + 1U);
    if (cohort->death != EPOCH_NEVER)
        put_real(encoder, cohort->lifetime_ms);
    put(encoder, cohort->thread);
    put_real(encoder, cohort->mass.samples);
    if (cohort->mass.samples < 0.5)
        return;
    put_real(encoder, cohort->mass.bytes);
    put_real(encoder, cohort->mass.blocks * FORMAT_FRACTION);
    if (cohort->mass.samples >= 1.5)
        put_real(encoder, sqrt(fmax(cohort->mass.squares, 0)) * FORMAT_FRACTION);
}

/* A record starts with these. They are all of one time, which is given once. */
static void put_portions(struct encoder *encoder, const struct portion *portions, uint32_t count,
                         uint64_t time_ms)
{
    for (uint32_t i = 0; i < count; i++)
        define_paths(encoder, portions[i].path);
    put(encoder, count);
    put(encoder, time_ms);
    for (uint32_t i = 0; i < count; i++) {
        put(encoder, portions[i].state);
        put(encoder, portions[i].certain);
        put(encoder, portions[i].path);
        put(encoder, portions[i].birth_ms);
        put(encoder, portions[i].samples);
        put_real(encoder, portions[i].bytes);
    }
}

static void put_scans(struct encoder *encoder, struct process *process, uint32_t epoch)
{
    for (; process->saved.scans < process->scans.count; process->saved.scans++) {
        const struct scan *scan = &process->scans.items[process->saved.scans];
        if (scan->time_ms > encoder->profile->ticks.items[epoch])
            break;
        define_processes(encoder, process->index + 1);
        put_portions(encoder, scan->heap.items, scan->heap.count, scan->time_ms);
        put(encoder, process->index);
        put(encoder, scan->began_ms);
        put(encoder, scan->examined + scan->certain);
        put_text(encoder, scan->trouble);
        put(encoder, scan->pause_us);
        put(encoder, scan->took_ms);
        put(encoder, scan->cpu_ms);
        put(encoder, scan->peak_bytes);
        end_record(encoder, RECORD_SCAN);
    }
}

static void put_track_portions(struct encoder *encoder, uint32_t number, uint32_t epoch)
{
    struct track *track = encoder->profile->tracks.items[number];
    while (track->saved.portions < track->portions.count) {
        const struct portion *first = &track->portions.items[track->saved.portions];
        uint32_t count = 0;
        if (first->time_ms > encoder->profile->ticks.items[epoch])
            break;
        while (first + count <= &LAST(track->portions) && first[count].time_ms == first->time_ms)
            count++;
        put_portions(encoder, first, count, first->time_ms);
        put(encoder, number);
        for (uint32_t i = 0; i < count; i++)
            put(encoder, first[i].is_pool);
        end_record(encoder, RECORD_PORTIONS);
        track->saved.portions += count;
    }
}

/* In a whole recording: the epoch under which the track is next listed. */
static uint32_t next_epoch(const struct profile *profile, const struct track *track)
{
    uint32_t epoch = track->saved.levels < track->levels.count
                         ? track->levels.items[track->saved.levels].epoch
                         : UINT32_MAX;
    if (track->saved.alive < track->alive.count &&
        track->alive.items[track->saved.alive].birth < epoch)
        epoch = track->alive.items[track->saved.alive].birth;
    if (track->saved.dead < track->dead.count && track->dead.items[track->saved.dead].birth < epoch)
        epoch = track->dead.items[track->saved.dead].birth;
    uint32_t scanned =
        track->saved.portions < track->portions.count
            ? profile_epoch_at(profile, track->portions.items[track->saved.portions].time_ms)
            : UINT32_MAX;
    return scanned < epoch ? scanned : epoch;
}

static void put_history(struct encoder *encoder, uint32_t number, uint32_t epoch)
{
    struct track *track = encoder->profile->tracks.items[number];
    define_tracks(encoder, number + 1);
    define_threads(encoder, track->process);
    put(encoder, number);
    bool has_level = track->saved.levels < track->levels.count &&
                     track->levels.items[track->saved.levels].epoch <= epoch;
    put(encoder, has_level);
    if (has_level) {
        const struct level *level = &track->levels.items[track->saved.levels++];
        put_real(encoder, level->low);
        put_real(encoder, (double)level->high - level->low);
        put_real(encoder, level->bytes);
        put_real(encoder, level->blocks);
        put_real(encoder, level->samples);
    }

    uint32_t first = encoder->whole ? track->saved.alive : 0, end = first, count = 0, dead_end;
    for (; end < track->alive.count && track->alive.items[end].birth <= epoch; end++)
        count += encoder->whole || track->alive.items[end].unsaved;
    for (dead_end = track->saved.dead;
         dead_end < track->dead.count && track->dead.items[dead_end].birth <= epoch; dead_end++)
        count++;
    put(encoder, count);
    for (uint32_t i = first; i < end; i++) {
        if (encoder->whole || track->alive.items[i].unsaved)
            put_cohort(encoder, &track->alive.items[i], epoch);
        track->alive.items[i].unsaved = false;
    }
    while (track->saved.dead < dead_end)
        put_cohort(encoder, &track->dead.items[track->saved.dead++], epoch);
    track->saved.alive = end;
    track->unsaved = false;
    end_record(encoder, RECORD_HISTORY);
}

PREFETCHER unsaved_prefetch(const struct track *track)
{
    list_prefetch(track->alive.items ? track->alive.items + track->saved.alive : NULL, track);
    list_prefetch(track->dead.items ? track->dead.items + track->saved.dead : NULL, track);
    list_prefetch(track->levels.items ? track->levels.items + track->saved.levels : NULL, track);
}

static void put_histories(struct encoder *encoder, uint32_t epoch)
{
    struct track *const *tracks = encoder->profile->tracks.items;
    uint32_t *due = encoder->due;
    AUTO_FREE ARRAY(uint32_t) numbers = {0};
    for (uint32_t number = 0, count = encoder->profile->tracks.count; number < count; number++)
        if (due ? due[number] <= epoch : tracks[number]->unsaved)
            PUSH(numbers, number);
    FOR_EACH(number, numbers) {
        if (&LAST(numbers) - number >= 3 * PREFETCH_AHEAD) {
            __builtin_prefetch(&tracks[number[3 * PREFETCH_AHEAD]]);
            track_prefetch(tracks[number[2 * PREFETCH_AHEAD]]);
            unsaved_prefetch(tracks[number[PREFETCH_AHEAD]]);
        }
        put_history(encoder, *number, epoch);
        put_track_portions(encoder, *number, epoch);
        if (due)
            due[*number] = next_epoch(encoder->profile, tracks[*number]);
    }
}

static void put_tick(struct encoder *encoder, uint32_t epoch)
{
    struct profile *profile = encoder->profile;
    put(encoder, profile->ticks.items[epoch] - profile->ticks.items[epoch - 1]);
    put(encoder, profile->brief_processes);
    end_record(encoder, RECORD_TICK);
    FOR_EACH(process, profile->processes) {
        put_status(encoder, *process, epoch);
        put_scans(encoder, *process, epoch);
    }
    put_histories(encoder, epoch);
    for (; encoder->marks < profile->marks.count &&
           profile->marks.items[encoder->marks].time_ms <= profile->ticks.items[epoch];
         encoder->marks++) {
        put(encoder, profile->marks.items[encoder->marks].time_ms);
        put_text(encoder, profile->marks.items[encoder->marks].text);
        end_record(encoder, RECORD_MARK);
    }
    FOR_EACH(lapse, profile->lapses) {
        if (profile_epoch_at(profile, lapse->last_ms ?: 1) != epoch)
            continue;
        put(encoder, lapse->first_ms);
        put(encoder, lapse->last_ms);
        put_text(encoder, lapse->text);
        end_record(encoder, RECORD_LAPSE);
    }
}

static bool flush(struct encoder *encoder, encoder_sink *sink, void *context)
{
    if (!encoder->frame.count)
        return true;
    size_t room = ZSTD_compressBound(encoder->frame.count);
    AUTO_FREE void *packed = xcalloc(room, 1);
    size_t size =
        ZSTD_compress2(encoder->zstd, packed, room, encoder->frame.items, encoder->frame.count);
    if (ZSTD_isError(size))
        out_of_memory();
    size_t unpacked = encoder->frame.count;
    encoder->frame.count = 0;
    encoder->bytes += size > unpacked ? size : unpacked;
    encoder->excess = unpacked > RECORDING_MAX_FRAME_BYTES ? "the limit is 256 MiB for one tick"
                      : FORMAT_HEADER_BYTES + encoder->bytes > RECORDING_MAX_UNPACKED_BYTES
                          ? RECORDING_TOO_MANY_BYTES
                          : recording_count(&encoder->amounts, encoder->frame.items, &unpacked);
    errno = EFBIG;
    return !encoder->excess && sink(context, packed, size);
}

static bool put_news(struct encoder *encoder, encoder_sink *sink, void *context)
{
    struct profile *profile = encoder->profile;
    progress_step("saving", profile->ticks.count);
    for (; encoder->ticks < profile->ticks.count; encoder->ticks++) {
        progress_at(encoder->ticks);
        if (encoder->frame.count >= (encoder->tight ? TIGHT_FRAME_BYTES : FRAME_BYTES) &&
            !flush(encoder, sink, context))
            return false;
        put_tick(encoder, encoder->ticks);
    }
    define_frames(encoder, encoder->frames);
    if (profile->finished)
        end_record(encoder, RECORD_END);
    return flush(encoder, sink, context);
}

struct encoder *encoder_new(void)
{
    struct encoder *encoder = xcalloc(1, sizeof *encoder);
    encoder->zstd = ZSTD_createCCtx();
    if (!encoder->zstd)
        out_of_memory();
    ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_compressionLevel, 1);
    return encoder;
}

void encoder_tighten(struct encoder *encoder)
{
    encoder->tight = true;
    ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_compressionLevel, TIGHT_LEVEL);
}

const char *encoder_excess(const struct encoder *encoder)
{
    return encoder->excess;
}

void encoder_free(struct encoder *encoder)
{
    if (!encoder)
        return;
    ZSTD_freeCCtx(encoder->zstd);
    free(encoder->frame.items);
    free(encoder->record.items);
    free(encoder);
}

bool encoder_begin(struct encoder *encoder, struct profile *profile, encoder_sink *sink,
                   void *context)
{
    *encoder =
        (struct encoder){encoder->zstd, encoder->frame,          encoder->record, profile,
                         .whole = true, .tight = encoder->tight, .ticks = 1,      .modules = 1};
    profile_tidy(profile);
    FOR_EACH(process, profile->processes)
        (*process)->saved = (struct process_saved){0};
    uint8_t header[FORMAT_HEADER_BYTES] = FORMAT_MAGIC;
    header[FORMAT_MAGIC_BYTES] = FORMAT_VERSION;
    put_bytes_to(&encoder->record, profile->run_id, sizeof profile->run_id);
    put(encoder, profile->start_unix_ms);
    put_text(encoder, profile->source);
    put_text(encoder, profile->timebase.unit);
    put_real(encoder, profile->timebase.units_per_ms * TIMEBASE_SPAN_MS * FORMAT_UNIT_FRACTION);
    put(encoder, profile->awaits_end);
    end_record(encoder, RECORD_RUN);
    AUTO_FREE uint32_t *due = xcalloc(profile->tracks.count, sizeof *due);
    for (uint32_t number = 0; number < profile->tracks.count; number++)
        due[number] = next_epoch(profile, profile->tracks.items[number]);
    encoder->due = due;
    bool written = sink(context, header, sizeof header) && put_news(encoder, sink, context);
    encoder->due = NULL;
    return written;
}

bool encoder_continue(struct encoder *encoder, struct profile *profile, encoder_sink *sink,
                      void *context)
{
    /* Changes are not kept by tick, so each tick must go out before the next is added. */
    if (profile->ticks.count > encoder->ticks + 1) {
        errno = EINVAL;
        return false;
    }
    encoder->whole = false;
    return put_news(encoder, sink, context);
}
