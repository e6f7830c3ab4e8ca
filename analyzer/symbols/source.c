#include "symbols/source.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "symbols/mapped.h"

static bool has_build_id(int file, const struct module *module)
{
    Elf *elf = elf_begin(file, ELF_C_READ, NULL);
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

/* With `again`, a file without a build id must be the one that was opened before. */
static bool open_own(struct source *source, const struct module *module, const char *path,
                     bool again)
{
    AUTO_CLOSE int file =
        starts_with(module->path, "linux-vdso") ? open_vdso() : open_regular(path);
    struct stat status;
    if (file < 0 || !mapped_take_status(file, &status) || !has_build_id(file, module) ||
        (again && !module->build_id_size && !mapped_is_unwritten(&source->opened, &status)))
        return false;
    /* It may have been searched for by its build id alone. */
    source_close(source);
    PUSH(source->watches, (struct watch){take_descriptor(&file), status});
    source->opened = status;
    source->has_file = source->file_is_right = true;
    return true;
}

bool source_open(struct source *source, const struct module *module, const char *path)
{
    if (!open_own(source, module, path, false))
        return false;
    free(source->path);
    source->path = xstrdup(path);
    return true;
}

bool source_refresh(struct source *source, const struct module *module)
{
    FOR_EACH(watch, source->watches) {
        struct stat now = {0};
        fstat(watch->file, &now);
        /* A copy may keep the size and the date of what it overwrites, but not this time. */
        if (mapped_is_unwritten(&watch->status, &now) &&
            !memcmp(&watch->status.st_ctim, &now.st_ctim, sizeof now.st_ctim))
            continue;
        if (source->has_file && watch == source->watches.items) {
            mapped_take_status(watch->file, &watch->status);
            source->file_is_right =
                has_build_id(watch->file, module) &&
                (module->build_id_size || mapped_is_unwritten(&source->opened, &watch->status));
        }
        source_unload(source);
        return true;
    }
    return false;
}

/*
 * Passes on a descriptor that libdw will own, and keeps another. A file that has become another
 * build since it was found counts as touched.
 */
static int watched(struct source *source, int file, const struct module *build)
{
    struct watch watch = {.file = fcntl(file, F_DUPFD_CLOEXEC, 0)};
    if (watch.file < 0)
        return file;
    if (!mapped_take_status(file, &watch.status) || (build && !has_build_id(file, build)))
        watch.status = (struct stat){0};
    PUSH(source->watches, watch);
    return file;
}

/* What the callbacks need while a source is being loaded. */
struct loading {
    struct source *source;
    const struct module *module;
    const struct folders *folders;
};

/* `build` may be NULL. */
static int open_in_folders(const struct loading *loading, const struct module *build,
                           enum file_detail least, char **found)
{
    const char *path =
        build ? folders_find(loading->folders, build->build_id, build->build_id_size, least) : NULL;
    int file = path ? open_regular(path) : -1;
    if (file >= 0)
        *found = xstrdup(path);
    return file;
}

static int find_debug_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                           const char *file_name, const char *link, GElf_Word link_crc,
                           char **found)
{
    const struct loading *loading = *context;
    if (!loading)
        return -1;
    /* libdw calls again for a dwz supplement, once the module's own DWARF has been found. */
    Dwarf_Addr bias;
    dwfl_module_info(module, NULL, NULL, NULL, &bias, NULL, NULL, NULL);
    const struct module *build = bias == (Dwarf_Addr)-1 ? loading->module : NULL;
    int file = open_in_folders(loading, build, FILE_HAS_DWARF, found);
    if (file < 0)
        file = dwfl_standard_find_debuginfo(module, context, name, base, file_name, link, link_crc,
                                            found);
    if (file < 0)
        file = open_in_folders(loading, build, FILE_HAS_SYMBOLS, found);
    return watched(loading->source, file, build);
}

/* With the program itself nowhere to be had, its debug file serves for both. */
static int find_any_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                         char **found, Elf **elf)
{
    const struct loading *loading = *context;
    int file = dwfl_build_id_find_elf(module, context, name, base, found, elf);
    if (file < 0 && !*elf)
        file = dwfl_standard_find_debuginfo(module, context, name, base, NULL, NULL, 0, found);
    return watched(loading->source, file, loading->module);
}

