/* Enters a process's Haskell heap into the profile, counted by constructor, function and thunk. */
#pragma once

#include "supervisor/runtimes.h"

extern const struct runtime ghc_runtime;
