/*
 * Recognises GHC's runtime, and has it call the tracker after each collection. Only two words of
 * the runtime are ever written: that hook, and with --force-gc the old generation's limit.
 */
#pragma once

#include "../runtimes.h"
#include "identify.h"

struct ghc_runtime {
    struct ghc_identity is;
    _Atomic uintptr_t heap_end;   /* of all that it has ever committed */
    _Atomic uint64_t collections; /* goes up at least once in each */
};

/* All zero until the runtime reserves its heap. */
extern HIDDEN struct ghc_runtime ghc_runtime;

extern HIDDEN const struct runtime ghc_row;

/* Lets the supervisor name addresses in this one's module. False if it lies in none. */
bool ghc_share_module(uintptr_t address);
