/*
 * GHC's eventlogs. All numbers are big-endian. A header gives each type of event its size, and an
 * event is a type, the wall-clock nanoseconds, a length if its type has none, and the payload.
 */
#include <inttypes.h>

#include "formats/frames.h"
#include "formats/ghc.h"
#include "formats/readers.h"

enum {
    EVENT_PROGRAM_ARGS = 30,
    EVENT_PID = 32,
    EVENT_WALL_CLOCK = 43,
    EVENT_HEAP_LIVE = 51,
    EVENT_COST_CENTRE = 161,
    EVENT_SAMPLE_BEGIN = 162,
    EVENT_SAMPLE_STACK = 163,
    EVENT_SAMPLE_LABEL = 164,
    EVENT_SAMPLE_END = 165,
    EVENT_BIOGRAPHY_BEGIN = 166,
    EVENT_INFO_TABLE = 169,
    EVENT_END = 0xffff,
    VARIABLE_SIZE = 0xffff,
    EVENT_HEADER_BYTES = 12,
};

/* A cost centre or an info table. It may be described before or after the samples that name it. */
struct centre {
    uint32_t frame;        /* and one; 0 while no sample has named it */
    uint32_t first_string; /* where its description begins in `strings`, and one */
    bool is_info_table;
};

struct reader {
    struct series *series;
    struct input *input;
    uint32_t *sizes; /* by type, and one; 0 if the header lacks it */
    bool in_sample;
    ARRAY(struct count) totals; /* after each major collection */
    struct intern centre_numbers;
    ARRAY(struct centre) centres;
    ARRAY(char) strings;
};

bool eventlog_sniff(struct bytes head)
{
    return bytes_word(&head, "hdrbhetb");
}

static bool skip_counted(struct bytes *bytes)
{
    uint64_t size;
    return bytes_big_endian(bytes, 4, &size) && bytes_skip(bytes, size);
}

static bool read_header(struct reader *reader, struct error *error)
{
    enum { MAX_HEADER_BYTES = 1 << 20 };
    struct input *input = reader->input;
    struct bytes all = input_peek(input, MAX_HEADER_BYTES), rest = all;
    bool sound = bytes_word(&rest, "hdrbhetb");
    for (uint64_t type, size; sound && bytes_word(&rest, "etb");) {
        sound = bytes_skip(&rest, 1) && bytes_big_endian(&rest, 2, &type) &&
                bytes_big_endian(&rest, 2, &size) && skip_counted(&rest) && skip_counted(&rest) &&
                bytes_word(&rest, "ete") && bytes_skip(&rest, 1);
        if (sound)
            reader->sizes[type] = (uint32_t)size + 1;
    }
    sound = sound && bytes_word(&rest, "hetehdredatb");
    input_skip(input, (size_t)(rest.at - all.at));
    return input_check(input, error) &&
           (sound ||
            input_refuse(input, input_offset(input), "the header is cut off or damaged", error));
}

static struct centre *centre_of(struct reader *reader, uint64_t id, bool is_info_table)
{
    uint64_t key[] = {id, is_info_table};
    uint32_t number = intern_number(&reader->centre_numbers, key, sizeof key);
    if (number == reader->centres.count)
        PUSH(reader->centres, (struct centre){.is_info_table = is_info_table});
    return &reader->centres.items[number];
}

static uint32_t frame_of(struct reader *reader, uint64_t id, bool is_info_table)
{
    struct profile *profile = reader->series->profile;
    struct centre *centre = centre_of(reader, id, is_info_table);
    if (!centre->frame)
        centre->frame = 1 + profile_frame(profile, frames_module(profile, NULL), id);
    return centre->frame - 1;
}

/* Keeps the strings as they are: of the many info tables, few will be in a sample. */
static bool describe(struct reader *reader, struct bytes *payload, bool is_info_table)
{
    uint64_t id;
    if (!bytes_big_endian(payload, is_info_table ? 8 : 4, &id))
        return false;
    const uint8_t *start = payload->at;
    const char *text;
    for (int i = 0; i < (is_info_table ? 6 : 3); i++)
        if (!bytes_string(payload, &text))
            return false;
    centre_of(reader, id, is_info_table)->first_string = reader->strings.count + 1;
    for (; start < payload->at; start++)
        PUSH(reader->strings, (char)*start);
    return true;
}

/* "Main.hs:8:9-31" or "Main.hs:(7,34)-(10,47)". Anything else, like "<built-in>", is no place. */
static void set_place(struct profile *profile, struct symbol *symbol, const char *span)
{
    for (const char *colon = span; (colon = strchr(colon, ':')); colon++) {
        unsigned long line = strtoul(colon + 1 + (colon[1] == '('), NULL, 10);
        if (line && line <= INT32_MAX && colon > span) {
            symbol->file = intern_text(&profile->texts, span, (size_t)(colon - span));
            symbol->line = (uint32_t)line;
            return;
        }
    }
}

