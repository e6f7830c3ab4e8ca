/* The frames and the names of a Haskell process's code. */
#pragma once

#include "supervisor/ghc/image.h"
#include "supervisor/runtimes.h"
#include "symbols/heap_words.h"

struct names {
    struct runtime_host host;
    struct image *image;
};

uint32_t names_label(const struct names *names, enum sort label);
uint32_t names_code(const struct names *names, uint64_t code);
uint32_t names_constructor(const struct names *names, uint64_t code);

/* A frame that is no code, and only says this. Its module and its number identify it. */
uint32_t names_made_up(const struct names *names, const char *module, uint64_t number,
                       const char *text);

/* Its outermost symbol, with the module and the offset for a function that has no name. */
struct symbol names_symbol(const struct names *names, uint32_t frame);

/* An image's `is_own`. The context is a struct names. */
bool names_is_own(void *context, uint64_t code);
