/* Names one held chain from its modules' files, as far as its types are known. */
#pragma once

#include "scan/names/inputs.h"
#include "scan/names/labels.h"

/* What is kept while one scan is being named. */
struct chain_namer {
    const struct namer *namer;
    const struct naming_inputs *inputs;
    uint32_t *modules;          /* the profile's, by object; 0 until one is needed */
    struct class_name *classes; /* by vtable */
    struct role_cache *roles;
    struct intern words;    /* roots on stacks */
    ARRAY(uint32_t) owners; /* by number in `words`: the frame to which it belongs */
};

void chains_init(struct chain_namer *chains, const struct namer *namer,
                 const struct naming_inputs *inputs);
void chains_release(struct chain_namer *chains);

/* Of the hop at this position in the inputs. */
struct class_name chains_class(const struct chain_namer *chains, uint32_t hop);

/* A path as far as one chain's types give it. names.c adds what all chains agree on. */
struct partial_path {
    struct holder_path path;
    bool is_unfinished;
    uint32_t followed; /* if so, the first hop of which nothing is known */
    /* Without a type, the first step is only a symbol or a module, and the root is within that. */
    bool needs_offset, is_module;
    uint64_t offset, symbol_size;
    uint64_t place; /* its address; or, for a thread-local, what all threads have in common */
    /* For names.c, in which the chains of one group vote on the steps that follow. */
    uint32_t group;
    bool has_class;
};

struct partial_path chains_name(struct chain_namer *chains, const struct fate_input *input);