/* The runtime's closure types, as far as a reader needs them told apart. */
static const char *closure_noun(const char *type)
{
    unsigned long number = strtoul(type, NULL, 10);
    return number >= 1 && number <= 7     ? "constructor"
           : number >= 8 && number <= 14  ? "function"
           : number >= 15 && number <= 22 ? "thunk"
                                          : "closure";
}

/*
 * A cost centre has a label, a module and a span. Before those an info table has its name, the kind
 * of its closures, and their type.
 */
static struct symbol symbol_of(struct profile *profile, const char *text, bool is_info_table)
{
    const char *fields[6] = {"", "", ""};
    for (size_t i = is_info_table ? 0 : 3; i < COUNT_OF(fields); i++, text += strlen(text) + 1)
        fields[i] = text;
    const char *name = fields[0], *type = fields[2], *label = fields[3], *module = fields[4];
    struct symbol symbol = {0};
    set_place(profile, &symbol, fields[5]);
    AUTO_FREE char *words = NULL;
    if (is_info_table)
        words = xasprintf("%s in %s.%s%s%s", closure_noun(fields[1]), module, *label ? label : name,
                          *type ? " :: " : "", type);
    else if (!symbol.file && !equals(label, module))
        words = xasprintf("%s.%s", module, label);
    symbol.function = words ? profile_text(profile, words) : ghc_explain(profile, label);
    return symbol;
}

static void name_centres(struct reader *reader)
{
    struct profile *profile = reader->series->profile;
    bool unnamed = false;
    FOR_EACH(centre, reader->centres) {
        if (!centre->frame)
            continue;
        struct frame *frame = &profile->frames.items[centre->frame - 1];
        AUTO_FREE char *number =
            xasprintf(centre->is_info_table ? "0x%" PRIx64 : "cost centre %" PRIu64, frame->offset);
        struct symbol symbol =
            centre->first_string
                ? symbol_of(profile, reader->strings.items + centre->first_string - 1,
                            centre->is_info_table)
                : (struct symbol){.function = profile_text(profile, number)};
        unnamed |= centre->is_info_table && !centre->first_string;
        frame->first_symbol = profile->symbols.count;
        frame->symbol_count = 1;
        PUSH(profile->symbols, symbol);
    }
    if (unnamed)
        series_note(reader->series, "an address stands for a closure from a module that was built "
                                    "without -finfo-table-map");
}

static const char *read_band(struct reader *reader, struct bytes payload, bool has_stack)
{
    struct series *series = reader->series;
    uint64_t bytes, depth = 0, id;
    uint32_t frames[UINT8_MAX];
    const char *label = "MAIN";
    if (!bytes_skip(&payload, 1) || !bytes_big_endian(&payload, 8, &bytes) ||
        !(has_stack ? bytes_big_endian(&payload, 1, &depth) : bytes_string(&payload, &label)))
        return "a sample's band is too short";
    for (uint64_t i = 0; i < depth; i++) {
        if (!bytes_big_endian(&payload, 4, &id))
            return "a sample's stack is too short";
        frames[i] = frame_of(reader, id, false);
    }
    if (starts_with(label, "0x"))
        frames[depth++] = frame_of(reader, strtoull(label, NULL, 16), true);
    uint32_t stack =
        depth ? series_stack(series, frames, (uint32_t)depth) : series_stand_in(series, label);
    return series_add(series, stack, (struct stock){.bytes = (double)bytes});
}

static void begin_sample(struct reader *reader, uint64_t time_ns)
{
    /* Before GHC 8.6 a sample ends where the next begins. */
    ghc_close_sample(reader->series);
    reader->series->open.time = (double)time_ns / 1e6;
    reader->in_sample = true;
}

/* These begin with the set of capabilities that they are about. */
static void read_fact(struct reader *reader, uint64_t type, uint64_t time_ns, struct bytes payload)
{
    struct series *series = reader->series;
    uint64_t number;
    const char *program;
    if (!bytes_skip(&payload, 4))
        return;
    if (type == EVENT_PROGRAM_ARGS && bytes_string(&payload, &program))
        series->open.program = profile_text(series->profile, program);
    else if (type == EVENT_PID && bytes_big_endian(&payload, 4, &number))
        series->open.pid = (int32_t)(number & INT32_MAX);
    else if (type == EVENT_WALL_CLOCK && bytes_big_endian(&payload, 8, &number))
        series->profile->start_unix_ms = (number & UINT32_MAX) * 1000;
    else if (type == EVENT_HEAP_LIVE && bytes_big_endian(&payload, 8, &number) &&
             !series->counts.count)
        PUSH(reader->totals, (struct count){.time = (double)time_ns / 1e6,
                                            .bytes = (double)number,
                                            .is_total = true});
}

