/*
 * The objects that a running process has loaded. All of it is read from the process's memory, since
 * its files may have been upgraded since, or lie in another mount namespace.
 */
#pragma once

#include <elf.h>
#include <sys/types.h>

#include "base/base.h"
#include "heaptrend/linked.h"

enum object_role { OBJECT_ORDINARY, OBJECT_LIBC, OBJECT_LOADER, OBJECT_ALLOCATOR, OBJECT_TRACKER };

struct object {
    uint64_t start, end, bias;
    Elf64_Ehdr header;
    Elf64_Phdr *parts;
    uint64_t symbols, strings, gnu_hash, old_hash; /* addresses, or 0 */
    enum object_role role;
    bool is_program;
};

struct target {
    pid_t pid;
    int memory;     /* /proc/PID/mem */
    char *identity; /* the auxiliary vector, which differs after an exec */
    size_t identity_size;
    ARRAY(struct object) objects;
    const struct linked_plan *plan; /* for an allocator in the program, or NULL; not its own */
};

/* Sets errno if it fails. The target must be released either way. */
bool target_open(struct target *target, pid_t pid) MUST_CHECK;
/* The same, given a descriptor of its memory, which it takes. */
bool target_open_through(struct target *target, pid_t pid, int memory) MUST_CHECK;
void target_release(struct target *target);

/* Whether the process still runs the program that it ran at target_open. */
bool target_is_current(const struct target *target);

bool target_read(const struct target *target, uint64_t address, void *data, size_t size) MUST_CHECK;
bool target_write(const struct target *target, uint64_t address, const void *data, size_t size)
    MUST_CHECK;

/* The first of a role, and the one that holds an address; or NULL. */
const struct object *target_object(const struct target *target, enum object_role role);
const struct object *target_object_at(const struct target *target, uint64_t address);

/* The executable, or NULL. */
const struct object *target_program(const struct target *target);

/* With a plan, only the allocator's own part of the program has that role. */
enum object_role target_role_at(const struct target *target, uint64_t address);

/* The first segment of a type that has the address `holding` in its file, or any if that is 0. */
const Elf64_Phdr *target_part(const struct object *object, uint32_t type, uint64_t holding);

/* The symbol that an object defines and exports, with its address as its value; or all zero. */
Elf64_Sym target_symbol(const struct target *target, const struct object *object, const char *name);

struct padding {
    uint64_t address, size;
};

/*
 * The most unused bytes between the end of a segment and the end of its page, in an object that is
 * never unloaded. `flag` is PF_X or PF_W.
 */
struct padding target_padding(const struct target *target, unsigned flag);
