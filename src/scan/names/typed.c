/*
 * The blocks of one collection are reached in many ways: its array, its first node or its last, an
 * element, a string in that. All must get one path. So a path ends at the last collection that the
 * chain enters, and with the element type that is declared for it, wherever the chain itself ends.
 * A collection is a library's container, an array, or a type that links to its own kind. An array
 * of numbers within an element is part of that element, as a string is.
 *
 * A type that comes round again takes the path back to where it first stood, which folds lists and
 * trees whichever of their links were followed. Libraries' types add no step but a container's
 * name.
 *
 * A member is named only if the word that the chain follows is a pointer there. Beyond a void
 * pointer or an undecided union nothing is claimed, until a vtable says what a block is.
 */
#include "scan/names/typed.h"

enum { MAX_MARKS = 64, MAX_WRAPPERS = 16, CONTROL_BLOCK_BYTES = 16 };

struct walk {
    struct types *types;
    struct typed_path path, best; /* `best` is as of the last collection, if it has steps */
    bool is_open;                 /* members go on the last step */
    bool is_full;
    /* Where each of the program's own types first stood. */
    struct mark_of_type {
        const char *name;
        uint32_t steps;
        size_t length;
    } marks[MAX_MARKS];
    uint32_t mark_count;
    const struct type *in_nodes; /* the value in the nodes of the container that it is in */
    bool in_container;           /* so that the next block is one of its own */
};

static const struct type *parameter_of(struct types *types, const struct type *type, uint32_t index)
{
    /* Rust gives an enum's parameters with its variants, and GCC some only with a base class. */
    for (uint32_t i = 0; !type->parameters.count && i < type->members.count; i++) {
        const struct type *inner = types_get(types, type->members.items[i].type);
        type = inner->parameters.count ? inner : type;
    }
    return types_get(types, index < type->parameters.count ? type->parameters.items[index].type
                                                           : (Dwarf_Die){0});
}

static bool is_library(const struct type *type, bool (*is_sort)(const char *label))
{
    return type->library && type->name && is_sort(label_from(type->name).text);
}

static bool is_own(const struct type *type)
{
    return type->name && !type->library;
}

/* What a reader would say it holds: Peer, for an array of unique_ptr<Peer>. */
static const struct type *content_type(struct types *types, const struct type *type)
{
    for (int i = 0; i < MAX_WRAPPERS; i++) {
        if (type->sort == TYPE_POINTER || type->sort == TYPE_ARRAY)
            type = types_get(types, type->target);
        else if (is_library(type, label_is_wrapper))
            type = parameter_of(types, type, 0);
        else
            break;
    }
    return type;
}

static const struct type *element_of(struct types *types, const struct type *container)
{
    return parameter_of(types, container, is_library(container, label_is_map));
}

static bool links_to(struct types *types, const struct type *type, const struct type *wanted,
                     int levels)
{
    FOR_EACH(member, type->members) {
        const struct type *inner = types_get(types, member->type),
                          *held = content_type(types, inner);
        if (is_library(held, label_is_container))
            held = content_type(types, element_of(types, held));
        if (held->name && equals(held->name, wanted->name))
            return true;
        /* The links may be in a struct of their own, as with sys/queue.h. */
        if (levels && inner->sort == TYPE_RECORD && !inner->library &&
            links_to(types, inner, wanted, levels - 1))
            return true;
    }
    return false;
}

static void add_step(struct walk *walk, enum step_kind kind, const struct type *type)
{
    walk->is_full |= walk->path.count == HOLDER_MAX_STEPS;
    walk->is_open = kind == STEP_OBJECT && !walk->is_full;
    if (walk->is_full)
        return;
    struct typed_step *step = &walk->path.steps[walk->path.count++];
    *step = (struct typed_step){kind};
    if (type->library && !type->is_rust) {
        label_add(&step->name, type->library);
        label_add(&step->name, "::");
    }
    label_add(&step->name, type->library && starts_with(type->name, "basic_string<char,")
                               ? "string"
                               : type->name);
}

static void add_text(struct walk *walk, const char *text)
{
    if (walk->is_open)
        label_add(&walk->path.steps[walk->path.count - 1].name, text);
}

