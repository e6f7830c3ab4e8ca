#include "supervisor/linked/implant.h"

#include <unistd.h>

#ifdef __x86_64__

#include <asm/prctl.h>
#include <fcntl.h>
#include <gelf.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "supervisor/attach/target.h"
#include "supervisor/procfs.h"
#include "symbols/mapped.h"
#include "views/notices.h"

enum {
    PAGE_BYTES = 4096,
    RED_ZONE_BYTES = 128,
    /* libc makes a handful before it sets the thread pointer. */
    MOST_EARLY_CALLS = 100,
    MOST_TLS_BYTES = 16 << 20,
    STOP_AT_CALL = SIGTRAP | 0x80,
    STOP_AT_EXEC = SIGTRAP | PTRACE_EVENT_EXEC << 8,
};

static const uint8_t syscall_code[] = {0x0f, 0x05};

/* The tracker's file. */
struct library {
    Elf *elf;
    Elf64_Phdr *parts, tls;
    size_t part_count;
    uint64_t bytes; /* of its segments, in whole pages */
};

/*
 * One mapping holds the library, a page with `environ` and the library's path, and a new image of
 * the thread-local variables. That has the tracker's in front of the program's. Code finds those by
 * their distance from the end, so the program's stay where they were.
 */
struct operation {
    pid_t pid;
    bool has_ended;
    struct target target;
    struct library library;
    struct user_regs_struct at_start;
    uint64_t base, bias;         /* the library's, and the program's */
    Elf64_Phdr old_tls, new_tls; /* the program's */
    uint64_t tls_header;         /* the address of the program header for them */
};

static uint64_t round_up(uint64_t value, uint64_t step)
{
    return (value + step - 1) / step * step;
}

static uint64_t environ_at(const struct operation *operation)
{
    return operation->base + operation->library.bytes;
}

static uint64_t path_at(const struct operation *operation)
{
    return environ_at(operation) + sizeof(uint64_t);
}

static uint64_t image_at(const struct operation *operation)
{
    return environ_at(operation) + PAGE_BYTES;
}

/* Waits for a stop of this kind. Signals take their course meanwhile, since it has no handlers. */
static bool await(struct operation *operation, int wanted)
{
    enum __ptrace_request onward = wanted == STOP_AT_CALL ? PTRACE_SYSCALL : PTRACE_CONT;
    for (siginfo_t news; !operation->has_ended;) {
        operation->has_ended =
            waitid(P_PID, (id_t)operation->pid, &news, WEXITED | WNOWAIT | __WALL) != 0 ||
            news.si_code != CLD_TRAPPED;
        if (operation->has_ended || news.si_status == wanted)
            break;
        long signal = news.si_status & 0xff, event = news.si_status >> 8;
        bool is_suspended = event == PTRACE_EVENT_STOP && signal != SIGTRAP;
        ptrace(is_suspended ? PTRACE_LISTEN : onward, operation->pid, 0, event ? 0 : signal);
    }
    return !operation->has_ended;
}

/* Lets it run to the start or the end of a system call, and reads its registers there. */
static bool advance(struct operation *operation, struct user_regs_struct *registers)
{
    return ptrace(PTRACE_SYSCALL, operation->pid, 0, 0) == 0 && await(operation, STOP_AT_CALL) &&
           ptrace(PTRACE_GETREGS, operation->pid, 0, registers) == 0;
}

/* By the instruction that has been put at the program's entry. Negative if it fails. */
static int64_t make_call(struct operation *operation, uint64_t number, const uint64_t with[6])
{
    struct user_regs_struct r = operation->at_start;
    r.rax = number;
    r.rdi = with[0], r.rsi = with[1], r.rdx = with[2], r.r10 = with[3], r.r8 = with[4],
    r.r9 = with[5];
    bool has_begun = ptrace(PTRACE_SETREGS, operation->pid, 0, &r) == 0 && advance(operation, &r);
    return has_begun && advance(operation, &r) ? (int64_t)r.rax : -1;
}

#define CALL(operation, name, ...) make_call(operation, SYS_##name, (uint64_t[6]){__VA_ARGS__})

