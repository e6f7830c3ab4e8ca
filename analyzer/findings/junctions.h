/* The functions that growing stacks pass through, any of which may be their common cause. */
#pragma once

#include "findings/survey.h"

/* The way of some of a cluster's members through a function, at or outside their site. */
struct passage {
    uint32_t member; /* one of them, within the subject */
    uint32_t place, callee;
    bool is_site;
    double bytes; /* their weight */
};

struct junction {
    ARRAY(struct passage) passages;
    double blocks, growing_blocks; /* allocated beneath the function */
    uint32_t function;
    uint32_t members, height; /* those that grow, and the sum of their frames above their sites */
    uint32_t last_member;     /* plus one */
    uint32_t last_cluster, alike; /* how many of the last passages to try, all of that cluster */
    bool is_api;                  /* every growing member enters its module here */
};

typedef ARRAY(struct junction) junction_list;

/*
 * Deepest first. `clusters` holds every member that member_is_clustered, each in one list. The
 * caller frees each junction's passages, and the list.
 */
junction_list junctions_find(const struct places *places, const struct subject *subject,
                             const member_list *clusters, uint32_t cluster_count);

static inline double member_weight(const struct member *member)
{
    return verdict_is_finding(member->trend->verdict) ? member->outline->kept.bytes
                                                      : member->outline->recent.bytes;
}

static inline bool member_is_clustered(const struct places *places, const struct member *member)
{
    return member_grows(member) && !member_is_arena(places, member);
}
