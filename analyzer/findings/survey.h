/* The working state of one analysis, shared by its stages. */
#pragma once

#include "findings/analysis.h"

/* A selected track. It fits a cache line, since every stage passes over all of them. */
struct member {
    const struct track *track;
    const struct path *path;       /* NULL if no site was needed */
    const struct trend *trend;     /* on its own; see member_set_trend */
    const struct outline *outline; /* most members share one that is all zero */
    struct traffic traffic;
    uint32_t site;    /* a place, or NO_PLACE */
    uint8_t position; /* of its site in its path */
    bool keeps : 1;   /* its blocks, as a leak would */
    bool thin : 1;    /* it keeps them, but has too few to be a finding */
    bool accused : 1; /* of the rise in resident memory */
    bool claimed : 1; /* by a finding */
    bool ageless : 1; /* the track's, as are the kind and the depth */
    uint16_t kind : 3, depth : 9;
};

_Static_assert(PATH_MAX_PLACES < 1 << 8 && KIND_COUNT <= 1 << 3 && PROFILE_MAX_DEPTH < 1 << 9,
               "a member's fields are wide enough");

/* Gives it a copy to own. With NULL, or no growth, it shares one that says nothing. */
void member_set_trend(struct member *member, const struct trend *trend);

PREFETCHER member_prefetch(const struct member *member)
{
    __builtin_prefetch(member);
    __builtin_prefetch((const char *)(member + 1) - 1);
}

/* Each step towards a history needs the one before, so a loop takes them for three members. */
PREFETCHER members_prefetch(struct member *const *members, size_t count, size_t at)
{
    if (at + 3 * PREFETCH_AHEAD < count)
        member_prefetch(members[at + 3 * PREFETCH_AHEAD]);
    if (at + 2 * PREFETCH_AHEAD < count)
        track_prefetch(members[at + 2 * PREFETCH_AHEAD]->track);
    if (at + PREFETCH_AHEAD < count)
        track_prefetch_history(members[at + PREFETCH_AHEAD]->track);
}

static inline bool member_grows(const struct member *member)
{
    return member->thin || verdict_is_finding(member->trend->verdict);
}

/* Whether it is a mapping made by a runtime or library, which hands it out in pieces of its own. */
static inline bool member_is_arena(const struct places *places, const struct member *member)
{
    return member->kind == KIND_MMAP && member->site != NO_PLACE &&
           (places->gists.items[member->site].roles & ROLE_SYSTEM);
}

/* Growth of this many times the least that counts is too large to be a runtime's creep. */
enum { LARGE_MULTIPLE = 32 };

/* The findings may explain this much of a rise in resident memory, and leave room for another
 * cause. */
#define MOST_EXPLAINED 0.25

/* A selected process. */
struct subject {
    const struct process *process;
    struct timeline timeline;
    bool *threads; /* NULL for all */
    bool judged;
    struct trend resident; /* of its resident memory */
    bool beyond_arenas;    /* that is of just the part outside the allocator's arenas */
    /* These three are as in a balance. */
    double resident_rate, late_rise;
    struct filling filling;
    struct growth swell;     /* its steady rise, if that is enough to need a cause */
    double least_bytes;      /* of growth that matters in its window */
    double least_late_bytes; /* and in the shortest trailing one */
    double kept_bytes;       /* from malloc, at its end but for its teardown */
    double peak_reach; /* how far from its live bytes at the peak to its high a stack is taken */
    struct member *members;
    uint32_t member_count;
};

typedef ARRAY(struct member *) member_list;

/* The members that have one cause. */
struct group {
    member_list members;
    uint32_t place;
    struct trend trend;
    bool replaces;
    bool unborne; /* it is only taken to replace, because resident memory does not bear it out */
};

typedef ARRAY(struct group) group_list;

/* Sets each member's path, and its site: the innermost frame that is the user's and explains its
 * fate. */
void sites_assign(const struct places *places, struct paths *paths, struct member *members,
                  uint32_t count);

/* The findings of one process. The caller frees each group's members, and the list. */
group_list groups_find(const struct places *places, const struct subject *subject);

/* Adds to each group the tables and chunks that hold its objects. */
void groups_add_holders(const struct places *places, const struct subject *subject,
                        group_list *groups);

/* Adds the findings among the members that groups_find leaves out: a runtime's arenas. */
void groups_add_arenas(const struct places *places, const struct subject *subject,
                       group_list *groups);

/* Judges the subject's resident memory. */
void witness_hear(struct subject *subject);
/* Marks the members of the site that explains its rise, if one does and the findings do not. */
void witness_accuse(const struct places *places, struct subject *subject);
/* Adds those members as a group, unless the other groups explain the rise. */
void groups_add_accused(const struct subject *subject, group_list *groups);

/* Marks the groups that grow only by taking the place of older blocks. */
void groups_offset(const struct subject *subject, group_list *groups);

/* Clears the history, and sums these members into it. */
void members_sum(struct history *history, const struct subject *subject,
                 const member_list *members);

/* Bytes a minute by which the floor moved of a sum of the meters, each times its factor. */
double meters_drift(const struct subject *subject, const double factors[METER_COUNT]);

struct balance balance_of(const struct subject *subject, double established_rate);

/* From its findings and balances, and whether it is conclusive. */
enum outcome outcome_of(const struct analysis *analysis);
