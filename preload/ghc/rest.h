/*
 * With a hook set, GHC reads CPU clocks three times in each collection. That is 2% of a program
 * which collects ten thousand times a second. So while minor collections come fast the hook is
 * taken out, and put back when a major one is due.
 */
#pragma once

#include "identify.h"

/* Call from the hook, unless the program has one of its own. `oldest` is that generation. */
void rest_consider(const struct ghc_generation *oldest, bool was_major);
