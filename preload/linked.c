#include "linked.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "allocator.h"
#include "detours.h"
#include "heaptrend/linked.h"
#include "heaptrend/segment.h"
#include "next.h"
#include "rebind.h"
#include "session.h"
#include "symbols.h"

/* The supervisor reads a million symbols in about a second. */
enum { PATIENCE_SECONDS = 5 };

static struct linked_plan plan;
extern EXPORT struct linked_plan exported_plan __asm__(LINKED_SYMBOL)
    __attribute__((alias("plan")));

static struct {
    bool is_examined, is_known; /* it has jemalloc, tcmalloc or mimalloc */
    bool is_prepared;           /* the stubs and trampolines are there */
    uint32_t blind;
} linked;

/* The linker may have merged a name with the end of a longer one. */
static bool may_import(const char *name)
{
    return memmem(
        symbols_dynamic_table(symbols_program()->l_ld, symbols_program()->l_addr, DT_STRTAB),
        symbols_dynamic_value(symbols_program()->l_ld, DT_STRSZ), name, strlen(name) + 1);
}

static bool has_sign(const Elf64_Phdr *part)
{
    /* Messages of each allocator's, which even a stripped executable keeps. */
    static const char *const signs[] = {"<jemalloc>: Malformed conf string",
                                        "mimalloc: warning: ", "TCMALLOC_RELEASE_RATE"};
    const void *start = (const void *)(symbols_program()->l_addr + part->p_vaddr);
    /* tcmalloc always replaces malloc, so most programs are spared a search for it. */
    size_t count = COUNT_OF(signs) - !rebind_find(symbols_program(), "malloc");
    for (size_t i = 0; i < count; i++)
        if (memmem(start, part->p_filesz, signs[i], strlen(signs[i])))
            return true;
    return false;
}

static bool has_known_allocator(void)
{
    const Elf64_Phdr *parts = (const Elf64_Phdr *)getauxval(AT_PHDR);
    const Elf64_Phdr *end = parts + getauxval(AT_PHNUM);
    bool has_tls = false;
    uint64_t unwind_tables = 0;
    for (const Elf64_Phdr *part = parts; part < end; part++) {
        has_tls |= part->p_type == PT_TLS;
        unwind_tables = part->p_type == PT_GNU_EH_FRAME ? part->p_vaddr : unwind_tables;
    }
    /* All three need these. CPython keeps mimalloc for its own objects, and leaves malloc alone. */
    if (!has_tls || !may_import("madvise") ||
        (rebind_find(symbols_program(), "Py_Initialize") &&
         !rebind_find(symbols_program(), "malloc")))
        return false;
    /* Older linkers put the constants, and those tables, in one segment with the code. */
    for (const Elf64_Phdr *part = parts; part < end; part++)
        if (part->p_type == PT_LOAD && (part->p_flags & PF_R) &&
            (part->p_flags == PF_R || unwind_tables - part->p_vaddr < part->p_filesz) &&
            has_sign(part))
            return true;
    return false;
}

static void examine(void)
{
    if (linked.is_examined)
        return;
    linked.is_known = plan.is_whole || has_known_allocator();
    linked.blind = linked.is_known                            ? SEGMENT_BLIND_UNPATCHED
                   : rebind_find(symbols_program(), "malloc") ? SEGMENT_BLIND_OWN_ALLOCATOR
                                                              : 0;
    linked.is_examined = true;
}

static bool receive_plan(int channel)
{
    struct pollfd answer = {channel, POLLIN};
    struct timespec patience = {PATIENCE_SECONDS, 0};
    return raw_syscall(SYS_ppoll, (long)&answer, 1, (long)&patience, 0, 0, 0) == 1 &&
           raw_syscall(SYS_recvfrom, channel, (long)&plan, sizeof plan, MSG_TRUNC, 0, 0) ==
               sizeof plan;
}

static bool fetch_plan(void)
{
    /* With no AT_BASE, the loader was run as the program, and the link leads to the loader. */
    int file = open(getauxval(AT_BASE) ? "/proc/self/exe" : (const char *)getauxval(AT_EXECFN),
                    O_RDONLY | O_CLOEXEC);
    int channel = file < 0 ? -1 : session_ask(CHANNEL_PLAN, file);
    bool has_come = channel >= 0 && receive_plan(channel);
    close(channel);
    close(file);
    return has_come;
}

static void *in_program(uint64_t address)
{
    return (void *)(symbols_program()->l_addr + address);
}

