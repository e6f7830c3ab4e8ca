#include "scan/allocators/layout.h"

static bool is_anonymous(const struct mapping *mapping)
{
    static const char *const names[] = {"[anon:", "[heap]", "/anon_hugepage", NULL};
    return mapping->writable && !mapping->shared &&
           (!mapping->path[0] || matches_any(starts_with, mapping->path, names));
}

void layout_probe(struct effort *effort, uint64_t alignment,
                  uint64_t (*visit)(void *context, uint64_t address), void *context)
{
    enum { PAGES = 512 };
    bool written[PAGES];
    uint64_t at = 0;
    FOR_EACH(mapping, effort->subject->mappings.all) {
        struct stretch known = {0};
        for (at = at > mapping->start ? at : mapping->start; is_anonymous(mapping);) {
            at = (at + alignment - 1) / alignment * alignment;
            if (at >= mapping->end || effort->failure)
                break;
            if (at >= known.end) {
                uint64_t pages = alignment > SUBJECT_PAGE ? 1 : (mapping->end - at) / SUBJECT_PAGE;
                known = (struct stretch){at, at + (pages < PAGES ? pages : PAGES) * SUBJECT_PAGE};
                if (effort->failure ||
                    !subject_written(effort->subject, at, (known.end - at) / SUBJECT_PAGE, written))
                    break;
            }
            uint64_t size = written[(at - known.start) / SUBJECT_PAGE] ? visit(context, at) : 0;
            at += size && !(size >> ATLAS_ADDRESS_BITS) ? size : alignment;
        }
    }
}

void layout_add_row(struct atlas *atlas, uint64_t start, uint64_t size, uint64_t count)
{
    for (uint64_t i = 0; i < count && !atlas->flaws && !atlas->effort->failure; i++)
        atlas_add(atlas, start + i * size, size);
}

void layout_withdraw_list(struct atlas *atlas, uint64_t head, uint64_t size)
{
    struct effort *effort = atlas->effort;
    bool frozen = effort->subject->frozen;
    if (!size || !(effort_word(effort, head) & ~3UL))
        return;
    if (!frozen)
        effort_forget(effort);
    uint64_t first = effort_word(effort, head);
    for (uint64_t link = first & ~3UL; atlas_size_at(atlas, link) == size;
         link = effort_word(effort, link)) {
        atlas_withdraw(atlas, link);
        if (!frozen)
            STORE_PUSH(effort, atlas->withdrawn, uint64_t, link);
    }
    /* If a block was handed out meanwhile, its link may have led into a list of the program's. */
    if (!frozen && subject_word(effort->subject, head) != first) {
        FOR_EACH_STORED(uint64_t, block, atlas->withdrawn)
            atlas_add(atlas, *block, size);
    }
    atlas->withdrawn.used = 0;
}
