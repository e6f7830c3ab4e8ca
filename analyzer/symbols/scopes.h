/* What DWARF says of an address: its function, the functions inlined there, and their lines. */
#pragma once

#include <elfutils/libdw.h>
#include <stdint.h>

/* The strings belong to libdw. What is not known is NULL or 0. */
struct scope {
    const char *name; /* mangled, if it has such a name */
    const char *file;
    const char *folder; /* what a relative `file` is relative to */
    uint32_t line;
};

struct scopes;

/* `shift` leads from an address in the module to one in the DWARF. NULL scopes know nothing. */
struct scopes *scopes_new(Dwarf *dwarf, uint64_t shift);
void scopes_free(struct scopes *scopes);

/* Fills `chain`, innermost first, and returns its length. */
size_t scopes_at(struct scopes *scopes, uint64_t address, struct scope *chain, size_t room);
