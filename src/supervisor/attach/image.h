/*
 * The objects that a running process has loaded. All of it is read from the process's memory, since
 * its files may have been upgraded since, or lie in another mount namespace.
 */
#pragma once

#include <elf.h>
#include <sys/types.h>

#include "base/base.h"

enum object_role { OBJECT_ORDINARY, OBJECT_LIBC, OBJECT_LOADER, OBJECT_ALLOCATOR, OBJECT_TRACKER };

struct object {
    uint64_t start, end, bias;
    Elf64_Ehdr header;
    Elf64_Phdr *parts;
    uint64_t symbols, strings, gnu_hash, old_hash; /* addresses, or 0 */
    enum object_role role;
    bool is_program;
};

struct image {
    pid_t pid;
    int memory;     /* /proc/PID/mem */
    char *identity; /* the auxiliary vector, which differs after an exec */
    size_t identity_size;
    ARRAY(struct object) objects;
};

/* Sets errno if it fails. The image must be released either way. */
bool image_open(struct image *image, pid_t pid) MUST_CHECK;
void image_release(struct image *image);
#define AUTO_IMAGE __attribute__((cleanup(image_release)))

/* Whether the process still runs the program that it ran at image_open. */
bool image_is_current(const struct image *image);

bool image_read(const struct image *image, uint64_t address, void *data, size_t size) MUST_CHECK;
bool image_write(const struct image *image, uint64_t address, const void *data, size_t size)
    MUST_CHECK;

/* The first of a role, and the one that holds an address; or NULL. */
const struct object *image_object(const struct image *image, enum object_role role);
const struct object *image_object_at(const struct image *image, uint64_t address);

/* The symbol that an object defines and exports, with its address as its value; or all zero. */
Elf64_Sym image_symbol(const struct image *image, const struct object *object, const char *name);

/*
 * Unused bytes between the end of a segment and the end of its page, in an object that is never
 * unloaded; or 0. `flag` is PF_X or PF_W.
 */
uint64_t image_padding(const struct image *image, unsigned flag, size_t size);
