/* pprof's protocol buffers, as Go, tcmalloc and heaptrend itself write them. */
#include <math.h>

#include "formats/frames.h"
#include "formats/readers.h"
#include "pprof.pb-c.h"

enum { WIRE_VARINT = 0, WIRE_BYTES = 2, FIELD_TIME = 9, MAX_FIELD = 31, ABSENT = -1 };

/* Passes over a top-level field. False if it is malformed or, with `*cut` set, unfinished. */
static bool skip_field(struct bytes *bytes, uint64_t *number, bool *cut)
{
    struct bytes field = *bytes;
    uint64_t tag, value;
    *cut = false;
    if (!bytes_varint(&field, &tag) || (*number = tag >> 3) < 1 || *number > MAX_FIELD)
        return false;
    const ProtobufCFieldDescriptor *known =
        protobuf_c_message_descriptor_get_field(&pprof__profile__descriptor, (unsigned)*number);
    bool has_bytes = (tag & 7) == WIRE_BYTES;
    bool needs_bytes = known && known->type != PROTOBUF_C_TYPE_INT64;
    if (!has_bytes && ((tag & 7) != WIRE_VARINT || needs_bytes))
        return false;
    *cut = !bytes_varint(&field, &value) || (has_bytes && !bytes_skip(&field, value));
    *bytes = *cut ? *bytes : field;
    return !*cut;
}

/* Text can pass for a few fields, but has none of the small numbers that every profile has. */
bool pprof_sniff(struct bytes head)
{
    bool cut = false, is_binary = false;
    for (const uint8_t *at = head.at; at < head.end; at++)
        is_binary |= *at < '\t';
    uint64_t number;
    unsigned fields = 0;
    while (head.at < head.end && skip_field(&head, &number, &cut))
        fields++;
    return is_binary && fields >= 2 && (cut || head.at == head.end);
}

/* A profile is millions of small messages, which are all freed together. */
struct arena {
    ARRAY(void *) chunks;
    char *at, *end;
    size_t left; /* of what one file may take */
};

static void *arena_take(void *context, size_t size)
{
    enum { CHUNK_BYTES = 256 << 10 };
    struct arena *arena = context;
    size = (size + 7) & ~(size_t)7;
    if (size > arena->left) {
        arena->left = 0;
        return NULL;
    }
    arena->left -= size;
    if (!arena->at || size > (size_t)(arena->end - arena->at)) {
        size_t room = size > CHUNK_BYTES ? size : CHUNK_BYTES;
        if (!(arena->at = malloc(room)))
            out_of_memory();
        arena->end = arena->at + room;
        PUSH(arena->chunks, arena->at);
    }
    arena->at += size;
    return arena->at - size;
}

static void arena_keep(void *context, void *block)
{
    (void)context, (void)block;
}

static void arena_release(struct arena *arena)
{
    FOR_EACH(chunk, arena->chunks)
        free(*chunk);
    free(arena->chunks.items);
}

/* Finds mappings, functions or locations by id. */
struct entry {
    uint64_t id;
    const void *message;
    uint32_t number; /* of its module or frame, and one; 0 until that is needed */
    struct symbol symbol;
};

typedef ARRAY(struct entry) entry_list;

static int by_id(const void *one, const void *other)
{
    return ORDER(((const struct entry *)one)->id, ((const struct entry *)other)->id);
}

static struct entry *find(const entry_list *list, uint64_t id)
{
    /* Nearly every writer counts from 1. */
    if (id - 1 < list->count && list->items[id - 1].id == id)
        return &list->items[id - 1];
    return list->count ? bsearch(&(struct entry){.id = id}, list->items, list->count,
                                 sizeof *list->items, by_id)
                       : NULL;
}

#define LIST_BY_ID(list, messages, message_count)                                                  \
    do {                                                                                           \
        for (size_t i_ = 0; i_ < (message_count); i_++)                                            \
            PUSH(list, (struct entry){.id = (messages)[i_]->id, .message = (messages)[i_]});       \
        SORT(list, by_id);                                                                         \
    } while (0)

struct reader {
    struct series *series;
    const Pprof__Profile *message;
    entry_list mappings, functions, locations;
    int bytes, blocks, allocated_bytes, allocated_blocks; /* which of a sample's values each is */
    uint64_t text_bytes; /* counted at each use, since many messages may share a long text */
    const char *fault;
};

