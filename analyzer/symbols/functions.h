/* A module's functions, from its symbol table and, where that is stripped, its unwind index. */
#pragma once

#include <elfutils/libdwfl.h>
#include <stdint.h>

struct functions;

struct functions *functions_new(Dwfl_Module *module);
void functions_free(struct functions *functions);

/* The symbol that covers the address, or NULL. *start is where the function begins, or 0. */
const char *functions_at(const struct functions *functions, uint64_t address, uint64_t *start);

/* Whether GHC compiled some of the module, and whether it has Go code that calls C. */
bool functions_has_haskell(const struct functions *functions);
bool functions_has_go(const struct functions *functions);

/* The first symbol after the address, or NULL. */
const char *functions_after(const struct functions *functions, uint64_t address);
