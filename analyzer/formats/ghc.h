/* What GHC's two kinds of heap profile share. */
#pragma once

#include "formats/series.h"

/*
 * A cost centre's label in words: main.\.g is "g, in a lambda in main". The text is the profile's.
 */
const char *ghc_explain(struct profile *profile, const char *label);

/* Closes the open sample. One that is empty is dropped: GHC writes such at the start and the end.
 */
void ghc_close_sample(struct series *series);

/* The last census may have been made at exit, when all that the program held had been let go. */
void ghc_find_exit(struct series *series);
