#include "supervisor/attach/safety.h"

#include <elfutils/libdwfl.h>

enum {
    /* No allocator has a callback, and no signal a handler, that goes this deep. */
    MAX_FRAMES = 512,
    /* Such as start_thread and clone. */
    LIBC_STARTING_FRAMES = 2,
};

#define MAX_FILE_BYTES ((uint64_t)8 << 30)

struct safety {
    const struct target *target;
    Dwfl *dwfl;
    ARRAY(char *) files;
    ARRAY(Elf64_Sym) plain_calls;
    const struct stop *stop;
    enum object_role roles[MAX_FRAMES];
    size_t count;
    bool blind_top;
    bool only_libc; /* so far, and without a signal frame */
};

static const Elf64_Phdr *find_part(const struct object *object, uint32_t type, uint64_t holding)
{
    for (const Elf64_Phdr *part = object->parts; part < object->parts + object->header.e_phnum;
         part++)
        if (part->p_type == type && (!holding || holding - part->p_vaddr < part->p_filesz))
            return part;
    return NULL;
}

/* A copy of the object's file that is blank but for its headers and its unwind tables. */
static char *rebuild_file(const struct target *target, const struct object *object, size_t *size)
{
    const Elf64_Phdr *index = find_part(object, PT_GNU_EH_FRAME, 0);
    const Elf64_Phdr *part = index ? find_part(object, PT_LOAD, index->p_vaddr) : NULL;
    int32_t head[2];
    if (!part || part->p_offset > MAX_FILE_BYTES || part->p_filesz > MAX_FILE_BYTES ||
        !target_read(target, object->bias + index->p_vaddr, head, sizeof head))
        return NULL;
    /* The index's second word leads to the tables, which some linkers put before it. */
    int64_t tables = (int64_t)(index->p_vaddr - part->p_vaddr) + (head[1] < -4 ? head[1] + 4 : 0);
    uint64_t skipped = tables > 0 ? (uint64_t)tables : 0;
    Elf64_Ehdr header = object->header;
    size_t parts_size = header.e_phnum * sizeof *part;
    header.e_phoff = sizeof header;
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    *size = part->p_offset + part->p_filesz;
    char *file = *size < sizeof header + parts_size ? NULL : calloc(1, *size);
    if (!file || !target_read(target, object->bias + part->p_vaddr + skipped,
                              file + part->p_offset + skipped, part->p_filesz - skipped)) {
        free(file);
        return NULL;
    }
    memcpy(mempcpy(file, &header, sizeof header), object->parts, parts_size);
    return file;
}

static int find_elf(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr start,
                    char **path, Elf **elf)
{
    (void)module, (void)name, (void)path;
    struct safety *safety = *context;
    size_t size;
    char *file = rebuild_file(safety->target, target_object_at(safety->target, start), &size);
    PUSH(safety->files, file);
    *elf = file ? elf_memory(file, size) : NULL;
    return -1;
}

static int find_nothing(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr start,
                        const char *path, const char *link, GElf_Word sum, char **found)
{
    (void)module, (void)context, (void)name, (void)start, (void)path, (void)link, (void)sum;
    *found = NULL;
    return -1;
}

static pid_t no_next_thread(Dwfl *dwfl, void *context, void **thread)
{
    (void)dwfl, (void)context, (void)thread;
    return 0;
}

static bool get_thread(Dwfl *dwfl, pid_t tid, void *context, void **thread)
{
    (void)dwfl, (void)tid;
    *thread = context;
    return true;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *context)
{
    (void)dwfl;
    return target_read(((struct safety *)context)->target, address, word, sizeof *word);
}

static bool give_registers(Dwfl_Thread *thread, void *context)
{
    return dwfl_thread_state_registers(thread, 0, MACHINE_DWARF_REGISTERS,
                                       ((struct safety *)context)->stop->registers);
}

/*
 * These do nothing but make one system call. From glibc 2.41 they make it through up to three more
 * functions, which see to cancellation.
 */
static void find_plain_calls(struct safety *safety)
{
    static const char *const names[] = {"read",    "readv",    "pread64", "recv",   "recvfrom",
                                        "recvmsg", "recvmmsg", "write",   "writev", "pwrite64",
                                        "send",    "sendto",   "sendmsg"};
    const struct object *libc = target_object(safety->target, OBJECT_LIBC);
    for (size_t i = 0; libc && i < COUNT_OF(names); i++)
        PUSH(safety->plain_calls, target_symbol(safety->target, libc, names[i]));
}

