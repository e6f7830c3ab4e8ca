/*
 * Reads the symbol tables of loaded objects. It calls nothing in libc, takes no lock and leaves
 * dlerror alone, so it works before any constructor, in a signal handler and after vfork.
 */
#pragma once

#include <link.h>

#include "base.h"

uintptr_t symbols_dynamic_value(const Elf64_Dyn *dynamic, Elf64_Sxword tag);

/* The same for an entry that is an address. */
void *symbols_dynamic_table(const Elf64_Dyn *dynamic, uintptr_t bias, Elf64_Sxword tag);

/* A function has a symbol for each of its versions. `after` is the one found before, or NULL. */
Elf64_Sym *symbols_find(const struct link_map *object, const char *name, const Elf64_Sym *after);

/* The variable of this name that the object defines, or NULL. */
void *symbols_variable(const struct link_map *object, const char *name);

/* Whether the object that holds this address defines the symbol. */
bool symbols_defined_around(uintptr_t address, const char *name);

/* How many symbols its table has. */
size_t symbols_count(const struct link_map *object);

/* What the loader keeps for debuggers. */
const struct r_debug *symbols_loader(void);

bool symbols_libc_is_musl(void);

/* The executable, which is the first object; the tracker's own; and libc, unless it is static. */
const struct link_map *symbols_program(void);
const struct link_map *symbols_tracker(void);
const struct link_map *symbols_libc(void);

/* The function that a program would be linked to today in this object, or NULL. */
void *symbols_function(const struct link_map *object, const char *name);

/* The same in the first object after the tracker that has it, as dlsym(RTLD_NEXT) gives. */
void *symbols_next(const char *name);
