/* Sets one process's measured candidates against its ledger. */
#pragma once

#include "causes/survey.h"
#include "findings/ledger.h"

/* A leak must be net growth. This is what stands against a candidate's gain. */
enum offset {
    OFFSET_NONE,
    OFFSET_OLDER_BLOCKS, /* they are freed as fast */
    OFFSET_FLAT_TOTAL,   /* after an attach, which may miss frees: the total does not follow */
    OFFSET_UNSEEN_FREES, /* its blocks outgrow all the memory that the process has */
    OFFSET_FINALIZERS,   /* that wait for a collection could free as many */
    OFFSET_OVERDUE_FINALIZERS, /* likewise, but it is much, and needs a major collection */
};

/* Why a part of the total's rise is put down to a candidate. */
enum claim {
    CLAIM_NONE,
    CLAIM_PART,     /* it is a part of the ledger that no code allocates, and rose */
    CLAIM_SHARED,   /* likewise, and it is shared memory that other processes fill */
    CLAIM_RISE,     /* its floor rose too */
    CLAIM_FILLS,    /* it has the only block large enough to be filling at that rate */
    CLAIM_MAY_FILL, /* likewise, but the block is old and the rise is small */
    CLAIM_SURGE,    /* it took much of the surge in which the process was killed */
};

/* All that a decision rests on. */
struct measured {
    stack_list stacks; /* the candidate's own; none for a part of the ledger */
    uint32_t place;
    enum kind kind;
    struct evidence evidence;
    enum offset offset;
    enum claim claim;
    struct growth claimed;
    double garbage;                /* bytes of it that a collector may not have come for yet */
    const struct alloc_stack *pin; /* of free space: the stack whose blocks probably pin it */
};

typedef ARRAY(struct measured) measured_list;

/*
 * Sets the offsets and the claims, and if `with_parts` adds the ledger's parts that have a claim.
 * The growing candidates come first, fastest first. Returns whether the total is level at the end,
 * but for what the candidates account for.
 */
bool reconcile(const struct survey *survey, const struct memory_ledger *ledger, bool with_parts,
               measured_list *all);

/* Its first step, which takes only the growing candidates. */
void offsets_set(const struct survey *survey, const struct memory_ledger *ledger,
                 const measured_list *growing);
void turnover_find(const struct survey *survey, const measured_list *growing);
