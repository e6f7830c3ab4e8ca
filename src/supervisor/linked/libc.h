/* What the names of a static program's functions say of the libc in it. */
#pragma once

#include "heaptrend/entries.h"
#include "supervisor/linked/code.h"

/* The function that the whole program knows by this name, or NULL. */
struct function *libc_function(const struct code *code, const char *name);

/* Whether it is glibc or musl, whose ways of starting are known. */
bool libc_is_known(const struct code *code);

/* Whether the program's malloc is libc's own. */
bool libc_has_malloc(const struct code *code);

/* Calls `visit` for each of that allocator's entries. */
void libc_visit_entries(const struct code *code,
                        void (*visit)(void *context, struct function *function, enum entry entry),
                        void *context);

/*
 * Whether a function that an entry leads to is the allocator's. They also lead to much that the
 * program shares, such as stdio for their messages.
 */
bool libc_is_inner(const struct function *function);
