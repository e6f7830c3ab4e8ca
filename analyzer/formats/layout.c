/* Puts a series' counts on the profile's ticks. */
#include <math.h>

#include "formats/frames.h"
#include "formats/series.h"

/* More make the rules no surer, and everything slower. */
enum { MAX_TICKS = 400 };

/* One process's counts. */
struct lane {
    const struct count *next, *end;
    uint64_t last_ms;
    struct process *process;
    struct census *census;
};

struct layout {
    struct series *series;
    ARRAY(struct lane) lanes;
    uint8_t *hidden; /* by stack: one more than its frames within the allocator; 0 until known */
    uint64_t statuses, track_frames;
    const char *excess; /* the limit that has been met, or NULL */
};

/* Makes the times whole milliseconds from 1, rising within each process. */
static void set_clock(struct series *series)
{
    double last = 0;
    FOR_EACH(count, series->counts)
        last = fmax(last, count->time);
    double units_per_ms = series->unit ? (last > 0 ? last : 1) / TIMEBASE_SPAN_MS : 1;
    if (series->unit)
        series->profile->timebase = (struct timebase){series->unit, units_per_ms};
    FOR_EACH(count, series->counts) {
        double least = series_begins_process(series, count) ? 1 : count[-1].time + 1;
        count->time = fmax(fmin(round(count->time / units_per_ms), 1e13), least);
    }
}

static void add_lanes(struct layout *layout)
{
    struct series *series = layout->series;
    FOR_EACH(count, series->counts) {
        if (series_begins_process(series, count))
            PUSH(layout->lanes, (struct lane){.next = count});
        LAST(layout->lanes).end = count + 1;
    }
    if ((layout->excess = limit_exceeded(LIMIT_PROCESSES, layout->lanes.count)))
        layout->lanes.count = 0;
    FOR_EACH(lane, layout->lanes) {
        const struct count *last = lane->end - 1;
        /* The loader's work lies between a run's empty start and its first block, and is no gap. */
        lane->next += lane->next < last && !lane->next->path && lane->next->bytes <= 0;
        const char *program = last->program ?: series->imported->name;
        lane->last_ms = (uint64_t)last->time;
        lane->process = profile_add_process(
            series->profile, (struct process){.pid = last->pid,
                                              .name = base_name(program),
                                              .program = program,
                                              .start_ms = (uint64_t)lane->next->time - 1});
        for (const struct count *count = lane->next; count < lane->end; count++)
            lane->process->sample_interval = fmax(lane->process->sample_interval, count->interval);
        lane->census = census_new(series->profile, lane->process, series->kind);
    }
}

static void enter(struct layout *layout, const struct lane *lane, const struct count *count)
{
    const struct series *series = layout->series;
    for (uint32_t i = 0; i < count->row_count; i++) {
        uint32_t tracks = series->profile->tracks.count;
        const struct row *row = &series->rows.items[count->first_row + i];
        const uint32_t *frames = &series->frames.items[row->stack + 1], depth = frames[-1];
        if (!layout->hidden[row->stack])
            layout->hidden[row->stack] =
                (uint8_t)(1 +
                          frames_in_allocator(series->profile, frames, depth < 32 ? depth : 32));
        uint32_t hidden = layout->hidden[row->stack] - 1U;
        census_count(lane->census, frames + hidden, depth - hidden,
                     (struct stock){row->bytes, row->blocks, row->samples, row->allocated_bytes,
                                    row->allocated_blocks});
        layout->track_frames += series->profile->tracks.count > tracks ? depth : 0;
    }
    census_close(lane->census);
}

/* Of several counts in one epoch the lowest is entered, as the floor; at the end, the last. */
static void advance(struct layout *layout, struct lane *lane)
{
    const struct profile *profile = layout->series->profile;
    struct process *process = lane->process;
    double now = (double)LAST(profile->ticks);
    if (process->end_ms || (!process->gauges.count && lane->next->time > now))
        return;
    double held = process->gauges.count ? LAST(process->gauges).meters[METER_HEAP].last : 0;
    struct reading heap = {held, held, held};
    const struct count *chosen = NULL;
    for (const struct count *first = lane->next; lane->next < lane->end && lane->next->time <= now;
         lane->next++) {
        const struct count *count = lane->next;
        heap.low = count == first ? count->bytes : fmin(heap.low, count->bytes);
        heap.high = count == first ? count->bytes : fmax(heap.high, count->bytes);
        heap.last = count->bytes;
        if ((!count->is_total || count->row_count) &&
            (!chosen || count->bytes <= chosen->bytes || count + 1 == lane->end))
            chosen = count;
    }
    if (chosen)
        enter(layout, lane, chosen);
    PUSH(process->gauges, (struct gauge){.epoch = profile_last_tick(profile),
                                         .uncounted = !chosen,
                                         .meters[METER_HEAP] = heap});
    layout->excess = limit_exceeded(LIMIT_STATUSES, ++layout->statuses)
                         ?: limit_exceeded(LIMIT_TRACK_FRAMES, layout->track_frames)
                                ?: limits_exceeded_by(profile);
    /* Reports pass over an ended process's last gauge, so that one only repeats the one before. */
    if (now > (double)lane->last_ms && process->gauges.count > 1 && !chosen && lane->end[-1].ended)
        process->end_ms = LAST(profile->ticks);
}

static void add_tick(struct layout *layout, double time)
{
    struct profile *profile = layout->series->profile;
    PUSH(profile->ticks, (uint64_t)time);
    FOR_EACH(lane, layout->lanes)
        if (!layout->excess && (lane->next < lane->end || lane->end[-1].ended))
            advance(layout, lane);
}

const char *series_lay_out(struct series *series)
{
    set_clock(series);
    struct layout layout = {series, {0}, xcalloc(series->frames.count, 1)};
    add_lanes(&layout);
    AUTO_FREE ARRAY(double) times = {0};
    FOR_EACH(count, series->counts)
        PUSH(times, count->time);
    SORT(times, compare_doubles);
    double width = times.count > MAX_TICKS ? LAST(times) / MAX_TICKS : 1;
    FOR_EACH(time, times)
        if (time == &LAST(times) || floor(time[1] / width) > floor(*time / width))
            add_tick(&layout, *time);
    bool any_ends = false;
    FOR_EACH(lane, layout.lanes)
        any_ends |= lane->end[-1].ended && !lane->process->end_ms;
    if (any_ends)
        add_tick(&layout, (double)LAST(series->profile->ticks) + 1);

    FOR_EACH(lane, layout.lanes)
        census_free(lane->census);
    free(layout.lanes.items);
    free(layout.hidden);
    return layout.excess;
}
