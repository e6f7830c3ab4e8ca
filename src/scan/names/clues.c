/*
 * The copy is dropped before the chains are known, so two words of each block on them are read from
 * the live process: the pointer that leads to it, and its first, which may point to a vtable. If
 * the pointer has changed meanwhile it is taken to have led to the block's start, as nearly all do.
 * Nothing else in a block is read, and the only texts that are read lie in modules' read-only
 * parts.
 */
#include "scan/names/clues.h"

#include <link.h>

#include "supervisor/attach/walker.h"
#include "symbols/demangle.h"

enum { MAX_FRAMES = 256, MAX_NOTE_BYTES = 1024, MAX_TYPE_NAME = 1024 };

/* By DWARF's numbers for x86-64. Those that a call preserves are rbx, rbp, rsp and r12 to r15. */
enum { STACK_POINTER = 7, PRESERVED = 0xf0c8, GENERAL = 0xffff };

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

static void list_modules(struct clues *clues, const struct subject *subject)
{
    FOR_EACH(object, clues->target.objects) {
        const struct mapping *mapping = subject_mapping(subject, object->start);
        struct loaded loaded = {mapping ? path_of(mapping) : xstrdup(""),
                                mapping ? mapping->end : 0};
        for (int i = 0; i < object->header.e_phnum; i++)
            if (object->parts[i].p_type == PT_NOTE)
                read_build_id(&clues->target, object, &object->parts[i], &loaded);
        PUSH(clues->loaded, loaded);
    }
}

/* From 2.34 glibc tells debuggers which word of a link_map has that, as the last of three numbers.
 */
static void find_thread_locals(struct clues *clues, const struct subject *subject)
{
    const struct target *target = &clues->target;
    uint64_t debug =
        target_symbol(target, target_object(target, OBJECT_LOADER), "_r_debug").st_value;
    uint64_t described = target_symbol(target, target_object(target, OBJECT_LIBC),
                                       "_thread_db_link_map_l_tls_offset")
                             .st_value;
    uint32_t field[3];
    if (!debug || !described || !target_read(target, described, field, sizeof field))
        return;
    uint64_t map = subject_word(subject, debug + offsetof(struct r_debug, r_map));
    for (uint32_t i = 0; map && i <= target->objects.count; i++) {
        const struct object *object =
            target_object_at(target, subject_word(subject, map + offsetof(struct link_map, l_ld)));
        if (object)
            clues->loaded.items[object - target->objects.items].tls_depth =
                subject_word(subject, map + field[2]);
        map = subject_word(subject, map + offsetof(struct link_map, l_next));
    }
}

static bool note_frame(const struct walked *walked, void *context)
{
    struct stack *stack = context;
    struct stack_frame frame = {walked->object, walked->registers[STACK_POINTER]};
    frame.activation.code = walked->pc - (walked->object ? walked->object->bias : 0);
    frame.activation.known = walked->is_exact ? GENERAL : PRESERVED;
    memcpy(frame.activation.registers, walked->registers, sizeof walked->registers);
    if (stack->frames.count)
        LAST(stack->frames).activation.top = frame.bottom;
    PUSH(stack->frames, frame);
    return stack->frames.count < MAX_FRAMES;
}

struct clues *clues_begin(const struct subject *subject, pid_t pid)
{
    struct clues *clues = xcalloc(1, sizeof *clues);
    EXTEND(clues->stacks, subject->threads.count);
    struct error unsupported;
    if (!machine_is_supported(&unsupported) ||
        !target_open_through(&clues->target, pid, dup(subject->live.memory)))
        return clues;
    list_modules(clues, subject);
    find_thread_locals(clues, subject);
    struct walker *walker = walker_new(&clues->target);
    for (uint32_t i = 0; i < subject->threads.count; i++) {
        const struct subject_thread *thread = &subject->threads.items[i];
        clues->stacks.items[i].thread_pointer = thread->thread_pointer;
        if (thread->stack_pointer)
            walker_walk(walker, subject->files.memory, thread->registers, note_frame,
                        &clues->stacks.items[i]);
    }
    walker_free(walker);
    return clues;
}

static uint64_t module_word(const struct clues *clues, const struct subject *live, uint64_t address)
{
    return target_object_at(&clues->target, address) ? subject_word(live, address) : 0;
}

