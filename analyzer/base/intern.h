/* Numbers distinct byte strings from 0, in the order in which they first appear. */
#pragma once

#include "base/index.h"

/* All zero is an empty table. */
struct intern {
    uint32_t count;
    uint64_t bytes; /* of all keys */
    struct index index;
    ARRAY(struct intern_key *) keys;
    ARRAY(char *) pages;
    size_t spare_bytes; /* at the start of the last page */
};

/* A key is new if its number equals the table's count before the call. Zero any padding in it. */
uint32_t intern_number(struct intern *table, const void *key, size_t size);

/* A copy that lasts as long as the table, and is the same pointer for equal text. NULL stays NULL.
 */
const char *intern_text(struct intern *table, const char *text, size_t length);

void intern_free(struct intern *table);

#define AUTO_INTERN __attribute__((cleanup(intern_free)))
