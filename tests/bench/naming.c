/* Names the addresses on stdin as the supervisor does, and prints them. usage: naming BINARY */
#include <elfutils/libdwelf.h>
#include <fcntl.h>

#include "symbols/symbols.h"

int main(int argc, char **argv)
{
    struct symbols *symbols = symbols_new((struct symbols_search){0});
    Elf *elf = argc == 2 ? elf_begin(open(argv[1], O_RDONLY), ELF_C_READ_MMAP, NULL) : NULL;
    const void *id = NULL;
    ssize_t id_size = elf ? dwelf_elf_gnu_build_id(elf, &id) : -1;
    if (id_size < 0)
        return 2;
    AUTO_PROFILE struct profile *profile = profile_new();
    uint32_t module = profile_module(profile, argv[1], id, (size_t)id_size);
    if (!symbols_offer(symbols, profile, module, argv[1]))
        return 1;
    for (char line[64]; fgets(line, sizeof line, stdin);)
        profile_frame(profile, module, strtoull(line, NULL, 16) + 1);
    while (profile->named_frames < profile->frames.count)
        symbols_name_next(symbols, profile);
    FOR_EACH(symbol, profile->symbols)
        printf("%s\n%s:%u\n", symbol->function ?: "??", symbol->file ?: "??", symbol->line);
    symbols_free(symbols);
    return 0;
}
