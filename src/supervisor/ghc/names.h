/* The frames and the names of a Haskell process's code. */
#pragma once

#include "supervisor/ghc/provenance.h"
#include "supervisor/runtimes.h"
#include "symbols/heap_words.h"

struct names {
    struct runtime_host host;
    struct image *image;
    struct provenance *provenance; /* may be NULL */
};

uint32_t names_label(const struct names *names, enum sort label);
uint32_t names_code(const struct names *names, uint64_t code);
uint32_t names_constructor(const struct names *names, uint64_t code);

/* A frame that is no code, and only says this. Its module and its number identify it. */
uint32_t names_made_up(const struct names *names, const char *module, uint64_t number,
                       const char *text);

/* Its outermost symbol, with the module and the offset for a function that has no name. */
struct symbol names_symbol(const struct names *names, uint32_t frame);

/* Gives the process's frames that have no name yet those of its provenance, which are exact. */
void names_add_provenance(const struct names *names);

/* A thread's label is data, and may not be recorded, unless the program's file has it as a literal.
 */
bool names_is_literal(const struct names *names, const char *text);

/* An image's `is_own`. The context is a struct names. */
bool names_is_own(void *context, uint64_t code);