static bool read_library(struct library *library, int file)
{
    library->elf = elf_begin(file, ELF_C_READ, NULL);
    library->parts = elf64_getphdr(library->elf);
    if (!library->parts || elf_getphdrnum(library->elf, &library->part_count) != 0)
        return false;
    for (const Elf64_Phdr *part = library->parts; part < library->parts + library->part_count;
         part++) {
        if (part->p_type == PT_TLS)
            library->tls = *part;
        if (part->p_type == PT_LOAD)
            library->bytes = round_up(part->p_vaddr + part->p_memsz, PAGE_BYTES);
    }
    return library->tls.p_align;
}

/* A program on musl may have no such variables. It then has a header that musl does not read. */
static bool lay_out_tls(struct operation *operation)
{
    const struct object *program = target_program(&operation->target);
    if (!program)
        return false;
    const Elf64_Phdr *header = target_part(program, PT_TLS, 0);
    Elf64_Phdr old = operation->old_tls = header ? *header : (Elf64_Phdr){0};
    const Elf64_Phdr *stack = target_part(program, PT_GNU_STACK, 0);
    header = header ?: stack && !stack->p_memsz ? stack : target_part(program, PT_GNU_RELRO, 0);
    uint64_t step = old.p_align ?: 1, own_step = operation->library.tls.p_align;
    if (!header || step > PAGE_BYTES || old.p_vaddr % step || old.p_filesz > old.p_memsz ||
        old.p_memsz > MOST_TLS_BYTES)
        return false;
    uint64_t old_bytes = round_up(old.p_memsz, step), align = step > own_step ? step : own_step;
    uint64_t bytes = round_up(old_bytes + operation->library.tls.p_memsz, align);
    operation->new_tls = (Elf64_Phdr){PT_TLS, PF_R, .p_filesz = bytes - old_bytes + old.p_filesz,
                                      .p_memsz = bytes, .p_align = align};
    operation->bias = program->bias;
    operation->tls_header = program->start + program->header.e_phoff +
                            (uint64_t)(header - program->parts) * sizeof *header;
    return true;
}

static bool map_segment(struct operation *operation, const Elf64_Phdr *part, uint64_t file)
{
    static const char zeros[PAGE_BYTES];
    uint64_t start = operation->base + part->p_vaddr, end = start + part->p_filesz;
    uint64_t lead = start % PAGE_BYTES;
    uint64_t protection = PROT_READ | (part->p_flags & PF_W ? PROT_WRITE : 0) |
                          (part->p_flags & PF_X ? PROT_EXEC : 0);
    return CALL(operation, mmap, start - lead, lead + part->p_filesz, protection,
                MAP_PRIVATE | MAP_FIXED, file, part->p_offset - lead) >= 0 &&
           (part->p_memsz == part->p_filesz ||
            target_write(&operation->target, end, zeros, -end % PAGE_BYTES));
}

static bool map_library(struct operation *operation, const char *path)
{
    const struct library *library = &operation->library;
    int64_t base =
        CALL(operation, mmap, 0, library->bytes + PAGE_BYTES + operation->new_tls.p_filesz,
             PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX);
    operation->base = (uint64_t)base;
    /* The stack starts with the count of the arguments, and they end in a null. */
    uint64_t count, stack = operation->at_start.rsp;
    if (base < 0 || strlen(path) >= PAGE_BYTES - sizeof count ||
        !target_read(&operation->target, stack, &count, sizeof count) ||
        !target_write(&operation->target, environ_at(operation),
                      &(uint64_t){stack + (count + 2) * sizeof count}, sizeof count) ||
        !target_write(&operation->target, path_at(operation), path, strlen(path)))
        return false;
    int64_t file = CALL(operation, openat, (uint64_t)AT_FDCWD, path_at(operation), O_RDONLY);
    if (file < 0)
        return false;
    bool is_mapped = true;
    for (size_t i = 0; is_mapped && i < library->part_count; i++)
        is_mapped = library->parts[i].p_type != PT_LOAD ||
                    map_segment(operation, &library->parts[i], (uint64_t)file);
    CALL(operation, close, (uint64_t)file);
    return is_mapped;
}