/* Returns whether the path has been at this type before. */
static bool enter(struct walk *walk, const struct type *type)
{
    for (uint32_t i = 0; i < walk->mark_count; i++) {
        const struct mark_of_type *mark = &walk->marks[i];
        if (!equals(mark->name, type->name))
            continue;
        walk->path.count = mark->steps;
        walk->path.steps[mark->steps - 1].name.text[mark->length] = '\0';
        walk->mark_count = i + 1;
        walk->is_open = true;
        walk->is_full = false;
        return true;
    }
    if (!walk->is_open)
        add_step(walk, STEP_OBJECT, type);
    if (walk->is_open && walk->mark_count < MAX_MARKS)
        walk->marks[walk->mark_count++] = (struct mark_of_type){
            type->name, walk->path.count, strlen(walk->path.steps[walk->path.count - 1].name.text)};
    return false;
}

/* The path so far, and then what is declared to be there. */
static struct typed_path completed(const struct walk *from, const struct type *type)
{
    struct walk walk = *from;
    type = content_type(walk.types, type);
    for (; !walk.is_full && is_library(type, label_is_container);
         type = content_type(walk.types, element_of(walk.types, type)))
        add_step(&walk, STEP_CONTAINER, type);
    walk.is_open = false;
    if (is_own(type))
        enter(&walk, type);
    else if (type->name && !(type->is_rust && strpbrk(label_from(type->name).text, "(&*: ")))
        add_step(&walk, STEP_OBJECT, type);
    return walk.path;
}

static void note_collection(struct walk *walk, const struct type *element)
{
    if (!walk->is_full)
        walk->best = completed(walk, element);
}

static bool has_pointers(struct types *types, const struct type *element)
{
    return element->sort != TYPE_SCALAR &&
           (element->sort != TYPE_ARRAY || content_type(types, element)->name);
}

static void enter_container(struct walk *walk, const struct type *type)
{
    const struct type *element = element_of(walk->types, type);
    add_step(walk, STEP_CONTAINER, type);
    walk->in_container = true;
    if (!walk->best.count || !is_library(type, label_is_buffer) ||
        has_pointers(walk->types, element))
        note_collection(walk, element);
}

/* Some containers point to their elements by a base class or as bytes. */
static void find_element_type(struct walk *walk, const struct type *type,
                              const struct type **pointee)
{
    static const struct {
        const char *prefix;
        uint32_t parameter;
        bool has_nodes;
    } insides[] = {{"_Hashtable<", 1, true},     {"_Rb_tree<", 1, true}, {"_List_base<", 0, true},
                   {"_Fwd_list_base<", 0, true}, {"RawVec<", 0},         {"RawTable<", 0}};
    for (size_t i = 0; *pointee && type->name && i < COUNT_OF(insides); i++)
        if (starts_with(type->name, insides[i].prefix))
            *(insides[i].has_nodes ? &walk->in_nodes : pointee) =
                parameter_of(walk->types, type, insides[i].parameter);
}

static bool is_recursive(struct types *types, const struct type *type)
{
    type = content_type(types, type);
    return is_own(type) && links_to(types, type, type, 1);
}

/* A list that has a member for each end is named by its front, whichever the chain came through. */
static const char *from_front(struct types *types, const struct layer *layer,
                              const struct type *pointee)
{
    static const char *const ends[][2] = {{"tail", "head"},
                                          {"last", "first"},
                                          {"back", "front"},
                                          {"Tail", "Head"},
                                          {"Last", "First"}};
    for (size_t i = 0; pointee && i < COUNT_OF(ends); i++) {
        const char *end = strstr(layer->member, ends[i][0]);
        if (!end || !is_recursive(types, pointee))
            continue;
        AUTO_FREE char *front = xasprintf("%.*s%s%s", (int)(end - layer->member), layer->member,
                                          ends[i][1], end + strlen(ends[i][0]));
        FOR_EACH(member, layer->type->members)
            if (member->name && equals(member->name, front) &&
                content_type(types, types_get(types, member->type)) == content_type(types, pointee))
                return member->name;
    }
    return layer->member;
}

/* Adds the way down to a word, and returns what that points to, or NULL. */
static const struct type *descend(struct walk *walk, const struct type *type, uint64_t offset)
{
    struct descent descent;
    types_descend(walk->types, type, offset, &descent);
    /* One container may be built on another, as a queue is on a deque, or a String on a Vec. */
    bool is_within = false;
    const struct type *array = NULL;
    for (struct layer *layer = descent.layers; layer < descent.layers + descent.count; layer++) {
        type = layer->type;
        if (type->library) {
            bool is_text = type->name && (equals(type->name, "String") ||
                                          starts_with(type->name, "basic_string<"));
            if (!is_within && is_library(type, label_is_container))
                enter_container(walk, type);
            is_within |= is_text || is_library(type, label_is_container);
            walk->in_container &= !is_text && !is_library(type, label_is_smart_pointer);
            find_element_type(walk, type, &descent.pointee);
        } else if (type->sort == TYPE_ARRAY) {
            /* An array in a library's type is storage for something else, or a node's. */
            if (layer > descent.layers && layer[-1].type->library &&
                !is_library(layer[-1].type, label_is_wrapper))
                continue;
            array = type;
            add_text(walk, "[]");
        } else {
            is_within = walk->in_container = false;
            if (type->name && enter(walk, type))
                walk->best = walk->path;
            add_text(walk, layer->member ? "." : "");
            add_text(walk, layer->member ? from_front(walk->types, layer, descent.pointee) : "");
        }
    }
    /* The index is left out, so an array in the root stands for all that it holds. */
    if (array && !walk->best.count && descent.pointee && !walk->in_container)
        note_collection(walk, descent.pointee);
    walk->is_open = false;
    return descent.pointee;
}

