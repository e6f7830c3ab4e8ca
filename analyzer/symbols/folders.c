#include "symbols/folders.h"

#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fts.h>

struct entry {
    UT_hash_handle hh;
    char *path;
    enum file_detail detail;
    uint8_t build_id[];
};

struct folders {
    struct entry *entries;
};

static enum file_detail detail_of(Elf *elf)
{
    enum file_detail detail = FILE_STRIPPED;
    size_t names;
    Elf_Scn *section = NULL;
    GElf_Shdr header;
    while (elf_getshdrstrndx(elf, &names) == 0 && (section = elf_nextscn(elf, section)) &&
           gelf_getshdr(section, &header)) {
        if (ends_with(elf_strptr(elf, names, header.sh_name) ?: "", "debug_info"))
            return FILE_HAS_DWARF;
        detail = header.sh_type == SHT_SYMTAB ? FILE_HAS_SYMBOLS : detail;
    }
    return detail;
}

static void add(struct folders *folders, const char *path)
{
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    Elf *elf = file < 0 ? NULL : elf_begin(file, ELF_C_READ, NULL);
    const void *id;
    ssize_t size = elf && elf_kind(elf) == ELF_K_ELF ? dwelf_elf_gnu_build_id(elf, &id) : 0;
    if (size > 0) {
        struct entry *entry;
        HASH_FIND(hh, folders->entries, id, (size_t)size, entry);
        if (!entry) {
            entry = xcalloc(1, sizeof *entry + (size_t)size);
            memcpy(entry->build_id, id, (size_t)size);
            HASH_ADD(hh, folders->entries, build_id, (size_t)size, entry);
        }
        enum file_detail detail = detail_of(elf);
        if (!entry->path || detail > entry->detail) {
            free(entry->path);
            entry->path = xstrdup(path);
            entry->detail = detail;
        }
    }
    elf_end(elf);
}

struct folders *folders_new(const char *const *paths, size_t count)
{
    struct folders *folders = xcalloc(1, sizeof *folders);
    for (size_t i = 0; i < count; i++) {
        FTS *walk = fts_open((char *[]){(char *)paths[i], NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
        for (FTSENT *found; walk && (found = fts_read(walk));)
            if (found->fts_info == FTS_F)
                add(folders, found->fts_path);
        if (walk)
            fts_close(walk);
    }
    return folders;
}

void folders_free(struct folders *folders)
{
    struct entry *entry = folders->entries;
    HASH_CLEAR(hh, folders->entries);
    while (entry) {
        struct entry *next = entry->hh.next;
        free(entry->path);
        free(entry);
        entry = next;
    }
    free(folders);
}

const char *folders_find(const struct folders *folders, const uint8_t *build_id, size_t size,
                         enum file_detail least)
{
    struct entry *entry;
    HASH_FIND(hh, folders->entries, build_id, size, entry);
    return entry && entry->detail >= least ? entry->path : NULL;
}
