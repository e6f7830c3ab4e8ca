/* What the page's script is given. The JSDoc types in the .js files describe the keys. */
#pragma once

#include "views/calltree.h"
#include "views/page/packing.h"

struct material {
    const struct analysis *analysis;
    const struct view_options *options;
    const struct stack_set *stacks;
    struct calltree *tree; /* of them; it stays open from one try at fitting the page to the next */
    uint32_t cards;        /* no more findings than this are shown in detail */
};

/* Counts from 1. It is 0 for a site that is no finding, and for NULL. */
static inline uint32_t data_finding_number(const struct analysis *analysis, const struct site *site)
{
    return site && site >= analysis->findings.items &&
                   site < analysis->findings.items + analysis->findings.count
               ? (uint32_t)(site - analysis->findings.items) + 1
               : 0;
}

/* For the first screen: the verdict, the timelines, and in detail the first `most` findings. */
json_t *data_summary(const struct material *material, uint32_t most);

/* The `most` sites that rank highest by any figure. */
json_t *data_sites(const struct material *material, uint32_t most);

/* The `most` heaviest stacks. Others are cut short, and their weight stays with their callers. */
json_t *data_stacks(const struct material *material, uint32_t most);
