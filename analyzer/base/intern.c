#include "base/intern.h"

enum { FIRST_PAGE_BYTES = 256, MOST_PAGE_BYTES = 64 << 10 };

struct intern_key {
    uint32_t size;
    char bytes[]; /* and a NUL */
};

struct wanted {
    const struct intern *table;
    const void *bytes;
    size_t size;
};

static bool matches(const void *context, uint32_t number)
{
    const struct wanted *wanted = context;
    const struct intern_key *key = wanted->table->keys.items[number];
    return key->size == wanted->size && !memcmp(key->bytes, wanted->bytes, key->size);
}

/* Keys share pages, which never move. */
static struct intern_key *allocate(struct intern *table, size_t size)
{
    size_t needed = (sizeof(struct intern_key) + size + sizeof(uint32_t)) & -sizeof(uint32_t);
    if (needed > table->spare_bytes) {
        size_t usual =
            table->pages.count < 8 ? FIRST_PAGE_BYTES << table->pages.count : MOST_PAGE_BYTES;
        table->spare_bytes = needed > usual ? needed : usual;
        PUSH(table->pages, xcalloc(table->spare_bytes, 1));
    }
    table->spare_bytes -= needed;
    return (struct intern_key *)(LAST(table->pages) + table->spare_bytes);
}

uint32_t intern_number(struct intern *table, const void *key, size_t size)
{
    uint32_t number = index_enter(&table->index, index_hash(key, size, 0), matches,
                                  &(struct wanted){table, key, size});
    if (number == table->count) {
        struct intern_key *copy = allocate(table, size);
        copy->size = (uint32_t)size;
        memcpy(copy->bytes, key, size);
        PUSH(table->keys, copy);
        table->count++;
        table->bytes += size;
    }
    return number;
}

const char *intern_text(struct intern *table, const char *text, size_t length)
{
    if (!text)
        return NULL;
    uint32_t number = intern_number(table, text, length);
    return table->keys.items[number]->bytes;
}

void intern_free(struct intern *table)
{
    FOR_EACH(page, table->pages)
        free(*page);
    free(table->pages.items);
    free(table->keys.items);
    index_free(&table->index);
    *table = (struct intern){0};
}
