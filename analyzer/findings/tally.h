/* Turns the members and groups of all processes into the analysis's lists of sites. */
#pragma once

#include "findings/survey.h"

/* Workers that run one program share their sites. */
struct tally {
    site_list *sites;
    bool brief; /* as in a selection */
    struct intern numbers;
    ARRAY(struct tally_span) spans;
    ARRAY(const struct process *) last_process; /* to add to each site */
};

/* Adds one process's part of a site. `history` is the sum of its members. */
void tally_add(struct tally *tally, const struct subject *subject, const struct history *history,
               const struct group *group);

/* Adds every member that no finding has claimed. */
void tally_others(struct tally *tally, const struct places *places, const struct subject *subject,
                  const struct selection *selection);

/* Completes and sorts the sites, and releases the tally. */
void tally_finish(struct tally *tally, const struct places *places);

/* Puts whole sites, and the shares of each, in order. */
void sites_sort(site_list *sites, const struct places *places);
