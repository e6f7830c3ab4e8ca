#include "causes/sites.h"

#include "base/progress.h"
#include "causes/wrappers.h"
#include "profile/kept.h"

/* Marks the user's frames that enter an event loop: a library which calls the user back. */
static void mark_loops(const struct places *places, const struct path *path, uint32_t user,
                       bool *loops)
{
    bool in_library = false;
    for (uint32_t at = user; at < path->length; at++) {
        uint32_t roles = place_at(places, path, at)->roles & (ROLE_PLUMBING | ROLE_SYSTEM);
        if (in_library & !roles)
            loops[path->places[at]] = true;
        in_library = (roles == ROLE_SYSTEM) | (in_library & (roles != 0));
    }
}

/* The position of the user's innermost frame, or the path's length. */
static uint32_t users_position(const struct places *places, const struct path *path)
{
    uint32_t first =
        places->any_own ? path_skip(places, path, 0, ROLE_PLUMBING | ROLE_SYSTEM) : path->length;
    for (uint32_t at = first; at < path->length;
         at = path_skip(places, path, at + 1, ROLE_PLUMBING | ROLE_SYSTEM)) {
        const struct place *place = place_at(places, path, at);
        if (place->symbol.file || (place->roles & ROLE_SCRIPT))
            return place->roles & ROLE_SCRIPT ? at : first;
    }
    return first;
}

static uint32_t first_position(const struct places *places, const struct path *path, uint32_t user)
{
    uint32_t inner = path_skip(places, path, 0, ROLE_PLUMBING);
    /* Even an allocator's frame tells the reader more than _start does. */
    if (inner == path->length || (place_at(places, path, inner)->roles & ROLE_START))
        return 0;
    if (user == path->length || (place_at(places, path, user)->roles & ROLE_START))
        return inner;
    for (uint32_t i = inner; i < user; i++)
        if (place_at(places, path, i)->roles & ROLE_INTERPRETER)
            return inner;
    return user;
}

/* The library's pool, which would otherwise be skipped, or else the code that asked for a chunk. */
static uint32_t pool_position(const struct places *places, const struct path *path)
{
    uint32_t inner = first_position(places, path, path->length);
    for (uint32_t at = inner; at--;)
        if (place_at(places, path, at)->roles & ROLE_POOL)
            return at;
    return inner;
}

void sites_assign(const struct places *places, struct alloc_stack *stacks, uint32_t count)
{
    AUTO_FREE bool *loops = xcalloc(places->all.count, sizeof *loops);
    progress_step("choosing sites", count);
    for (uint32_t i = 0; i < count; i++) {
        progress_at(i);
        const struct path *path = stacks[i].path = path_new(places, stacks[i].track);
        mark_loops(places, path, users_position(places, path), loops);
    }
    AUTO_FREE stack_list movable = {0};
    for (struct alloc_stack *stack = stacks; stack < stacks + count; stack++) {
        const struct path *path = stack->path;
        bool refills_pool = kept_refills_pool(stack->track);
        uint32_t at = refills_pool ? pool_position(places, path)
                                   : first_position(places, path, users_position(places, path));
        /* What an event loop allocates is charged to its library, and not to who started it. */
        if (path->length && loops[path->places[at]])
            at = first_position(places, path, path->length);
        stack->position = (uint8_t)at;
        stack->site = path->length ? path->places[at] : NO_PLACE;
        /* Whoever fills a pool or a runtime's arena gets its next, so those callers say nothing. */
        if (path->length && stack->nature != NATURE_CLOSURES && !refills_pool &&
            !stack_is_arena(places, stack))
            PUSH(movable, stack);
    }
    wrappers_skip(places, &movable);
}