static void reader_release(struct reader *reader)
{
    free(reader->mappings.items);
    free(reader->functions.items);
    free(reader->locations.items);
}

static const char *text_of(struct reader *reader, int64_t index)
{
    if ((uint64_t)index >= reader->message->n_strings)
        reader->fault = "a text is not in the table of strings";
    const char *text = reader->fault ? "" : reader->message->strings[index];
    reader->text_bytes += strlen(text);
    reader->fault = reader->fault ?: limit_exceeded(LIMIT_TEXT_BYTES, reader->text_bytes);
    return text;
}

static int column_of(struct reader *reader, const char *type)
{
    for (size_t i = 0; i < reader->message->n_sample_types; i++)
        if (equals(text_of(reader, reader->message->sample_types[i]->type), type))
            return (int)i;
    return ABSENT;
}

static bool find_columns(struct reader *reader)
{
    reader->bytes = column_of(reader, "inuse_space");
    reader->blocks = column_of(reader, "inuse_objects");
    reader->allocated_bytes = column_of(reader, "alloc_space");
    reader->allocated_blocks = column_of(reader, "alloc_objects");
    if (reader->bytes == ABSENT) {
        reader->bytes = column_of(reader, "space");
        reader->blocks = column_of(reader, "objects");
    }
    return reader->bytes != ABSENT;
}