static Dwfl_Module *report(struct source *source, const struct module *wanted)
{
    if (source->file_is_right) {
        AUTO_CLOSE int file = fcntl(source->watches.items[0].file, F_DUPFD_CLOEXEC, 0);
        Dwfl_Module *module =
            file < 0 ? NULL
                     : dwfl_report_elf(source->dwfl, wanted->path, wanted->path, file, 0, true);
        if (module)
            take_descriptor(&file);
        return module;
    }
    /* With only a build id, libdw looks in /usr/lib/debug and, if allowed, at debuginfod. */
    Dwfl_Module *module =
        wanted->build_id_size ? dwfl_report_module(source->dwfl, wanted->path, 0, 0) : NULL;
    return module &&
                   !dwfl_module_report_build_id(module, wanted->build_id, wanted->build_id_size, 0)
               ? module
               : NULL;
}

static struct scopes *read_scopes(struct source *source, Dwfl_Module *module)
{
    Dwarf_Addr dwarf_bias, elf_bias;
    Dwarf *dwarf = dwfl_module_getdwarf(module, &dwarf_bias);
    if (!dwfl_module_getelf(module, &elf_bias))
        return NULL;
    /* A third file would be a dwz supplement, which is no DWARF of the module's by itself. */
    for (uint32_t i = source->has_file && !source->file_is_right, end = i + 2;
         i < end && i < source->watches.count; i++) {
        source->unpacked = unpacked_dwarf_open(source->watches.items[i].file);
        if (source->unpacked.dwarf)
            return scopes_new(source->unpacked.dwarf, 0);
    }
    return dwarf ? scopes_new(dwarf, elf_bias - dwarf_bias) : NULL;
}

void source_load(struct source *source, const struct module *module, const struct folders *folders,
                 bool wants_scopes)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = find_any_file,
                                             .find_debuginfo = find_debug_file};
    if (source->loaded)
        return;
    /* The way by which it was opened may have led through a process that has ended. */
    if (source->path && !source->file_is_right && !open_own(source, module, source->path, true))
        open_own(source, module, module->path, true);
    source->loaded = true;
    source->dwfl = dwfl_begin(&callbacks);
    if (!source->dwfl)
        out_of_memory();
    Dwfl_Module *reported = report(source, module);
    dwfl_report_end(source->dwfl, NULL, NULL);
    if (!reported)
        return;
    void **context;
    dwfl_module_info(reported, &context, NULL, NULL, NULL, NULL, NULL, NULL);
    *context = &(struct loading){source, module, folders};
    source->scopes = wants_scopes ? read_scopes(source, reported) : NULL;
    source->functions = functions_new(reported);
    Elf *elf =
        functions_has_go(source->functions) ? dwfl_module_getelf(reported, &(Dwarf_Addr){0}) : NULL;
    source->go = elf ? go_tables_new(elf) : NULL;
    source->reported = reported;
    *context = NULL;
}

struct variables *source_variables(struct source *source)
{
    return source->variables = source->variables ?: variables_new(source->reported, source->scopes);
}

static void keep_watches(struct source *source, uint32_t count)
{
    while (source->watches.count > count)
        close(source->watches.items[--source->watches.count].file);
    if (!count) {
        free(source->watches.items);
        memset(&source->watches, 0, sizeof source->watches);
    }
}

void source_unload(struct source *source)
{
    if (!source->loaded)
        return;
    AUTO_MAPPED_GUARD struct mapped_guard guard = mapped_guard_begin();
    variables_free(source->variables);
    scopes_free(source->scopes);
    go_tables_free(source->go);
    functions_free(source->functions);
    unpacked_dwarf_release(&source->unpacked);
    dwfl_end(source->dwfl);
    keep_watches(source, source->has_file);
    source->variables = NULL;
    source->scopes = NULL;
    source->go = NULL;
    source->functions = NULL;
    source->dwfl = NULL;
    source->loaded = false;
}

void source_close(struct source *source)
{
    source_unload(source);
    keep_watches(source, 0);
    source->has_file = source->file_is_right = false;
}

uint32_t source_descriptors(const struct source *source)
{
    return source->loaded ? 2 * source->watches.count + 1 : source->watches.count;
}

bool source_is_deleted(const struct source *source)
{
    struct stat status;
    return source->has_file && fstat(source->watches.items[0].file, &status) == 0 &&
           !status.st_nlink;
}