/* A debugger may have set a breakpoint in the code, or the file may be another. */
static bool code_is(bool patched)
{
    for (const struct linked_patch *patch = plan.patches; patch < plan.patches + plan.patch_count;
         patch++)
        if (rebind_object_at(in_program(patch->address)) != symbols_program() ||
            memcmp(in_program(patch->address), patched ? patch->after : patch->before,
                   patch->size) != 0)
            return false;
    return true;
}

/* This way no page is ever both writable and executable, which a hardened service forbids. */
static int open_memory(void)
{
    return open("/proc/thread-self/mem", O_WRONLY | O_CLOEXEC);
}

static bool write_code(int memory, uint64_t address, const void *bytes, size_t size)
{
    return raw_syscall(SYS_pwrite64, memory, (long)bytes, (long)size, (long)in_program(address), 0,
                       0) == (long)size;
}

static bool map_code(void)
{
    long wanted = (long)in_program(plan.code_address);
    long mapped = raw_syscall(SYS_mmap, wanted, LINKED_CODE_BYTES, PROT_READ | PROT_EXEC,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped >= 0 && mapped != wanted)
        raw_syscall(SYS_munmap, mapped, LINKED_CODE_BYTES, 0, 0, 0, 0);
    return mapped == wanted;
}

/* Gives a wrapper the entry's trampoline to call, and returns it, or 0 if there is none left. */
static uintptr_t assign_wrapper(const struct linked_entry *each)
{
#define X(name) NEXT_##name,
    static const enum next_function hooks[] = {NEXT_COUNT, LINKED_HOOKS(X)};
#undef X
    void *real = in_program(plan.code_address + each->real_at);
    if (each->hook) {
        next_functions[hooks[each->hook]] = real;
        return rebind_find(symbols_tracker(), next_name(hooks[each->hook]));
    }
    enum entry door = allocator_adopt(each->entry, (entry_function *)real,
                                      each->usable_size ? in_program(each->usable_size) : NULL,
                                      each->is_jemalloc);
    return door == ENTRY_COUNT    ? 0
           : detours_are_needed() ? detours_adopt(door)
                                  : (uintptr_t)interpose_wrappers[door];
}

/* Nothing leads to any of this until the patches are written. */
static bool prepare(void)
{
    if ((plan.forges_calls && machine_has_shadow_stack()) || !code_is(false) || !map_code())
        return false;
    for (const struct linked_entry *each = plan.entries; each < plan.entries + plan.entry_count;
         each++) {
        uintptr_t wrapper = assign_wrapper(each);
        if (!wrapper)
            return false;
        memcpy(plan.code + each->wrapper_at, &wrapper, sizeof wrapper);
    }
    return linked.is_prepared = true;
}

/* Another thread could be between two of the instructions that a patch replaces. */
static bool is_alone(void)
{
    struct stat threads;
    return stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 3;
}

static bool write_patches(int memory, bool patched)
{
    bool all = true;
    for (const struct linked_patch *patch = plan.patches;
         all && patch < plan.patches + plan.patch_count; patch++)
        all =
            write_code(memory, patch->address, patched ? patch->after : patch->before, patch->size);
    return all;
}

void linked_take_over(void)
{
    examine();
    if (!linked.is_known || !is_alone() || !(plan.is_whole || fetch_plan()))
        return;
    if (plan.blind) {
        linked.blind = plan.blind;
        return;
    }
    /* Writing the old bytes first gives the process its own pages, so the new ones cannot fail. */
    int memory = open_memory();
    if (memory >= 0 && prepare() &&
        write_code(memory, plan.code_address, plan.code, sizeof plan.code) &&
        write_patches(memory, false) && write_patches(memory, true))
        linked.blind = 0;
    close(memory);
}

bool linked_lacks_plan(void)
{
    examine();
    return linked.blind && !plan.is_whole;
}

enum attach_result linked_prepare(void)
{
    if (!linked.blind)
        return ATTACH_DONE;
    if (!linked.is_prepared && !prepare())
        return ATTACH_UNWRITABLE;
    if (!code_is(true))
        return ATTACH_NEEDS_PATCHES;
    linked.blind = 0;
    return ATTACH_DONE;
}

uint32_t linked_blindness(void)
{
    return linked.blind;
}

bool linked_contains(const void *address)
{
    if (linked.blind)
        return rebind_object_at(address) == symbols_program();
    for (size_t i = 0; linked.is_prepared && i < plan.range_count; i++)
        if (address >= in_program(plan.ranges[i].start) && address < in_program(plan.ranges[i].end))
            return true;
    return false;
}
