#include "supervisor/attach/walker.h"

#include <elfutils/libdwfl.h>
#include <unistd.h>

#define MAX_FILE_BYTES ((uint64_t)8 << 30)

struct walker {
    const struct target *target;
    Dwfl *dwfl;
    ARRAY(char *) files;
    /* Of the walk that is under way. */
    int memory;
    const uint64_t *registers;
    walker_visit *visit;
    void *context;
    struct walked frame;
};

/* A copy of the object's file that is blank but for its headers and its unwind tables. */
static char *rebuild_file(const struct target *target, const struct object *object, size_t *size)
{
    const Elf64_Phdr *index = target_part(object, PT_GNU_EH_FRAME, 0);
    const Elf64_Phdr *part = index ? target_part(object, PT_LOAD, index->p_vaddr) : NULL;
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
    struct walker *walker = *context;
    size_t size;
    char *file = rebuild_file(walker->target, target_object_at(walker->target, start), &size);
    PUSH(walker->files, file);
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
    return pread(((struct walker *)context)->memory, word, sizeof *word, (off_t)address) ==
           sizeof *word;
}

static bool give_registers(Dwfl_Thread *thread, void *context)
{
    return dwfl_thread_state_registers(thread, 0, MACHINE_DWARF_REGISTERS,
                                       ((struct walker *)context)->registers);
}

struct walker *walker_new(const struct target *target)
{
    static const Dwfl_Callbacks files = {.find_elf = find_elf, .find_debuginfo = find_nothing};
    static const Dwfl_Thread_Callbacks threads = {no_next_thread, get_thread, read_word,
                                                  give_registers};
    struct walker *walker = xcalloc(1, sizeof *walker);
    walker->target = target;
    if (!(walker->dwfl = dwfl_begin(&files)))
        out_of_memory();
    FOR_EACH(object, target->objects) {
        Dwfl_Module *module = dwfl_report_module(walker->dwfl, "", object->start, object->end);
        void **context;
        Dwarf_Addr bias;
        if (!module)
            continue;
        dwfl_module_info(module, &context, NULL, NULL, NULL, NULL, NULL, NULL);
        *context = walker;
        dwfl_module_eh_cfi(module, &bias);
    }
    dwfl_report_end(walker->dwfl, NULL, NULL);
    dwfl_attach_state(walker->dwfl, NULL, target->pid, &threads, walker);
    return walker;
}

void walker_free(struct walker *walker)
{
    if (!walker)
        return;
    dwfl_end(walker->dwfl);
    FOR_EACH(file, walker->files)
        free(*file);
    free(walker->files.items);
    free(walker);
}

static bool has_tables(Dwfl *dwfl, uint64_t address)
{
    Dwfl_Module *module = dwfl_addrmodule(dwfl, address);
    Dwarf_Addr bias;
    Dwarf_CFI *tables = module ? dwfl_module_eh_cfi(module, &bias) : NULL;
    AUTO_FREE Dwarf_Frame *frame = NULL;
    return tables && dwarf_cfi_addrframe(tables, address - bias, &frame) == 0;
}

static int visit_frame(Dwfl_Frame *state, void *context)
{
    struct walker *walker = context;
    struct walked *frame = &walker->frame;
    if (!dwfl_frame_pc(state, &frame->pc, &frame->is_exact))
        return DWARF_CB_ABORT;
    frame->pc -= !frame->is_exact;
    frame->object = target_object_at(walker->target, frame->pc);
    /* Beyond a frame without tables, libdw would go on by guessing. */
    frame->has_tables = frame->object && has_tables(walker->dwfl, frame->pc);
    /* A register that the tables do not mention has not been changed. */
    for (unsigned i = 0; i < MACHINE_DWARF_REGISTERS; i++) {
        Dwarf_Word value;
        if (dwfl_frame_reg(state, i, &value) == 0)
            frame->registers[i] = value;
    }
    return walker->visit(frame, walker->context) && frame->has_tables ? DWARF_CB_OK
                                                                      : DWARF_CB_ABORT;
}

void walker_walk(struct walker *walker, int memory, const uint64_t *registers, walker_visit *visit,
                 void *context)
{
    walker->memory = memory;
    walker->registers = registers;
    walker->visit = visit;
    walker->context = context;
    dwfl_getthread_frames(walker->dwfl, walker->target->pid, visit_frame, walker);
}
