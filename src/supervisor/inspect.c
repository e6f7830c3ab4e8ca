#include "supervisor/inspect.h"

#include <errno.h>
#include <gelf.h>
#include <sys/xattr.h>

#include "heaptrend/go.h"
#include "heaptrend/program.h"
#include "supervisor/lapses.h"
#include "supervisor/runtimes.h"

static enum blind inspect_symbols(Elf *elf, Elf_Scn *table, const GElf_Shdr *header)
{
    Elf_Data *data = elf_getdata(table, NULL);
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        const char *name = elf_strptr(elf, header->sh_link, symbol.st_name);
        if (name && runtimes_suggested_by(name))
            return runtimes_suggested_by(name);
    }
    return BLIND_NOT;
}

static bool exports(Elf *elf, const char *name)
{
    GElf_Shdr header;
    GElf_Sym symbol;
    for (Elf_Scn *table = NULL; (table = elf_nextscn(elf, table));) {
        bool is_dynamic = gelf_getshdr(table, &header) && header.sh_type == SHT_DYNSYM;
        Elf_Data *data = is_dynamic ? elf_getdata(table, NULL) : NULL;
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++)
            if (equals(elf_strptr(elf, header.sh_link, symbol.st_name) ?: "", name))
                return true;
    }
    return false;
}

static enum blind inspect_sections(const char *path)
{
    errno = ENOENT;
    AUTO_CLOSE int file = open_regular(path);
    if (file < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == EIO))
        lapses_note("read a program's file");
    elf_version(EV_CURRENT);
    Elf *elf = file < 0 ? NULL : elf_begin(file, ELF_C_READ, NULL);
    enum blind blind = BLIND_NOT;
    size_t names;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; !blind && elf && elf_getshdrstrndx(elf, &names) == 0 &&
                                  (section = elf_nextscn(elf, section)) &&
                                  gelf_getshdr(section, &header);) {
        if (equals(elf_strptr(elf, names, header.sh_name) ?: "", ".go.buildinfo"))
            blind = exports(elf, GO_CGO_SYMBOL) ? BLIND_NOT : BLIND_GO;
        else if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM)
            blind = inspect_symbols(elf, section, &header);
    }
    elf_end(elf);
    return blind;
}

bool inspect_is_loader(const char *path)
{
    return matches_any(starts_with, base_name(path), (const char *[]){"ld-linux", "ld.so", NULL});
}

enum blind inspect_program(const char *path)
{
    static const enum blind by_type[] = {[PROGRAM_ORDINARY] = BLIND_NOT,
                                         [PROGRAM_STATIC] = BLIND_STATIC,
                                         [PROGRAM_SETUID] = BLIND_SETUID,
                                         [PROGRAM_32_BIT] = BLIND_32_BIT,
                                         [PROGRAM_OTHER_LIBC] = BLIND_OTHER_LIBC};
    if (inspect_is_loader(path))
        return BLIND_NOT;
    enum blind inner = inspect_sections(path), outer = by_type[program_type_of(path)];
    if (!outer && getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        outer = BLIND_SETUID;
    return inner == BLIND_GO ? inner : outer ?: inner;
}