static const char *read_event(struct reader *reader, uint64_t type, uint64_t time_ns,
                              struct bytes *payload)
{
    struct bytes rest = *payload;
    if (reader->centres.count > SERIES_MAX_ITEMS || reader->strings.count > 1U << 30)
        return "the limit is 10 million cost centres and info tables, with 1 GiB of names";
    switch (type) {
    case EVENT_BIOGRAPHY_BEGIN:
        /* These are written at the end, each with the time at which it was taken. */
        if (!bytes_skip(&rest, 8) || !bytes_big_endian(&rest, 8, &time_ns))
            return "a sample lacks its time";
        __attribute__((fallthrough));
    case EVENT_SAMPLE_BEGIN:
        begin_sample(reader, time_ns);
        return NULL;
    case EVENT_SAMPLE_END:
        ghc_close_sample(reader->series);
        reader->in_sample = false;
        return NULL;
    case EVENT_SAMPLE_STACK:
    case EVENT_SAMPLE_LABEL:
        return reader->in_sample ? read_band(reader, rest, type == EVENT_SAMPLE_STACK) : NULL;
    case EVENT_COST_CENTRE:
        return describe(reader, &rest, false) ? NULL : "a cost centre is malformed";
    case EVENT_INFO_TABLE:
        if (!describe(reader, &rest, true))
            return "an info table is malformed";
        /* GHC 9.6 declares one byte more than it writes. */
        payload->end -= bytes_left(rest) == 1;
        return NULL;
    default:
        read_fact(reader, type, time_ns, rest);
        return reader->totals.count > SERIES_MAX_ITEMS
                   ? "the limit is 10 million major collections"
                   : limit_exceeded(LIMIT_TEXT_BYTES, reader->series->profile->texts.bytes);
    }
}

static bool read_events(struct reader *reader, struct error *error)
{
    struct input *input = reader->input;
    for (;;) {
        struct bytes all = input_peek(input, EVENT_HEADER_BYTES + VARIABLE_SIZE), rest = all;
        uint64_t type, time_ns, size;
        if (!bytes_big_endian(&rest, 2, &type))
            break;
        if (type == EVENT_END)
            return true;
        if (!reader->sizes[type])
            return input_refuse(input, input_offset(input), "the header has no such type of event",
                                error);
        size = reader->sizes[type] - 1;
        if (!bytes_big_endian(&rest, 8, &time_ns) ||
            (size == VARIABLE_SIZE && !bytes_big_endian(&rest, 2, &size)) ||
            size > bytes_left(rest))
            break;
        struct bytes payload = {rest.at, rest.at + size};
        const char *fault = read_event(reader, type, time_ns, &payload);
        if (fault)
            return input_refuse(input, input_offset(input), fault, error);
        input_skip(input, (size_t)(payload.end - all.at));
    }
    input->cut = true;
    return input_check(input, error);
}

static int by_time(const void *one, const void *other)
{
    return ORDER(((const struct count *)one)->time, ((const struct count *)other)->time);
}

static void finish(struct reader *reader)
{
    struct series *series = reader->series;
    if (!reader->sizes[EVENT_SAMPLE_END] && !reader->input->cut)
        ghc_close_sample(series);
    name_centres(reader);
    SORT(reader->totals, by_time);
    /* The collection at exit sees an empty heap. */
    reader->totals.count -= reader->totals.count && !reader->input->cut;
    if (!series->counts.count && reader->totals.count) {
        series_note(series, "the log has only the heap's totals; +RTS -hT -l says what is in it");
        FOR_EACH(total, reader->totals)
            PUSH(series->counts, *total);
        series_use_totals(series);
    }
    /* Each capability writes its own events, so the file is not in order of time. */
    SORT(series->counts, by_time);
    ghc_find_exit(series);
    FOR_EACH(count, series->counts) {
        count->pid = series->open.pid;
        count->program = series->open.program;
    }
}

bool eventlog_read(struct series *series, struct input *input, struct error *error)
{
    struct reader reader = {series, input, xcalloc(EVENT_END + 1, sizeof *reader.sizes)};
    series->kind = KIND_GHC_HEAP;
    bool read = read_header(&reader, error) && read_events(&reader, error);
    if (read)
        finish(&reader);
    intern_free(&reader.centre_numbers);
    free(reader.sizes);
    free(reader.totals.items);
    free(reader.centres.items);
    free(reader.strings.items);
    return read;
}
