/*
 * The text heap profiles of gperftools, tcmalloc and Go (?debug=1):
 *
 *     heap profile: BLOCKS: BYTES [BLOCKS: BYTES] @ KIND/INTERVAL
 *     BLOCKS: BYTES [BLOCKS: BYTES] @ ADDRESS...
 *     #   ADDRESS   FUNCTION+OFFSET   FILE:LINE       from Go
 *     MAPPED_LIBRARIES:
 */
#include "formats/dump.h"
#include "formats/frames.h"

bool gperftools_begins(char *line)
{
    return starts_with(line, "heap profile:");
}

static void read_comment(struct dump *dump, char *line)
{
    struct profile *profile = dump->series->profile;
    uint64_t address, number;
    if (!dump->rows.count || !starts_with(scan_space(&line), "0x") || !scan_hex(&line, &address))
        return;
    char *function = scan_space(&line), *offset = strstr(function, "+0x");
    char *colon = offset ? strrchr(offset, ':') : NULL, *file = offset ? offset + 1 : NULL;
    if (!colon)
        return;
    *offset = *colon++ = '\0';
    if (!scan_hex(&file, &number) || !scan_decimal(&colon, &number))
        return;
    struct symbol symbol = {profile_text(profile, function),
                            profile_text(profile, scan_space(&file)), (uint32_t)number};
    uint32_t frame = frames_named(profile, frames_module(profile, NULL), address + 1, &symbol, 1);
    PUSH(dump->frames, frame);
    profile->source = "Go";
}

static const char *read_line(void *context, char *line)
{
    struct dump *dump = context;
    struct dump_figures figures;
    if (scan_word(&line, "#")) {
        read_comment(dump, line);
        return NULL;
    }
    if (!dump_scan_figures(&line, &figures) || !scan_word(&line, "@"))
        return "a row reads BLOCKS: BYTES [BLOCKS: BYTES] @ ADDRESS...";
    return dump_add_row(dump, line) ?: dump_set_figures(dump, figures);
}

static const char *read_header(struct dump *dump, char *line)
{
    struct dump_figures total;
    uint64_t interval = 0;
    if (!line || !scan_word(&line, "heap profile:") || !dump_scan_figures(&line, &total) ||
        !scan_word(&line, "@"))
        return "the header reads heap profile: BLOCKS: BYTES [BLOCKS: BYTES] @ KIND";
    bool is_exact = scan_word(&line, "heapprofile");
    bool is_v2 = scan_word(&line, "heap_v2") || scan_word(&line, "heapz_v2");
    if ((!is_exact && !is_v2 && !scan_word(&line, "heap")) ||
        (scan_word(&line, "/") && !scan_decimal(&line, &interval)) || !scan_end(&line))
        return "this kind of profile does not say what the heap holds";
    /* The oldest kind states twice its interval. */
    dump->interval = is_exact ? 0 : (double)(is_v2 ? interval : interval / 2);
    /* tcmalloc's samples only repeat in brackets what is in use. */
    dump->has_totals = !is_v2 || total.allocated_bytes != total.bytes;
    dump->needs_map = is_exact;
    return NULL;
}

/* PREFIX.0001.heap. A forked child adds _PID to the prefix. */
static void read_name(struct series *series)
{
    struct count *count = &series->open;
    AUTO_FREE char *name = xstrndup(count->path, dump_name_length(count->path));
    if (!ends_with(name, ".heap"))
        return;
    name[strlen(name) - strlen(".heap")] = '\0';
    char *dot = strrchr(name, '.'), *at = dot ? dot + 1 : NULL;
    uint64_t number;
    if (!dot || strlen(at) < 4 || !scan_decimal(&at, &number) || *at)
        return;
    *dot = '\0';
    count->sequence = number + 1;
    count->prefix = profile_text(series->profile, base_name(name));
    /* The profiler's last dump is made at exit. */
    count->ended = true;
}

bool gperftools_read(struct series *series, struct input *input, struct error *error)
{
    struct dump dump = {.series = series, .input = input};
    const char *fault = read_header(&dump, input_line(input));
    series->open.cut = fault && input->open_line;
    if (fault)
        return series->open.cut || input_refuse_line(input, fault, error);
    if (dump.needs_map)
        read_name(series);
    return dump_read(&dump, read_line, error);
}
