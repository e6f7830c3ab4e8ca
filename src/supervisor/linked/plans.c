#include "supervisor/linked/plans.h"

#include <elfutils/libdwelf.h>
#include <sys/socket.h>
#include <unistd.h>

#include "supervisor/linked/patches.h"
#include "supervisor/procfs.h"
#include "symbols/mapped.h"
#include "symbols/source.h"
#include "symbols/symtab.h"
#include "views/notices.h"

enum { PAGE_BYTES = 4096 };

void plan_for_code(const struct code *code, uint64_t room, struct linked_plan *plan,
                   struct error *error)
{
    memset(plan, 0, sizeof *plan);
    plan->code_address = room;
    *error->message = '\0';
    struct linked_survey survey;
    plan->blind = linked_survey(&survey, code, error);
    if (!plan->blind && !patches_plan(&survey, plan, error))
        plan->blind = SEGMENT_BLIND_OWN_ALLOCATOR;
    plan->is_whole = !plan->blind;
    free(survey.parts);
}

/* Sets the code's bytes, and returns an address next to the file's pages that will be free. */
static uint64_t find_bytes(Elf *elf, bool is_movable, struct code *code)
{
    size_t size = 0;
    const char *image = elf_rawfile(elf, &size);
    uint64_t lowest = UINT64_MAX, end = 0;
    code->is_static = true;
    GElf_Phdr part;
    for (int i = 0; gelf_getphdr(elf, i, &part); i++) {
        code->is_static &= part.p_type != PT_INTERP;
        if (part.p_type != PT_LOAD)
            continue;
        lowest = part.p_vaddr < lowest ? part.p_vaddr : lowest;
        end = part.p_vaddr + part.p_memsz;
        if (!(part.p_flags & PF_X))
            continue;
        /* A second segment of code, as BOLT adds, may hold copies of the entries. */
        if (code->bytes || part.p_offset > size || part.p_filesz > size - part.p_offset ||
            (part.p_vaddr | part.p_filesz) >> 48) {
            code->size = 0;
            break;
        }
        code->start = part.p_vaddr;
        code->bytes = (const uint8_t *)image + part.p_offset;
        code->size = part.p_filesz;
    }
    /* The kernel puts such a program above all other mappings, and its heap elsewhere. */
    if (code->is_static && is_movable)
        return (end + PAGE_BYTES - 1) & -PAGE_BYTES;
    return (lowest & -PAGE_BYTES) - LINKED_CODE_BYTES;
}

/*
 * A linker makes hidden symbols local, though the whole program knows them. GNU ld lists those
 * after a file without a name, and the other linkers leave them marked as hidden.
 */
static void read_symbols(Dwfl_Module *module, struct code *code)
{
    bool is_in_file = false;
    for (int i = 0, count = dwfl_module_getsymtab(module); i < count; i++) {
        GElf_Sym symbol = {0};
        const char *name = dwfl_module_getsym(module, i, &symbol, NULL);
        if (GELF_ST_TYPE(symbol.st_info) == STT_FILE)
            is_in_file = name && *name;
        struct symtab_entry entry = symtab_entry(module, i);
        if (entry.sort != STT_FUNC || entry.range.end <= entry.range.start)
            continue;
        bool is_local = i < dwfl_module_getsymtab_first_global(module);
        bool is_private =
            is_local && is_in_file && GELF_ST_VISIBILITY(symbol.st_other) == STV_DEFAULT;
        PUSH(code->symbols, (struct code_symbol){entry.name, entry.range.start,
                                                 entry.range.end - entry.range.start, is_private});
        code->has_all_names |= is_local;
    }
}

static void plan_for_module(Dwfl_Module *module, struct linked_plan *plan, struct error *error)
{
    Dwarf_Addr bias;
    Elf *elf = dwfl_module_getelf(module, &bias);
    GElf_Ehdr header;
    if (!elf || !gelf_getehdr(elf, &header) || header.e_machine != EM_X86_64) {
        error_set(error, "heaptrend can do that only on x86-64");
        return;
    }
    struct code code = {0};
    uint64_t room = find_bytes(elf, header.e_type == ET_DYN, &code);
    if (!code.size) {
        error_set(error, "its code is not in one segment");
        return;
    }
    read_symbols(module, &code);
    code_index(&code);
    plan_for_code(&code, room, plan, error);
    code_release(&code);
}

static void read_build_id(int file, struct module *module)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(file, ELF_C_READ, NULL);
    const void *id;
    ssize_t size = elf && elf_kind(elf) == ELF_K_ELF ? dwelf_elf_gnu_build_id(elf, &id) : 0;
    if (size > 0 && size <= PROFILE_BUILD_ID_BYTES)
        memcpy(module->build_id, id, module->build_id_size = (uint32_t)size);
    elf_end(elf);
}

static char *path_of(int file)
{
    AUTO_FREE char *link = xasprintf("fd/%d", file);
    return procfs_link(getpid(), link) ?: xstrdup("");
}

static void plan_for_file(int file, struct linked_plan *plan, struct error *error)
{
    plan->blind = SEGMENT_BLIND_OWN_ALLOCATOR;
    error_set(error, "its file could not be read");
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    /* A debug link counts from the file's own folder. */
    AUTO_FREE char *path = path_of(file);
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", file);
    struct module module = {path};
    read_build_id(file, &module);
    struct source source = {0};
    struct folders *folders = folders_new(NULL, 0);
    AUTO_MAPPED_GUARD struct mapped_guard guard = mapped_guard_begin();
    /* libdw must ask no server for a debug file while a program waits, which may yet inherit this.
     */
    static char *empty[] = {NULL};
    char **inherited = environ;
    environ = empty;
    if (source_open(&source, &module, link))
        source_load(&source, &module, folders, false);
    environ = inherited;
    if (source.functions)
        plan_for_module(source.reported, plan, error);
    if (source_refresh(&source, &module) || mapped_guard_has_tripped(&guard)) {
        plan->blind = SEGMENT_BLIND_OWN_ALLOCATOR;
        error_set(error, "its files changed while they were read");
    }
    source_close(&source);
    free(source.path);
    folders_free(folders);
}

struct linked_outcome *plans_find(struct plans *plans, int file)
{
    struct stat status = {0};
    fstat(file, &status);
    for (size_t i = 0; i < COUNT_OF(plans->kept); i++)
        if (plans->kept[i] && mapped_is_unwritten(&plans->kept[i]->file, &status))
            return plans->kept[i];
    struct linked_outcome **place = &plans->kept[plans->made++ % COUNT_OF(plans->kept)];
    free(*place);
    struct linked_outcome *outcome = *place = xcalloc(1, sizeof *outcome);
    outcome->file = status;
    plan_for_file(file, &outcome->plan, &outcome->trouble);
    return outcome;
}

void plans_answer(struct plans *plans, int connection, int file)
{
    struct linked_outcome *outcome = plans_find(plans, file);
    send(connection, &outcome->plan, sizeof outcome->plan, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (*outcome->trouble.message && !outcome->is_told) {
        AUTO_FREE char *path = path_of(file);
        notice("cannot redirect the allocator in %s: %s", base_name(path),
               outcome->trouble.message);
    }
    outcome->is_told = true;
}

void plans_release(struct plans *plans)
{
    for (size_t i = 0; i < COUNT_OF(plans->kept); i++)
        free(plans->kept[i]);
}
