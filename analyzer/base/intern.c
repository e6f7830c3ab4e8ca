#include "base/intern.h"

struct intern_entry {
    UT_hash_handle hh;
    uint32_t number;
    char key[];
};

static struct intern_entry *enter(struct intern *table, const void *key, size_t size)
{
    struct intern_entry *entry;
    HASH_FIND(hh, table->entries, key, size, entry);
    if (!entry) {
        entry = xcalloc(1, sizeof *entry + size + 1);
        memcpy(entry->key, key, size);
        entry->number = table->count++;
        HASH_ADD(hh, table->entries, key, size, entry);
    }
    return entry;
}

uint32_t intern_number(struct intern *table, const void *key, size_t size)
{
    return enter(table, key, size)->number;
}

const char *intern_text(struct intern *table, const char *text, size_t length)
{
    return text ? enter(table, text, length)->key : NULL;
}

void intern_free(struct intern *table)
{
    struct intern_entry *entry = table->entries;
    HASH_CLEAR(hh, table->entries);
    while (entry) {
        struct intern_entry *next = entry->hh.next;
        free(entry);
        entry = next;
    }
    table->count = 0;
}
