/*
 * The runtime's settings are found by their shape. They lead to its code, in which the function
 * behind +RTS --info names the release and the way in which it was built.
 */
#include "identify.h"

#include <link.h>
#include <string.h>

#include "../libc/bound.h"

enum {
    RUNTIME_BYTES = 1 << 20, /* more than its code takes */
    /* It is linked last, so of more variables than this only the last are looked at. */
    MAX_DATA_BYTES = 64 << 20,
    /* Of code, within which the texts of --info are loaded. */
    NEAR_BYTES = 192,
    MAX_TEXT_BYTES = 32,
};

#ifdef __x86_64__
#define LAYOUT_IS_KNOWN true
#else
#define LAYOUT_IS_KNOWN false
#endif

/* RtsConfig, from RtsAPI.h. A Haskell truth value takes a word. */
struct config {
    uint32_t options_enabled;
    uint64_t suggestions, options, has_main, keeps_cafs, eventlog_writer;
    uint64_t hooks_before[5];
    ghc_hook *collected;
    uint64_t hooks_after[2];
};

/* The executable comes first. */
static int choose_host(struct dl_phdr_info *module, size_t size, void *context)
{
    struct dl_phdr_info *host = context;
    if (size >= sizeof *host && (!host->dlpi_phdr || strstr(module->dlpi_name, "libHSrts")))
        *host = *module;
    return 0;
}

/* The part of the module that holds `size` bytes at an address and has these flags, or NULL. */
static const Elf64_Phdr *part_at(const struct dl_phdr_info *host, uintptr_t address, size_t size,
                                 uint32_t flags)
{
    for (const Elf64_Phdr *part = host->dlpi_phdr; part < host->dlpi_phdr + host->dlpi_phnum;
         part++)
        if (part->p_type == PT_LOAD && (part->p_flags & flags) == flags && part->p_memsz >= size &&
            address - host->dlpi_addr - part->p_vaddr <= part->p_memsz - size)
            return part;
    return NULL;
}

static bool is_in_module(uintptr_t address)
{
    struct bound_object found;
    return bound_object_at((void *)address, &found) == 0;
}

static bool is_config(const struct config *config)
{
    enum { LAST_OPTIONS_SETTING = 4 };
    bool fits = config->options_enabled <= LAST_OPTIONS_SETTING && config->hooks_before[0] &&
                (config->suggestions | config->has_main | config->keeps_cafs) <= 1;
    for (size_t i = 0; fits && i < COUNT_OF(config->hooks_before); i++)
        fits = is_in_module(config->hooks_before[i]);
    for (size_t i = 0; fits && i < COUNT_OF(config->hooks_after); i++)
        fits = is_in_module(config->hooks_after[i]);
    return fits && (!config->collected || is_in_module((uintptr_t)config->collected)) &&
           (!config->eventlog_writer || is_readable(config->eventlog_writer)) &&
           (!config->options || is_readable(config->options));
}

/* NULL unless there is exactly one. */
static struct config *find_config(const struct ghc_identity *identity)
{
    struct config *found = NULL;
    for (uintptr_t at = identity->data_start; at + sizeof *found <= identity->data_end; at += 8) {
        if (!is_config((const struct config *)at))
            continue;
        if (found)
            return NULL;
        found = (struct config *)at;
    }
    return found;
}

/* The constant whose address an instruction here would load into a register, or "". */
static const char *text_loaded_at(const struct dl_phdr_info *host, const uint8_t *code)
{
    enum { LEA = 0x8d, FROM_RIP = 0x05, MOV = 0xb8 };
    bool is_relative = code[0] == LEA && (code[1] & 0xc7) == FROM_RIP;
    if (!is_relative && (code[0] & 0xf8) != MOV)
        return "";
    int32_t operand;
    memcpy(&operand, code + 1 + is_relative, sizeof operand);
    uintptr_t address = (is_relative ? (uintptr_t)code + 6 : 0) + (uintptr_t)operand;
    const Elf64_Phdr *part = part_at(host, address, MAX_TEXT_BYTES, PF_R);
    return part && !(part->p_flags & PF_W) ? (const char *)address : "";
}

static bool read_info(const struct dl_phdr_info *host, const uint8_t *code,
                      struct ghc_identity *identity)
{
    const char *way = NULL;
    uint32_t release = GHC_RELEASES;
    for (const uint8_t *at = code - NEAR_BYTES; at < code + NEAR_BYTES; at++) {
        const char *text = text_loaded_at(host, at);
        if (!strncmp(text, "rts_", strlen("rts_")) && memchr(text, 0, MAX_TEXT_BYTES))
            way = text;
        for (uint32_t i = 0; i < GHC_RELEASES; i++)
            if (!strncmp(text, ghc_releases[i].series, strlen(ghc_releases[i].series)))
                release = i;
    }
    /* In a way for profiling, such as rts_thr_p, every closure is larger. */
    if (release == GHC_RELEASES || !way || strstr(way, "_p"))
        return false;
    identity->release = release;
    identity->threaded = strstr(way, "_thr");
    return true;
}

/* It looks outwards from some code of the runtime's, since a large program has 100 MB of it. */
static bool read_release(const struct dl_phdr_info *host, uintptr_t near,
                         struct ghc_identity *identity)
{
    const Elf64_Phdr *part = part_at(host, near, 1, PF_R | PF_X);
    size_t margin = (size_t)2 * NEAR_BYTES;
    if (!part || part->p_filesz < 2 * margin)
        return false;
    uintptr_t start = host->dlpi_addr + part->p_vaddr + margin, size = part->p_filesz - 2 * margin;
    for (uintptr_t step = 0; step < (uintptr_t)2 * RUNTIME_BYTES; step++) {
        uintptr_t at = step % 2 ? near - step / 2 : near + step / 2;
        const char *text = at - start < size ? text_loaded_at(host, (const uint8_t *)at) : "";
        if (*text == 'R' && !strncmp(text, "RTS way", MAX_TEXT_BYTES))
            return read_info(host, (const uint8_t *)at, identity);
    }
    return false;
}

static void find_variables(const struct dl_phdr_info *host, struct ghc_identity *identity)
{
    for (const Elf64_Phdr *part = host->dlpi_phdr; part < host->dlpi_phdr + host->dlpi_phnum;
         part++) {
        if (part->p_type == PT_TLS && host->dlpi_tls_data) {
            identity->tls_offset = (char *)host->dlpi_tls_data - (char *)__builtin_thread_pointer();
            identity->tls_size = part->p_memsz;
        }
        if (part->p_type == PT_LOAD && (part->p_flags & PF_W)) {
            uint64_t size = part->p_memsz - part->p_filesz;
            identity->data_end = (host->dlpi_addr + part->p_vaddr + part->p_memsz) & ~UINT64_C(7);
            identity->data_start = identity->data_end -
                                   ((size < MAX_DATA_BYTES ? size : MAX_DATA_BYTES) & ~UINT64_C(7));
        }
    }
}

struct ghc_identity ghc_identify(void)
{
    struct ghc_identity identity = {0};
    if (!LAYOUT_IS_KNOWN)
        return identity;
    struct dl_phdr_info host = {0};
    dl_iterate_phdr(choose_host, &host);
    find_variables(&host, &identity);
    struct config *config = find_config(&identity);
    if (config && read_release(&host, config->hooks_after[0], &identity))
        identity.hook = &config->collected;
    return identity;
}
