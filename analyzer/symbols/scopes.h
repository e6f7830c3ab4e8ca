/* What DWARF says of an address: its function, the functions inlined there, and their lines. */
#pragma once

#include <elfutils/libdwfl.h>
#include <stdint.h>

/* The strings belong to libdw. What is not known is NULL or 0. */
struct scope {
    const char *name; /* mangled, if it has such a name */
    const char *file;
    const char *folder; /* what a relative `file` is relative to */
    uint32_t line;
};

struct scopes;

/* NULL, which is valid and knows nothing, if the module has no DWARF. */
struct scopes *scopes_new(Dwfl_Module *module);
void scopes_free(struct scopes *scopes);

/* Fills `chain`, innermost first, and returns its length. */
size_t scopes_at(struct scopes *scopes, uint64_t address, struct scope *chain, size_t room);
