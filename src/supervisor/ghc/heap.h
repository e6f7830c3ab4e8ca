/* Enters a process's Haskell heap into the profile, counted by closure and retainer. */
#pragma once

#include "supervisor/runtimes.h"

extern const struct runtime ghc_runtime;
