/*
 * The copy is dropped before the chains are known, so two words of each block on them are read from
 * the live process: the pointer that leads to it, and its first, which may point to a vtable. If
 * the pointer has changed meanwhile it is taken to have led to the block's start, as nearly all do.
 * Nothing else in a block is read, and the only texts that are read lie in modules' read-only
 * parts.
 */
#include "scan/names/inputs.h"

#include <link.h>

#include "supervisor/attach/walker.h"
#include "symbols/demangle.h"

enum { MAX_FRAMES = 256, MAX_NOTE_BYTES = 1024, MAX_TYPE_NAME = 1024 };

/* By DWARF's numbers for x86-64. Those that a call preserves are rbx, rbp, rsp and r12 to r15. */
enum { PRESERVED = 0xf0c8, GENERAL = 0xffff };

static void read_build_id(const struct target *target, const struct object *object,
                          const Elf64_Phdr *part, struct loaded *loaded)
{
    uint8_t notes[MAX_NOTE_BYTES];
    size_t size = part->p_filesz < sizeof notes ? part->p_filesz : sizeof notes;
    size_t pad = part->p_align == 8 ? 7 : 3;
    if (!target_read(target, object->bias + part->p_vaddr, notes, size))
        return;
    Elf64_Nhdr note;
    for (size_t at = 0, value; at + sizeof note <= size;
         at = (value + note.n_descsz + pad) & ~pad) {
        memcpy(&note, notes + at, sizeof note);
        value = (at + sizeof note + note.n_namesz + pad) & ~pad;
        /* The tracker passes over ids that are very short or very long. */
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU" &&
            value + note.n_descsz <= size && note.n_descsz >= 8 &&
            note.n_descsz <= sizeof loaded->build_id)
            memcpy(loaded->build_id, notes + value, loaded->build_id_size = note.n_descsz);
    }
}

static char *path_of(const struct mapping *mapping)
{
    size_t suffix = ends_with(mapping->path, " (deleted)") ? strlen(" (deleted)") : 0;
    return xstrndup(mapping->path, strlen(mapping->path) - suffix);
}

static void list_modules(struct naming_inputs *inputs, const struct scanned_process *scanned)
{
    FOR_EACH(object, inputs->target.objects) {
        const struct mapping *mapping = scanned_mapping(scanned, object->start);
        struct loaded loaded = {mapping ? path_of(mapping) : xstrdup(""),
                                mapping ? mapping->end : 0};
        for (int i = 0; i < object->header.e_phnum; i++)
            if (object->parts[i].p_type == PT_NOTE)
                read_build_id(&inputs->target, object, &object->parts[i], &loaded);
        PUSH(inputs->loaded, loaded);
    }
}

/*
 * Finds each module's `tls_depth`, which its link_map has. From 2.34 glibc tells debuggers where:
 * the last of the three numbers in a _thread_db symbol is that member's offset.
 */
static void find_thread_locals(struct naming_inputs *inputs, const struct scanned_process *scanned)
{
    const struct target *target = &inputs->target;
    uint64_t debug =
        target_symbol(target, target_object(target, OBJECT_LOADER), "_r_debug").st_value;
    uint64_t described = target_symbol(target, target_object(target, OBJECT_LIBC),
                                       "_thread_db_link_map_l_tls_offset")
                             .st_value;
    uint32_t field[3];
    if (!debug || !described || !target_read(target, described, field, sizeof field))
        return;
    uint64_t map = scanned_word(scanned, debug + offsetof(struct r_debug, r_map));
    for (uint32_t i = 0; map && i <= target->objects.count; i++) {
        const struct object *object =
            target_object_at(target, scanned_word(scanned, map + offsetof(struct link_map, l_ld)));
        if (object)
            inputs->loaded.items[object - target->objects.items].tls_depth =
                scanned_word(scanned, map + field[2]);
        map = scanned_word(scanned, map + offsetof(struct link_map, l_next));
    }
}

static bool note_frame(const struct walked *walked, void *context)
{
    struct stack *stack = context;
    struct stack_frame frame = {walked->object, walked->registers[MACHINE_DWARF_SP]};
    frame.activation.code = walked->pc - (walked->object ? walked->object->bias : 0);
    frame.activation.known = walked->is_exact ? GENERAL : PRESERVED;
    memcpy(frame.activation.registers, walked->registers, sizeof walked->registers);
    if (stack->frames.count)
        LAST(stack->frames).activation.top = frame.bottom;
    PUSH(stack->frames, frame);
    return stack->frames.count < MAX_FRAMES;
}

struct naming_inputs *inputs_begin(const struct scanned_process *scanned, pid_t pid)
{
    struct naming_inputs *inputs = xcalloc(1, sizeof *inputs);
    EXTEND(inputs->stacks, scanned->threads.count);
    struct error unsupported;
    if (!machine_is_supported(&unsupported) ||
        !target_open_through(&inputs->target, pid, dup(scanned->live.memory)))
        return inputs;
    list_modules(inputs, scanned);
    find_thread_locals(inputs, scanned);
    struct walker *walker = walker_new(&inputs->target);
    for (uint32_t i = 0; i < scanned->threads.count; i++) {
        const struct scanned_thread *thread = &scanned->threads.items[i];
        inputs->stacks.items[i].thread_pointer = thread->thread_pointer;
        if (thread->stack_pointer)
            walker_walk(walker, scanned->files.memory, thread->registers, note_frame,
                        &inputs->stacks.items[i]);
    }
    walker_free(walker);
    return inputs;
}

