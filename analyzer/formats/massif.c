/*
 * Valgrind's massif: snapshots of totals, of which some have a tree. A node is "nCHILDREN: BYTES
 * FRAME", and its children are its callers. Callers under the threshold are summed into one child.
 */
#include <math.h>

#include "base/units.h"
#include "formats/frames.h"
#include "formats/readers.h"

/* Valgrind's own limit is 200 frames, before it adds those that are inlined. */
enum { MAX_NESTING = 1024, FIRST_LIBRARY_ADDRESS = 0x4000000 };

/* Twice what a verdict needs, since massif does not spread its trees evenly. */
enum { FEW_TREES = 16 };

#define BELOW_THRESHOLD "(below massif's threshold)"

struct node {
    uint32_t number;
    uint64_t children; /* yet to come */
    double bytes;      /* that those before them do not account for */
};

/* What a node's small callers hold together, in one snapshot. */
struct remainder {
    uint32_t count, node, row;
    double each; /* none of them holds more */
};

/* A node of any snapshot's tree. The root is number 0. */
struct branch {
    uint32_t parent;
    uint32_t stack; /* and one; 0 until it holds something of its own */
};

/* A leaf, and what it holds in one snapshot. */
struct sighting {
    uint32_t node, count;
    double bytes;
};

struct reader {
    struct series *series;
    const struct input *input;
    bool in_snapshot, in_tree;
    bool after_rule; /* the line of dashes with which a snapshot begins */
    double heap, most_stack;
    uint32_t depth; /* of open nodes; the root has no frame */
    struct node nodes[MAX_NESTING];
    uint32_t frames[MAX_NESTING];
    struct intern descriptions;
    ARRAY(uint32_t) frame_of; /* by description */
    struct intern node_numbers;
    ARRAY(struct branch) branches;
    ARRAY(struct remainder) remainders;
    ARRAY(struct sighting) sightings;
};

bool massif_begins(char *line)
{
    return starts_with(line, "desc:");
}

/* Valgrind gives only a file's name, and of an inlined function only the last part of its own. */
static bool is_standard_header(const char *file)
{
    static const char *const beginnings[] = {
        "stl_",           "new_allocator.h", "alloc_traits.h", "allocator.h",  "allocated_ptr.h",
        "basic_string.",  "hashtable",       "shared_ptr",     "unique_ptr.h", "unordered_",
        "std_function.h", "vector.tcc",      "deque.tcc",      "list.tcc",     NULL};
    return matches_any(starts_with, file, beginnings) &&
           (ends_with(file, ".h") || ends_with(file, ".tcc"));
}

/* "FUNCTION (FILE:LINE)" or "FUNCTION (in MODULE)". A path may have brackets of its own. */
static uint32_t parse_frame(struct reader *reader, uint64_t address, char *text)
{
    struct profile *profile = reader->series->profile;
    const char *module = address < FIRST_LIBRARY_ADDRESS ? reader->series->open.program : NULL;
    struct symbol symbol = {0};
    char *close = ends_with(text, ")") ? text + strlen(text) - 1 : NULL, *open = NULL;
    int depth = 0;
    for (char *at = close; at && at > text && !open; at--)
        if (!(depth += (*at == ')') - (*at == '(')))
            open = at;
    if (open && open[-1] == ' ') {
        char *colon = strrchr(open, ':');
        open[-1] = *close = '\0';
        if (starts_with(open, "(in ")) {
            module = open + strlen("(in ");
        } else if (colon) {
            *colon = '\0';
            AUTO_FREE char *file =
                xasprintf("%s%s", is_standard_header(open + 1) ? ".../include/c++/" : "", open + 1);
            symbol.file = profile_text(profile, file);
            symbol.line = (uint32_t)strtoul(colon + 1, NULL, 10);
        }
    }
    symbol.function = equals(text, "???") ? NULL : frames_function(profile, text);
    return frames_named(profile, frames_module(profile, module), address + 1, &symbol,
                        symbol.function || symbol.file);
}

static uint32_t frame_of(struct reader *reader, char *text)
{
    uint32_t number = intern_number(&reader->descriptions, text, strlen(text));
    if (number == reader->frame_of.count) {
        uint64_t address;
        char *at = text;
        bool has_address =
            starts_with(text, "0x") && scan_hex(&at, &address) && scan_word(&at, ":");
        uint32_t frame = has_address ? parse_frame(reader, address, scan_space(&at))
                                     : frames_label(reader->series->profile, text);
        PUSH(reader->frame_of, frame);
    }
    return reader->frame_of.items[number];
}

static uint32_t number_of(struct reader *reader, uint32_t parent, uint32_t frame)
{
    uint32_t key[] = {parent, frame},
             number = intern_number(&reader->node_numbers, key, sizeof key);
    if (number == reader->branches.count)
        PUSH(reader->branches, (struct branch){parent, 0});
    return number;
}

