/*
 * As the program starts, each module puts its table on a list, whose head is a private variable of
 * the runtime's. It is found by what it leads to. The layouts are those of rts/IPE.h.
 */
#include "supervisor/ghc/provenance.h"

#include "symbols/haskell.h"

enum { MOST_MODULES = 1 << 16, MOST_ENTRIES = 1 << 23 };

/* One module's table, in whichever layout. */
struct table {
    uint64_t next, count, strings;
    uint64_t codes,
        code_step; /* the address of the first entry's code, and the bytes to the next */
    uint64_t texts, text_step; /* likewise for its label */
    uint64_t package, module;  /* addresses of texts that all its entries share, or 0 */
};

struct entry {
    uint64_t code;
    uint32_t table, number;
};

struct provenance {
    struct image *image;
    ARRAY(struct table) tables;
    ARRAY(struct entry) entries; /* by code */
};

static bool read_table(struct image *image, uint64_t address, struct table *table)
{
    enum { INLINE_BYTES = 40, INLINE_LABEL = 20, APART_BYTES = 24, APART_LABEL = 12 };
    union {
        struct {
            uint64_t next, strings, count;
        } inlined;
        struct {
            uint64_t next, compressed, count, codes, entries, entry_bytes, strings, string_bytes;
            uint32_t package, module;
        } apart;
    } node;
    if (address % 8 || !image_span(image, address) ||
        !mirror_read(&image->pid, address, &node, sizeof node))
        return false;
    uint64_t first = address + sizeof node.inlined, code;
    if (image->release->provenance == GHC_PROVENANCE_INLINE)
        *table =
            (struct table){node.inlined.next, node.inlined.count,   node.inlined.strings, first,
                           INLINE_BYTES,      first + INLINE_LABEL, INLINE_BYTES};
    else if (!node.apart.compressed && node.apart.entry_bytes == node.apart.count * APART_BYTES)
        *table = (struct table){node.apart.next,
                                node.apart.count,
                                node.apart.strings,
                                node.apart.codes,
                                sizeof code,
                                node.apart.entries + APART_LABEL,
                                APART_BYTES,
                                node.apart.strings + node.apart.package,
                                node.apart.strings + node.apart.module};
    else
        return false;
    return table->count && table->count < MOST_ENTRIES && image_span(image, table->strings) &&
           mirror_read(&image->pid, table->codes, &code, sizeof code) && image_shape(image, code);
}

static void add_table(struct provenance *provenance, const struct table *table)
{
    AUTO_FREE char *codes = xmalloc(table->count * table->code_step);
    if (!mirror_read(&provenance->image->pid, table->codes, codes, table->count * table->code_step))
        return;
    for (uint32_t i = 0; i < table->count; i++) {
        struct entry entry = {0, provenance->tables.count, i};
        memcpy(&entry.code, codes + i * table->code_step, sizeof entry.code);
        PUSH(provenance->entries, entry);
    }
    PUSH(provenance->tables, *table);
}

static int by_code(const void *one, const void *other)
{
    return ORDER(((const struct entry *)one)->code, ((const struct entry *)other)->code);
}

struct provenance *provenance_new(struct image *image)
{
    AUTO_FREE address_list variables =
        image->release->provenance ? image_variables(image) : (address_list){0};
    struct table table;
    FOR_EACH(head, variables) {
        if (!read_table(image, *head, &table))
            continue;
        struct provenance *provenance = xcalloc(1, sizeof *provenance);
        provenance->image = image;
        uint32_t count = 0;
        do
            add_table(provenance, &table);
        while (++count < MOST_MODULES && provenance->entries.count < MOST_ENTRIES &&
               read_table(image, table.next, &table));
        SORT(provenance->entries, by_code);
        return provenance;
    }
    return NULL;
}

void provenance_free(struct provenance *provenance)
{
    if (!provenance)
        return;
    free(provenance->tables.items);
    free(provenance->entries.items);
    free(provenance);
}

static struct symbol symbol_of(const struct provenance *provenance, struct profile *profile,
                               const struct entry *entry)
{
    struct image *image = provenance->image;
    const struct table *table = &provenance->tables.items[entry->table];
    uint32_t offsets[4]; /* its label, its module unless that is shared, its file and its span */
    uint32_t count = COUNT_OF(offsets) - (table->module != 0);
    if (!mirror_read(&image->pid, table->texts + entry->number * table->text_step, offsets,
                     count * sizeof *offsets))
        return (struct symbol){0};
    AUTO_FREE char *label = image_text(image, table->strings + offsets[0]);
    AUTO_FREE char *module = image_text(image, table->module ?: table->strings + offsets[1]);
    AUTO_FREE char *package = table->package ? image_text(image, table->package) : xstrdup("main");
    AUTO_FREE char *file = image_text(image, table->strings + offsets[count - 2]);
    AUTO_FREE char *span = image_text(image, table->strings + offsets[count - 1]);
    if (!*label || !*module || !*file)
        return (struct symbol){0};
    AUTO_FREE char *stored = xasprintf("%s:%s.%s", package, module, label);
    AUTO_FREE char *name = haskell_name_stored(stored);
    /* A span is 8:9-31, or (7,34)-(10,47). */
    return (struct symbol){profile_text(profile, name), profile_text(profile, file),
                           (uint32_t)strtoul(span + (*span == '('), NULL, 10)};
}

struct symbol provenance_of(const struct provenance *provenance, struct profile *profile,
                            uint64_t code)
{
    enum { MOST_STEPS_BACK = 32 };
    const struct entry *entries = provenance ? provenance->entries.items : NULL;
    uint32_t count = provenance ? provenance->entries.count : 0, after = 0;
    for (uint32_t end = count; after < end;) {
        uint32_t middle = after + (end - after) / 2;
        if (entries[middle].code > code)
            end = middle;
        else
            after = middle + 1;
    }
    /* Between two modules may lie any other code. */
    if (!after || (entries[after - 1].code != code &&
                   (after == count || entries[after].table != entries[after - 1].table)))
        return (struct symbol){0};
    /* A return point that has no place of its own lies within the procedure that begins before it.
     */
    for (uint32_t at = after; at-- && after - at < MOST_STEPS_BACK;) {
        struct symbol symbol = symbol_of(provenance, profile, &entries[at]);
        const struct shape *shape = image_shape(provenance->image, entries[at].code);
        if (symbol.function || !shape || shape->info.type < GHC_RET_SMALL ||
            shape->info.type > GHC_RET_BIG)
            return symbol;
    }
    return (struct symbol){0};
}
