/*
 * Recognises GHC's runtime, and has it call the tracker after each collection. Only two words of
 * the runtime are ever written: that hook, and with --force-gc the old generation's limit.
 */
#pragma once

#include "identify.h"

struct ghc_runtime {
    struct ghc_identity is;
    _Atomic uintptr_t heap_end;   /* of all that it has ever committed */
    _Atomic uint64_t collections; /* goes up at least once in each */
};

/* All zero until the runtime reserves its heap. */
extern HIDDEN struct ghc_runtime ghc_runtime;

/*
 * Call for each anonymous mapping. True if it is the Haskell heap or a part of it. The runtime
 * commits and releases those in ways that say nothing of any call site, so all are one arena.
 */
bool ghc_takes_mapping(uintptr_t start, uintptr_t end);

/* Describes the runtime, if there is one, in a new segment. A forked child may never collect. */
void ghc_introduce(void);

/* Call after each late check-in. It takes up a runtime that was started before the tracker was. */
void ghc_adopt(void);

/* Lets the supervisor name addresses in this one's module. False if it lies in none. */
bool ghc_share_module(uintptr_t address);
