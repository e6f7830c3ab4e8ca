/* Sets the findings of one run against those of another, matching sites by name. */
#pragma once

#include "findings/analysis.h"

enum change { CHANGE_NEW, CHANGE_FASTER, CHANGE_SAME, CHANGE_SLOWER, CHANGE_GONE };

struct pairing {
    const struct site *before, *after; /* NULL where the site is no finding */
    enum change change;
    double difference; /* bytes a minute */
};

typedef ARRAY(struct pairing) pairing_list;

/* Ordered by difference, the largest rise first. The caller frees the list. */
pairing_list compare_findings(const struct analysis *before, const struct analysis *after);
