#include "supervisor/attach/target.h"

#include <fcntl.h>
#include <libelf.h>
#include <unistd.h>

#include "supervisor/procfs.h"

enum { MAX_PARTS = 64, MAX_TAGS = 1024, MAX_CHAIN = 1 << 16, MAX_NAME = 64 };

bool target_read(const struct target *target, uint64_t address, void *data, size_t size)
{
    return pread(target->memory, data, size, (off_t)address) == (ssize_t)size;
}

bool target_write(const struct target *target, uint64_t address, const void *data, size_t size)
{
    return pwrite(target->memory, data, size, (off_t)address) == (ssize_t)size;
}

static uint32_t word_at(const struct target *target, uint64_t table, uint64_t index)
{
    uint32_t word;
    return target_read(target, table + 4 * index, &word, sizeof word) ? word : 0;
}

static bool defines(const struct target *target, const struct object *object, uint32_t index,
                    const char *name, Elf64_Sym *symbol)
{
    char text[MAX_NAME];
    size_t size = strlen(name) + 1;
    return target_read(target, object->symbols + index * sizeof *symbol, symbol, sizeof *symbol) &&
           symbol->st_shndx != SHN_UNDEF && size <= sizeof text &&
           target_read(target, object->strings + symbol->st_name, text, size) &&
           !memcmp(text, name, size);
}

static bool search_gnu_hash(const struct target *target, const struct object *object,
                            const char *name, Elf64_Sym *symbol)
{
    struct {
        uint32_t buckets, first, filter_words, shift;
    } head;
    if (!target_read(target, object->gnu_hash, &head, sizeof head) || !head.buckets)
        return false;
    uint64_t buckets = object->gnu_hash + sizeof head + 8 * (uint64_t)head.filter_words;
    uint32_t first = word_at(target, buckets, (uint32_t)elf_gnu_hash(name) % head.buckets);
    for (uint32_t i = first; i && i >= head.first && i - first < MAX_CHAIN; i++) {
        if (defines(target, object, i, name, symbol))
            return true;
        if (word_at(target, buckets, (uint64_t)head.buckets + i - head.first) & 1)
            break;
    }
    return false;
}

static bool search_old_hash(const struct target *target, const struct object *object,
                            const char *name, Elf64_Sym *symbol)
{
    uint64_t buckets = word_at(target, object->old_hash, 0);
    uint32_t i = buckets ? word_at(target, object->old_hash, 2 + elf_hash(name) % buckets) : 0;
    for (int steps = 0; i && steps < MAX_CHAIN; steps++) {
        if (defines(target, object, i, name, symbol))
            return true;
        i = word_at(target, object->old_hash, 2 + buckets + i);
    }
    return false;
}

const Elf64_Phdr *target_part(const struct object *object, uint32_t type, uint64_t holding)
{
    for (const Elf64_Phdr *part = object->parts; part < object->parts + object->header.e_phnum;
         part++)
        if (part->p_type == type && (!holding || holding - part->p_vaddr < part->p_filesz))
            return part;
    return NULL;
}

Elf64_Sym target_symbol(const struct target *target, const struct object *object, const char *name)
{
    Elf64_Sym symbol;
    if (!object || !(object->gnu_hash ? search_gnu_hash(target, object, name, &symbol)
                                      : search_old_hash(target, object, name, &symbol)))
        return (Elf64_Sym){0};
    symbol.st_value += object->bias;
    return symbol;
}

static void read_tables(const struct target *target, struct object *object, uint64_t dynamic)
{
    Elf64_Dyn tag;
    for (size_t i = 0;
         i < MAX_TAGS && target_read(target, dynamic + i * sizeof tag, &tag, sizeof tag) &&
         tag.d_tag != DT_NULL;
         i++) {
        /* The loader adds the bias, unless it has yet to run or the section is read-only. */
        uint64_t address = tag.d_un.d_ptr + (tag.d_un.d_ptr < object->bias ? object->bias : 0);
        if (tag.d_tag == DT_SYMTAB)
            object->symbols = address;
        else if (tag.d_tag == DT_STRTAB)
            object->strings = address;
        else if (tag.d_tag == DT_GNU_HASH)
            object->gnu_hash = address;
        else if (tag.d_tag == DT_HASH)
            object->old_hash = address;
    }
}

static enum object_role role_of(const struct target *target, const struct object *object)
{
    /* The allocator is last, since the tracker and libc define malloc too. */
    static const struct {
        enum object_role role;
        const char *symbol;
    } signs[] = {{OBJECT_TRACKER, "heaptrend_api_v1"},
                 {OBJECT_LIBC, "gnu_get_libc_version"},
                 {OBJECT_LOADER, "_rtld_global"},
                 {OBJECT_ALLOCATOR, "malloc"}};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (target_symbol(target, object, signs[i].symbol).st_value)
            return signs[i].role;
    return OBJECT_ORDINARY;
}

static uint64_t auxiliary(const struct target *target, uint64_t type)
{
    Elf64_auxv_t entry;
    for (size_t at = 0; at + sizeof entry <= target->identity_size; at += sizeof entry) {
        memcpy(&entry, target->identity + at, sizeof entry);
        if (entry.a_type == type)
            return entry.a_un.a_val;
    }
    return 0;
}

