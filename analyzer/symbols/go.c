/* The layouts are those of moduledata, pcHeader, _func and inlinedCall in Go's package runtime. */
#include "symbols/go.h"

#include <gelf.h>

#include "base/base.h"

/* Words of moduledata. Each table is a slice: its address, and then its length. */
enum { HEADER = 0, NAMES = 1, UNITS = 4, FILES = 7, VALUES = 10, FUNCTIONS = 13, TEXT = 22 };
enum { MODULE_WORDS = 41 };

/* Bytes into pcHeader, and into a _func. */
enum { HEADER_QUANTUM = 6, HEADER_FUNCTION_COUNT = 8, HEADER_NAMES = 32 };
enum { FUNC_NAME = 4, FUNC_FILES = 20, FUNC_LINES = 24, FUNC_TABLE_COUNT = 28, FUNC_UNIT = 32 };

/* After a _func come the offsets of its further tables of values, and then those of its data. */
enum { TABLE_OF_INLINING = 2, DATA_OF_INLINING = 3 };

static const struct release {
    uint32_t magic;
    uint32_t data_word; /* of moduledata: where all functions' data begins */
    uint32_t func_bytes, call_bytes, call_name;
} releases[] = {
    {0xfffffff0, 38, 40, 20, 12}, /* Go 1.18 and 1.19 */
    {0xfffffff1, 40, 44, 16, 4},
};

struct bytes {
    const uint8_t *start;
    uint64_t size;
};

struct go_tables {
    const struct release *release;
    uint64_t text, function_count;
    uint8_t quantum; /* the bytes in which addresses advance */
    struct bytes names, units, files, values, functions, data;
};

static struct bytes after(struct bytes bytes, uint64_t offset)
{
    return offset < bytes.size ? (struct bytes){bytes.start + offset, bytes.size - offset}
                               : (struct bytes){0};
}

/* What lies outside reads as all ones, which is Go's own value for "none". */
static uint64_t number_at(struct bytes bytes, uint64_t offset, size_t size)
{
    uint64_t number = 0;
    bytes = after(bytes, offset);
    if (!bytes.start || bytes.size < size)
        return UINT64_MAX >> (64 - 8 * size);
    memcpy(&number, bytes.start, size);
    return number;
}

static uint32_t u32_at(struct bytes bytes, uint64_t offset)
{
    return (uint32_t)number_at(bytes, offset, sizeof(uint32_t));
}

static const char *text_at(struct bytes bytes, uint64_t offset)
{
    bytes = after(bytes, offset);
    return bytes.size && *bytes.start && memchr(bytes.start, 0, bytes.size)
               ? (const char *)bytes.start
               : NULL;
}

struct image {
    Elf *elf;
    struct bytes file;
    ARRAY(GElf_Phdr) loads;
};

/* From the address to the end of what the file has of its segment. */
static struct bytes loaded_at(const struct image *image, uint64_t address)
{
    FOR_EACH(load, image->loads) {
        struct bytes bytes = after(image->file, load->p_offset);
        bytes.size = bytes.size < load->p_filesz ? bytes.size : load->p_filesz;
        if (address - load->p_vaddr < bytes.size)
            return after(bytes, address - load->p_vaddr);
    }
    return (struct bytes){0};
}

static bool take_module(struct go_tables *tables, const struct image *image, const uint64_t *words)
{
    /* Go 1.18 put the names straight after the header, and no later release has moved them far. */
    if (words[NAMES] - words[HEADER] - 1 >= 256)
        return false;
    struct bytes header = loaded_at(image, words[HEADER]);
    const struct release *release = releases;
    while (release < releases + COUNT_OF(releases) && release->magic != u32_at(header, 0))
        release++;
    if (release == releases + COUNT_OF(releases) ||
        number_at(header, HEADER_NAMES, sizeof *words) != words[NAMES] - words[HEADER])
        return false;
    *tables = (struct go_tables){release,
                                 words[TEXT],
                                 u32_at(header, HEADER_FUNCTION_COUNT),
                                 (uint8_t)number_at(header, HEADER_QUANTUM, 1),
                                 loaded_at(image, words[NAMES]),
                                 loaded_at(image, words[UNITS]),
                                 loaded_at(image, words[FILES]),
                                 loaded_at(image, words[VALUES]),
                                 loaded_at(image, words[FUNCTIONS]),
                                 loaded_at(image, words[release->data_word])};
    return true;
}

/* Some linkers leave the pointers of a position-independent file for the loader to fill in. */
static void relocate(Elf *elf, uint64_t *words, uint64_t count, uint64_t address)
{
    GElf_Shdr header;
    GElf_Rela entry;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        bool relocates = gelf_getshdr(section, &header) && header.sh_type == SHT_RELA;
        Elf_Data *data = relocates ? elf_getdata(section, NULL) : NULL;
        for (int i = 0; data && gelf_getrela(data, i, &entry); i++)
            if (!GELF_R_SYM(entry.r_info) && (entry.r_offset - address) / sizeof *words < count)
                words[(entry.r_offset - address) / sizeof *words] = (uint64_t)entry.r_addend;
    }
}

