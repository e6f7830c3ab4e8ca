/*
 * A path runs from a variable to the container in which objects pile up, and ends with their type.
 * That container is where the samples' chains part most widely, and the type is the one that most
 * of its bytes vote for. So an object, its attributes and the container's own table have one path.
 *
 * The copy is gone by now, and a block may have been put to another use. Only names from code are
 * read in any case: of modules, types and members, and interned identifiers in a namespace.
 */
#include "scan/python/paths.h"

#include "scan/python/heap.h"

/* One chain, as objects. */
struct chain {
    const struct fate *fate;
    struct python_object objects[MARKING_MOST_HOPS];
    uint32_t container; /* the hop of the object in which it piles up */
};

struct ballot {
    uint64_t type;
    double lead; /* bytes, by Boyer and Moore's method */
};

struct tally {
    struct intern blocks;
    ARRAY(uint32_t) passes;       /* by block: the chains that go through it */
    ARRAY(struct ballot) ballots; /* by block, for a container */
};

static uint32_t number_of(struct tally *tally, const struct hop *hop)
{
    uint32_t number = intern_number(&tally->blocks, &hop->address, sizeof hop->address);
    EXTEND(tally->passes, number + 1);
    EXTEND(tally->ballots, number + 1);
    return number;
}

static struct python_object object_of(struct python_reader *reader, const struct hop *hop)
{
    return python_object_in(reader, (struct stretch){hop->address, hop->address + hop->size});
}

static uint64_t source_of(const struct hop *hop)
{
    return hop->address + hop->offset;
}

static struct chain read_chain(struct python_reader *reader, struct tally *tally,
                               const struct fate *fate)
{
    struct chain chain = {fate};
    uint32_t last_object = 0;
    double widest = 0;
    bool has_moved = false;
    for (uint32_t at = 0; at < fate->hop_count; at++) {
        const struct hop *hop = &fate->hops[at];
        /* An outgrown table may be another object by now. What it held has not gone. */
        has_moved = !has_moved && at && !hop->after_gap &&
                    python_read(reader, source_of(hop - 1)) + 1 - hop->address > hop->size;
        chain.objects[at] = has_moved ? (struct python_object){0} : object_of(reader, hop);
        last_object = chain.objects[at].address ? at : last_object;
        uint32_t own = number_of(tally, &fate->hops[at]);
        uint32_t next = at + 1 < fate->hop_count ? number_of(tally, &fate->hops[at + 1]) : own;
        double parting = tally->passes.items[own] / (next == own ? 1. : tally->passes.items[next]);
        if (parting > widest) {
            widest = parting;
            chain.container = last_object;
        }
    }
    return chain;
}

/* An instance of a class says more than the tuple or the dict that it is kept in. */
static uint64_t piled_type(struct python_reader *reader, const struct chain *chain)
{
    static const char *const plain[] = {"tuple", "list", "dict", NULL};
    uint64_t first = 0;
    for (uint32_t at = chain->container + 1; at < chain->fate->hop_count; at++) {
        const struct python_type *type = &chain->objects[at].type;
        if (!type->address)
            continue;
        if (type->is_class && type->sort != SORT_TYPE)
            return type->address;
        first = first ?: type->address;
        if (!matches_any(equals, python_type_name(reader, type->address).text, plain))
            break;
    }
    return first;
}

static struct ballot *ballot_of(struct tally *tally, const struct chain *chain)
{
    uint32_t number = number_of(tally, &chain->fate->hops[chain->container]);
    return &tally->ballots.items[number];
}

static void vote(struct ballot *ballot, uint64_t type, double bytes)
{
    if (!type)
        return;
    ballot->lead += ballot->type == type ? bytes : -bytes;
    if (ballot->lead < 0)
        *ballot = (struct ballot){type, -ballot->lead};
}

/* Instances that share their keys keep their values in an array, in the order of those keys. */
static struct label shared_key(struct python_reader *reader, uint64_t keys, uint64_t values,
                               uint64_t slot)
{
    struct python_entries entries = python_entries_of(reader, keys);
    uint64_t index = (slot - values) / 8 - (reader->layout.minor >= 13);
    return index < entries.count
               ? python_identifier(reader,
                                   python_read(reader, entries.first_key + index * entries.step))
               : (struct label){0};
}

/* `table` is the hop after the dict's own. */
static struct label key_in_namespace(struct python_reader *reader, uint64_t dict,
                                     const struct hop *table)
{
    uint64_t keys = python_read(reader, dict + DICT_KEYS);
    uint64_t values = python_read(reader, dict + DICT_VALUES), slot = source_of(table);
    if (values - table->address < table->size)
        return shared_key(reader, keys, values, slot);
    struct python_entries entries = python_entries_of(reader, keys);
    uint64_t offset = slot - 8 - entries.first_key;
    return keys - table->address < table->size && offset % entries.step == 0 &&
                   offset / entries.step < entries.count
               ? python_identifier(reader, python_read(reader, slot - 8))
               : (struct label){0};
}

