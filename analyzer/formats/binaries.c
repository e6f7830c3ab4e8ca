#include "formats/binaries.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <unistd.h>

void binaries_add(binary_list *binaries, struct binary binary)
{
    EXTEND(*binaries, binary.module + 1);
    binaries->items[binary.module] = binary;
}

bool binaries_is_library(const char *path)
{
    return path[0] == '[' || ends_with(path, ".so") || contains(base_name(path), ".so.");
}

struct image {
    Elf *elf;
    int file;
    unsigned machine;
    ARRAY(GElf_Phdr) code;
};

static void image_close(struct image *image)
{
    elf_end(image->elf);
    close_at(&image->file);
    free(image->code.items);
}

static bool image_open(struct image *image, const char *path)
{
    GElf_Ehdr header;
    image->file = open_regular(path);
    image->elf = image->file < 0 ? NULL : elf_begin(image->file, ELF_C_READ, NULL);
    if (!image->elf || !gelf_getehdr(image->elf, &header))
        return false;
    image->machine = header.e_machine;
    GElf_Phdr segment;
    for (int i = 0; i < header.e_phnum && gelf_getphdr(image->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
            PUSH(image->code, segment);
    return true;
}

/* Where a frame lies in the file and in the program's addresses. False if that is not in code. */
static bool locate(const struct image *image, const struct binary *binary, uint64_t offset,
                   uint64_t *place, uint64_t *address)
{
    FOR_EACH(segment, image->code) {
        uint64_t within = offset - (binary->unmapped ? segment->p_vaddr : segment->p_offset);
        *place = segment->p_offset + within;
        *address = segment->p_vaddr + within;
        if (within <= segment->p_filesz)
            return true;
    }
    return false;
}

static bool follows_call(const struct image *image, uint64_t place)
{
    uint8_t code[8], *end = code + sizeof code;
    if (pread(image->file, code, sizeof code, (off_t)(place - sizeof code)) != sizeof code)
        return false;
    /* bl, or blr in any of its forms */
    if (image->machine == EM_AARCH64)
        return (end[-1] & 0xfc) == 0x94 || ((end[-1] & 0xfe) == 0xd6 && end[-2] == 0x3f);
    if (image->machine != EM_X86_64 && image->machine != EM_386)
        return true;
    /* A direct call is e8 and four bytes. An indirect one is ff /2, and has up to five more. */
    for (int length = 2; length <= 7; length++)
        if (end[-length] == 0xff && (end[1 - length] & 0x38) == 0x10)
            return true;
    return end[-5] == 0xe8;
}

/*
 * Most dumps have no build id, and a binary that was rebuilt since would give wrong names. But in
 * the right one every return address follows a call, and in another about one in twenty does.
 */
static bool is_same_build(const struct profile *profile, const struct image *image,
                          const struct binary *binary)
{
    const struct module *module = &profile->modules.items[binary->module];
    const void *id;
    ssize_t id_size = dwelf_elf_gnu_build_id(image->elf, &id);
    if (module->build_id_size)
        return id_size == (ssize_t)module->build_id_size &&
               !memcmp(id, module->build_id, module->build_id_size);
    uint32_t frames = 0, calls = 0;
    FOR_EACH(frame, profile->frames) {
        uint64_t place, address;
        if (frame->module != binary->module || frame->symbol_count)
            continue;
        bool in_code = locate(image, binary, frame->offset, &place, &address);
        /* Without a map, the libraries' frames are among the program's. */
        frames += in_code || !binary->unmapped;
        /* Not every writer of pprof's format moves an address back into its call. */
        calls +=
            in_code && (follows_call(image, place) || (place && follows_call(image, place - 1)));
    }
    /* A signal handler's caller follows no call. */
    return calls && calls >= frames - frames / 8;
}

static bool try_file(struct profile *profile, struct symbols *symbols, const struct binary *binary,
                     const char *path)
{
    __attribute__((cleanup(image_close))) struct image image = {.file = -1};
    if (!path || !image_open(&image, path) || !is_same_build(profile, &image, binary))
        return false;
    FOR_EACH(frame, profile->frames) {
        uint64_t place, address;
        if (frame->module == binary->module && !frame->symbol_count &&
            locate(&image, binary, frame->offset, &place, &address))
            frame->offset = address;
    }
    struct module *module = &profile->modules.items[binary->module];
    const void *id;
    ssize_t id_size = dwelf_elf_gnu_build_id(image.elf, &id);
    if (id_size > 0 && id_size <= PROFILE_BUILD_ID_BYTES) {
        memcpy(module->build_id, id, (size_t)id_size);
        module->build_id_size = (uint32_t)id_size;
    }
    if (binary->unmapped)
        module->path = profile_text(profile, path);
    return symbols_offer(symbols, profile, binary->module, path);
}

static bool try_folder(struct profile *profile, struct symbols *symbols,
                       const struct binary *binary, const char *folder)
{
    AUTO_FREE char *path =
        xasprintf("%s/%s", folder, base_name(profile->modules.items[binary->module].path));
    return try_file(profile, symbols, binary, path);
}

binary_list binaries_name(struct profile *profile, const binary_list *binaries,
                          const path_list *programs, const char *folder,
                          struct symbols_search search)
{
    static const char *const system[] = {"/lib", "/usr/lib", "[", NULL};
    binary_list missing = {0};
    struct symbols *symbols = symbols_new(search);
    FOR_EACH(binary, *binaries) {
        struct module *module = &profile->modules.items[binary->module];
        if (!binary->module)
            continue;
        bool found = false;
        FOR_EACH(program, *programs)
            if (!found && (!binaries_is_library(module->path) ||
                           equals(base_name(*program), base_name(module->path))))
                found = try_file(profile, symbols, binary, *program);
        found = found || try_file(profile, symbols, binary, module->path);
        for (size_t i = 0; i < search.folder_count; i++)
            found = found || try_folder(profile, symbols, binary, search.folders[i]);
        if (found || try_folder(profile, symbols, binary, folder))
            continue;
        /* A debug file alone does not say which address a place in the binary has. */
        module->build_id_size = 0;
        if (!matches_any(starts_with, module->path, system))
            PUSH(missing, *binary);
    }
    symbols_improve(symbols, profile);
    symbols_free(symbols);
    return missing;
}
