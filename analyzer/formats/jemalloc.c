/*
 * jemalloc's heap dumps:
 *
 *     heap_v2/INTERVAL
 *       t*: BLOCKS: BYTES [BLOCKS: BYTES]     for all threads, and then t0, t1... for each
 *     @ ADDRESS...
 *       t*: BLOCKS: BYTES [BLOCKS: BYTES]
 *     MAPPED_LIBRARIES:
 */
#include "formats/dump.h"

bool jemalloc_begins(char *line)
{
    return starts_with(line, "heap_v2/");
}

static const char *read_line(void *context, char *line)
{
    struct dump *dump = context;
    struct dump_figures figures;
    uint64_t thread;
    if (scan_word(&line, "@"))
        return dump_add_row(dump, line);
    if (!scan_word(&line, "t"))
        return "expected a stack (@ ...) or a thread's figures (t*: ...)";
    bool is_total = scan_word(&line, "*");
    if ((!is_total && !scan_decimal(&line, &thread)) || !scan_word(&line, ":") ||
        !dump_scan_figures(&line, &figures))
        return "a thread's figures read t*: BLOCKS: BYTES [BLOCKS: BYTES]";
    return is_total && dump->rows.count ? dump_set_figures(dump, figures) : NULL;
}

/* PREFIX.PID.SEQUENCE.KIND.heap, where KIND is f for the dump at exit, or else like i12. */
static void read_name(struct count *count)
{
    AUTO_FREE char *name = xstrndup(count->path, dump_name_length(count->path));
    char *parts[4];
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!(parts[i] = strrchr(name, '.')))
            return;
        *parts[i]++ = '\0';
    }
    uint64_t pid, sequence;
    if (!equals(parts[0], "heap") || !parts[1][0] || !strchr("fimu", parts[1][0]) ||
        !scan_decimal(&parts[2], &sequence) || !scan_decimal(&parts[3], &pid) || pid > INT32_MAX)
        return;
    count->pid = (int32_t)pid;
    count->sequence = sequence + 1;
    count->ended = parts[1][0] == 'f';
}

bool jemalloc_read(struct series *series, struct input *input, struct error *error)
{
    char *header = input_line(input);
    uint64_t interval = 0;
    if (!header || !scan_word(&header, "heap_v2/") ||
        (!scan_decimal(&header, &interval) && !input->open_line))
        return input_refuse_line(input, "the header lacks its sampling interval", error);
    read_name(&series->open);
    struct dump dump = {series, input, (double)interval, .has_totals = true, .needs_map = true};
    return dump_read(&dump, read_line, error);
}
