/* Turns the decided candidates of all processes into the analysis's sites, with their figures. */
#pragma once

#include "findings/analysis.h"

/* A list of sites as it is built. Workers that run one program share their sites. */
struct tally {
    site_list *sites;
    struct intern numbers;
    ARRAY(struct tally_sums) sums;
};

/* The heap's peak as one process has it. Stacks reach their highs at different moments. */
struct peak_share {
    uint32_t epoch;
    double reach; /* how far a stack is taken from its live bytes then towards its high */
};

struct peak_share peak_share_of(const struct survey *survey, uint32_t epoch);

/* Adds one process's part of a site. */
void tally_add(struct tally *tally, const struct balance *balance, struct peak_share peak,
               const struct measured *measured, const struct reason *reason);

/* Completes and sorts the sites, and releases the tally. */
void tally_finish(struct tally *tally);

/* Puts whole sites, and the shares of each, in order. */
void sites_sort(site_list *sites);
