/* Which process made each dump, and when. Few dumps say either, so names and contents must tell. */
#include <math.h>

#include "formats/series.h"

/* A copy writes files faster than this, and a profiler that someone means to study does not. */
#define LEAST_GAP_MS 20.0

/* Of the processes that look alike, only this many recent ones are tried for each dump. */
enum { MAX_CANDIDATES = 64 };

static void drop_cut(struct series *series)
{
    uint32_t whole = 0, kept = 0;
    FOR_EACH(count, series->counts)
        whole += !count->cut;
    FOR_EACH(count, series->counts) {
        if (count->cut)
            series_note(series, "%s is cut off; %s", count->path,
                        whole ? "using the other dumps" : "using what comes before that");
        if (!count->cut || !whole)
            series->counts.items[kept++] = *count;
    }
    series->counts.count = kept;
}

static int by_origin(const struct count *a, const struct count *b)
{
    return ORDER(a->pid, b->pid)
               ?: strcmp(a->program ?: "", b->program ?: "")
                      ?: strcmp(a->prefix ?: "", b->prefix ?: "")
                             ?: ORDER(a->load_address, b->load_address);
}

/* The bytes allocated so far only ever rise, and copying a file does not change them. */
static int by_age(const struct count *a, const struct count *b)
{
    return ORDER(a->sequence, b->sequence)
               ?: ORDER(a->time, b->time)
                      ?: ORDER(a->allocated, b->allocated)
                             ?: ORDER(a->file_ms, b->file_ms) ?: strverscmp(a->path, b->path);
}

static int by_origin_and_age(const void *one, const void *other)
{
    return by_origin(one, other) ?: by_age(one, other);
}

static int by_process_and_age(const void *one, const void *other)
{
    const struct count *a = one, *b = other;
    return ORDER(a->process, b->process) ?: by_age(a, b);
}

/* Within one process no stack's allocated bytes fall. `by_stack` is all zero, before and after. */
static bool can_follow(const struct series *series, const struct count *earlier,
                       const struct count *later, double *by_stack)
{
    if (later->sequence)
        return later->sequence > earlier->sequence;
    return series_fall(series, earlier, later, offsetof(struct row, allocated_bytes), by_stack) <=
           earlier->allocated / 1000;
}

/* Replicas and restarts of one program look alike. Each dump joins the nearest that it can. */
static void find_processes(struct series *series)
{
    AUTO_FREE double *by_stack = xcalloc(series->frames.count, sizeof *by_stack);
    AUTO_FREE ARRAY(const struct count *) latest = {0};
    FOR_EACH(count, series->counts) {
        count->process = latest.count;
        for (uint32_t i = latest.count;
             i-- && i + MAX_CANDIDATES >= latest.count && by_origin(latest.items[i], count) == 0;) {
            bool nearer = count->process == latest.count ||
                          latest.items[i]->allocated > latest.items[count->process]->allocated;
            if (nearer && can_follow(series, latest.items[i], count, by_stack))
                count->process = i;
        }
        EXTEND(latest, count->process + 1);
        latest.items[count->process] = count;
    }
    SORT(series->counts, by_process_and_age);
}

static double date_of(const struct count *count)
{
    return count->time ?: count->file_ms;
}

static bool has_usable_dates(const struct series *series)
{
    double span = 0, gaps = 0;
    FOR_EACH(count, series->counts) {
        if (series_begins_process(series, count))
            continue;
        double gap = date_of(count) - date_of(count - 1);
        if (gap < 0)
            return false;
        span += gap;
        gaps += !count->time;
    }
    return span >= gaps * LEAST_GAP_MS;
}

static void count_in_dumps(struct series *series)
{
    series->unit = "dump";
    FOR_EACH(count, series->counts)
        count->time = series_begins_process(series, count) ? 0 : count[-1].time + 1;
}

/* Processes that ran side by side keep their distance. Runs that came in turn all start at 0. */
static void start_clock(struct series *series)
{
    double first_start = INFINITY, last_start = 0, first_end = INFINITY;
    FOR_EACH(count, series->counts) {
        series->by_dates |= count->time <= 0;
        count->time = date_of(count);
        first_start = fmin(first_start, count->time);
        if (series_begins_process(series, count))
            last_start = fmax(last_start, count->time);
        if (count == &LAST(series->counts) || count[1].process != count->process)
            first_end = fmin(first_end, count->time);
    }
    double start = first_start;
    FOR_EACH(count, series->counts) {
        if (last_start > first_end && series_begins_process(series, count))
            start = count->time;
        count->time -= start;
    }
}

void series_line_up(struct series *series, bool one_process)
{
    drop_cut(series);
    double earliest = INFINITY;
    FOR_EACH(count, series->counts)
        earliest = fmin(earliest, date_of(count));
    series->profile->start_unix_ms = (uint64_t)earliest;

    AUTO_FREE struct count *given = xcalloc(series->counts.count, sizeof *given);
    memcpy(given, series->counts.items, series->counts.count * sizeof *given);
    SORT(series->counts, by_origin_and_age);
    find_processes(series);
    if (one_process && series->counts.count == 2 && LAST(series->counts).process) {
        memcpy(series->counts.items, given, series->counts.count * sizeof *given);
        series_note(series, "the dumps are of different processes, and are compared as given");
        count_in_dumps(series);
    } else if (has_usable_dates(series)) {
        start_clock(series);
    } else {
        series_note(series, "the files' dates look like a copy's, so time is counted in dumps; "
                            "cp -p and tar keep dates");
        count_in_dumps(series);
    }
}
