/*
 * References that are bound already are patched where they lie. For those that will be bound later
 * (lazily, by dlopen or by dlsym) the object's own symbol is pointed at the wrapper.
 */
#include "rebind.h"

#include <string.h>
#include <sys/mman.h>

#include "libc/bound.h"
#include "symbols.h"

struct job {
    const struct link_map *owner;
    const struct rebinding *changes;
    size_t count;
    uintptr_t lowest, highest; /* of the real functions */
    bool complete;
};

uintptr_t rebind_find(const struct link_map *object, const char *name)
{
    const Elf64_Sym *symbol = symbols_find(object, name, NULL);
    bool is_plain = symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
    return is_plain ? object->l_addr + symbol->st_value : 0;
}

uintptr_t rebind_find_from(const struct link_map *object, const char *name)
{
    uintptr_t function = 0;
    for (; object && !function; object = object->l_next)
        function = rebind_find(object, name);
    return function;
}

const struct link_map *rebind_object_at(const void *address)
{
    struct bound_object found;
    return bound_object_at((void *)address, &found) == 0 ? found.map : NULL;
}

static int protection_of(const struct dl_phdr_info *object, uintptr_t address)
{
    int protection = 0;
    for (const Elf64_Phdr *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++) {
        uintptr_t start = object->dlpi_addr + part->p_vaddr, end = start + part->p_memsz;
        if (part->p_type == PT_GNU_RELRO && address >= (start & -PAGE_BYTES) &&
            address < (end & -PAGE_BYTES))
            return PROT_READ;
        if (part->p_type == PT_LOAD && address >= start && address < end)
            protection = PROT_READ | (part->p_flags & PF_W ? PROT_WRITE : 0) |
                         (part->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

static void patch(struct job *job, const struct dl_phdr_info *object, uintptr_t *word,
                  uintptr_t value)
{
    void *page = (void *)((uintptr_t)word & -PAGE_BYTES);
    int protection = protection_of(object, (uintptr_t)word);
    if (protection & PROT_WRITE) {
        *word = value;
    } else if (protection && mprotect(page, PAGE_BYTES, protection | PROT_WRITE) == 0) {
        *word = value;
        mprotect(page, PAGE_BYTES, protection);
    } else {
        job->complete = false;
    }
}

/*
 * If an earlier object defines the name too, as a program may define operator new, the owner's
 * calls must still go there.
 */
static bool is_overridden(const struct job *job, const struct rebinding *change)
{
    const struct link_map *earlier = job->owner;
    int definitions = 0;
    while ((earlier = earlier->l_prev))
        definitions += rebind_find(earlier, change->name) != 0;
    return definitions > (change->wrapper ? 0 : 1);
}

static void patch_references(struct job *job, const struct dl_phdr_info *object,
                             const Elf64_Dyn *dynamic, const Elf64_Rela *first, size_t bytes)
{
    const Elf64_Sym *symbols = symbols_dynamic_table(dynamic, object->dlpi_addr, DT_SYMTAB);
    const char *strings = symbols_dynamic_table(dynamic, object->dlpi_addr, DT_STRTAB);
    bool is_owner = dynamic == job->owner->l_ld;
    for (const Elf64_Rela *entry = first; first && entry < first + bytes / sizeof *first; entry++) {
        uint64_t type = ELF64_R_TYPE(entry->r_info);
        uintptr_t *word = (uintptr_t *)(object->dlpi_addr + entry->r_offset);
        if (!machine_binds_address(type) || (uintptr_t)word % sizeof *word || entry->r_addend)
            continue;
        if (!is_owner && (*word < job->lowest || *word > job->highest))
            continue;
        const char *name = strings + symbols[ELF64_R_SYM(entry->r_info)].st_name;
        for (const struct rebinding *change = job->changes; change < job->changes + job->count;
             change++) {
            bool direct = is_owner && change->direct;
            if ((direct || (change->wrapper && *word == change->real)) &&
                !strcmp(name, change->name) && !(direct && is_overridden(job, change)))
                patch(job, object, word, direct ? change->real : change->wrapper);
        }
    }
}

static const Elf64_Dyn *dynamic_of(const struct dl_phdr_info *object)
{
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
            return (const Elf64_Dyn *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
    return NULL;
}

static void patch_object(struct job *job, const struct dl_phdr_info *object)
{
    uintptr_t bias = object->dlpi_addr;
    const Elf64_Dyn *dynamic = dynamic_of(object);
    /* Relative relocations come first, and in a large program they are nearly all. */
    const Elf64_Rela *data = symbols_dynamic_table(dynamic, bias, DT_RELA);
    size_t relative = symbols_dynamic_value(dynamic, DT_RELACOUNT);
    if (data)
        patch_references(job, object, dynamic, data + relative,
                         symbols_dynamic_value(dynamic, DT_RELASZ) - relative * sizeof *data);
    patch_references(job, object, dynamic, symbols_dynamic_table(dynamic, bias, DT_JMPREL),
                     symbols_dynamic_value(dynamic, DT_PLTRELSZ));
}

static void patch_symbols(struct job *job, const struct dl_phdr_info *owner)
{
    for (const struct rebinding *change = job->changes; change < job->changes + job->count;
         change++)
        for (Elf64_Sym *symbol = NULL;
             change->wrapper && (symbol = symbols_find(job->owner, change->name, symbol));)
            if (owner->dlpi_addr + symbol->st_value == change->real)
                patch(job, owner, &symbol->st_value, change->wrapper - owner->dlpi_addr);
}

struct objects {
    struct dl_phdr_info *all;
    size_t count, room;
};

static int list_object(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    struct objects *objects = context;
    if (objects->count < objects->room)
        objects->all[objects->count] = *object;
    objects->count++;
    return 0;
}

bool rebind(const struct link_map *object, const struct rebinding *changes, size_t count)
{
    struct job job = {object, changes, count, UINTPTR_MAX, 0, true};
    for (size_t i = 0; i < count; i++) {
        job.lowest = changes[i].real < job.lowest ? changes[i].real : job.lowest;
        job.highest = changes[i].real > job.highest ? changes[i].real : job.highest;
    }
    /* A child forked during dl_iterate_phdr inherits its lock held, so the work comes after it. */
    struct objects objects = {0};
    dl_iterate_phdr(list_object, &objects);
    struct dl_phdr_info all[objects.count];
    objects = (struct objects){all, 0, objects.count};
    dl_iterate_phdr(list_object, &objects);

    /* The symbols go first, for a thread that binds a reference lazily meanwhile. */
    for (size_t i = 0; i < objects.room; i++)
        if (dynamic_of(&all[i]) == object->l_ld)
            patch_symbols(&job, &all[i]);
    for (size_t i = 0; i < objects.room; i++)
        if (dynamic_of(&all[i]) != _DYNAMIC)
            patch_object(&job, &all[i]);
    return job.complete;
}
