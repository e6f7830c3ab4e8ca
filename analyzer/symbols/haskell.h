/* The names that GHC gives to code: [package_]Module_name_info, each part Z-encoded. */
#pragma once

#include "base/base.h"

/* What a name ends in if it is only that of the next symbol. */
#define HASKELL_INFERRED " (inferred)"

/*
 * "package:Module.name", from DWARF's name for some code, which may be NULL, and a symbol. That is
 * its own, or else the next: GHC lays local code out before its owner, so the next symbol is nearly
 * always in the right module, and often the right function. NULL if it is not GHC's. The caller
 * frees it.
 */
char *haskell_name_code(const char *described, const char *symbol, bool is_own);

/* The same from a name that the program stores, as a constructor's is:
 * "package-1.0-hash:Module.Name". */
char *haskell_name_stored(const char *stored);

/* Whether such a name is from one of the libraries whose types and functions every program uses. */
bool haskell_is_library(const char *name);
