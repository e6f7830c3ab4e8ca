/* A leak must be net growth. This finds what stands against each candidate's gain. */
#pragma once

#include "causes/survey.h"
#include "findings/ledger.h"

enum offset {
    OFFSET_NONE,
    OFFSET_OLDER_BLOCKS, /* they are freed as fast */
    OFFSET_FLAT_TOTAL,   /* after an attach, which may miss frees: the total does not follow */
    OFFSET_UNSEEN_FREES, /* its blocks outgrow all the memory that the process has */
    OFFSET_FINALIZERS,   /* that wait for a collection could free as many */
    OFFSET_OVERDUE_FINALIZERS, /* likewise, but it is much, and needs a major collection */
};

/* One for each of the growing candidates, which come fastest first. The caller frees them. */
enum offset *offsets_of(const struct survey *survey, const struct memory_ledger *ledger,
                        const candidate_list *groups);
