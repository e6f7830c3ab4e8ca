/*
 * An anchor is a root, or a variable or a thread of which there are only a few. Below it, the way
 * may lead through some records, and the first container then heads a retainer, which has all that
 * lies behind it. Where many ways fan out without a container, as from a chain of thunks, the link
 * above them is the head.
 *
 * Which thread or closure leads to a variable depends on what the program was doing. So a retainer
 * is identified only by the way from its anchor, by the record or the CAF that holds the anchor,
 * and, failing those, by the type of its elements.
 */
#include "supervisor/ghc/retainers.h"

#include "symbols/haskell.h"

enum {
    MANY = 8,
    LEAST_NAMED_BYTES = 4096,
    MOST_NAMED = 2048,
    /* An element that has named its retainer goes on doing so until another is this much larger. */
    LOYALTY = 4,
    MOST_LINKS = 32, /* on any way */
};

/* What is worked out for each link. */
struct standing {
    uint32_t head;
    bool is_open;      /* a link below it may still be a head */
    bool in_element;   /* a record or a thread lies between its head and it */
    uint64_t bytes;    /* of it, and of the links below that have the same head */
    uint32_t element;  /* of a head: the link that says best what it holds, or 0 */
    double weight;     /* of that element */
    uint32_t retainer; /* of a head */
};

struct division {
    struct retainers *retainers;
    const struct names *names;
    const struct link *links;
    struct standing *standings;
};

struct trail {
    uint32_t count, links[MOST_LINKS];
};

static bool is_many(const struct link *link)
{
    return sum_of_ages(link->entries) >= MANY;
}

static bool is_root(const struct link *link)
{
    return !link->is.parent || (link->is.kind == LINK_THREAD && !is_many(link));
}

static bool is_anchor(const struct link *link)
{
    return is_root(link) || (link->is.kind == LINK_VARIABLE && !is_many(link));
}

static bool is_element(const struct link *link)
{
    return link->is.kind == LINK_RECORD || link->is.kind == LINK_THREAD;
}

static struct standing standing_of(const struct division *division, uint32_t number)
{
    const struct link *link = &division->links[number];
    const struct standing *above = &division->standings[link->is.parent];
    enum link_kind kind = link->is.kind;
    if (is_anchor(link))
        return (struct standing){number, !is_many(link) || kind == LINK_CAF};
    if (above->is_open && !is_many(link) && (kind == LINK_RECORD || kind == LINK_CONTAINER))
        return (struct standing){number, kind == LINK_RECORD};
    bool below_element =
        link->is.parent != above->head && is_element(&division->links[link->is.parent]);
    return (struct standing){above->head, above->is_open && kind == LINK_FUNCTION && !is_many(link),
                             above->in_element || below_element};
}

/* From the nearest link that `begins` down to this one. */
static struct trail trail_to(const struct division *division, uint32_t number,
                             bool (*begins)(const struct link *))
{
    struct trail up = {0}, down = {0};
    for (bool done = false; !done && up.count < MOST_LINKS;
         number = division->links[number].is.parent) {
        up.links[up.count++] = number;
        done = begins(&division->links[number]);
    }
    while (up.count)
        down.links[down.count++] = up.links[--up.count];
    return down;
}

static uint32_t identify(const struct division *division, uint32_t head, uint32_t element)
{
    struct trail way = trail_to(division, head, is_anchor);
    struct link_key keys[MOST_LINKS + 2];
    uint32_t count = 0;
    const struct link *anchor = &division->links[way.links[0]],
                      *above = &division->links[anchor->is.parent];
    if (anchor->is.kind == LINK_VARIABLE &&
        (above->is.kind == LINK_RECORD || above->is.kind == LINK_CAF))
        keys[count++] = above->is;
    for (uint32_t i = 0; i < way.count; i++) {
        struct link_key key = division->links[way.links[i]].is;
        bool is_thread = key.kind == LINK_MAIN || key.kind == LINK_THREAD;
        if (key.kind == LINK_FUNCTION || (is_thread && way.links[i] != head))
            continue;
        key.name = is_thread && !is_many(anchor) ? NULL : key.name;
        keys[count++] = key;
    }
    bool is_named = false;
    for (uint32_t i = 0; i < count; i++)
        is_named |= keys[i].code != 0;
    struct link_key held = division->links[element].is;
    held.field = 0;
    if (element && (!is_named || held.kind == LINK_THREAD))
        keys[count++] = held;
    for (uint32_t i = 0; i < count; i++)
        keys[i] =
            (struct link_key){0, keys[i].kind, i ? keys[i].field : 0, keys[i].name, keys[i].code};
    struct retainers *retainers = division->retainers;
    uint32_t number = intern_number(&retainers->identities, keys, count * sizeof *keys);
    EXTEND(retainers->all, number + 1);
    return number;
}

/* Any record says more than a string does, unless it is a trifling part of the whole. */
static void offer_element(const struct division *division, uint32_t number)
{
    enum { TRIFLE = 32 };
    const struct link *link = &division->links[number];
    const struct standing *own = &division->standings[number];
    struct standing *head = &division->standings[own->head];
    /* What grows under a record is its own chain of thunks, whatever hangs from that. */
    if (division->links[own->head].is.kind == LINK_RECORD && link->is.kind != LINK_THREAD)
        return;
    if (own->head == number || own->in_element || own->bytes <= head->bytes / TRIFLE ||
        !(is_element(link) || link->is.kind == LINK_VALUE))
        return;
    uint32_t retainer = identify(division, own->head, number);
    double weight = (double)own->bytes * (is_element(link) ? LOYALTY * TRIFLE : 1) *
                    (division->retainers->all.items[retainer].path ? LOYALTY : 1);
    if (weight > head->weight) {
        head->weight = weight;
        head->element = number;
    }
}