/* Charges bytes to the open node at this depth. */
static const char *charge(struct reader *reader, uint32_t depth, double bytes)
{
    struct series *series = reader->series;
    struct branch *branch = &reader->branches.items[reader->nodes[depth].number];
    if (bytes <= 0)
        return NULL;
    if (!branch->stack)
        branch->stack = 1 + (depth ? series_stack(series, reader->frames + 1, depth)
                                   : series_stand_in(series, BELOW_THRESHOLD));
    return series_add(series, branch->stack - 1, (struct stock){.bytes = bytes});
}

/* "in 3 places, all below massif's threshold (1.00%)" */
static const char *add_remainder(struct reader *reader, double bytes, const char *text)
{
    struct series *series = reader->series;
    const char *share = strrchr(text, '('), *fault = charge(reader, reader->depth - 1, bytes);
    /* The threshold is a share of a total that includes the allocator's overhead. */
    double each = share ? fmax(strtod(share + 1, NULL) / 100 * reader->heap * 2, 0) : 0;
    if (bytes > 0 && !fault)
        PUSH(reader->remainders,
             (struct remainder){series->counts.count, reader->nodes[reader->depth - 1].number,
                                series->rows.count - 1, each});
    return fault;
}

static void close_snapshot(struct reader *reader, bool has_tree)
{
    reader->series->open.bytes = reader->heap;
    reader->series->open.is_total = !has_tree;
    series_close(reader->series);
    reader->in_snapshot = reader->in_tree = false;
}

static const char *read_node(struct reader *reader, char *line)
{
    uint64_t children, bytes;
    if (!scan_word(&line, "n") || !scan_decimal(&line, &children) || !scan_word(&line, ":") ||
        !scan_decimal(&line, &bytes) || scan_end(&line))
        return "a node of the tree reads nCHILDREN: BYTES FRAME";
    if (reader->depth == MAX_NESTING)
        return "the tree is over 1024 nodes deep, which is the limit";
    const char *fault = NULL;
    if (reader->depth) {
        reader->nodes[reader->depth - 1].children--;
        reader->nodes[reader->depth - 1].bytes -= (double)bytes;
    }
    if (reader->depth && !children && starts_with(line, "in ")) {
        fault = add_remainder(reader, (double)bytes, line);
    } else {
        uint32_t frame = reader->depth ? frame_of(reader, line) : 0;
        uint32_t parent = reader->depth ? reader->nodes[reader->depth - 1].number : UINT32_MAX;
        uint32_t number = number_of(reader, parent, frame);
        reader->frames[reader->depth] = frame;
        reader->nodes[reader->depth++] = (struct node){number, children, (double)bytes};
        if (!children && bytes)
            PUSH(reader->sightings,
                 (struct sighting){number, reader->series->counts.count, (double)bytes});
    }
    while (!fault && reader->depth && !reader->nodes[reader->depth - 1].children) {
        reader->depth--;
        fault = charge(reader, reader->depth, reader->nodes[reader->depth].bytes);
    }
    if (!reader->depth && !fault)
        close_snapshot(reader, true);
    return fault;
}

static const char *read_field(struct reader *reader, char *line)
{
    struct series *series = reader->series;
    uint64_t value;
    if (scan_word(&line, "heap_tree=")) {
        reader->in_tree = equals(line, "detailed") || equals(line, "peak");
        if (equals(line, "empty"))
            close_snapshot(reader, false);
        return reader->in_tree || !reader->in_snapshot ? NULL : "a tree is empty, detailed or peak";
    }
    char *name = strsep(&line, "=");
    if (!line || !scan_decimal(&line, &value) || !scan_end(&line))
        return "a snapshot's field reads NAME=NUMBER";
    if (equals(name, "time"))
        series->open.time = (double)value;
    else if (equals(name, "mem_heap_B"))
        reader->heap = (double)value;
    else if (equals(name, "mem_stacks_B"))
        reader->most_stack = fmax(reader->most_stack, (double)value);
    else if (!equals(name, "mem_heap_extra_B"))
        return "a snapshot has no such field here";
    return NULL;
}

static const char *read_line(void *context, char *line)
{
    struct reader *reader = context;
    struct series *series = reader->series;
    reader->after_rule = line[0] == '#';
    if (reader->after_rule)
        return NULL;
    /* A frame that is cut short would read as another. */
    if (reader->in_tree && reader->input->open_line && !ends_with(line, ")") &&
        !ends_with(line, "etc."))
        return "the node is cut off";
    if (series->counts.count + reader->branches.count > SERIES_MAX_ITEMS)
        return "the limit is 10 million snapshots and different nodes";
    const char *excess = limit_exceeded(LIMIT_TEXT_BYTES, reader->descriptions.bytes)
                             ?: limits_exceeded_by(series->profile);
    if (excess)
        return excess;
    if (reader->in_tree)
        return read_node(reader, line);
    if (reader->in_snapshot)
        return read_field(reader, line);
    if (starts_with(line, "snapshot=")) {
        reader->in_snapshot = true;
        reader->heap = 0;
    } else if (scan_word(&line, "cmd:")) {
        series_set_command(series, scan_space(&line));
    } else if (scan_word(&line, "time_unit:")) {
        if (!matches_any(equals, scan_space(&line), (const char *[]){"i", "B", "ms", NULL}))
            return "the time unit is i, B or ms";
        series->unit = line[0] == 'i' ? "instruction" : line[0] == 'B' ? "byte allocated" : NULL;
    } else if (!massif_begins(line)) {
        return "expected snapshot=NUMBER";
    }
    return NULL;
}

