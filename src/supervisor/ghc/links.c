#include "supervisor/ghc/links.h"

enum {
    MAX_LINKS = 1 << 16,
    MAX_DEPTH = 24,
    /* Of the variables, and of the containers, that one stack or function holds directly. */
    MAX_INSTANCES = 32,
};

static const struct link *link_at(const struct links *links, uint32_t number)
{
    return &links->all.items[number];
}

/* Where there is no room for it, its parent stands for it. */
static uint32_t number_of(struct links *links, struct link_key key)
{
    uint32_t depth = links->all.count ? link_at(links, key.parent)->depth + 1 : 0;
    if (depth > MAX_DEPTH || links->all.count == MAX_LINKS)
        return key.parent;
    uint32_t number = intern_number(&links->numbers, &key, sizeof key);
    if (number == links->all.count) {
        PUSH(links->all, (struct link){key, depth});
        links->all.items[key.parent].instances[key.kind == LINK_CONTAINER] += key.instance != 0;
    }
    return number;
}

struct links *links_new(void)
{
    struct links *links = xcalloc(1, sizeof *links);
    number_of(links, (struct link_key){0});
    return links;
}

void links_free(struct links *links)
{
    if (!links)
        return;
    free(links->all.items);
    free(links->tallies.items);
    intern_free(&links->numbers);
    intern_free(&links->tally_numbers);
    intern_free(&links->labels);
    free(links);
}

struct way links_root(struct links *links, enum link_kind kind)
{
    return (struct way){number_of(links, (struct link_key){.kind = kind})};
}

static uint32_t tally_of(struct links *links, struct tally tally)
{
    uint32_t number = intern_number(&links->tally_numbers, &tally, offsetof(struct tally, bytes));
    if (number == links->tallies.count)
        PUSH(links->tallies, tally);
    return number;
}

void links_count(struct links *links, struct way way, enum ghc_sort sort, uint64_t bytes,
                 enum age age)
{
    uint32_t number = tally_of(links, (struct tally){way.link, sort});
    links->tallies.items[number].bytes[age] += bytes;
    links->tallies.items[number].closures[age]++;
}

static bool is_code(enum link_kind kind)
{
    return kind == LINK_MAIN || kind == LINK_THREAD || kind == LINK_FUNCTION;
}

/* The link that a recursive structure began at, or 0. */
static uint32_t find_beginning(const struct links *links, uint32_t at, const struct link_key *key)
{
    for (; at; at = link_at(links, at)->is.parent) {
        const struct link_key *above = &link_at(links, at)->is;
        if (above->kind == key->kind && above->name == key->name && above->code == key->code)
            return at;
        /* A map of records that each have a map is no map of maps. */
        if (key->kind != LINK_RECORD && key->kind != LINK_THREAD &&
            (key->kind != LINK_CONTAINER || above->kind != LINK_CONTAINER))
            break;
    }
    return 0;
}

/* The link that the closure would begin, or one of no kind. */
static struct link_key key_of(const struct links *links, const struct ghc_scan *scan,
                              struct way from)
{
    const struct link_key *above = &link_at(links, from.link)->is;
    const struct shape *shape = &scan->shape;
    const struct link_key none = {0};
    struct link_key key = {from.link, shape->part->kind, from.field, shape->part->name};
    if (shape->info.type == GHC_TSO)
        return scan->address == scan->main_thread
                   ? (struct link_key){.kind = LINK_MAIN}
                   : (struct link_key){from.link, LINK_THREAD, 0, scan->wait, scan->owner};
    if (!ghc_in_heap(scan->address))
        return scan->owner ? (struct link_key){.kind = LINK_CAF, .code = scan->owner} : none;
    if (above->kind == LINK_VALUE)
        return none;
    switch (key.kind) {
    case LINK_FUNCTION:
        /* Only the last on the way to a variable or a container says whose that is. */
        key.parent = above->kind == LINK_FUNCTION ? above->parent : from.link;
        key.code = shape->code;
        return is_code(above->kind) && image_is_own(scan->image, shape->code) ? key : none;
    case LINK_RECORD:
        key.code = shape->code;
        return key;
    case LINK_VARIABLE:
        return above->kind == LINK_CONTAINER && part_has_variables(above->name) ? none : key;
    case LINK_CONTAINER:
        return above->kind == LINK_CONTAINER && shape->sort == GHC_SORT_ARRAY ? none : key;
    default:
        return key;
    }
}

