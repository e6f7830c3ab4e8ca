#include "formats/series.h"

#include <stdarg.h>

#include "formats/frames.h"

uint32_t series_stack(struct series *series, const uint32_t *frames, uint32_t depth)
{
    if (!depth)
        return series_stand_in(series, "(no stack)");
    depth = depth < PROFILE_MAX_DEPTH ? depth : PROFILE_MAX_DEPTH;
    uint32_t number = intern_number(&series->stack_numbers, frames, depth * sizeof *frames);
    if (number == series->stacks.count) {
        PUSH(series->stacks, series->frames.count);
        PUSH(series->frames, depth);
        for (uint32_t i = 0; i < depth; i++)
            PUSH(series->frames, frames[i]);
    }
    return series->stacks.items[number];
}

uint32_t series_stand_in(struct series *series, const char *name)
{
    uint32_t frame = frames_label(series->profile, name);
    return series_stack(series, &frame, 1);
}

const char *series_add(struct series *series, uint32_t stack, struct stock stock)
{
    if (series->rows.count >= SERIES_MAX_ROWS || series->counts.count >= SERIES_MAX_ITEMS)
        return "the limit is 10 million samples, and 50 million rows in all";
    const char *excess =
        limit_exceeded(LIMIT_TRACKS, series->stacks.count)
            ?: limit_exceeded(LIMIT_TRACK_FRAMES, series->frames.count - series->stacks.count)
                   ?: limits_exceeded_by(series->profile);
    if (excess)
        return excess;
    if (stock.bytes <= 0 && stock.allocated_bytes <= 0)
        return NULL;
    PUSH(series->rows,
         (struct row){stack, (float)stock.blocks, (float)stock.samples,
                      (float)stock.allocated_blocks, stock.bytes, stock.allocated_bytes});
    series->open.row_count++;
    series->open.bytes += stock.bytes;
    series->open.allocated += stock.allocated_bytes;
    return NULL;
}

static void open_next(struct series *series)
{
    series->open = (struct count){
        .first_row = series->rows.count, .program = series->open.program, .pid = series->open.pid};
}

void series_close(struct series *series)
{
    PUSH(series->counts, series->open);
    open_next(series);
}

void series_discard(struct series *series)
{
    series->rows.count = series->open.first_row;
    open_next(series);
}

void series_use_totals(struct series *series)
{
    uint32_t stack = series_stand_in(series, "(the whole heap)");
    FOR_EACH(count, series->counts) {
        count->first_row = series->rows.count;
        count->row_count = 1;
        PUSH(series->rows, (struct row){.stack = stack, .bytes = count->bytes});
    }
}

double series_fall(const struct series *series, const struct count *from, const struct count *to,
                   size_t field, double *by_stack)
{
    const struct count *both[] = {from, to};
    for (size_t which = 0; which < COUNT_OF(both); which++) {
        for (uint32_t i = 0; i < both[which]->row_count; i++) {
            const struct row *row = &series->rows.items[both[which]->first_row + i];
            by_stack[row->stack] += (which ? -1 : 1) * *(const double *)((const char *)row + field);
        }
    }
    double fallen = 0;
    for (size_t which = 0; which < COUNT_OF(both); which++) {
        for (uint32_t i = 0; i < both[which]->row_count; i++) {
            double *change = &by_stack[series->rows.items[both[which]->first_row + i].stack];
            fallen += *change > 0 ? *change : 0;
            *change = 0;
        }
    }
    return fallen;
}

void series_set_command(struct series *series, const char *command)
{
    series->open.program = intern_text(&series->profile->texts, command, strcspn(command, " "));
}

void series_note(struct series *series, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *note;
    if (vasprintf(&note, format, arguments) < 0)
        out_of_memory();
    va_end(arguments);
    PUSH(series->imported->notes, note);
}

void series_release(struct series *series)
{
    free(series->counts.items);
    free(series->rows.items);
    free(series->frames.items);
    free(series->stacks.items);
    free(series->binaries.items);
    intern_free(&series->stack_numbers);
}