/* Of the tracker's imports only `environ` is not weak. */
static bool relocate_one(const struct operation *operation, const Elf64_Rela *entry,
                         Elf_Data *symbols)
{
    GElf_Sym symbol;
    uint64_t value = (uint64_t)entry->r_addend;
    if (!gelf_getsym(symbols, (int)ELF64_R_SYM(entry->r_info), &symbol))
        return false;
    switch (ELF64_R_TYPE(entry->r_info)) {
    case R_X86_64_RELATIVE:
        value += operation->base;
        break;
    case R_X86_64_TPOFF64:
        value += symbol.st_value - operation->new_tls.p_memsz;
        break;
    case R_X86_64_GLOB_DAT:
        value = GELF_ST_BIND(symbol.st_info) == STB_WEAK ? 0 : environ_at(operation);
        break;
    default:
        return false;
    }
    return target_write(&operation->target, operation->base + entry->r_offset, &value,
                        sizeof value);
}

static bool relocate(const struct operation *operation)
{
    enum { PACKED_RELOCATIONS = 19 }; /* SHT_RELR, which older headers lack */
    Elf *elf = operation->library.elf;
    size_t count = 0;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        if (!header || header->sh_type == PACKED_RELOCATIONS)
            return false;
        if (header->sh_type != SHT_RELA)
            continue;
        Elf_Data *symbols = elf_getdata(elf_getscn(elf, header->sh_link), NULL);
        Elf64_Rela entry;
        for (int i = 0; gelf_getrela(elf_getdata(section, NULL), i, &entry); i++, count++)
            if (!relocate_one(operation, &entry, symbols))
                return false;
    }
    return count;
}

static bool copy_within(const struct target *target, uint64_t to, uint64_t from, size_t size)
{
    AUTO_FREE char *bytes = xmalloc(size + 1);
    return target_read(target, from, bytes, size) && target_write(target, to, bytes, size);
}

/* Writes the first values of all the thread-local variables there. */
static bool fill_tls(const struct operation *operation, uint64_t start)
{
    const Elf64_Phdr *own = &operation->library.tls, *old = &operation->old_tls;
    return copy_within(&operation->target, start, operation->base + own->p_vaddr, own->p_filesz) &&
           copy_within(&operation->target, start + operation->new_tls.p_filesz - old->p_filesz,
                       operation->bias + old->p_vaddr, old->p_filesz);
}

/* If it fails, the program is left with nothing but a mapping that it does not know of. */
static bool load(struct operation *operation, const char *path)
{
    const struct target *target = &operation->target;
    uint8_t entry[sizeof syscall_code];
    if (!lay_out_tls(operation) ||
        !target_read(target, operation->at_start.rip, entry, sizeof entry) ||
        !target_write(target, operation->at_start.rip, syscall_code, sizeof syscall_code))
        return false;
    bool is_mapped = map_library(operation, path);
    if (!target_write(target, operation->at_start.rip, entry, sizeof entry) ||
        ptrace(PTRACE_SETREGS, operation->pid, 0, &operation->at_start) != 0)
        return false;
    operation->new_tls.p_vaddr = image_at(operation) - operation->bias;
    return is_mapped && relocate(operation) && fill_tls(operation, image_at(operation)) &&
           target_write(target, operation->tls_header, &operation->new_tls, sizeof(Elf64_Phdr));
}

/* Stops at the end of the call by which libc sets the thread pointer. */
static bool await_thread(struct operation *operation, struct user_regs_struct *r)
{
    for (int calls = 0; calls < MOST_EARLY_CALLS && advance(operation, r) && advance(operation, r);
         calls++)
        if (r->orig_rax == SYS_arch_prctl && r->rdi == ARCH_SET_FS)
            return !r->rax;
    return false;
}

/*
 * The function returns to the instruction that has just made the system call. There the program is
 * given its registers back, and so makes the same call once more.
 */
