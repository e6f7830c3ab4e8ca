/*
 * A gzipped pprof profile, with the sample types of Go's heap profile and two more.
 *
 * Protobuf messages that follow one another are read as one, with their lists joined. So each
 * sample, location and function goes out as a profile of its own, and none has to be kept.
 */
#define ZLIB_CONST
#include <zlib.h>

#include "base/progress.h"
#include "pprof.pb-c.h"
#include "views/formats/formats.h"
#include "views/remarks.h"
#include "views/stack_set.h"

/* Modules have no addresses in a recording, so each is given this much of a made-up space. */
#define MAPPING_BYTES (UINT64_C(1) << 40)

/* A difference leaves out the counts of blocks, which are not known for the window's start. */
static const struct sample_type {
    const char *name;
    enum ranking ranking;
    bool counts_blocks;
} sample_types[] = {
    {"alloc_objects", RANK_ALLOCATED, true}, {"alloc_space", RANK_ALLOCATED, false},
    {"inuse_objects", RANK_LIVE, true},      {"inuse_space", RANK_LIVE, false},
    {"peak_space", RANK_PEAK, false},        {"growth", RANK_GROWTH, false},
};

struct writer {
    FILE *out;
    const struct analysis *analysis;
    struct stack_set stacks;
    z_stream zip;
    ARRAY(uint8_t) pending; /* packed, and not yet compressed */
    struct intern strings, functions, mappings;
    struct label_memo {
        const char *text;
        Pprof__Label label;
    } memos[3]; /* most samples have the labels of the one before */
};

static void compress_pending(struct writer *writer, int flush)
{
    uint8_t chunk[16384];
    writer->zip.next_in = writer->pending.items;
    writer->zip.avail_in = writer->pending.count;
    do {
        writer->zip.next_out = chunk;
        writer->zip.avail_out = sizeof chunk;
        deflate(&writer->zip, flush);
        fwrite(chunk, 1, sizeof chunk - writer->zip.avail_out, writer->out);
    } while (!writer->zip.avail_out);
    writer->pending.count = 0;
}

static void emit(struct writer *writer, const Pprof__Profile *part)
{
    size_t size = pprof__profile__get_packed_size(part);
    if (writer->pending.count + size > writer->pending.room) {
        compress_pending(writer, Z_NO_FLUSH);
        writer->pending.items = array_resize(writer->pending.items, &writer->pending.room,
                                             size > 65536 ? size : 65536, 1);
    }
    writer->pending.count +=
        (uint32_t)pprof__profile__pack(part, writer->pending.items + writer->pending.count);
}

#define EMIT_ONE(writer, list, item)                                                               \
    do {                                                                                           \
        Pprof__Profile part_ = PPROF__PROFILE__INIT;                                               \
        part_.n_##list = 1;                                                                        \
        part_.list = (__typeof__(item)[]){item};                                                   \
        emit(writer, &part_);                                                                      \
    } while (0)

/* pprof prints its strings to the terminal as they are. */
static int64_t string(struct writer *writer, const char *text)
{
    uint32_t known = writer->strings.count;
    uint32_t number = intern_number(&writer->strings, text, strlen(text));
    if (number == known) {
        AUTO_FREE char *safe = safe_text(text, false);
        EMIT_ONE(writer, strings, safe);
    }
    return number;
}

static uint64_t mapping_of(struct writer *writer, const struct module *module)
{
    uintptr_t key = (uintptr_t)module;
    uint32_t known = writer->mappings.count;
    uint64_t id = intern_number(&writer->mappings, &key, sizeof key) + 1;
    if (id <= known)
        return id;
    char build_id[2 * PROFILE_BUILD_ID_BYTES + 1] = "";
    for (size_t i = 0; i < module->build_id_size; i++)
        snprintf(build_id + 2 * i, 3, "%02x", module->build_id[i]);
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    mapping.id = id;
    mapping.memory_start = id * MAPPING_BYTES;
    mapping.memory_limit = (id + 1) * MAPPING_BYTES;
    mapping.filename = string(writer, module->path);
    mapping.build_id = string(writer, build_id);
    mapping.has_functions = mapping.has_filenames = true;
    mapping.has_line_numbers = mapping.has_inline_frames = true;
    EMIT_ONE(writer, mappings, &mapping);
    return id;
}

static uint64_t function_of(struct writer *writer, const struct place *place)
{
    AUTO_FREE char *name = name_function(place, true);
    Pprof__Function function = PPROF__FUNCTION__INIT;
    function.name = string(writer, name);
    function.filename = string(writer, place && place->symbol.file ? place->symbol.file : "");
    int64_t key[] = {function.name, function.filename};
    uint32_t known = writer->functions.count;
    function.id = intern_number(&writer->functions, key, sizeof key) + 1;
    if (function.id > known)
        EMIT_ONE(writer, functions, &function);
    return function.id;
}

static void write_location(struct writer *writer, uint32_t label)
{
    const struct place *place = writer->stacks.labels.items[label];
    Pprof__Line line = PPROF__LINE__INIT;
    Pprof__Location location = PPROF__LOCATION__INIT;
    line.function_id = function_of(writer, place);
    location.id = label + 1;
    location.n_lines = 1;
    location.lines = (Pprof__Line *[]){&line};
    if (place && *place->module->path) {
        line.line = place->symbol.line;
        location.mapping_id = mapping_of(writer, place->module);
        /* Just before the return address lies the call. */
        location.address =
            location.mapping_id * MAPPING_BYTES + (place->offset - !!place->offset) % MAPPING_BYTES;
    }
    EMIT_ONE(writer, locations, &location);
}