static uint32_t module_of(struct reader *reader, struct entry *entry)
{
    if (entry->number)
        return entry->number - 1;
    const Pprof__Mapping *mapping = entry->message;
    const char *path = text_of(reader, mapping->filename),
               *hex = text_of(reader, mapping->build_id);
    uint8_t id[PROFILE_BUILD_ID_BYTES];
    size_t size = strlen(hex) / 2;
    if (size > sizeof id || hex[strspn(hex, "0123456789abcdefABCDEF")])
        size = 0;
    for (size_t i = 0; i < size; i++)
        id[i] = (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
    entry->number =
        1 + profile_module(reader->series->profile, *path ? path : FRAMES_NO_MODULE, id, size);
    return entry->number - 1;
}

static struct symbol symbol_of(struct reader *reader, const Pprof__Line *line)
{
    struct profile *profile = reader->series->profile;
    struct entry *entry = find(&reader->functions, line->function_id);
    if (!entry && line->function_id)
        reader->fault = "a line refers to a function that is not there";
    if (entry && !entry->number) {
        const Pprof__Function *function = entry->message;
        const char *file = text_of(reader, function->filename);
        entry->number = 1;
        entry->symbol = (struct symbol){
            frames_function(profile, text_of(reader, function->name ?: function->system_name)),
            *file ? profile_text(profile, file) : NULL, 0};
    }
    struct symbol symbol = entry ? entry->symbol : (struct symbol){0};
    symbol.line = line->line > 0 && line->line <= INT32_MAX ? (uint32_t)line->line : 0;
    return symbol;
}

static uint32_t frame_of(struct reader *reader, const Pprof__Location *location)
{
    struct series *series = reader->series;
    struct entry *entry = find(&reader->mappings, location->mapping_id);
    const Pprof__Mapping *mapping = entry ? entry->message : NULL;
    uint32_t module = entry ? module_of(reader, entry) : frames_module(series->profile, NULL);
    uint64_t offset = location->address ? location->address + 1 : 0;
    if (mapping && offset)
        offset += mapping->file_offset - mapping->memory_start;
    struct symbol symbols[PROFILE_MAX_INLINED];
    uint32_t count = 0;
    for (; count < location->n_lines && count < COUNT_OF(symbols); count++)
        symbols[count] = symbol_of(reader, location->lines[count]);
    if (!count)
        binaries_add(&series->binaries, (struct binary){module, !mapping});
    return frames_named(series->profile, module, offset, symbols, count);
}

static double value_of(struct reader *reader, const Pprof__Sample *sample, int column)
{
    if (column != ABSENT && sample->values[column] < 0)
        reader->fault = "a sample is negative, so this is a difference of two profiles";
    return column == ABSENT ? 0 : fmax((double)sample->values[column], 0);
}

static void read_sample(struct reader *reader, const Pprof__Sample *sample)
{
    uint32_t frames[PROFILE_MAX_DEPTH], depth = 0;
    for (; depth < sample->n_location_ids && depth < COUNT_OF(frames); depth++) {
        struct entry *entry = find(&reader->locations, sample->location_ids[depth]);
        if (!entry) {
            reader->fault = "a sample refers to a location that is not there";
            return;
        }
        entry->number = entry->number ?: 1 + frame_of(reader, entry->message);
        frames[depth] = entry->number - 1;
    }
    if (sample->n_values != reader->message->n_sample_types) {
        reader->fault = "a sample does not have one value for each type";
        return;
    }
    struct stock stock = {value_of(reader, sample, reader->bytes),
                          value_of(reader, sample, reader->blocks), 0,
                          value_of(reader, sample, reader->allocated_bytes),
                          value_of(reader, sample, reader->allocated_blocks)};
    /* The values are unsampled already. The samples behind them say how far to trust them. */
    double period = (double)reader->message->period;
    if (period > 1)
        stock.samples = stock.blocks > 0
                            ? -stock.blocks * expm1(-stock.bytes / stock.blocks / period)
                            : stock.bytes / period;
    reader->fault =
        reader->fault
            ?: series_add(reader->series, series_stack(reader->series, frames, depth), stock);
}

static void read_message(struct reader *reader)
{
    const Pprof__Profile *message = reader->message;
    struct count *count = &reader->series->open;
    LIST_BY_ID(reader->mappings, message->mappings, message->n_mappings);
    LIST_BY_ID(reader->functions, message->functions, message->n_functions);
    LIST_BY_ID(reader->locations, message->locations, message->n_locations);
    count->interval = message->period > 1 ? (double)message->period : 0;
    count->time = message->time_nanos > 0 ? (double)message->time_nanos / 1e6 : 0;
    if (message->n_mappings && message->mappings[0]->filename) {
        count->program =
            profile_text(reader->series->profile, text_of(reader, message->mappings[0]->filename));
        count->load_address = message->mappings[0]->memory_start;
    }
    for (size_t i = 0; i < message->n_samples && !reader->fault; i++)
        read_sample(reader, message->samples[i]);
}

bool pprof_read(struct series *series, struct input *input, struct error *error)
{
    struct bytes all = input_peek(input, SIZE_MAX), rest = all;
    if (!input_check(input, error))
        return false;
    bool cut = false;
    unsigned times = 0;
    for (uint64_t number; rest.at < rest.end && skip_field(&rest, &number, &cut);)
        if (number == FIELD_TIME && times++)
            return input_refuse(input, (size_t)(rest.at - all.at),
                                "a second profile follows; give each as a file of its own", error);
    size_t size = (size_t)(rest.at - all.at);
    if (rest.at < rest.end && !cut)
        return input_refuse(input, size, "this is no field of a pprof profile", error);

    __attribute__((cleanup(arena_release))) struct arena arena = {.left = 8 * input->limit};
    ProtobufCAllocator allocator = {arena_take, arena_keep, &arena};
    __attribute__((cleanup(reader_release))) struct reader reader = {
        .series = series, .message = pprof__profile__unpack(&allocator, size, all.at)};
    if (!reader.message)
        return fail(error, "%s is invalid before byte %zu: %s", input->name, size,
                    arena.left ? "a message is malformed"
                               : "the limit is 2 GB for its messages in memory");
    if (!find_columns(&reader) && !reader.fault && reader.message->n_sample_types)
        return fail(
            error, "%s is a profile of %s, and does not say what a heap holds", input->name,
            text_of(&reader,
                    reader.message->sample_types[reader.message->n_sample_types - 1]->type));
    if (reader.bytes != ABSENT)
        read_message(&reader);
    /* The strings come last, and without them nothing of a file that is cut off can be used. */
    bool lacks_strings = !reader.message->n_strings;
    series->open.cut = lacks_strings || ((cut || input->cut) && reader.fault);
    if (series->open.cut) {
        series->rows.count = series->open.first_row;
        series->open.row_count = 0;
        series->open.bytes = 0;
    }
    return series->open.cut || !reader.fault ||
           fail(error, "%s is invalid before byte %zu: %s", input->name, size, reader.fault);
}
