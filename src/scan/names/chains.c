/*
 * A word on a stack may be a caller's register, which the frame that has it merely saved. So the
 * frames are asked for a variable from the outermost inward: one that lies there, or one in a
 * register that points to the same block.
 */
#include "scan/names/chains.h"

#include <inttypes.h>

#include "scan/names/typed.h"
#include "supervisor/runtimes.h"
#include "symbols/demangle.h"
#include "symbols/source.h"

enum { NO_FRAME = UINT32_MAX };

/* The profile has a library by the loader's name for it, which may be a link to the one in maps. */
static uint32_t find_module(struct profile *profile, const struct loaded *loaded)
{
    for (uint32_t i = 1; loaded->build_id_size && i < profile->modules.count; i++) {
        const struct module *module = &profile->modules.items[i];
        if (module->build_id_size == loaded->build_id_size &&
            !memcmp(module->build_id, loaded->build_id, loaded->build_id_size))
            return i;
    }
    return profile_module(profile, loaded->path, loaded->build_id, loaded->build_id_size);
}

static bool read_module(struct chain_namer *chains, const struct object *object,
                        void (*read)(struct source *, void *), void *context)
{
    const struct namer *namer = chains->namer;
    const struct target *target = &chains->inputs->target;
    if (!object)
        return false;
    uint32_t *module = &chains->modules[object - target->objects.items];
    if (!*module) {
        const struct loaded *loaded = &chains->inputs->loaded.items[object - target->objects.items];
        *module = find_module(namer->profile, loaded);
        AUTO_FREE char *direct =
            object->is_program ? xasprintf("/proc/%d/exe", target->pid)
                               : xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, target->pid,
                                           object->start, loaded->first_mapping_end);
        AUTO_FREE char *rooted = xasprintf("/proc/%d/root/%s", target->pid, loaded->path);
        const char *ways[] = {loaded->build_id_size ? direct : NULL, rooted, loaded->path};
        for (size_t i = 0; *module && i < COUNT_OF(ways); i++)
            symbols_offer(namer->symbols, namer->profile, *module, ways[i]);
    }
    return *module && symbols_read(namer->symbols, namer->profile, *module, read, context);
}

struct class_query {
    struct profile *profile;
    uint64_t address;
    struct class_name class;
};

static void read_class(struct source *source, void *context)
{
    struct class_query *query = context;
    struct variable symbol =
        variables_symbol_at(source_variables(source), STORAGE_GLOBAL, query->address);
    AUTO_FREE char *name = demangle(symbol.name ?: "");
    query->class = label_class(query->profile, name);
}

void chains_init(struct chain_namer *chains, const struct namer *namer,
                 const struct naming_inputs *inputs)
{
    *chains = (struct chain_namer){namer, inputs,
                                   xcalloc(inputs->target.objects.count + 1, sizeof(uint32_t)),
                                   xcalloc(inputs->vtables.count + 1, sizeof(struct class_name)),
                                   xcalloc(1, sizeof(struct role_cache))};
    /* A stripped program has only its type information, and one built without that only symbols. */
    FOR_EACH(vtable, inputs->vtables) {
        const struct object *object = target_object_at(&inputs->target, vtable->address);
        struct class_query query = {namer->profile, vtable->address - object->bias,
                                    label_class(namer->profile, vtable->described ?: "")};
        if (query.class.label || read_module(chains, object, read_class, &query))
            chains->classes[vtable - inputs->vtables.items] = query.class;
    }
}

void chains_release(struct chain_namer *chains)
{
    free(chains->modules);
    free(chains->classes);
    role_cache_release(chains->roles);
    free(chains->roles);
    free(chains->owners.items);
    intern_free(&chains->words);
}

struct class_name chains_class(const struct chain_namer *chains, uint32_t hop)
{
    uint32_t vtable = chains->inputs->hops.items[hop].vtable;
    return vtable == NO_VTABLE ? (struct class_name){0} : chains->classes[vtable];
}

struct query {
    struct chain_namer *chains;
    const struct fate_input *input;
    enum step_kind kind;
    uint64_t address; /* of a global or a thread-local, in its module */
    const struct activation *frame;
    struct partial_path partial;
};

static struct partial_path partial_of(struct holder_step step)
{
    bool is_vague = !step.name || step.kind == STEP_MAPPING || step.kind == STEP_KERNEL;
    return (struct partial_path){{.count = 1, .is_vague = is_vague, .steps = {step}},
                                 .is_unfinished = true};
}

static void name_from(struct query *query, struct variables *variables, struct variable variable)
{
    struct profile *profile = query->chains->namer->profile;
    const struct fate *fate = query->input->fate;
    struct partial_path *partial = &query->partial;
    *partial = partial_of((struct holder_step){
        query->kind, variable.line, label_keep(profile, variable.name),
        label_keep(profile, variable.function),
        variable.file ? profile_text(profile, label_from(base_name(variable.file)).text) : NULL});
    partial->needs_offset = !variable.type;
    partial->offset = variable.offset;
    partial->symbol_size = variable.size;
    if (!variable.name || !variable.type)
        return;
    AUTO_FREE struct link *links = xcalloc(fate->hop_count + 1, sizeof *links);
    for (uint32_t i = 0, at = query->input->first_hop; i < fate->hop_count; i++, at++)
        links[i] = (struct link){fate->hops[i].size, query->chains->inputs->hops.items[at].entry,
                                 fate->hops[i].offset, fate->hops[i].after_gap,
                                 chains_class(query->chains, at)};
    struct typed_path typed = {1, {{query->kind, label_from(partial->path.steps[0].name)}}};
    typed_follow(variables_types(variables), variable.type, variable.offset, links, fate->hop_count,
                 &typed);
    for (uint32_t i = 0; i < typed.count; i++) {
        partial->path.steps[i].kind = typed.steps[i].kind;
        partial->path.steps[i].name = profile_text(profile, typed.steps[i].name.text);
    }
    partial->path.count = typed.count;
    partial->is_unfinished = !typed.is_whole;
    partial->followed = typed.followed;
}