/* Whether the chain leaves this hop's object for its own __dict__. */
static bool enters_namespace(struct python_reader *reader, const struct chain *chain, uint32_t at)
{
    const struct python_object *owner = &chain->objects[at];
    uint64_t source = source_of(&chain->fate->hops[at]);
    return at + 1 < chain->fate->hop_count && chain->objects[at + 1].type.sort == SORT_DICT &&
           (source < owner->address ||
            source - owner->address ==
                (owner->type.sort == SORT_TYPE
                     ? TYPE_DICT
                     : python_read(reader, owner->type.address + TYPE_DICT_OFFSET)));
}

/* The attribute by which the chain leaves this hop's object, if it is by one. */
static struct label attribute_of(struct python_reader *reader, const struct chain *chain,
                                 uint32_t at)
{
    const struct python_object *owner = &chain->objects[at];
    const struct hop *hop = &chain->fate->hops[at];
    uint64_t source = source_of(hop), type = owner->type.address;
    uint64_t keys =
        owner->type.is_class ? python_read(reader, type + reader->layout.type_shared_keys) : 0;
    if (enters_namespace(reader, chain, at))
        return at + 2 < chain->fate->hop_count ? key_in_namespace(reader, owner[1].address, &hop[2])
                                               : (struct label){0};
    /* In 3.11 a word ahead of the object leads to its values, and in 3.12 to a byte before. */
    if (source < owner->address)
        return shared_key(reader, keys, (python_read(reader, source) + 1) / 8 * 8,
                          source_of(&hop[1]));
    uint64_t own_bytes = python_read(reader, type + PYTHON_TYPE_BASIC_SIZE);
    if (owner->type.has_inline_values && source - owner->address >= own_bytes)
        return shared_key(reader, keys, owner->address + own_bytes, source);
    return python_member(reader, type, source - owner->address);
}

/* The local by which the chain leaves this hop, if that is a frame or has one inside. */
static struct python_variable local_of(struct python_reader *reader, const struct chain *chain,
                                       uint32_t at)
{
    /* Where the frame lies in a generator, or in a frame's object, differs in every release. */
    enum { LEAST_OFFSET = 48, MOST_OFFSET = 96 };
    const struct python_object *owner = &chain->objects[at];
    uint64_t source = source_of(&chain->fate->hops[at]);
    if (owner->type.sort != SORT_FRAME)
        return (struct python_variable){0};
    if (reader->layout.minor < 11)
        return python_local_at(reader, owner->address, source);
    struct python_variable local = {0};
    for (uint64_t offset = LEAST_OFFSET; offset <= MOST_OFFSET && !local.scope; offset += 8)
        local = python_local_at(reader, owner->address + offset, source);
    return local;
}

static const char *keep(struct profile *profile, struct label label)
{
    return *label.text ? profile_text(profile, label.text) : NULL;
}

/* As "name (type)", or the type alone. */
static struct label typed(struct python_reader *reader, struct label name,
                          const struct python_object *object)
{
    struct label type = python_type_name(reader, object->type.address);
    if (!object->address || !*name.text)
        return object->address ? type : name;
    label_add(&name, " (");
    label_add(&name, type.text);
    label_add(&name, ")");
    return name;
}

static struct holder_step global_step(struct python_heap *heap, struct profile *profile,
                                      struct python_variable variable,
                                      const struct python_object *value)
{
    struct python_reader *reader = &heap->reader;
    struct label name = heap->modules.items[variable.scope];
    struct label global = python_identifier(reader, variable.name);
    label_add(&name, ".");
    label_add(&name, *global.text ? global.text : "?");
    return (struct holder_step){STEP_GLOBAL, .name = keep(profile, typed(reader, name, value))};
}

static struct holder_step local_step(struct python_reader *reader, struct profile *profile,
                                     struct python_variable variable,
                                     const struct python_object *value)
{
    uint64_t function = python_object_at(reader, variable.scope).type.sort == SORT_CODE
                            ? python_read(reader, variable.scope + reader->layout.code_name)
                            : 0;
    return (struct holder_step){
        STEP_STACK,
        .name = keep(profile, typed(reader, python_identifier(reader, variable.name), value)),
        .function = keep(profile, python_text(reader, function))};
}

/* A long path keeps its root and its end, and the nodes of a list appear once. */
static void add_step(struct holder_path *path, struct holder_step step)
{
    if (!step.name || (path->count && path->steps[path->count - 1].name == step.name &&
                       path->steps[path->count - 1].kind == step.kind))
        return;
    if (path->count == HOLDER_MAX_STEPS)
        memmove(&path->steps[1], &path->steps[2], (--path->count - 1) * sizeof step);
    path->steps[path->count++] = step;
}

