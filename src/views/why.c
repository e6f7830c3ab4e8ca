#include "views/why.h"

#include "views/kept.h"
#include "views/names.h"

enum { MOST_SITES = 10, MOST_HEAP_HOLDERS = 8, ROW_INDENT = 13 };

#define LEAST_HEAP_SHARE 0.01

struct row {
    const struct place *place;
    ARRAY(const struct track *) tracks;
    struct kept kept;
};

/* The innermost place that is the user's, or else the innermost that is not an allocator's. */
static const struct place *place_of(const struct places *places, const struct track *track)
{
    struct path path;
    places_path(places, track, &path);
    uint32_t at = path_skip(places, &path, 0, ROLE_PLUMBING);
    uint32_t own = path_skip(places, &path, at, ROLE_PLUMBING | ROLE_SYSTEM);
    if (own < path.length && !(place_at(places, &path, own)->roles & ROLE_START))
        at = own;
    return path.length ? place_at(places, &path, at < path.length ? at : 0) : NULL;
}

static void write_row(FILE *out, const struct row *row)
{
    AUTO_FREE char *name = name_place(row->place, false);
    fprintf(out, "%9s  %s\n", say_bytes(row->kept.bytes).text, name);
    kept_write(out, ROW_INDENT, &row->kept, row->place);
}

static int by_bytes(const void *one, const void *other)
{
    return ORDER(((const struct row *)other)->kept.bytes, ((const struct row *)one)->kept.bytes);
}

static void write_sites(FILE *out, const struct profile *profile, const struct process *process,
                        const struct scan *scan)
{
    __attribute__((cleanup(places_release))) struct places places;
    __attribute__((cleanup(intern_free))) struct intern names = {0};
    places_init(&places, profile);
    AUTO_FREE ARRAY(struct row) rows = {0};
    FOR_EACH_TRACK(track, process) {
        if (!track->portions.count)
            continue;
        const struct place *place = place_of(&places, track);
        AUTO_FREE char *name = name_place(place, true);
        uint32_t number = intern_number(&names, name, strlen(name));
        if (number >= rows.count)
            PUSH(rows, (struct row){.place = place});
        PUSH(rows.items[number].tracks, track);
    }
    FOR_EACH(row, rows)
        row->kept = kept_of_tracks(profile, row->tracks.items, row->tracks.count, scan);
    SORT(rows, by_bytes);
    if (rows.count && rows.items[0].kept.bytes > 0)
        fputs("\nWhere the most was allocated:\n", out);
    FOR_EACH(row, rows) {
        if (row - rows.items < MOST_SITES && row->kept.bytes > 0)
            write_row(out, row);
        kept_release(&row->kept);
        free(row->tracks.items);
    }
}

static void write_heap(FILE *out, const struct profile *profile, const struct scan *scan)
{
    AUTO_KEPT struct kept kept = kept_of_portions(profile, &scan->heap);
    if (kept.bytes <= 0)
        return;
    fprintf(out, "\nThe whole heap, %s:\n", say_bytes(kept.bytes).text);
    if (kept.lost >= LEAST_HEAP_SHARE) {
        fprintf(out, "%9s  ", say_bytes(kept.lost * kept.bytes).text);
        kept_write_line(out, kept_loss_line(&kept, NULL));
    }
    double rest = kept.held;
    for (uint32_t i = 0; i < kept.holders.count && i < MOST_HEAP_HOLDERS &&
                         kept.holders.items[i].share >= LEAST_HEAP_SHARE;
         i++) {
        fprintf(out, "%9s  ", say_bytes(kept.holders.items[i].bytes).text);
        kept_write_line(out, kept_holder_line(&kept.holders.items[i]));
        rest -= kept.holders.items[i].share;
    }
    if (rest >= LEAST_HEAP_SHARE)
        fprintf(out, "%9s  Held by others\n", say_bytes(rest * kept.bytes).text);
}

void why_write(FILE *out, const struct profile *profile, const struct process *process,
               const struct scan *scan)
{
    AUTO_FREE char *name = safe_text(process->name, false);
    AUTO_FREE char *trouble = safe_text(scan->trouble ?: "", false);
    fprintf(out, "At %s, %s (pid %d) was ", say_duration((double)scan->began_ms).text, name,
            process->pid);
    if (!scan->examined) {
        fprintf(out, "not examined: %s.\n", trouble);
        return;
    }
    fprintf(out, "scanned in %.2f s (%.2f s of CPU, %s)", (double)scan->took_ms / 1000,
            (double)scan->cpu_ms / 1000, say_bytes((double)scan->peak_bytes).text);
    if (scan->certain)
        fprintf(out, " after a pause of %.1f ms.\n", (double)scan->pause_us / 1000);
    else
        fprintf(out, ".\nIt ran on meanwhile, so no loss is certain: %s.\n", trouble);
    write_sites(out, profile, process, scan);
    write_heap(out, profile, scan);
}
