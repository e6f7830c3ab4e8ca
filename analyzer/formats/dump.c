#include "formats/dump.h"

#include <math.h>

#include "formats/frames.h"

enum { CACHED_FRAMES = 4096 };

bool dump_scan_figures(char **at, struct dump_figures *figures)
{
    return scan_decimal(at, &figures->blocks) && scan_word(at, ":") &&
           scan_decimal(at, &figures->bytes) && scan_word(at, "[") &&
           scan_decimal(at, &figures->allocated_blocks) && scan_word(at, ":") &&
           scan_decimal(at, &figures->allocated_bytes) && scan_word(at, "]");
}

const char *dump_add_row(struct dump *dump, char *addresses)
{
    struct dump_row row = {.first_address = dump->addresses.count,
                           .first_frame = dump->frames.count};
    for (uint64_t address; scan_hex(&addresses, &address);)
        if (dump->addresses.count < row.first_address + PROFILE_MAX_DEPTH)
            PUSH(dump->addresses, address);
    /* An address that is cut short still reads as one. */
    if (!scan_end(&addresses) || (dump->needs_map && dump->input->open_line)) {
        dump->addresses.count = row.first_address;
        return "a stack is a list of hexadecimal addresses";
    }
    PUSH(dump->rows, row);
    return NULL;
}

/* A block of s bytes is sampled with a chance of 1 - exp(-s / interval). */
static double scale_of(const struct dump *dump, uint64_t blocks, uint64_t bytes)
{
    return dump->interval > 1 && bytes
               ? -1 / expm1(-(double)bytes / (double)blocks / dump->interval)
               : 1;
}

const char *dump_set_figures(struct dump *dump, struct dump_figures figures)
{
    if (!dump->has_totals)
        figures.allocated_blocks = figures.allocated_bytes = 0;
    if ((figures.bytes && !figures.blocks) ||
        (figures.allocated_bytes && !figures.allocated_blocks))
        return "there are bytes without a block";
    double held = scale_of(dump, figures.blocks, figures.bytes);
    double ever = scale_of(dump, figures.allocated_blocks, figures.allocated_bytes);
    dump->series->open.sampled_bytes += dump->interval > 1 ? (double)figures.bytes : 0;
    /* pprof drops each row's fraction of a byte. */
    LAST(dump->rows).stock = (struct stock){
        floor((double)figures.bytes * held), (double)figures.blocks * held,
        dump->interval > 1 ? (double)figures.blocks : 0,
        floor((double)figures.allocated_bytes * ever), (double)figures.allocated_blocks * ever};
    return NULL;
}

static void add_mapping(struct dump *dump, struct dump_mapping mapping, char *path)
{
    struct profile *profile = dump->series->profile;
    if (ends_with(path, " (deleted)"))
        path[strlen(path) - strlen(" (deleted)")] = '\0';
    bool expands = dump->variable && path[0] == '$' && starts_with(path + 1, dump->variable);
    AUTO_FREE char *expanded =
        expands ? xasprintf("%s%s", dump->value, path + 1 + strlen(dump->variable)) : NULL;
    mapping.path = profile_text(profile, expanded ?: path);
    PUSH(dump->mappings, mapping);
}

/*
 * A line of /proc/PID/maps, or "START-END: PATH", or "NAME=VALUE". Other systems' lines differ, and
 * cost only names, so they are passed over.
 */
static const char *read_map_line(struct dump *dump, char *line)
{
    struct dump_mapping mapping = {0};
    uint64_t number;
    char *at = line, *value = strchr(line, '=');
    if (dump->input->open_line)
        return "the map is cut off";
    if (!scan_hex(&at, &mapping.start) || !scan_word(&at, "-") || !scan_hex(&at, &mapping.end)) {
        if (value) {
            free(dump->variable);
            dump->variable = xstrdup(line);
            dump->variable[value - line] = '\0';
            dump->value = dump->variable + (value - line) + 1;
        }
        return NULL;
    }
    if (!scan_word(&at, ":")) {
        if (strnlen(scan_space(&at), 4) < 4 || at[2] != 'x')
            return NULL;
        at += 4;
        if (!scan_hex(&at, &mapping.offset) || !scan_hex(&at, &number) || !scan_word(&at, ":") ||
            !scan_hex(&at, &number) || !scan_decimal(&at, &number))
            return NULL;
    }
    add_mapping(dump, mapping, scan_space(&at));
    return NULL;
}

struct reading_of_dump {
    struct dump *dump;
    line_reader *read_line;
};