/* `code` is an executable mapping, and `start` is where the same file's first page is mapped. */
static void add_object(struct target *target, uint64_t start, const struct mapping *code)
{
    struct object object = {.start = start};
    Elf64_Ehdr *header = &object.header;
    if (!target_read(target, start, header, sizeof *header) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        !header->e_phnum || header->e_phnum > MAX_PARTS)
        return;
    AUTO_FREE Elf64_Phdr *parts = xcalloc(header->e_phnum, sizeof *parts);
    if (!target_read(target, start + header->e_phoff, parts, header->e_phnum * sizeof *parts))
        return;
    uint64_t dynamic = 0;
    for (const Elf64_Phdr *part = parts; part < parts + header->e_phnum; part++) {
        if (part->p_type == PT_LOAD && !object.end)
            object.bias = start - (part->p_vaddr - part->p_offset);
        if (part->p_type == PT_LOAD)
            object.end = object.bias + part->p_vaddr + part->p_memsz;
        dynamic = part->p_type == PT_DYNAMIC ? part->p_vaddr : dynamic;
    }
    if (object.end <= code->start)
        return;
    if (dynamic)
        read_tables(target, &object, object.bias + dynamic);
    object.role = role_of(target, &object);
    object.is_program = auxiliary(target, AT_PHDR) - start < object.end - start;
    object.parts = parts;
    parts = NULL;
    /* A file that is only mapped, and not loaded, may claim addresses that are another's. */
    if (target->objects.count && LAST(target->objects).end > start)
        LAST(target->objects).end = start;
    PUSH(target->objects, object);
}

static char *read_identity(pid_t pid, size_t *size)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/auxv", pid);
    return read_file(path, 1 << 16, size);
}

bool target_open(struct target *target, pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/mem", pid);
    return target_open_through(target, pid, open(path, O_RDWR | O_CLOEXEC));
}

bool target_open_through(struct target *target, pid_t pid, int memory)
{
    *target = (struct target){.pid = pid, .memory = memory};
    if (memory < 0 || !(target->identity = read_identity(pid, &target->identity_size)))
        return false;
    /* Only code is looked at, since reading a device's mapping could have effects of its own. */
    AUTO_MAPPINGS struct mappings mappings = procfs_mappings(pid, "maps");
    const struct mapping *first = NULL;
    FOR_EACH(mapping, mappings.all) {
        first = mapping->path[0] == '/' && !mapping->offset ? mapping : first;
        if (first && mapping->executable && equals(first->path, mapping->path) &&
            !(target->objects.count && LAST(target->objects).start == first->start))
            add_object(target, first->start, mapping);
    }
    return true;
}

void target_release(struct target *target)
{
    FOR_EACH(object, target->objects)
        free(object->parts);
    free(target->objects.items);
    free(target->identity);
    if (target->pid)
        close_at(&target->memory);
    *target = (struct target){0};
}

bool target_is_current(const struct target *target)
{
    size_t size;
    AUTO_FREE char *identity = read_identity(target->pid, &size);
    return identity && size == target->identity_size && !memcmp(identity, target->identity, size);
}

const struct object *target_object(const struct target *target, enum object_role role)
{
    FOR_EACH(object, target->objects)
        if (object->role == role)
            return object;
    return NULL;
}

const struct object *target_object_at(const struct target *target, uint64_t address)
{
    FOR_EACH(object, target->objects)
        if (address >= object->start && address < object->end)
            return object;
    return NULL;
}

const struct object *target_program(const struct target *target)
{
    FOR_EACH(object, target->objects)
        if (object->is_program)
            return object;
    return NULL;
}

enum object_role target_role_at(const struct target *target, uint64_t address)
{
    const struct object *object = target_object_at(target, address);
    const struct linked_plan *plan = target->plan;
    if (!object || !object->is_program || !plan)
        return object ? object->role : OBJECT_ORDINARY;
    for (uint32_t i = 0; i < plan->range_count; i++)
        if (address - object->bias - plan->ranges[i].start <
            plan->ranges[i].end - plan->ranges[i].start)
            return OBJECT_ALLOCATOR;
    return OBJECT_ORDINARY;
}

static struct padding padding_of(const struct object *object, unsigned flag)
{
    /* Of several writable segments, all but the last may have been made read-only since. */
    const Elf64_Phdr *last = NULL;
    for (size_t i = 0; i < object->header.e_phnum; i++)
        if (object->parts[i].p_type == PT_LOAD && (object->parts[i].p_flags & flag))
            last = &object->parts[i];
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t end = last ? (object->bias + last->p_vaddr + last->p_memsz + 7) & -8 : 0;
    return (struct padding){end, -end % page};
}

struct padding target_padding(const struct target *target, unsigned flag)
{
    struct padding most = {0};
    FOR_EACH(object, target->objects) {
        /* The loader allocates from the end of its own data. */
        bool stays = object->role == OBJECT_LIBC ||
                     (object->role == OBJECT_LOADER ? flag == PF_X : object->is_program);
        if (stays && padding_of(object, flag).size > most.size)
            most = padding_of(object, flag);
    }
    return most;
}
