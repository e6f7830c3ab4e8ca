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

void layout_withdraw_list(struct atlas *atlas, uint64_t first, uint64_t size)
{
    for (uint64_t link = first;
         size && atlas_size_at(atlas, link) == size && !atlas->effort->failure;
         link = effort_word(atlas->effort, link))
        atlas_withdraw(atlas, link);
}
