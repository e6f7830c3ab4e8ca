#include "supervisor/attach/rewrite.h"

#include <errno.h>
#include <unistd.h>

#include "scan/pause.h"
#include "supervisor/procfs.h"

enum {
    /* For the threads to stop. */
    PATIENCE_NS = 250000000,
    /* No signal handler goes this deep. */
    SEARCHED_STACK_BYTES = 256 << 10,
};

static bool fail_for_release(pid_t pid, struct error *error)
{
    return fail(error, "process %d holds the tracker of another heaptrend release; restart it",
                pid);
}

/* The address of the tracker's copy, or 0. */
static uint64_t find_copy(const struct target *target)
{
    Elf64_Sym copy = target_symbol(target, target_object(target, OBJECT_TRACKER), LINKED_SYMBOL);
    return copy.st_size == sizeof *target->plan ? copy.st_value : 0;
}

bool rewrite_hand_over(const struct target *target, pid_t pid, struct error *error)
{
    uint64_t copy = find_copy(target);
    return (copy && target_write(target, copy, target->plan, sizeof *target->plan)) ||
           fail_for_release(pid, error);
}

/* The tracker has added the addresses of its wrappers. Nothing else is taken from it. */
static bool fetch_completed(const struct target *target, struct linked_plan *plan)
{
    AUTO_FREE struct linked_plan *theirs = xmalloc(sizeof *theirs);
    if (!target_read(target, find_copy(target), theirs, sizeof *theirs))
        return false;
    memcpy(plan, target->plan, sizeof *plan);
    for (uint32_t i = 0; i < plan->entry_count; i++)
        memcpy(plan->code + plan->entries[i].wrapper_at, theirs->code + plan->entries[i].wrapper_at,
               sizeof(uint64_t));
    return !memcmp((const char *)plan, (const char *)theirs, sizeof *plan);
}

static bool is_within_patch(const struct linked_plan *plan, uint64_t address)
{
    /* The entries' patches are last, and in order. */
    const struct linked_patch *last = &plan->patches[plan->patch_count - 1];
    const struct linked_patch *patch = last + 1 - plan->entry_count;
    for (; address < last->address + last->size && address > patch->address; patch++)
        if (address < patch->address + patch->size)
            return true;
    return false;
}

/* A thread that is in a signal handler has the place where it will go on somewhere on its stack. */
static bool is_in_the_way(const struct target *target, const struct mappings *mappings,
                          const struct stop *stop)
{
    uint64_t bias = target_program(target)->bias, top = stop->registers[MACHINE_DWARF_SP] & -8;
    if (is_within_patch(target->plan, stop->registers[MACHINE_DWARF_PC] - bias))
        return true;
    size_t size = 0;
    FOR_EACH(mapping, mappings->all)
        if (top >= mapping->start && top < mapping->end)
            size = mapping->end - top < SEARCHED_STACK_BYTES ? mapping->end - top
                                                             : SEARCHED_STACK_BYTES;
    AUTO_FREE uint64_t *words = xmalloc(size + 1);
    ssize_t got = pread(target->memory, words, size, (off_t)top);
    for (ssize_t i = 0; i < got / (ssize_t)sizeof *words; i++)
        if (is_within_patch(target->plan, words[i] - bias))
            return true;
    return got <= 0;
}

static bool is_clear(const struct target *target, const struct pause *pause)
{
    AUTO_MAPPINGS struct mappings mappings = procfs_mappings(target->pid, "maps");
    FOR_EACH(thread, pause->threads)
        if (thread->status != PAUSE_GONE && is_in_the_way(target, &mappings, &thread->stop))
            return false;
    return target_is_current(target);
}

/*
 * The old bytes are written first. That gives the process its own copy of each page, so that a
 * patch which spans two is never left half written.
 */
static bool write_all(const struct target *target, const struct linked_plan *plan)
{
    uint64_t bias = target_program(target)->bias;
    const struct linked_patch *end = plan->patches + plan->patch_count;
    for (const struct linked_patch *patch = plan->patches; patch < end; patch++) {
        uint8_t now[LINKED_PATCH_BYTES];
        errno = EBUSY;
        if (!target_read(target, bias + patch->address, now, patch->size) ||
            (memcmp(now, patch->before, patch->size) != 0 &&
             memcmp(now, patch->after, patch->size) != 0) ||
            !target_write(target, bias + patch->address, now, patch->size))
            return false;
    }
    if (!target_write(target, bias + plan->code_address, plan->code, sizeof plan->code))
        return false;
    for (const struct linked_patch *patch = plan->patches; patch < end; patch++)
        if (!target_write(target, bias + patch->address, patch->after, patch->size))
            return false;
    return true;
}

enum borrowing rewrite_code(const struct borrower *borrower, struct error *error)
{
    const struct target *target = borrower->target;
    pid_t pid = borrower->pid;
    AUTO_FREE struct linked_plan *plan = xmalloc(sizeof *plan);
    if (!fetch_completed(target, plan)) {
        fail_for_release(pid, error);
        return BORROWING_FAILED;
    }
    struct pause pause = {pid, target, borrower->runner.address};
    struct error trouble;
    enum pausing pausing = pause_begin(&pause, PATIENCE_NS, &trouble);
    bool may_write = pausing == PAUSING_DONE && is_clear(target, &pause);
    if (may_write && !write_all(target, plan)) {
        error_set(&trouble, "its code could not be changed: %s", strerror(errno));
        pausing = PAUSING_REFUSED;
    }
    pause_end(&pause);
    if (pausing != PAUSING_REFUSED)
        return may_write ? BORROWING_DONE : BORROWING_NOT_YET;
    error_set(error,
              "cannot redirect the allocator of process %d, since %s; start it under heaptrend run",
              pid, trouble.message);
    return BORROWING_FAILED;
}
