#include "supervisor/modules.h"

#include "supervisor/procfs.h"

/* Reviews are this part of the run's age apart, since reading maps holds up the process's mmap. */
enum { REVIEWS_PER_AGE = 8, LONGEST_REVIEW_GAP_MS = 60000 };

void modules_hold(struct modules *modules, struct symbols *symbols, struct used_module module)
{
    symbols_hold(symbols, module.module);
    PUSH(modules->used, module);
}

static bool is_mapped(const struct mappings *mappings, uint64_t start)
{
    FOR_EACH(mapping, mappings->all)
        if (mapping->start == start)
            return mapping->path[0] == '/';
    /* Maps that could not be read show nothing. */
    return !mappings->all.count;
}

/* The next plug-in is often loaded where the last one was. */
static bool is_displaced(const struct modules *modules, const struct used_module *module)
{
    for (const struct used_module *later = module + 1; later <= &LAST(modules->used); later++)
        if (later->start == module->start)
            return true;
    return false;
}

void modules_review(struct modules *modules, struct symbols *symbols, pid_t pid, uint64_t now_ms)
{
    if (now_ms < modules->review_after_ms)
        return;
    modules->review_after_ms =
        now_ms + (uint64_t)lesser((double)now_ms / REVIEWS_PER_AGE, LONGEST_REVIEW_GAP_MS);
    AUTO_MAPPINGS struct mappings mappings = {0};
    uint32_t kept = 0;
    FOR_EACH(used, modules->used) {
        bool deleted = symbols_is_deleted(symbols, used->module);
        if (deleted && !mappings.text)
            mappings = procfs_mappings(pid, "maps");
        if (deleted && (!is_mapped(&mappings, used->start) || is_displaced(modules, used)))
            symbols_let_go(symbols, used->module);
        else
            modules->used.items[kept++] = *used;
    }
    modules->used.count = kept;
}

void modules_release(struct modules *modules, struct symbols *symbols)
{
    FOR_EACH(used, modules->used)
        symbols_let_go(symbols, used->module);
    free(modules->used.items);
    *modules = (struct modules){0};
}