static bool is_in_plain_call(const struct safety *safety, uint64_t address)
{
    FOR_EACH(call, safety->plain_calls)
        if (address - call->st_value < call->st_size)
            return true;
    return false;
}

struct safety *safety_new(const struct target *target)
{
    static const Dwfl_Callbacks files = {.find_elf = find_elf, .find_debuginfo = find_nothing};
    static const Dwfl_Thread_Callbacks threads = {no_next_thread, get_thread, read_word,
                                                  give_registers};
    struct safety *safety = xcalloc(1, sizeof *safety);
    safety->target = target;
    find_plain_calls(safety);
    if (!(safety->dwfl = dwfl_begin(&files)))
        out_of_memory();
    FOR_EACH(object, target->objects) {
        Dwfl_Module *module = dwfl_report_module(safety->dwfl, "", object->start, object->end);
        void **context;
        Dwarf_Addr bias;
        if (!module)
            continue;
        dwfl_module_info(module, &context, NULL, NULL, NULL, NULL, NULL, NULL);
        *context = safety;
        dwfl_module_eh_cfi(module, &bias);
    }
    dwfl_report_end(safety->dwfl, NULL, NULL);
    dwfl_attach_state(safety->dwfl, NULL, target->pid, &threads, safety);
    return safety;
}

void safety_free(struct safety *safety)
{
    if (!safety)
        return;
    dwfl_end(safety->dwfl);
    FOR_EACH(file, safety->files)
        free(*file);
    free(safety->files.items);
    free(safety->plain_calls.items);
    free(safety);
}

static bool has_tables(Dwfl *dwfl, uint64_t address)
{
    Dwfl_Module *module = dwfl_addrmodule(dwfl, address);
    Dwarf_Addr bias;
    Dwarf_CFI *tables = module ? dwfl_module_eh_cfi(module, &bias) : NULL;
    AUTO_FREE Dwarf_Frame *frame = NULL;
    return tables && dwarf_cfi_addrframe(tables, address - bias, &frame) == 0;
}

static int note_frame(Dwfl_Frame *frame, void *context)
{
    struct safety *safety = context;
    Dwarf_Addr pc;
    bool is_exact;
    if (!dwfl_frame_pc(frame, &pc, &is_exact))
        return DWARF_CB_ABORT;
    pc -= !is_exact;
    const struct object *object = target_object_at(safety->target, pc);
    /* Beyond a frame without tables, libdw would go on by guessing. */
    bool goes_on = object && has_tables(safety->dwfl, pc);
    safety->blind_top |= !goes_on && !safety->count;
    safety->only_libc &= object && object->role == OBJECT_LIBC && !(is_exact && safety->count);
    /* Such a call counts as one frame, however many it takes. */
    if (safety->only_libc && is_in_plain_call(safety, pc))
        safety->count = 0;
    safety->roles[safety->count++] = object ? object->role : OBJECT_ORDINARY;
    return goes_on && safety->count < MAX_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

bool safety_allows(struct safety *safety, const struct stop *stop)
{
    safety->stop = stop;
    safety->count = 0;
    safety->blind_top = false;
    safety->only_libc = true;
    dwfl_getthread_frames(safety->dwfl, stop->tid, note_frame, safety);
    return safety_judge(safety->roles, safety->count, safety->blind_top, stop);
}

static size_t skip(const enum object_role *roles, size_t count, size_t at, enum object_role role)
{
    while (at < count && roles[at] == role)
        at++;
    return at;
}

/*
 * A safe stack is a system call in libc, perhaps; then the program's own frames; then the frames
 * with which libc starts a thread, and _start. libc anywhere between is a signal frame or a
 * callback, as from fork, exit or dl_iterate_phdr, and may hold a lock.
 */
bool safety_judge(const enum object_role *roles, size_t count, bool blind_top,
                  const struct stop *stop)
{
    size_t own = skip(roles, count, 0, OBJECT_LIBC);
    size_t starting = skip(roles, count, own, OBJECT_ORDINARY);
    size_t entry = skip(roles, count, starting, OBJECT_LIBC);
    if (count < 2 || blind_top || entry - starting > LIBC_STARTING_FRAMES || count - entry > 1 ||
        skip(roles, count, entry, OBJECT_ORDINARY) < count)
        return false;
    bool waits = stop->call == CALL_WAIT || (stop->call == CALL_READ && stop->interrupted);
    /* With just one frame in libc, the program has made the call itself. */
    bool direct = own == 1 && stop->call != CALL_NONE && stop->call != CALL_OTHER;
    return !own || waits || direct;
}