static bool call_tracker(struct operation *operation, uint64_t function,
                         const struct user_regs_struct *saved)
{
    struct user_fpregs_struct vectors;
    struct user_regs_struct r = *saved;
    uint64_t back = saved->rip - sizeof syscall_code;
    r.rsp = ((saved->rsp - RED_ZONE_BYTES) & -16) - sizeof back;
    r.rip = function, r.rdi = operation->bias, r.rsi = path_at(operation);
    if (ptrace(PTRACE_GETFPREGS, operation->pid, 0, &vectors) != 0 ||
        !target_write(&operation->target, r.rsp, &back, sizeof back) ||
        ptrace(PTRACE_SETREGS, operation->pid, 0, &r) != 0)
        return false;
    while (r.rip != saved->rip)
        if (!advance(operation, &r))
            return false;
    return ptrace(PTRACE_SETFPREGS, operation->pid, 0, &vectors) == 0 &&
           ptrace(PTRACE_SETREGS, operation->pid, 0, saved) == 0;
}

/* A position-independent program has relocated its variables' first values only by now. */
static bool start(struct operation *operation, const struct linked_plan *plan)
{
    struct target *target = &operation->target;
    struct user_regs_struct r;
    if (!await_thread(operation, &r) || !fill_tls(operation, image_at(operation)) ||
        !fill_tls(operation, r.rsi - operation->new_tls.p_memsz))
        return false;
    target_release(target);
    if (!target_open(target, operation->pid))
        return false;
    const struct object *tracker = target_object(target, OBJECT_TRACKER);
    Elf64_Sym copy = target_symbol(target, tracker, LINKED_SYMBOL);
    uint64_t function = target_symbol(target, tracker, LINKED_START_FUNCTION).st_value;
    return function && copy.st_size == sizeof *plan &&
           target_write(target, copy.st_value, plan, sizeof *plan) &&
           call_tracker(operation, function, &r);
}

static bool operate(struct operation *operation, const struct implant *implant)
{
    if (!await(operation, STOP_AT_EXEC) || !advance(operation, &operation->at_start))
        return false;
    AUTO_CLOSE int program = procfs_open(operation->pid, "exe");
    AUTO_CLOSE int library = open_regular(implant->library);
    struct stat status;
    bool is_loaded =
        fstat(program, &status) == 0 && mapped_is_unwritten(&implant->planned->file, &status) &&
        read_library(&operation->library, library) &&
        target_open(&operation->target, operation->pid) && load(operation, implant->library);
    elf_end(operation->library.elf);
    return is_loaded && start(operation, &implant->planned->plan);
}

void implant_carry_out(struct implant *implant, pid_t pid, int gate, bool is_child)
{
    /* If this process is killed meanwhile, the program ends before it has begun. */
    long options = PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL;
    bool is_traced = ptrace(PTRACE_SEIZE, pid, 0, options) == 0;
    close(gate);
    if (!is_traced)
        return;
    struct operation operation = {pid};
    implant->is_done = operate(&operation, implant);
    /* That fails only if it has been killed, and then its parent hears of it after its tracer. */
    if (ptrace(PTRACE_DETACH, pid, 0, 0) != 0 && !is_child)
        waitpid(pid, NULL, __WALL);
    target_release(&operation.target);
}

void implant_plan(struct implant *implant, const char *program, const char *library)
{
    AUTO_CLOSE int file = open_regular(program);
    struct stat status;
    /* A program that is traced is not given the rights of its file. */
    if (fstat(file, &status) != 0 || (status.st_mode & (S_ISUID | S_ISGID)) ||
        fgetxattr(file, "security.capability", NULL, 0) > 0)
        return;
    const struct linked_outcome *planned = plans_find(&implant->plans, file);
    if (*planned->trouble.message)
        notice("cannot redirect the allocator in %s: %s", base_name(program),
               planned->trouble.message);
    /* glibc turns a shadow stack on only after the tracker has looked for one. */
    if (planned->plan.blind ||
        (planned->plan.forges_calls && contains(getenv("GLIBC_TUNABLES") ?: "", "SHSTK")))
        return;
    implant->planned = planned;
    implant->library = library;
}

#else

void implant_plan(struct implant *implant, const char *program, const char *library)
{
    (void)implant, (void)program, (void)library;
}

void implant_carry_out(struct implant *implant, pid_t pid, int gate, bool is_child)
{
    (void)implant, (void)pid, (void)is_child;
    close(gate);
}

#endif
