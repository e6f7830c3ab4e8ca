/* One scan as text: what is lost at each large site, what holds the rest, and the whole heap. */
#pragma once

#include "profile/profile.h"

void why_write(FILE *out, const struct profile *profile, const struct process *process,
               const struct scan *scan);
