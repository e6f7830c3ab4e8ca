/* What DWARF says of an address: its function, the functions inlined there, and their lines. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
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

Dwarf *scopes_dwarf(const struct scopes *scopes);
uint64_t scopes_shift(const struct scopes *scopes);

/* The function whose code it is, whatever has been inlined there. */
bool scopes_function_at(struct scopes *scopes, uint64_t address, Dwarf_Die *function);

/* Fills `chain`, innermost first, and returns its length. */
size_t scopes_at(struct scopes *scopes, uint64_t address, struct scope *chain, size_t room);