static bool derives_from(struct types *types, const struct type *type, const struct type *base,
                         int levels)
{
    FOR_EACH(member, type->members) {
        const struct type *inner = types_get(types, member->type);
        if (!member->name && inner->name && levels &&
            (equals(inner->name, base->name) || derives_from(types, inner, base, levels - 1)))
            return true;
    }
    return false;
}

static bool is_open_ended(struct types *types, const struct type *type)
{
    return type->members.count && types_get(types, LAST(type->members).type)->sort == TYPE_ARRAY;
}

/* C has nothing but the block's size to tell an array from one object. */
static bool is_array(const struct walk *walk, const struct type *type, const struct link *link)
{
    if (type->sort == TYPE_POINTER || walk->in_container)
        return type->size;
    return type->sort == TYPE_RECORD && !link->class.label && !type->library &&
           !is_open_ended(walk->types, type) && (link->size - link->entry) / 2 >= type->size;
}

/* Notes what sort of block a pointer leads to, and returns the type at *offset from which it goes
 * on. */
static const struct type *arrive(struct walk *walk, const struct type *type,
                                 const struct link *link, int64_t *offset)
{
    const struct type *class = link->class.type ? types_named(walk->types, link->class.type) : NULL;
    bool is_known = type && (type->size || type->name);
    *offset = (int64_t)(link->exit - link->entry);
    /* No object lies at the start of a control block, so the pointer to it must have moved. */
    if (is_known && is_own(type) && link->class.label && !link->class.type && !link->entry)
        *offset -= CONTROL_BLOCK_BYTES;
    if (is_known && !walk->in_container &&
        (is_array(walk, type, link) || is_recursive(walk->types, type)))
        note_collection(walk, type);
    if (class && is_own(class) &&
        (!is_known || (type->name && derives_from(walk->types, class, type, MAX_WRAPPERS)))) {
        *offset = (int64_t)link->exit;
        return class;
    }
    if (!is_known || !type->size)
        return NULL;
    if (type->library && type->name && ends_with(type->name, "_node_base")) {
        if (*offset < (int64_t)type->size || !walk->in_nodes)
            return type;
        uint64_t alignment = types_alignment(walk->types, walk->in_nodes);
        *offset -= (int64_t)((type->size + alignment - 1) / alignment * alignment);
        return walk->in_nodes;
    }
    if (is_array(walk, type, link) && type->size <= INT32_MAX)
        *offset = (*offset % (int64_t)type->size + (int64_t)type->size) % (int64_t)type->size;
    return type;
}

void typed_follow(struct types *types, const struct type *root, uint64_t offset,
                  const struct link *links, uint32_t count, struct typed_path *path)
{
    struct walk walk = {types, *path, .is_open = true};
    const struct type *pointee = descend(&walk, root, offset);
    uint32_t followed = 0;
    bool is_whole = false;
    for (uint32_t i = 0; i < count; i++) {
        if (links[i].after_gap && (!i || links[i].size != links[i - 1].size))
            pointee = NULL;
        int64_t within;
        const struct type *type = arrive(&walk, pointee, &links[i], &within);
        if (type || (pointee && pointee->name))
            followed = i + 1;
        if (type && i + 1 < count && within >= 0 &&
            (uint64_t)within < (is_open_ended(types, type) ? links[i].size : type->size)) {
            pointee = descend(&walk, type, (uint64_t)within);
            continue;
        }
        if (!walk.best.count && followed == i + 1)
            walk.path = completed(&walk, type ?: pointee);
        is_whole = type && i + 1 == count;
        pointee = NULL;
        walk.in_container = false;
    }
    *path = walk.best.count ? walk.best : walk.path;
    path->is_whole = walk.best.count || is_whole;
    path->followed = followed;
}