static void read_global(struct source *source, void *context)
{
    struct query *query = context;
    struct variables *variables = source_variables(source);
    name_from(query, variables,
              variables_at(variables, query->kind == STEP_GLOBAL ? STORAGE_GLOBAL : STORAGE_THREAD,
                           query->address));
}

static struct partial_path name_global(struct query query, const struct object *object)
{
    bool is_named =
        read_module(query.chains, object, read_global, &query) && query.partial.path.steps[0].name;
    query.partial.place = query.address + (query.kind == STEP_GLOBAL ? object->bias : 0);
    if (is_named)
        return query.partial;
    const struct naming_inputs *inputs = query.chains->inputs;
    const char *path = inputs->loaded.items[object - inputs->target.objects.items].path;
    struct partial_path partial = partial_of(
        (struct holder_step){query.kind, .name = profile_text(query.chains->namer->profile,
                                                              label_from(base_name(path)).text)});
    partial.needs_offset = partial.is_module = true;
    partial.offset = query.address;
    partial.place = query.partial.place;
    return partial;
}

static void read_local(struct source *source, void *context)
{
    struct query *query = context;
    const struct fate *fate = query->input->fate;
    struct variables *variables = source_variables(source);
    struct range block = {fate->hops[0].address, fate->hops[0].address + fate->hops[0].size};
    name_from(query, variables,
              variables_in_frame(variables, query->frame, fate->root.address, block));
    uint64_t start;
    if (!query->partial.path.steps[0].name)
        query->partial = partial_of((struct holder_step){
            STEP_STACK,
            .function = label_keep(query->chains->namer->profile,
                                   functions_at(source->functions, query->frame->code, &start))});
}

static struct partial_path name_in_frame(struct query query, const struct stack_frame *frame)
{
    query.frame = &frame->activation;
    return read_module(query.chains, frame->object, read_local, &query)
               ? query.partial
               : partial_of((struct holder_step){STEP_STACK});
}

static bool has_in_register(const struct activation *frame, const struct hop *block)
{
    for (unsigned i = 0; i < ACTIVATION_REGISTERS; i++)
        if (frame->known >> i & 1 && frame->registers[i] - block->address < block->size)
            return true;
    return false;
}

static uint32_t find_owner(struct query query, const struct stack *stack)
{
    const struct fate *fate = query.input->fate;
    uint32_t outermost = NO_FRAME;
    for (uint32_t i = stack->frames.count; i--;) {
        const struct stack_frame *frame = &stack->frames.items[i];
        /* A function that calls no other may keep its variables below the stack pointer. */
        bool is_within = fate->root.address && (!i || fate->root.address >= frame->bottom) &&
                         fate->root.address < frame->activation.top;
        if (!is_within && !has_in_register(&frame->activation, &fate->hops[0]))
            continue;
        if (name_in_frame(query, frame).path.steps[0].name)
            return i;
        outermost = outermost == NO_FRAME ? i : outermost;
    }
    return outermost;
}

static struct partial_path name_local(struct query query)
{
    struct chain_namer *chains = query.chains;
    const struct fate *fate = query.input->fate;
    const struct stack *stack = &chains->inputs->stacks.items[fate->root.thread];
    uint64_t key[] = {fate->root.thread, fate->root.address, fate->hops[0].address};
    uint32_t number = intern_number(&chains->words, key, sizeof key);
    if (number == chains->owners.count)
        PUSH(chains->owners, find_owner(query, stack));
    uint32_t owner = chains->owners.items[number];
    return owner == NO_FRAME ? partial_of((struct holder_step){STEP_STACK})
                             : name_in_frame(query, &stack->frames.items[owner]);
}

struct partial_path chains_name(struct chain_namer *chains, const struct fate_input *input)
{
    struct profile *profile = chains->namer->profile;
    struct root root = input->fate->root;
    const struct object *object = target_object_at(&chains->inputs->target, root.address);
    uint64_t offset;
    switch (root.kind) {
    case ROOT_STACK:
    case ROOT_REGISTER:
        return name_local((struct query){chains, input, STEP_STACK});
    case ROOT_TLS:
        if ((object = inputs_find_thread_local(chains->inputs, root, &offset)))
            return name_global((struct query){chains, input, STEP_THREAD_LOCAL, offset}, object);
        return partial_of((struct holder_step){STEP_THREAD_LOCAL});
    case ROOT_SCRIPT_GLOBAL:
    case ROOT_SCRIPT_LOCAL:
        return (struct partial_path){0};
    case ROOT_KERNEL:
        return partial_of(
            (struct holder_step){STEP_KERNEL, .name = profile_text(profile, "epoll's data")});
    default:
        if (object)
            return name_global(
                (struct query){chains, input, STEP_GLOBAL, root.address - object->bias}, object);
        return partial_of((struct holder_step){
            STEP_MAPPING,
            .name = profile_text(profile,
                                 input->is_in_file ? "a mapped file" : runtimes_heap_name(root.address) ?: "an anonymous mapping")});
    }
}