static const char *read_any_line(void *context, char *line)
{
    const struct reading_of_dump *reading = context;
    struct dump *dump = reading->dump;
    const char *excess =
        limit_exceeded(LIMIT_TRACKS, dump->rows.count)
            ?: limit_exceeded(LIMIT_TRACK_FRAMES, dump->addresses.count + dump->frames.count)
                   ?: limit_exceeded(LIMIT_MODULES, dump->mappings.count)
                          ?: limits_exceeded_by(dump->series->profile);
    if (excess)
        return excess;
    if (jemalloc_begins(line) || gperftools_begins(line))
        return "another dump begins here; give each as a file of its own";
    if (dump->in_map)
        return read_map_line(dump, line);
    dump->in_map = starts_with(line, "MAPPED_LIBRARIES:") || starts_with(line, "--- Memory map:");
    return dump->in_map ? NULL : reading->read_line(dump, line);
}

static int by_start(const void *one, const void *other)
{
    return ORDER(((const struct dump_mapping *)one)->start,
                 ((const struct dump_mapping *)other)->start);
}

static int by_range(const void *address, const void *item)
{
    const struct dump_mapping *mapping = item;
    uint64_t wanted = *(const uint64_t *)address;
    return wanted < mapping->start ? -1 : wanted >= mapping->end;
}

static uint32_t frame_at(struct dump *dump, uint64_t address)
{
    struct series *series = dump->series;
    struct dump_mapping *mapping = dump->mappings.count
                                       ? bsearch(&address, dump->mappings.items,
                                                 dump->mappings.count, sizeof *mapping, by_range)
                                       : NULL;
    if (!dump->mappings.count) {
        uint32_t module = frames_module(series->profile, NULL);
        binaries_add(&series->binaries, (struct binary){module, true});
        return profile_frame(series->profile, module, address);
    }
    /* A map is in order, so what lies beyond one that is cut off was in the part that is lost. */
    series->open.cut |= dump->input->cut && address >= LAST(dump->mappings).end;
    if (!mapping || !*mapping->path)
        return profile_frame(series->profile, 0, address);
    if (!mapping->module) {
        mapping->module = frames_module(series->profile, mapping->path);
        binaries_add(&series->binaries, (struct binary){mapping->module, false});
    }
    return profile_frame(series->profile, mapping->module,
                         address - mapping->start + mapping->offset);
}

static const char *enter_rows(struct dump *dump)
{
    AUTO_FREE struct cached {
        uint64_t address;
        uint32_t frame; /* and one */
    } *cache = xcalloc(CACHED_FRAMES, sizeof *cache);
    uint32_t frames[PROFILE_MAX_DEPTH];
    const char *fault = NULL;
    PUSH(dump->rows, (struct dump_row){{0}, dump->addresses.count, dump->frames.count});
    for (const struct dump_row *row = dump->rows.items; row < &LAST(dump->rows) && !fault; row++) {
        uint32_t named = row[1].first_frame - row->first_frame;
        uint32_t depth = named ? 0 : row[1].first_address - row->first_address;
        for (uint32_t i = 0; i < depth; i++) {
            uint64_t address = dump->addresses.items[row->first_address + i];
            struct cached *slot = &cache[(address ^ address >> 12) % CACHED_FRAMES];
            if (!slot->frame || slot->address != address)
                *slot = (struct cached){address, frame_at(dump, address) + 1};
            frames[i] = slot->frame - 1;
        }
        uint32_t stack = series_stack(
            dump->series, named ? dump->frames.items + row->first_frame : frames, named ?: depth);
        fault = series_add(dump->series, stack, row->stock);
    }
    return fault;
}

static void release(struct dump **dump)
{
    free((*dump)->rows.items);
    free((*dump)->addresses.items);
    free((*dump)->frames.items);
    free((*dump)->mappings.items);
    free((*dump)->variable);
}

bool dump_read(struct dump *dump, line_reader *read_line, struct error *error)
{
    __attribute__((cleanup(release), unused)) struct dump *guard = dump;
    struct count *count = &dump->series->open;
    if (!input_read_lines(dump->input, read_any_line, &(struct reading_of_dump){dump, read_line},
                          error))
        return false;
    count->interval = dump->interval > 1 ? dump->interval : 0;
    SORT(dump->mappings, by_start);
    count->cut = !dump->mappings.count && (dump->input->cut || (dump->needs_map && !dump->in_map));
    FOR_EACH(mapping, dump->mappings) {
        if (!count->program && mapping->path[0] == '/' && !binaries_is_library(mapping->path)) {
            count->program = mapping->path;
            count->load_address = mapping->start;
        }
    }
    const char *fault = enter_rows(dump);
    return !fault || fail(error, "%s: %s", dump->input->name, fault);
}

size_t dump_name_length(const char *path)
{
    return strlen(path) - (ends_with(path, ".gz") ? 3 : ends_with(path, ".zst") ? 4 : 0);
}
