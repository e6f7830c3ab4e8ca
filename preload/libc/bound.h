/*
 * Any function that the tracker imported could be replaced, by the program or by another preloaded
 * library, with one that allocates, locks or lies. So it imports none. Each that it calls has a
 * hidden definition, which makes a system call or jumps to the one in libc's own symbol table.
 */
#pragma once

#include <link.h>

#include "../base.h"

/* Each is also bound by its first call. This spares every forked child that work. */
void bound_find_all(void);

/* glibc's struct dl_find_object, which older headers lack. Both machines have this layout. */
struct bound_object {
    uint64_t flags;
    void *start, *end;
    struct link_map *map;
    void *eh_frame_header; /* as cfi_find takes it */
    uint64_t reserved[7];
};

/* Returns 0 if a loaded object holds the address. It takes no lock. */
int bound_object_at(const void *address, struct bound_object *found) __asm__("_dl_find_object");

/* What pthread_atfork calls. A null `object` is never unloaded. */
int bound_at_fork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
                  void *object) __asm__("__register_atfork");
