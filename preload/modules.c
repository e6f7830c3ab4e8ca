#include "modules.h"

#include <elf.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>

#include "libc/bound.h"

struct module {
    _Atomic uint64_t shape; /* 0 if vacant, 1 while being filled */
    uint64_t fingerprint;
    uint16_t build_id_offset, build_id_size;
};

static struct module modules[SEGMENT_MODULES];

/* Linkers put the note in the first page, which is mapped whenever the object is. */
static void locate_build_id(const uint8_t *page, struct module *module)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)page;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_phoff >= PAGE_BYTES ||
        header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > PAGE_BYTES)
        return;
    const Elf64_Phdr *parts = (const Elf64_Phdr *)(page + header->e_phoff);
    for (const Elf64_Phdr *part = parts; part < parts + header->e_phnum; part++) {
        uint64_t at = part->p_offset, end = at + part->p_filesz, pad = part->p_align == 8 ? 7 : 3;
        while (part->p_type == PT_NOTE && end <= PAGE_BYTES && at + sizeof(Elf64_Nhdr) <= end) {
            const Elf64_Nhdr *note = (const Elf64_Nhdr *)(page + at);
            uint64_t body = (at + sizeof *note + note->n_namesz + pad) & ~pad;
            at = (body + note->n_descsz + pad) & ~pad;
            if (at <= end && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
                !memcmp(note + 1, "GNU", 4) && note->n_descsz >= 8 &&
                note->n_descsz <= SEGMENT_BUILD_ID_BYTES) {
                module->build_id_offset = (uint16_t)body;
                module->build_id_size = (uint16_t)note->n_descsz;
                return;
            }
        }
    }
}

static uint64_t fingerprint(const struct module *module, const uint8_t *page, const char *path)
{
    uint64_t hash = 0;
    if (module->build_id_size)
        memcpy(&hash, page + module->build_id_offset, sizeof hash);
    else
        for (; *path; path++)
            hash = hash_mix(hash, (uint8_t)*path);
    return hash;
}

/* Threads that race here write the same bytes. */
static void describe(struct segment *segment, uint32_t slot, const uint8_t *page, const char *path)
{
    struct segment_module *shared = &segment->modules[slot];
    shared->start = (uintptr_t)page;
    shared->build_id_size = modules[slot].build_id_size;
    memcpy(shared->build_id, page + modules[slot].build_id_offset, modules[slot].build_id_size);
    memcpy(shared->path, path, strnlen(path, sizeof shared->path - 1));
    store_release(&shared->ready, 1);
}

/* For an executable or a loader with gaps between its segments, glibc reports just one of those. */
static const uint8_t *first_page(const struct bound_object *found)
{
    if (likely(!memcmp(found->start, ELFMAG, SELFMAG)))
        return found->start;
    uintptr_t bias = found->map->l_addr;
    if (!found->map->l_prev)
        return (const uint8_t *)(getauxval(AT_PHDR) & -PAGE_BYTES);
    return bias && bias == getauxval(AT_BASE) ? (const uint8_t *)bias : found->start;
}

bool modules_find(struct segment *segment, uintptr_t address, struct module_span *span)
{
    struct bound_object found;
    if (bound_object_at((void *)address, &found) != 0 || !found.map)
        return false;
    const struct link_map *object = found.map;
    /* musl names the executable too. */
    const char *path = object->l_prev ? object->l_name : "";
    const uint8_t *page = first_page(&found);
    *span = (struct module_span){(uintptr_t)found.start, (uintptr_t)found.end, object->l_addr, 0};

    uint64_t shape = hash_mix(span->end - span->start, (uintptr_t)object->l_ld - span->bias) | 2;
    for (uint32_t probe = 0; probe < SEGMENT_MODULES - 1 && !span->slot; probe++) {
        uint32_t slot = (uint32_t)((shape >> 32) + probe) % (SEGMENT_MODULES - 1) + 1;
        struct module *module = &modules[slot];
        uint64_t seen = load_acquire(&module->shape);
        if (!seen && atomic_compare_exchange_strong(&module->shape, &seen, 1)) {
            locate_build_id(page, module);
            module->fingerprint = fingerprint(module, page, path);
            store_release(&module->shape, seen = shape);
        }
        if (seen == shape && module->fingerprint == fingerprint(module, page, path))
            span->slot = slot;
    }
    if (span->slot && !load_relaxed(&segment->modules[span->slot].ready))
        describe(segment, span->slot, page, path);
    return span->slot;
}
