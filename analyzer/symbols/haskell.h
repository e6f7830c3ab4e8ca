/* The names that GHC gives to code: [package_]Module_name_info, each part Z-encoded. */
#pragma once

#include "profile/profile.h"

/*
 * "package:Module.name", from DWARF's name for some code, which may be NULL, and a symbol. That is
 * its own, or else the next: GHC lays local code out before its owner, so the next symbol is nearly
 * always in the right module, and often the right function. NULL if it is not GHC's. The caller
 * frees it.
 */
char *haskell_name_code(const char *described, const char *symbol, bool is_own);

/* Whether such a name is from one of the libraries whose types and functions every program uses. */
bool haskell_is_library(const char *name);

/*
 * The outermost frame of a track of the Haskell heap is no code, but a label that says what sort of
 * closures it counts. Its module has this path, and its offset, which recordings store, is the
 * label.
 */
#define HASKELL_MODULE "[haskell]"

enum haskell_label {
    HASKELL_NO_LABEL,
    HASKELL_CONSTRUCTOR,
    HASKELL_FUNCTION,
    HASKELL_THUNK,
    HASKELL_PARTIAL,
    HASKELL_PINNED,
    HASKELL_BYTES,
    HASKELL_ARRAY,
    HASKELL_VARIABLE,
    HASKELL_THREAD,
    HASKELL_WEAK,
    HASKELL_COMPACT,
    HASKELL_OTHER,
    HASKELL_SPARE, /* no closures, but what the runtime holds free; a pool */
    HASKELL_DEAD_WEAK,
    HASKELL_LABELS,
};

const char *haskell_label_text(enum haskell_label label);
enum haskell_label haskell_label_of(const struct profile *profile, const struct track *track);
