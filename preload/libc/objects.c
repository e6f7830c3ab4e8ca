/*
 * The loader's list is read without its lock, which a thread that allocates may not wait for. So
 * another thread may free a link as it is read. Each link is checked before it is used, and no
 * object's own pages are touched unless the address lies in it.
 */
#include "objects.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "../symbols.h"

/* The second ends a search among links that have been overwritten. */
enum { HINT_BITS = 12, MOST_OBJECTS = 4096 };

/*
 * By a page's hash: the link that was found for it, or its own address plus 1 if there was none.
 * Generated code would otherwise cost a search of the whole list for each of its frames.
 */
static _Atomic uintptr_t hints[1 << HINT_BITS];

/* The executable's .eh_frame, if no program header leads to it. */
static void *program_tables;

static bool describe(const struct link_map *object, uintptr_t address, struct bound_object *found)
{
    /* Only an executable that is not position-independent has no bias. */
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)object->l_addr;
    const Elf64_Phdr *parts = header ? (const Elf64_Phdr *)(object->l_addr + header->e_phoff)
                                     : (const Elf64_Phdr *)getauxval(AT_PHDR);
    size_t count = header ? header->e_phnum : getauxval(AT_PHNUM);
    *found = (struct bound_object){.map = (struct link_map *)object,
                                   .eh_frame_header = object->l_prev ? NULL : program_tables};
    for (const Elf64_Phdr *part = parts; part < parts + count; part++) {
        uintptr_t start = object->l_addr + part->p_vaddr;
        if (part->p_type == PT_GNU_EH_FRAME)
            found->eh_frame_header = (void *)start;
        if (part->p_type != PT_LOAD)
            continue;
        found->start = found->start ?: (void *)(start & -PAGE_BYTES);
        found->end = (void *)(start + part->p_memsz);
    }
    return address >= (uintptr_t)found->start && address < (uintptr_t)found->end;
}

static bool may_read(const struct link_map *object)
{
    return object && (uintptr_t)object % sizeof(void *) == 0 && is_readable((uintptr_t)object) &&
           ((uintptr_t)object % PAGE_BYTES <= PAGE_BYTES - sizeof *object ||
            is_readable((uintptr_t)&object->l_prev));
}

/* Linkers put the dynamic section behind the code. A link that is still listed has not been freed.
 */
static bool holds(const struct link_map *object, uintptr_t address)
{
    const struct link_map *earlier = object->l_prev;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)object->l_addr;
    return address >= (uintptr_t)header && address <= (uintptr_t)object->l_ld &&
           may_read(earlier) && earlier->l_next == object && is_readable((uintptr_t)header) &&
           !memcmp(header->e_ident, ELFMAG, SELFMAG) &&
           header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) <= PAGE_BYTES;
}

static const struct link_map *search(uintptr_t address)
{
    uintptr_t page = address & -PAGE_BYTES;
    _Atomic uintptr_t *hint = &hints[hash_mix(0, page) >> (64 - HINT_BITS)];
    const struct link_map *object = (const struct link_map *)load_relaxed(hint);
    if ((uintptr_t)object == page + 1)
        return NULL;
    if (may_read(object) && holds(object, address))
        return object;
    object = symbols_program();
    for (int count = 0; count < MOST_OBJECTS && may_read(object = object->l_next); count++) {
        if (holds(object, address)) {
            store_relaxed(hint, (uintptr_t)object);
            return object;
        }
    }
    if (!object)
        store_relaxed(hint, page + 1);
    return NULL;
}

int objects_find(const void *address, struct bound_object *found)
{
    /* These are in nearly every stack, and are never unloaded. */
    const struct link_map *const lasting[] = {symbols_tracker(), symbols_program(), symbols_libc()};
    for (size_t i = 0; i < COUNT_OF(lasting); i++)
        if (lasting[i] && describe(lasting[i], (uintptr_t)address, found))
            return 0;
    const struct link_map *object = search((uintptr_t)address);
    return object && describe(object, (uintptr_t)address, found) ? 0 : -1;
}

static bool read_section(int file, const Elf64_Ehdr *header, size_t index, Elf64_Shdr *section)
{
    return pread(file, section, sizeof *section,
                 (off_t)(header->e_shoff + index * sizeof *section)) == sizeof *section;
}

static void *find_tables_in(int file)
{
    Elf64_Ehdr header;
    Elf64_Shdr names, section;
    char name[sizeof ".eh_frame"];
    if (pread(file, &header, sizeof header, 0) != sizeof header ||
        !read_section(file, &header, header.e_shstrndx, &names))
        return NULL;
    for (size_t i = 0; i < header.e_shnum && read_section(file, &header, i, &section); i++)
        if (pread(file, name, sizeof name, (off_t)(names.sh_offset + section.sh_name)) ==
                sizeof name &&
            !memcmp(name, ".eh_frame", sizeof name))
            return (void *)(symbols_program()->l_addr + section.sh_addr);
    return NULL;
}

void objects_find_tables(const char *program)
{
    struct bound_object found;
    describe(symbols_program(), 0, &found);
    if (found.eh_frame_header)
        return;
    int file = open(program, O_RDONLY | O_CLOEXEC);
    program_tables = find_tables_in(file);
    close(file);
}
