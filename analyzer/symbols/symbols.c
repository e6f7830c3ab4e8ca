#include "symbols/symbols.h"

#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/progress.h"
#include "symbols/demangle.h"
#include "symbols/folders.h"
#include "symbols/functions.h"
#include "symbols/haskell.h"
#include "symbols/scopes.h"

struct source {
    int file; /* until libdw takes it */
    bool offered, loaded;
    Dwfl *dwfl;
    struct functions *functions;
    struct scopes *scopes;
};

struct symbols {
    struct symbols_search search;
    struct folders *folders;
    ARRAY(struct source) sources; /* by module */
};

static bool has_build_id(int file, const struct module *module)
{
    Elf *elf = elf_begin(file, ELF_C_READ_MMAP, NULL);
    const void *id = NULL;
    ssize_t size = elf && elf_kind(elf) == ELF_K_ELF ? dwelf_elf_gnu_build_id(elf, &id) : -1;
    /* The tracker passes over ids that are very short or very long. */
    bool same = module->build_id_size ? size == (ssize_t)module->build_id_size &&
                                            !memcmp(id, module->build_id, (size_t)size)
                                      : size >= 0 && (size < 8 || size > PROFILE_BUILD_ID_BYTES);
    elf_end(elf);
    return same;
}

/* The vdso has no file, but every process on one kernel has the same one. */
static int open_vdso(void)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    AUTO_CLOSE int file = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (file < 0 ||
        write(file, image, image->e_shoff + (size_t)image->e_shnum * image->e_shentsize) < 0)
        return -1;
    return take_descriptor(&file);
}

static struct source *source_of(struct symbols *symbols, uint32_t module)
{
    EXTEND(symbols->sources, module + 1);
    return &symbols->sources.items[module];
}

static void source_release(struct source *source)
{
    if (source->offered && !source->loaded)
        close(source->file);
    scopes_free(source->scopes);
    functions_free(source->functions);
    dwfl_end(source->dwfl);
}

bool symbols_offer(struct symbols *symbols, const struct profile *profile, uint32_t module,
                   const char *path)
{
    struct source *source = source_of(symbols, module);
    const struct module *wanted = &profile->modules.items[module];
    if (source->offered || !path)
        return source->offered;
    AUTO_CLOSE int file =
        starts_with(wanted->path, "linux-vdso") ? open_vdso() : open_regular(path);
    if (file < 0 || !has_build_id(file, wanted))
        return false;
    /* It may have been searched for by its build id alone. */
    source_release(source);
    *source = (struct source){.file = take_descriptor(&file), .offered = true};
    return true;
}

static int find_debug_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                           const char *file_name, const char *link, GElf_Word link_crc,
                           char **found)
{
    struct symbols *symbols = *context;
    const unsigned char *id;
    GElf_Addr address;
    Dwarf_Addr bias;
    int size = dwfl_module_build_id(module, &id, &address);
    /* libdw calls again for a dwz supplement, once the module's own DWARF has been found. */
    dwfl_module_info(module, NULL, NULL, NULL, &bias, NULL, NULL, NULL);
    const char *path = size > 0 && bias == (Dwarf_Addr)-1
                           ? folders_find(symbols->folders, id, (size_t)size, true)
                           : NULL;
    int file = path ? open_regular(path) : -1;
    if (file >= 0) {
        *found = xstrdup(path);
        return file;
    }
    return dwfl_standard_find_debuginfo(module, context, name, base, file_name, link, link_crc,
                                        found);
}

/* With the program itself nowhere to be had, its debug file serves for both. */
static int find_any_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                         char **found, Elf **elf)
{
    int file = dwfl_build_id_find_elf(module, context, name, base, found, elf);
    return file >= 0 || *elf
               ? file
               : dwfl_standard_find_debuginfo(module, context, name, base, NULL, NULL, 0, found);
}

static void load(struct symbols *symbols, struct source *source, const struct module *wanted)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = find_any_file,
                                             .find_debuginfo = find_debug_file};
    source->loaded = true;
    source->dwfl = dwfl_begin(&callbacks);
    if (!source->dwfl)
        out_of_memory();
    Dwfl_Module *module = NULL;
    if (source->offered) {
        module = dwfl_report_elf(source->dwfl, wanted->path, wanted->path, source->file, 0, true);
        if (!module)
            close(source->file);
    } else if (wanted->build_id_size) {
        /* With only a build id, libdw looks in /usr/lib/debug and, if allowed, at debuginfod. */
        module = dwfl_report_module(source->dwfl, wanted->path, 0, 0);
        if (module &&
            dwfl_module_report_build_id(module, wanted->build_id, wanted->build_id_size, 0))
            module = NULL;
    }
    dwfl_report_end(source->dwfl, NULL, NULL);
    if (!module)
        return;
    void **context;
    dwfl_module_info(module, &context, NULL, NULL, NULL, NULL, NULL, NULL);
    *context = symbols;
    /* Unpacking libc's DWARF takes a tenth of a second, for lines that are never a finding's. */
    bool is_libc = matches_any(starts_with, base_name(wanted->path),
                               (const char *[]){"libc.so", "ld-linux", NULL});
    if (!is_libc || symbols->search.debuginfod || symbols->search.folder_count)
        source->scopes = scopes_new(module);
    source->functions = functions_new(module);
}

