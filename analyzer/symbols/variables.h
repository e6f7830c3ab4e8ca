/* A module's variables: global and thread-local ones by address, and local ones by frame. */
#pragma once

#include <elfutils/libdwfl.h>

#include "symbols/ranges.h"
#include "symbols/scopes.h"
#include "symbols/types.h"

/* The texts belong to libdw, and may be mangled. What is not known is NULL or 0. */
struct variable {
    const char *name, *file;
    const char *function; /* of a local variable */
    uint32_t line;
    uint64_t offset; /* within the variable, of what was asked about */
    uint64_t size;   /* of a symbol */
    const struct type *type;
};

struct variables;

/* `scopes` may be NULL. DWARF is indexed when it is first needed. */
struct variables *variables_new(Dwfl_Module *module, struct scopes *scopes);
void variables_free(struct variables *variables);

struct types *variables_types(struct variables *variables);

/* A thread-local variable's address is its offset in the module's block of them. */
enum storage { STORAGE_GLOBAL, STORAGE_THREAD, STORAGE_COUNT };

/* From the symbol table alone. */
struct variable variables_symbol_at(const struct variables *variables, enum storage storage,
                                    uint64_t address);

/* From DWARF, or else from the symbol table. */
struct variable variables_at(struct variables *variables, enum storage storage, uint64_t address);

enum { ACTIVATION_REGISTERS = 32 };

/* One frame of a stopped thread. */
struct activation {
    uint64_t code; /* an address in the module, within the instruction that it is at */
    uint64_t top;  /* the canonical frame address, or 0 */
    uint32_t known;
    uint64_t registers[ACTIVATION_REGISTERS]; /* by DWARF's numbers; `known` has a bit for each */
};

/* The frame's variable that covers the address, or that is in a register and points into the block.
 */
struct variable variables_in_frame(struct variables *variables, const struct activation *frame,
                                   uint64_t address, struct range block);