static bool has_type(const struct writer *writer, const struct sample_type *type)
{
    return !type->counts_blocks || !writer->stacks.compares;
}

static int64_t value_of(const struct writer *writer, const struct stack *stack,
                        const struct sample_type *type)
{
    double value = stack->weights.now[type->ranking] - stack->weights.before[type->ranking];
    if (type->counts_blocks)
        value = type->ranking == RANK_LIVE ? stack->share->blocks : stack->share->allocated_blocks;
    return format_weight(writer->analysis, type->ranking, value);
}

static Pprof__Label *label(struct writer *writer, struct label_memo *memo, const char *key,
                           const char *text)
{
    if (memo->text != text) {
        *memo = (struct label_memo){text, PPROF__LABEL__INIT};
        memo->label.key = string(writer, key);
        memo->label.text = string(writer, text);
    }
    return &memo->label;
}

static void write_sample(struct writer *writer, const struct stack *stack)
{
    int64_t values[COUNT_OF(sample_types)], any = 0;
    uint64_t locations[PATH_MAX_PLACES];
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    sample.values = values;
    for (size_t i = 0; i < COUNT_OF(sample_types); i++)
        if (has_type(writer, &sample_types[i]))
            any |= values[sample.n_values++] = value_of(writer, stack, &sample_types[i]);
    if (!any)
        return;
    sample.location_ids = locations;
    sample.n_location_ids = stack->depth;
    for (uint32_t at = 0; at < stack->depth; at++)
        locations[at] = stack_labels(&writer->stacks, stack)[at] + 1;
    Pprof__Label *labels[COUNT_OF(writer->memos)];
    sample.labels = labels;
    if (!writer->stacks.compares) {
        labels[0] = label(writer, &writer->memos[0], "kind", name_kind(stack->site->kind));
        labels[1] = label(writer, &writer->memos[1], "process", stack->share->track->process->name);
        labels[2] =
            label(writer, &writer->memos[2], "verdict", name_verdict(stack->site->trend.verdict));
        sample.n_labels = COUNT_OF(labels);
    }
    EMIT_ONE(writer, samples, &sample);
}

static void write_header(struct writer *writer, enum ranking ranking)
{
    const struct analysis *analysis = writer->analysis;
    Pprof__Profile header = PPROF__PROFILE__INIT;
    string(writer, "");
    for (const struct sample_type *each = sample_types;
         each < sample_types + COUNT_OF(sample_types); each++) {
        if (!has_type(writer, each))
            continue;
        Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;
        type.type = string(writer, each->name);
        type.unit = string(writer, each->counts_blocks ? "count" : "bytes");
        EMIT_ONE(writer, sample_types, &type);
        if (each->ranking == ranking && !each->counts_blocks)
            header.default_sample_type = type.type;
    }
    /* The values are estimates already, so a reader has nothing to scale them by. */
    Pprof__ValueType period = PPROF__VALUE_TYPE__INIT;
    period.type = string(writer, "space");
    period.unit = string(writer, "bytes");
    header.period_type = &period;
    header.period = 1;
    if (analysis->profile->start_unix_ms && !analysis->profile->timebase.unit)
        header.time_nanos =
            (int64_t)((analysis->profile->start_unix_ms + analysis->until_ms) * 1000000);
    AUTO_FREE char *comment =
        xasprintf("heaptrend: %s; growth is in bytes/%s", name_outcome(analysis->outcome),
                  format_period(analysis->profile).text);
    AUTO_FREE ARRAY(int64_t) comments = {0};
    PUSH(comments, string(writer, comment));
    FOR_EACH(mark, analysis->profile->marks) {
        AUTO_FREE char *text = name_mark(analysis->profile, mark);
        PUSH(comments, string(writer, text));
    }
    header.comments = comments.items;
    header.n_comments = comments.count;
    emit(writer, &header);

    /* The first mapping gives the profile its title. */
    const struct process *process = remarks_main_process(analysis);
    FOR_EACH(module, analysis->profile->modules)
        if (process && *module->path && equals(module->path, process->program))
            mapping_of(writer, module);
}

void pprof_write(FILE *out, const struct analysis *analysis, const struct view_options *options)
{
    enum { GZIP_WINDOW = 15 + 16, MEMORY_LEVEL = 8 };
    struct writer writer = {.out = out, .analysis = analysis};
    /* Sides that are merged leave just their difference. */
    bool compares = options->baseline || options->is_difference;
    stack_set_init(&writer.stacks, analysis, options,
                   (struct stack_options){.by_line = true, .unmerged = !compares});
    if (deflateInit2(&writer.zip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        out_of_memory();
    write_header(&writer, format_ranking(options));
    for (uint32_t i = 0; i < writer.stacks.labels.count; i++)
        write_location(&writer, i);
    progress_step("writing", writer.stacks.all.count);
    FOR_EACH(stack, writer.stacks.all) {
        progress_at((uint64_t)(stack - writer.stacks.all.items));
        if (&LAST(writer.stacks.all) - stack >= PREFETCH_AHEAD && stack[PREFETCH_AHEAD].share)
            __builtin_prefetch(stack[PREFETCH_AHEAD].share->track);
        write_sample(&writer, stack);
    }
    compress_pending(&writer, Z_FINISH);
    deflateEnd(&writer.zip);
    free(writer.pending.items);
    intern_free(&writer.strings);
    intern_free(&writer.functions);
    intern_free(&writer.mappings);
    stack_set_release(&writer.stacks);
}