/* Before a vtable's functions is the address of a type_info, whose second word is its name. */
static char *read_type_name(const struct clues *clues, const struct subject *live, uint64_t vtable)
{
    uint64_t name = module_word(clues, live, module_word(clues, live, vtable - 8) + 8);
    const struct mapping *mapping = subject_mapping(live, name);
    char text[MAX_TYPE_NAME];
    if (!mapping || mapping->writable || !mapping->inode || !target_object_at(&clues->target, name))
        return NULL;
    size_t size = mapping->end - name < sizeof text ? mapping->end - name : sizeof text;
    if (!subject_read(live, name, text, size) || !memchr(text, 0, size))
        return NULL;
    /* A star marks a class that is local to its file. */
    return xasprintf("_ZTS%s", text + (text[0] == '*'));
}

static char *describe_vtable(const struct clues *clues, const struct subject *live, uint64_t vtable)
{
    /* A type_info has a vtable too, which tells it from any other table of pointers. */
    uint64_t info = module_word(clues, live, vtable - 8);
    AUTO_FREE char *sort = read_type_name(clues, live, module_word(clues, live, info));
    AUTO_FREE char *name =
        sort && starts_with(sort, "_ZTSN10__cxxabiv1") ? read_type_name(clues, live, vtable) : NULL;
    return name ? demangle(name) : NULL;
}

static uint32_t vtable_of(struct clues *clues, const struct subject *live, const struct hop *hop)
{
    uint64_t first = hop->size ? subject_word(live, hop->address) : 0;
    if (first % 8 || !target_object_at(&clues->target, first))
        return NO_VTABLE;
    uint32_t number = intern_number(&clues->vtable_numbers, &first, sizeof first);
    if (number == clues->vtables.count)
        PUSH(clues->vtables, (struct vtable){first, describe_vtable(clues, live, first)});
    return number;
}

static void follow(struct clues *clues, const struct subject *live, const struct fate *fate)
{
    bool is_held = fate->kind == FATE_HELD;
    const struct mapping *mapping = is_held && fate->root.kind == ROOT_MAPPING
                                        ? subject_mapping(live, fate->root.address)
                                        : NULL;
    PUSH(clues->fates, (struct fate_clue){fate, clues->hops.count,
                                          .is_in_file = mapping && mapping->inode &&
                                                        !ends_with(mapping->path, " (deleted)")});
    uint64_t from = fate->root.address;
    for (const struct hop *hop = fate->hops; hop && hop < fate->hops + fate->hop_count; hop++) {
        bool is_linked = is_held && from && !hop->after_gap;
        uint64_t entry = is_linked ? subject_word(live, from) - hop->address : 0;
        bool has_moved = entry > hop->size;
        /* A block that its owner has let go may have been reused. What was in it has only moved. */
        bool is_gone = has_moved && !LAST(clues->fates).has_moved;
        PUSH(clues->hops, (struct hop_clue){has_moved ? 0 : entry,
                                            is_gone ? NO_VTABLE : vtable_of(clues, live, hop)});
        LAST(clues->fates).has_moved = has_moved;
        from = hop->address + hop->offset;
    }
    if (fate->kind == FATE_LOST)
        PUSH(clues->hops, (struct hop_clue){0, vtable_of(clues, live, &fate->head)});
}

void clues_finish(struct clues *clues, const struct subject *subject, const struct graph *graph)
{
    struct subject live = *subject;
    live.files = subject->live;
    FOR_EACH(fate, graph->fates)
        follow(clues, &live, fate);
    FOR_EACH(probe, graph->probes)
        follow(clues, &live, &probe->fate);
}

const struct object *clues_find_thread_local(const struct clues *clues, struct root root,
                                             uint64_t *offset)
{
    uint64_t depth = clues->stacks.items[root.thread].thread_pointer - root.address;
    FOR_EACH(object, clues->target.objects) {
        const Elf64_Phdr *part = target_part(object, PT_TLS, 0);
        *offset = clues->loaded.items[object - clues->target.objects.items].tls_depth - depth;
        if (part && depth && depth <= INT64_MAX && *offset < part->p_memsz)
            return object;
    }
    return NULL;
}

void clues_free(struct clues *clues)
{
    if (!clues)
        return;
    FOR_EACH(loaded, clues->loaded)
        free(loaded->path);
    FOR_EACH(stack, clues->stacks)
        free(stack->frames.items);
    FOR_EACH(vtable, clues->vtables)
        free(vtable->described);
    target_release(&clues->target);
    intern_free(&clues->vtable_numbers);
    free(clues->loaded.items);
    free(clues->stacks.items);
    free(clues->vtables.items);
    free(clues->hops.items);
    free(clues->fates.items);
    free(clues);
}