static char *name_haskell(const struct source *source, uint64_t address, const char *linked,
                          const char *described)
{
    if (!functions_has_haskell(source->functions))
        return NULL;
    return haskell_name_code(described, linked ?: functions_after(source->functions, address) ?: "",
                             linked);
}

/* Appends the frame's symbols to the profile, and returns the frame as it should now read. */
static struct frame look_up(struct symbols *symbols, struct profile *profile, struct frame frame)
{
    struct source *source = source_of(symbols, frame.module);
    if (!source->loaded && frame.module)
        load(symbols, source, &profile->modules.items[frame.module]);
    frame.first_symbol = profile->symbols.count;
    frame.symbol_count = 0;
    if (!source->functions || !frame.offset)
        return frame;

    /* A return address may lie on the next line, or in the next function. */
    uint64_t address = frame.offset - 1;
    struct scope chain[PROFILE_MAX_INLINED];
    size_t count = scopes_at(source->scopes, address, chain, COUNT_OF(chain));
    const char *linked = functions_at(source->functions, address, &frame.function_offset);
    AUTO_FREE char *haskell =
        name_haskell(source, address, linked, count ? chain[count - 1].name : NULL);
    if (haskell && count)
        chain[count - 1].name = NULL;
    linked = haskell ?: linked;
    if (!count && linked)
        chain[count++] = (struct scope){0};
    /* A symbol has the namespaces that DWARF's plain name lacks. */
    if (linked && (!chain[count - 1].name ||
                   (demangle_applies(linked) && !demangle_applies(chain[count - 1].name))))
        chain[count - 1].name = linked;
    for (size_t i = 0; i < count; i++) {
        /* Cache.coldRows is no clone of Cache. */
        AUTO_FREE char *function =
            chain[i].name && chain[i].name != haskell ? demangle(chain[i].name) : NULL;
        AUTO_FREE char *file =
            chain[i].folder ? xasprintf("%s/%s", chain[i].folder, chain[i].file) : NULL;
        struct symbol symbol = {profile_text(profile, function ?: chain[i].name),
                                profile_text(profile, file ?: chain[i].file), chain[i].line};
        PUSH(profile->symbols, symbol);
    }
    frame.symbol_count = (uint32_t)count;
    return frame;
}

void symbols_name_next(struct symbols *symbols, struct profile *profile)
{
    struct frame *frame = &profile->frames.items[profile->named_frames++];
    /* Whoever added it may have known its name. */
    if (!frame->symbol_count)
        *frame = look_up(symbols, profile, *frame);
}

unsigned symbols_detail(const struct profile *profile, const struct frame *frame)
{
    if (!frame->symbol_count)
        return 0;
    const struct symbol *symbol = &profile->symbols.items[frame->first_symbol];
    return 1 + (symbol->function != NULL) + (symbol->line != 0);
}

void symbols_improve(struct symbols *symbols, struct profile *profile)
{
    progress_step("finding debug files", profile->modules.count);
    for (uint32_t number = 1; number < profile->modules.count; number++) {
        const struct module *module = &profile->modules.items[number];
        progress_at(number);
        /* Without a build id nothing shows that a file is the one that ran. */
        if (module->build_id_size && !symbols_offer(symbols, profile, number, module->path))
            symbols_offer(
                symbols, profile, number,
                folders_find(symbols->folders, module->build_id, module->build_id_size, false));
    }
    progress_step("naming frames", profile->frames.count);
    FOR_EACH(frame, profile->frames) {
        progress_at((uint64_t)(frame - profile->frames.items));
        if (symbols_detail(profile, frame) == SYMBOLS_FULL_DETAIL)
            continue;
        struct frame better = look_up(symbols, profile, *frame);
        better.function_offset = better.function_offset ?: frame->function_offset;
        if (symbols_detail(profile, &better) >= symbols_detail(profile, frame))
            *frame = better;
    }
    profile->named_frames = profile->frames.count;
}

struct symbols *symbols_new(struct symbols_search search)
{
    elf_version(EV_CURRENT);
    /* libdw would otherwise send build ids over the network, and wait for the answers. */
    if (!search.debuginfod)
        unsetenv("DEBUGINFOD_URLS");
    struct symbols *symbols = xcalloc(1, sizeof *symbols);
    symbols->search = search;
    symbols->folders = folders_new(search.folders, search.folder_count);
    return symbols;
}

void symbols_free(struct symbols *symbols)
{
    if (!symbols)
        return;
    FOR_EACH(source, symbols->sources)
        source_release(source);
    free(symbols->sources.items);
    folders_free(symbols->folders);
    free(symbols);
}
