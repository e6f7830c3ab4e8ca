/* Names one held chain from its modules' files, as far as its types are known. */
#pragma once

#include "scan/names/clues.h"
#include "scan/names/labels.h"

/* What is kept while one scan is being named. */
struct drafter {
    const struct namer *namer;
    const struct clues *clues;
    uint32_t *modules;          /* the profile's, by object; 0 until one is needed */
    struct class_name *classes; /* by vtable */
    struct intern words;        /* roots on stacks */
    ARRAY(uint32_t) owners;     /* by number in `words`: the frame to which it belongs */
};

void drafter_init(struct drafter *drafter, const struct namer *namer, const struct clues *clues);
void drafter_release(struct drafter *drafter);

/* Of the hop at this position in the clues. */
struct class_name drafter_class(const struct drafter *drafter, uint32_t hop);

struct draft {
    struct holder_path path;
    bool is_unfinished;
    uint32_t followed; /* if so, the first hop of which nothing is known */
    /* Without a type, the first step is only a symbol or a module, and the root is within that. */
    bool needs_offset, is_module;
    uint64_t offset, symbol_size;
    uint64_t place; /* its address; or, for a thread-local, what all threads have in common */
    /* For the vote on what follows. */
    uint32_t pool;
    bool has_class;
};

struct draft drafter_name(struct drafter *drafter, const struct fate_clue *clue);