static uint64_t module_word(const struct naming_inputs *inputs, const struct scanned_process *live,
                            uint64_t address)
{
    return target_object_at(&inputs->target, address) ? scanned_word(live, address) : 0;
}

/* Before a vtable's functions is the address of a type_info, whose second word is its name. */
static char *read_type_name(const struct naming_inputs *inputs, const struct scanned_process *live,
                            uint64_t vtable)
{
    uint64_t name = module_word(inputs, live, module_word(inputs, live, vtable - 8) + 8);
    const struct mapping *mapping = scanned_mapping(live, name);
    char text[MAX_TYPE_NAME];
    if (!mapping || mapping->writable || !mapping->inode ||
        !target_object_at(&inputs->target, name))
        return NULL;
    size_t size = mapping->end - name < sizeof text ? mapping->end - name : sizeof text;
    if (!scanned_read(live, name, text, size) || !memchr(text, 0, size))
        return NULL;
    /* A star marks a class that is local to its file. */
    return xasprintf("_ZTS%s", text + (text[0] == '*'));
}

static char *describe_vtable(const struct naming_inputs *inputs, const struct scanned_process *live,
                             uint64_t vtable)
{
    /* A type_info has a vtable too, which tells it from any other table of pointers. */
    uint64_t info = module_word(inputs, live, vtable - 8);
    AUTO_FREE char *sort = read_type_name(inputs, live, module_word(inputs, live, info));
    AUTO_FREE char *name = sort && starts_with(sort, "_ZTSN10__cxxabiv1")
                               ? read_type_name(inputs, live, vtable)
                               : NULL;
    return name ? demangle(name) : NULL;
}

static uint32_t vtable_of(struct naming_inputs *inputs, const struct scanned_process *live,
                          const struct hop *hop)
{
    uint64_t first = hop->size ? scanned_word(live, hop->address) : 0;
    if (first % 8 || !target_object_at(&inputs->target, first))
        return NO_VTABLE;
    uint32_t number = intern_number(&inputs->vtable_numbers, &first, sizeof first);
    if (number == inputs->vtables.count)
        PUSH(inputs->vtables, (struct vtable){first, describe_vtable(inputs, live, first)});
    return number;
}

static void follow(struct naming_inputs *inputs, const struct scanned_process *live,
                   const struct fate *fate)
{
    bool is_held = fate->kind == FATE_HELD;
    const struct mapping *mapping = is_held && fate->root.kind == ROOT_MAPPING
                                        ? scanned_mapping(live, fate->root.address)
                                        : NULL;
    PUSH(inputs->fates, (struct fate_input){fate, inputs->hops.count,
                                            .is_in_file = mapping && mapping->inode &&
                                                          !ends_with(mapping->path, " (deleted)")});
    uint64_t from = fate->root.address;
    for (const struct hop *hop = fate->hops; hop && hop < fate->hops + fate->hop_count; hop++) {
        bool is_linked = is_held && from && !hop->after_gap;
        uint64_t entry = is_linked ? scanned_word(live, from) - hop->address : 0;
        bool has_moved = entry > hop->size;
        /* A block that its owner has let go may have been reused. What was in it has only moved. */
        bool is_gone = has_moved && !LAST(inputs->fates).has_moved;
        PUSH(inputs->hops, (struct hop_input){has_moved ? 0 : entry,
                                              is_gone ? NO_VTABLE : vtable_of(inputs, live, hop)});
        LAST(inputs->fates).has_moved = has_moved;
        from = hop->address + hop->offset;
    }
    if (fate->kind == FATE_LOST)
        PUSH(inputs->hops, (struct hop_input){0, vtable_of(inputs, live, &fate->head)});
}

void inputs_finish(struct naming_inputs *inputs, const struct scanned_process *scanned,
                   const struct marking *marking)
{
    struct scanned_process live = *scanned;
    live.files = scanned->live;
    FOR_EACH(fate, marking->fates)
        follow(inputs, &live, fate);
    FOR_EACH(probe, marking->probes)
        follow(inputs, &live, &probe->fate);
}

const struct object *inputs_find_thread_local(const struct naming_inputs *inputs, struct root root,
                                              uint64_t *offset)
{
    uint64_t depth = inputs->stacks.items[root.thread].thread_pointer - root.address;
    FOR_EACH(object, inputs->target.objects) {
        const Elf64_Phdr *part = target_part(object, PT_TLS, 0);
        *offset = inputs->loaded.items[object - inputs->target.objects.items].tls_depth - depth;
        if (part && depth && depth <= INT64_MAX && *offset < part->p_memsz)
            return object;
    }
    return NULL;
}

void inputs_free(struct naming_inputs *inputs)
{
    if (!inputs)
        return;
    FOR_EACH(loaded, inputs->loaded)
        free(loaded->path);
    FOR_EACH(stack, inputs->stacks)
        free(stack->frames.items);
    FOR_EACH(vtable, inputs->vtables)
        free(vtable->described);
    target_release(&inputs->target);
    intern_free(&inputs->vtable_numbers);
    free(inputs->loaded.items);
    free(inputs->stacks.items);
    free(inputs->vtables.items);
    free(inputs->hops.items);
    free(inputs->fates.items);
    free(inputs);
}