/* Returns whether it holds for every closure of that shape that comes the same way. */
static bool find_passage(struct links *links, const struct ghc_scan *scan, struct passage *passage)
{
    struct link_key key = key_of(links, scan, passage->from);
    const struct link *above = link_at(links, passage->from.link);
    bool is_general = ghc_in_heap(scan->address) && scan->shape.info.type != GHC_TSO;
    passage->to = passage->from;
    if (!key.kind)
        return is_general;
    if ((key.kind == LINK_VARIABLE || key.kind == LINK_CONTAINER) && is_code(above->is.kind) &&
        above->instances[key.kind == LINK_CONTAINER] < MAX_INSTANCES) {
        key.instance = scan->address;
        is_general = false;
    }
    uint32_t beginning = key.parent ? find_beginning(links, passage->from.link, &key) : 0;
    uint32_t number = beginning ?: number_of(links, key);
    passage->enters = !beginning && number != key.parent;
    passage->to = (struct way){number, 0, key.kind == LINK_RECORD};
    return is_general;
}

static void count_thread(struct links *links, const struct ghc_scan *scan, struct way way,
                         enum age age)
{
    struct link *link = &links->all.items[way.link];
    if (!link->label)
        link->label = intern_text(&links->labels, scan->label, strlen(scan->label));
    else if (!equals(link->label, scan->label))
        link->label = "";
    links_count(links, way, GHC_SORT_STACK, scan->stack_bytes, age);
}

struct way links_pass(struct links *links, const struct ghc_scan *scan, struct way from,
                      enum age age)
{
    const struct shape *shape = &scan->shape;
    uint64_t hash = (shape->code + 31 * scan->function + ((uint64_t)from.field << 24 | from.link)) *
                    UINT64_C(0x9e3779b97f4a7c15);
    struct passage *passage = &links->recent[(hash >> 40) % COUNT_OF(links->recent)];
    if (passage->code != shape->code || passage->function != scan->function ||
        passage->from.link != from.link || passage->from.field != from.field ||
        !ghc_in_heap(scan->address)) {
        struct passage found = {.function = scan->function, .from = from};
        found.code = find_passage(links, scan, &found) ? shape->code : 0;
        if (!ghc_in_heap(scan->address))
            return found.to;
        found.tally =
            tally_of(links, (struct tally){found.to.link, shape->sort,
                                           shape->sort <= GHC_SORT_PARTIAL ? shape->code : 0,
                                           scan->function});
        *passage = found;
    }
    struct link *link = &links->all.items[passage->to.link];
    link->entries[age] += passage->enters;
    link->string_bytes[age] += scan->string_bytes;
    struct tally *tally = &links->tallies.items[passage->tally];
    tally->bytes[age] += scan->bytes;
    tally->closures[age] += scan->bytes != 0;
    if (shape->info.type == GHC_TSO)
        count_thread(links, scan, passage->to, age);
    return passage->to;
}

struct way links_to_thread(struct links *links, const struct ghc_scan *scan)
{
    struct passage passage = {0};
    find_passage(links, scan, &passage);
    return passage.to;
}

void links_forget(struct links *links, enum age age)
{
    FOR_EACH(link, links->all) {
        link->entries[age] = link->string_bytes[age] = 0;
        if (age == OLD)
            link->instances[0] = link->instances[1] = 0;
    }
    FOR_EACH(tally, links->tallies)
        tally->bytes[age] = tally->closures[age] = 0;
    if (age == OLD)
        memset(links->recent, 0, sizeof links->recent);
}

bool links_are_crowded(const struct links *links)
{
    return links->all.count > MAX_LINKS / 2;
}
