/*
 * heaptrack's interpreted traces. A line is a letter and hexadecimal numbers:
 *
 *     s TEXT                                     numbered from 1, as are the next two
 *     i ADDRESS MODULE [FUNCTION FILE LINE]...   a frame
 *     t FRAME CALLER                             a stack
 *     a SIZE STACK                               a sort of block, numbered from 0
 *     + SORT, - SORT                             one is allocated, or freed
 *     c MILLISECONDS, R PAGES                    the time, and the resident memory
 */
#include <inttypes.h>
#include <math.h>

#include "formats/frames.h"
#include "formats/ledger.h"
#include "formats/readers.h"

enum {
    NEWEST_VERSION = 3,
    /* An epoch lasts this part of the time before it, so an hour has 600 and a year 1,200. */
    EPOCHS_PER_RUN = 64,
    MAX_TRACES = 100000000,
    MAX_SORTS = 25000000,
};

#define MAX_BLOCK_BYTES (1ULL << 48)

struct text {
    const char *whole, *function;
    uint32_t module;
};

struct reader {
    struct series *series;
    struct input *input;
    struct profile *profile;
    struct ledger ledger;
    uint64_t version, page_bytes, now_ms;
    bool finished;
    ARRAY(struct text) texts;
    ARRAY(uint32_t) frames;
    struct reading resident;
};

bool heaptrack_begins(char *line)
{
    uint64_t release, version;
    return scan_word(&line, "v ") && scan_hex(&line, &release) && release >= 0x10000 &&
           (scan_end(&line) || scan_hex(&line, &version)) && scan_end(&line);
}

static void close_epoch(struct reader *reader, uint64_t time_ms)
{
    ledger_close_epoch(&reader->ledger, time_ms, reader->resident);
    reader->resident.low = reader->resident.high = reader->resident.last;
}

static const char *read_time(struct reader *reader, char *line)
{
    uint64_t time_ms, last_ms = LAST(reader->profile->ticks);
    if (!scan_hex(&line, &time_ms) || *line || time_ms >> 40)
        return "a time is a number of milliseconds";
    reader->now_ms = time_ms > reader->now_ms ? time_ms : reader->now_ms;
    if (reader->now_ms > last_ms + last_ms / EPOCHS_PER_RUN)
        close_epoch(reader, reader->now_ms);
    return ledger_excess(&reader->ledger);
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
        reader->ledger.process->attached = true;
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

__attribute__((always_inline)) static inline const char *add_event(struct reader *reader,
                                                                   uint64_t sort, bool is_birth)
{
    if (sort >= reader->ledger.sorts.count)
        return "an allocation or free refers to no earlier \"a\" line";
    ledger_add_event(&reader->ledger, (uint32_t)sort, is_birth);
    return NULL;
}

static inline const char *add_definition(struct reader *reader, char letter, uint64_t first,
                                         uint64_t trace)
{
    struct ledger *ledger = &reader->ledger;
    if (ledger->traces.count > MAX_TRACES || ledger->sorts.count >= MAX_SORTS)
        return "the limit is 100 million \"t\" lines, and 25 million \"a\" lines";
    if (letter == 't') {
        if (first >= reader->frames.count || trace >= ledger->traces.count)
            return "a stack refers to no earlier frame or caller";
        ledger_add_trace(ledger, reader->frames.items[first], (uint32_t)trace);
        return NULL;
    }
    if (first > MAX_BLOCK_BYTES || trace >= ledger->traces.count)
        return "an \"a\" line has a size and an earlier stack";
    const char *excess = limit_exceeded(LIMIT_TRACKS, ledger->stacks.count);
    if (!excess)
        ledger_add_sort(ledger, first, (uint32_t)trace);
    return excess;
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
    const char *excess = limits_exceeded_by(reader->profile);
    if (excess)
        return excess;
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

static void finish(struct reader *reader)
{
    struct profile *profile = reader->profile;
    struct process *process = reader->ledger.process;
    if (reader->now_ms > LAST(profile->ticks) || reader->ledger.active_stacks.count)
        close_epoch(reader, reader->now_ms + (reader->now_ms == LAST(profile->ticks)));
    if (!process->samples_taken)
        return;
    reader->input->cut |= !reader->finished;
    /* Reports pass over an ended process's last gauge, so that one only repeats the one before. */
    if (reader->finished) {
        close_epoch(reader, LAST(profile->ticks) + 1);
        process->end_ms = LAST(profile->ticks);
    }
    ledger_finish(&reader->ledger);
    if (reader->ledger.cut_stacks.count)
        series_note(reader->series,
                    "after the first %d stacks, only the innermost %u frames or more are kept",
                    LEDGER_WHOLE_STACKS, LAST(reader->ledger.stacks).depth);
    process->program = reader->series->open.program ?: profile_text(profile, reader->input->name);
    process->name = profile_text(profile, base_name(process->program));
    profile->start_unix_ms -= reader->now_ms < profile->start_unix_ms ? reader->now_ms : 0;
    series_note(reader->series, "read %" PRIu64 " allocations that heaptrack traced in %.3f s",
                process->samples_taken, (double)(reader->now_ms + 1) / 1e3);
}

bool heaptrack_read(struct series *series, struct input *input, struct error *error)
{
    struct reader reader = {series, input, series->profile, .page_bytes = 4096};
    ledger_init(&reader.ledger, series->profile, series->unsaved);
    /* Number 0 stands for none. */
    EXTEND(reader.texts, 1);
    PUSH(reader.frames, profile_frame(series->profile, 0, 0));
    bool read = input_read_lines(input, read_line, &reader, error);
    if (read)
        finish(&reader);
    ledger_release(&reader.ledger);
    free(reader.texts.items);
    free(reader.frames.items);
    return read;
}
