/* For --explain: what was measured of a site, and the reason for its verdict. */
#pragma once

#include "findings/analysis.h"

void explain_site(FILE *out, const struct analysis *analysis, const struct site *site);
