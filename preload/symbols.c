#include "symbols.h"

#include "libc/bound.h"

#include <sys/auxv.h>

#include "libc/standalone.h"

/* In a symbol's version: only a reference that names this version may bind to it. */
enum { VERSION_HIDDEN = 0x8000 };

static bool same_text(const char *one, const char *other)
{
    for (; *one && *one == *other; one++)
        other++;
    return *one == *other;
}

uintptr_t symbols_dynamic_value(const Elf64_Dyn *dynamic, Elf64_Sxword tag)
{
    for (; dynamic && dynamic->d_tag != DT_NULL; dynamic++)
        if (dynamic->d_tag == tag)
            return dynamic->d_un.d_val;
    return 0;
}

/* The loader adds the bias to these entries, unless the section is read-only, as in the vdso. */
void *symbols_dynamic_table(const Elf64_Dyn *dynamic, uintptr_t bias, Elf64_Sxword tag)
{
    uintptr_t value = symbols_dynamic_value(dynamic, tag);
    return (void *)(value && value < bias ? value + bias : value);
}

static void *table_of(const struct link_map *object, Elf64_Sxword tag)
{
    return symbols_dynamic_table(object->l_ld, object->l_addr, tag);
}

/* `types` has a bit for each STT_ value that will do. */
static bool defines(const Elf64_Sym *symbol, const char *strings, const char *name, unsigned types)
{
    return symbol->st_shndx != SHN_UNDEF && types >> ELF64_ST_TYPE(symbol->st_info) & 1 &&
           same_text(strings + symbol->st_name, name);
}

static Elf64_Sym *find(const struct link_map *object, const char *name, const Elf64_Sym *after,
                       unsigned types)
{
    Elf64_Sym *symbols = table_of(object, DT_SYMTAB);
    const char *strings = table_of(object, DT_STRTAB);
    const uint32_t *table = table_of(object, DT_GNU_HASH);
    if (!table) {
        /* The older hash table's second word is the number of symbols. */
        table = table_of(object, DT_HASH);
        for (uint32_t i = 0; table && i < table[1]; i++)
            if (&symbols[i] > after && defines(&symbols[i], strings, name, types))
                return &symbols[i];
        return NULL;
    }
    /* Bucket count, first hashed symbol, 64-bit filter words, shift, filter, buckets, chains. */
    const uint32_t *buckets = table + 4 + 2 * (size_t)table[2], *chains = buckets + table[0];
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (uint8_t)*letter;
    for (uint32_t i = table[0] ? buckets[hash % table[0]] : 0; i && i >= table[1]; i++) {
        /* A chain holds the hashes, with the lowest bit set in the last. */
        uint32_t link = chains[i - table[1]];
        if ((link ^ hash) <= 1 && &symbols[i] > after && defines(&symbols[i], strings, name, types))
            return &symbols[i];
        if (link & 1)
            break;
    }
    return NULL;
}

Elf64_Sym *symbols_find(const struct link_map *object, const char *name, const Elf64_Sym *after)
{
    return find(object, name, after, 1 << STT_FUNC | 1 << STT_GNU_IFUNC | 1 << STT_NOTYPE);
}

void *symbols_variable(const struct link_map *object, const char *name)
{
    const Elf64_Sym *symbol = find(object, name, NULL, 1 << STT_OBJECT);
    return symbol ? (void *)(object->l_addr + symbol->st_value) : NULL;
}

size_t symbols_count(const struct link_map *object)
{
    const uint32_t *table = table_of(object, DT_GNU_HASH);
    if (!table)
        return (table = table_of(object, DT_HASH)) ? table[1] : 0;
    /* The table ends with the chain that starts last. */
    const uint32_t *buckets = table + 4 + 2 * (size_t)table[2], *chains = buckets + table[0];
    uint32_t last = 0;
    for (uint32_t i = 0; i < table[0]; i++)
        last = buckets[i] > last ? buckets[i] : last;
    while (last >= table[1] && !(chains[last - table[1]] & 1))
        last++;
    return last + 1;
}

/* glibc's loader has the first of these, and musl's the second. Their lists start alike. */
extern struct r_debug glibc_loader __asm__("_r_debug") __attribute__((weak));
extern struct r_debug *musl_loader __asm__("_dl_debug_addr") __attribute__((weak));

bool symbols_libc_is_musl(void)
{
    return &musl_loader;
}

const struct r_debug *symbols_loader(void)
{
    return symbols_libc_is_musl() ? musl_loader : &glibc_loader ?: &standalone_loader;
}

const struct link_map *symbols_program(void)
{
    return symbols_loader()->r_map;
}

const struct link_map *symbols_tracker(void)
{
    static const struct link_map *tracker;
    for (const struct link_map *object = symbols_program(); !tracker && object;
         object = object->l_next)
        if (object->l_ld == _DYNAMIC)
            tracker = object;
    return tracker;
}

static bool is_libc(const struct link_map *object)
{
    /* musl is its own loader, and its name varies. */
    if (symbols_libc_is_musl())
        return object->l_addr == musl_loader->r_ldbase;
    uintptr_t name = symbols_dynamic_value(object->l_ld, DT_SONAME);
    return name && same_text((const char *)table_of(object, DT_STRTAB) + name, "libc.so.6");
}

const struct link_map *symbols_libc(void)
{
    static const struct link_map *libc;
    for (const struct link_map *object = symbols_program(); !libc && object;
         object = object->l_next)
        if (is_libc(object))
            libc = object;
    return libc;
}

bool symbols_defined_around(uintptr_t address, const char *name)
{
    struct bound_object object;
    return bound_object_at((void *)address, &object) == 0 && symbols_find(object.map, name, NULL);
}

void *symbols_function(const struct link_map *object, const char *name)
{
    const Elf64_Sym *symbol = symbols_find(object, name, NULL);
    if (!symbol)
        return NULL;
    const Elf64_Sym *symbols = table_of(object, DT_SYMTAB);
    const Elf64_Versym *versions = table_of(object, DT_VERSYM);
    while (symbol && versions && (versions[symbol - symbols] & VERSION_HIDDEN))
        symbol = symbols_find(object, name, symbol);
    if (!symbol)
        return NULL;
    void *function = (void *)(object->l_addr + symbol->st_value);
    if (ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC)
        return function;
    /* It picks the code that suits the processor. */
    return ((void *(*)(uint64_t))function)(getauxval(AT_HWCAP));
}

void *symbols_next(const char *name)
{
    const struct link_map *object = symbols_tracker();
    void *function = NULL;
    while (!function && object && (object = object->l_next))
        function = symbols_function(object, name);
    return function;
}
