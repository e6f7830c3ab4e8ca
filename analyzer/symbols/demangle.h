/* Turns a linker's name into the one in the source. */
#pragma once

#include <stdbool.h>

/* Whether it is a C++ or Rust name. */
bool demangle_applies(const char *name);

/* Without parameters, symbol versions or the suffixes of clones. The caller frees it. */
char *demangle(const char *name);