/* No symbol or section need lead to moduledata, so it is known by its first two pointers. */
static bool find_module(struct go_tables *tables, const struct image *image, uint64_t address)
{
    struct bytes bytes = loaded_at(image, address);
    uint64_t count = bytes.size / sizeof(uint64_t);
    if (!bytes.start || count < MODULE_WORDS)
        return false;
    AUTO_FREE uint64_t *words = xmalloc(count * sizeof *words);
    memcpy(words, bytes.start, count * sizeof *words);
    relocate(image->elf, words, count, address);
    for (uint64_t at = 0; at + MODULE_WORDS <= count; at++)
        if (take_module(tables, image, words + at))
            return true;
    return false;
}

struct go_tables *go_tables_new(Elf *elf)
{
    enum { MAX_LOADS = 16 };
    size_t size = 0;
    const uint8_t *file = (const uint8_t *)elf_rawfile(elf, &size);
    struct image image = {elf, {file, file ? size : 0}};
    GElf_Phdr part;
    for (int i = 0; image.loads.count < MAX_LOADS && gelf_getphdr(elf, i, &part); i++)
        if (part.p_type == PT_LOAD)
            PUSH(image.loads, part);
    struct go_tables tables = {0};
    FOR_EACH(load, image.loads)
        if ((load->p_flags & PF_W) &&
            find_module(&tables, &image, (load->p_vaddr + 7) & ~UINT64_C(7)))
            break;
    free(image.loads.items);
    return tables.release ? memcpy(xmalloc(sizeof tables), &tables, sizeof tables) : NULL;
}

void go_tables_free(struct go_tables *tables)
{
    free(tables);
}

static uint32_t take_varint(struct bytes *bytes)
{
    uint32_t number = 0;
    for (unsigned shift = 0; shift < 32 && bytes->size; shift += 7) {
        uint8_t byte = *bytes->start;
        *bytes = after(*bytes, 1);
        number |= (uint32_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return number;
}

/* A table is a run of pairs: a change of the value, and the distance for which that holds. */
static uint32_t value_at(const struct go_tables *tables, uint32_t table, uint64_t distance)
{
    struct bytes pairs = table ? after(tables->values, table) : (struct bytes){0};
    uint32_t value = UINT32_MAX;
    for (uint64_t end = 0; pairs.size;) {
        uint32_t change = take_varint(&pairs);
        if (!change && end)
            break;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        end += (uint64_t)take_varint(&pairs) * tables->quantum;
        if (distance < end)
            return value;
    }
    return UINT32_MAX;
}

/* The inlined call that holds this instruction of the function, or nothing. */
static struct bytes call_at(const struct go_tables *tables, struct bytes func, uint64_t distance)
{
    const struct release *release = tables->release;
    struct bytes offsets = after(func, release->func_bytes);
    uint64_t table_count = u32_at(func, FUNC_TABLE_COUNT);
    if (table_count <= TABLE_OF_INLINING ||
        number_at(func, release->func_bytes - 1, 1) <= DATA_OF_INLINING)
        return (struct bytes){0};
    uint64_t call =
        value_at(tables, u32_at(offsets, sizeof(uint32_t) * TABLE_OF_INLINING), distance);
    uint64_t calls = u32_at(offsets, sizeof(uint32_t) * (table_count + DATA_OF_INLINING));
    return after(tables->data, calls + call * release->call_bytes);
}

static struct scope position_at(const struct go_tables *tables, struct bytes func,
                                uint64_t distance)
{
    uint64_t file = value_at(tables, u32_at(func, FUNC_FILES), distance);
    uint32_t line = value_at(tables, u32_at(func, FUNC_LINES), distance);
    uint32_t path = u32_at(tables->units, sizeof path * (u32_at(func, FUNC_UNIT) + file));
    return (struct scope){.file = text_at(tables->files, path),
                          .line = line == UINT32_MAX ? 0 : line};
}

size_t go_tables_at(const struct go_tables *tables, uint64_t address, struct scope *chain,
                    size_t room, uint64_t *start)
{
    /* The functions start with a sorted index, whose last entry only says where they end. */
    enum { ENTRY_BYTES = 8, ENTRY_FUNC = 4 };
    if (!tables)
        return 0;
    uint64_t offset = address - tables->text, low = 0, high = tables->function_count + 1;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        if (u32_at(tables->functions, middle * ENTRY_BYTES) > offset)
            high = middle;
        else
            low = middle + 1;
    }
    if (!low || low > tables->function_count)
        return 0;
    struct bytes entry = after(tables->functions, (low - 1) * ENTRY_BYTES);
    struct bytes func = after(tables->functions, u32_at(entry, ENTRY_FUNC));
    *start = tables->text + u32_at(entry, 0);
    uint64_t distance = address - *start;
    for (size_t count = 0; count < room;) {
        /* After its name, a call has an instruction whose position is that of the call itself. */
        struct bytes call = after(call_at(tables, func, distance), tables->release->call_name);
        bool is_inlined = call.size && count + 1 < room;
        chain[count] = position_at(tables, func, distance);
        chain[count++].name =
            text_at(tables->names, is_inlined ? u32_at(call, 0) : u32_at(func, FUNC_NAME));
        if (!is_inlined)
            return count;
        distance = u32_at(call, sizeof(uint32_t));
    }
    return 0;
}
