/* What GHC's two kinds of heap profile share. */
#pragma once

#include "formats/series.h"

/* A cost centre in words: main.\.g is "g, in a lambda in main". The text is the profile's. */
const char *ghc_explain(struct profile *profile, const char *label);

/* Closes the open sample, or drops it if it is empty, as GHC's first and last are. */
void ghc_close_sample(struct series *series);

/* The last census may have been made at exit, when all that the program held had been let go. */
void ghc_find_exit(struct series *series);