static int by_count_and_node(const void *one, const void *other)
{
    const struct remainder *a = one, *b = other;
    return ORDER(a->count, b->count) ?: ORDER(a->node, b->node);
}

static int by_node_and_count(const void *one, const void *other)
{
    const struct sighting *a = one, *b = other;
    return ORDER(a->node, b->node) ?: ORDER(a->count, b->count);
}

/* Takes up to `bytes` from the remainder that would hold the node. Returns how many. */
static double claim(struct reader *reader, uint32_t count, uint32_t node, double bytes)
{
    while ((node = reader->branches.items[node].parent) != UINT32_MAX) {
        struct remainder key = {.count = count, .node = node};
        const struct remainder *remainder =
            bsearch(&key, reader->remainders.items, reader->remainders.count, sizeof *remainder,
                    by_count_and_node);
        if (remainder) {
            double *left = &reader->series->rows.items[remainder->row].bytes;
            bytes = fmin(floor(fmin(bytes, remainder->each)), *left);
            *left -= bytes;
            return bytes;
        }
    }
    return 0;
}

static void add_rows(struct series *series, const struct reader *reader,
                     const struct sighting *added, const struct sighting *end)
{
    typeof(series->rows) rows = {0};
    FOR_EACH(count, series->counts) {
        uint32_t first = rows.count;
        for (uint32_t i = 0; i < count->row_count; i++)
            PUSH(rows, series->rows.items[count->first_row + i]);
        for (; added < end && added->count == count - series->counts.items; added++)
            PUSH(rows, (struct row){.stack = reader->branches.items[added->node].stack - 1,
                                    .bytes = added->bytes});
        count->first_row = first;
        count->row_count = rows.count - first;
    }
    free(series->rows.items);
    series->rows = rows;
}

static int by_count(const void *one, const void *other)
{
    return ORDER(((const struct sighting *)one)->count, ((const struct sighting *)other)->count);
}

/*
 * The threshold is a share of the heap, so a peak hides a leak that shows before and after it, and
 * the leak's floor would seem to be zero. Between two sightings a stack is therefore taken to lie
 * on the line that joins them, as far as the snapshot's remainder has those bytes to give.
 */
static void bridge_gaps(struct reader *reader)
{
    enum { MAX_GAP = 64 };
    struct series *series = reader->series;
    const struct count *counts = series->counts.items;
    AUTO_FREE typeof(reader->sightings) added = {0};
    SORT(reader->remainders, by_count_and_node);
    SORT(reader->sightings, by_node_and_count);
    for (uint32_t i = 1; i < reader->sightings.count && reader->remainders.count; i++) {
        struct sighting from = reader->sightings.items[i - 1], to = reader->sightings.items[i];
        if (from.node != to.node || to.count >= series->counts.count ||
            to.count - from.count > MAX_GAP)
            continue;
        for (uint32_t count = from.count + 1; count < to.count; count++) {
            double share = (counts[count].time - counts[from.count].time) /
                           fmax(counts[to.count].time - counts[from.count].time, 1);
            double wanted = from.bytes + (to.bytes - from.bytes) * fmin(fmax(share, 0), 1);
            double bytes = counts[count].is_total ? 0 : claim(reader, count, to.node, wanted);
            if (bytes > 0 && added.count < SERIES_MAX_ROWS)
                PUSH(added, (struct sighting){to.node, count, bytes});
        }
    }
    SORT(added, by_count);
    if (added.count)
        add_rows(series, reader, added.items, added.items + added.count);
}

static void explain(struct series *series, const struct reader *reader)
{
    uint32_t trees = 0;
    double most = 0;
    FOR_EACH(count, series->counts) {
        trees += !count->is_total;
        most = fmax(most, count->bytes);
    }
    if (most <= 0 && reader->most_stack > 0)
        series_note(series, "the heap is empty throughout; only stacks were in use, up to %s",
                    say_bytes(reader->most_stack).text);
    else if (trees < FEW_TREES && series->counts.count >= FEW_TREES)
        series_note(series, "few snapshots have stacks; massif's --detailed-freq=1 gives them all");
    if (series->counts.count)
        LAST(series->counts).ended = true;
    if (!trees)
        series_use_totals(series);
}

bool massif_read(struct series *series, struct input *input, struct error *error)
{
    AUTO_FREE struct reader *reader = xcalloc(1, sizeof *reader);
    reader->series = series;
    reader->input = input;
    bool read = input_read_lines(input, read_line, reader, error);
    input->cut |= reader->in_snapshot || reader->after_rule;
    if (read) {
        bridge_gaps(reader);
        series_spread_totals(series);
        explain(series, reader);
    }
    intern_free(&reader->descriptions);
    intern_free(&reader->node_numbers);
    free(reader->frame_of.items);
    free(reader->branches.items);
    free(reader->remainders.items);
    free(reader->sightings.items);
    return read;
}