static struct holder_path name_held(struct python_heap *heap, struct profile *profile,
                                    const struct chain *chain, uint64_t piled)
{
    struct python_reader *reader = &heap->reader;
    const struct fate *fate = chain->fate;
    struct holder_path path = {1};
    struct python_variable root = heap->variables.items[fate->root.thread];
    path.steps[0] = fate->root.kind == ROOT_SCRIPT_GLOBAL
                        ? global_step(heap, profile, root, &chain->objects[0])
                        : local_step(reader, profile, root, &chain->objects[0]);
    for (uint32_t at = 0, next; at < chain->container; at = next) {
        next = at + 1 + enters_namespace(reader, chain, at);
        while (next <= chain->container && !chain->objects[next].address)
            next++;
        if (next > chain->container)
            break;
        /* A coroutine's variable says more than the way to it through the event loop. */
        struct python_variable local = local_of(reader, chain, at);
        bool is_next = chain->objects[at].address && !fate->hops[next].after_gap;
        struct label attribute = is_next ? attribute_of(reader, chain, at) : (struct label){0};
        if (local.name)
            path = (struct holder_path){
                1, .steps = {local_step(reader, profile, local, &chain->objects[next])}};
        else
            add_step(&path,
                     (struct holder_step){
                         STEP_CONTAINER,
                         .name = keep(profile, typed(reader, attribute, &chain->objects[next]))});
    }
    if (piled)
        add_step(&path, (struct holder_step){
                            STEP_OBJECT, .name = keep(profile, python_type_name(reader, piled))});
    return path;
}

/* Objects that nothing owns are cycles which await the collector, or have a reference too many. */
static void name_unowned(struct python_reader *reader, struct profile *profile,
                         const struct fate *fate, struct holder_path *path)
{
    bool is_lost = fate->kind == FATE_LOST;
    struct python_object object = {0};
    if (is_lost)
        object = object_of(reader, &fate->head);
    for (uint32_t at = 0; !is_lost && !object.address && at < fate->hop_count; at++)
        object = object_of(reader, &fate->hops[at]);
    if (object.address && is_lost)
        *path = (struct holder_path){
            1, .is_vague = true,
            .steps = {{STEP_OBJECT,
                       .name = keep(profile, python_type_name(reader, object.type.address))}}};
    else if (object.type.has_links)
        *path = (struct holder_path){
            1, .is_vague = true,
            .steps = {{STEP_MAPPING,
                       .name = profile_text(profile, "nothing but the cycle collector's list")}}};
}

static bool starts_in_script(const struct fate *fate)
{
    return fate->kind == FATE_HELD && !fate->doubtful &&
           (fate->root.kind == ROOT_SCRIPT_GLOBAL || fate->root.kind == ROOT_SCRIPT_LOCAL);
}

void python_name_paths(struct scan_runtime *runtime, const struct scanned_process *live,
                       const struct marking *marking, struct profile *profile,
                       struct holder_path *paths)
{
    struct python_heap *heap = (struct python_heap *)runtime;
    struct scan_state scan = {live, .most_bytes = live->most_bytes};
    struct python_reader *reader = &heap->reader;
    reader->scan = &scan;
    struct tally tally = {0};
    size_t count = (size_t)marking->fates.count + marking->probes.count;
    for (size_t i = 0; i < count; i++) {
        const struct fate *fate = marking_fate(marking, i);
        for (uint32_t at = 0; starts_in_script(fate) && at < fate->hop_count; at++) {
            uint32_t number = number_of(&tally, &fate->hops[at]);
            tally.passes.items[number]++;
        }
    }
    for (size_t i = 0; i < count; i++) {
        const struct fate *fate = marking_fate(marking, i);
        if (!starts_in_script(fate))
            continue;
        struct chain chain = read_chain(reader, &tally, fate);
        vote(ballot_of(&tally, &chain), piled_type(reader, &chain),
             (double)fate->hops[fate->hop_count - 1].size);
    }
    for (size_t i = 0; i < count; i++) {
        const struct fate *fate = marking_fate(marking, i);
        if (starts_in_script(fate)) {
            struct chain chain = read_chain(reader, &tally, fate);
            paths[i] = name_held(heap, profile, &chain, ballot_of(&tally, &chain)->type);
        } else if (fate->kind == FATE_LOST || fate->doubtful) {
            name_unowned(reader, profile, fate, &paths[i]);
        }
    }
    intern_free(&tally.blocks);
    free(tally.passes.items);
    free(tally.ballots.items);
    store_release(&scan, &scan.cache);
    reader->scan = NULL;
}
