/* Follows a chain through the types that DWARF gives, from the variable at its root. */
#pragma once

#include "scan/names/labels.h"
#include "symbols/types.h"

/* A block of a chain. */
struct link {
    uint64_t size, entry, exit; /* the last two are offsets; the last block has no exit */
    bool after_gap;
    struct class_name class;
};

struct typed_path {
    uint32_t count;
    struct typed_step {
        enum step_kind kind;
        struct label name;
    } steps[HOLDER_MAX_STEPS];
    bool is_whole;     /* it ends in a collection, or at the chain's last block */
    uint32_t followed; /* otherwise, the first link of which nothing is known */
};

/* The path must hold the root's step, to which members are added. */
void typed_follow(struct types *types, const struct type *root, uint64_t offset,
                  const struct link *links, uint32_t count, struct typed_path *path);