static uint32_t frame_of(const struct names *names, const struct link *link)
{
    return link->is.kind == LINK_RECORD ? names_constructor(names, link->is.code)
                                        : names_code(names, link->is.code);
}

static const char *joined(struct profile *profile, const char *first, const char *second)
{
    AUTO_FREE char *text = xasprintf("%s%.*s", first, HOLDER_MAX_NAME - (int)strlen(first), second);
    return profile_text(profile, text);
}

static const char *thread_text(const struct names *names, const struct link *link)
{
    bool is_shown = link->label && *link->label && names_is_literal(names, link->label);
    AUTO_FREE char *label = is_shown ? xasprintf(" \"%s\"", link->label) : xstrdup("");
    AUTO_FREE char *text = is_many(link) ? xasprintf("threads%s %s", label, link->is.name)
                                         : xasprintf("a thread%s", label);
    return profile_text(names->host.profile, text);
}

static struct holder_step step_of(const struct names *names, const struct link *link)
{
    struct profile *profile = names->host.profile;
    struct symbol symbol = link->is.code ? names_symbol(names, frame_of(names, link))
                                         : (struct symbol){link->is.name ?: ""};
    struct holder_step step = {STEP_OBJECT, symbol.line, joined(profile, "", symbol.function), NULL,
                               symbol.file};
    switch (link->is.kind) {
    case LINK_CAF:
        step.kind = STEP_GLOBAL;
        step.name = joined(profile, "CAF ", symbol.function);
        return step;
    case LINK_MAIN:
        return (struct holder_step){STEP_STACK, .name = profile_text(profile, "main thread")};
    case LINK_STABLE:
        return (struct holder_step){STEP_GLOBAL, .name = profile_text(profile, "stable pointers")};
    case LINK_WEAK:
        return (struct holder_step){STEP_GLOBAL, .name = profile_text(profile, "weak pointers")};
    case LINK_THREAD:
        step.kind = STEP_STACK;
        step.function = link->is.code ? step.name : NULL;
        step.name = thread_text(names, link);
        return step;
    case LINK_FUNCTION:
        step.name = joined(profile, "a closure of ", symbol.function);
        return step;
    case LINK_CONTAINER:
        step.kind = STEP_CONTAINER;
        return step;
    default:
        return step;
    }
}

static void name(const struct division *division, uint32_t head, struct retainer *retainer)
{
    const struct names *names = division->names;
    uint32_t element = division->standings[head].element;
    struct trail way = trail_to(division, element ?: head, is_root);
    bool has_record = false;
    for (uint32_t i = 0; i < way.count; i++)
        has_record |= division->links[way.links[i]].is.kind == LINK_RECORD;
    struct holder_path path = {0};
    uint64_t field = 0;
    for (uint32_t i = 0; i < way.count; i++) {
        const struct link *link = &division->links[way.links[i]];
        field = 31 * field + link->is.field;
        struct holder_step step = step_of(names, link);
        if (link->is.kind == LINK_FUNCTION &&
            (has_record || ends_with(step.name, HASKELL_INFERRED)))
            continue;
        /* A long path keeps its root and its end. */
        if (path.count == HOLDER_MAX_STEPS)
            memmove(path.steps + 1, path.steps + 2, (--path.count - 1) * sizeof *path.steps);
        path.steps[path.count++] = step;
        if (link->is.code) {
            retainer->frames[0] = frame_of(names, link);
            retainer->depth = 1;
        }
    }
    retainer->path = profile_path(names->host.profile, &path);
    /* Two fields of one record may read the same, and are still counted apart. */
    AUTO_FREE char *text = holder_path_text(&path);
    retainer->frames[retainer->depth++] =
        names_made_up(names, SORT_HOLDERS, index_hash(text, strlen(text), field), text);
    division->retainers->named++;
}

uint32_t *retainers_assign(struct retainers *retainers, const struct names *names,
                           const struct links *links)
{
    /* The first has no identity, and is never named. */
    intern_number(&retainers->identities, "", 1);
    EXTEND(retainers->all, 1);
    uint32_t count = links->all.count;
    AUTO_FREE struct standing *standings = xcalloc(count, sizeof *standings);
    struct division division = {retainers, names, links->all.items, standings};
    for (uint32_t i = 1; i < count; i++)
        standings[i] = standing_of(&division, i);
    FOR_EACH(tally, links->tallies)
        standings[tally->link].bytes += sum_of_ages(tally->bytes);
    for (uint32_t i = count; --i;)
        if (standings[i].head != i)
            standings[links->all.items[i].is.parent].bytes += standings[i].bytes;
    for (uint32_t i = 1; i < count; i++)
        offer_element(&division, i);

    FOR_EACH(retainer, retainers->all)
        retainer->bytes = 0;
    uint32_t *numbers = xcalloc(count, sizeof *numbers);
    for (uint32_t i = 1; i < count; i++) {
        struct standing *own = &standings[i];
        if (own->head == i && own->bytes) {
            own->retainer = identify(&division, i, own->element);
            struct retainer *retainer = &retainers->all.items[own->retainer];
            retainer->bytes += own->bytes;
            if (!retainer->path && retainer->bytes >= LEAST_NAMED_BYTES &&
                retainers->named < MOST_NAMED)
                name(&division, i, retainer);
        }
        numbers[i] = standings[own->head].retainer;
    }
    return numbers;
}

void retainers_release(struct retainers *retainers)
{
    intern_free(&retainers->identities);
    free(retainers->all.items);
}
