#include "supervisor/linked/survey.h"

#include "supervisor/linked/libc.h"

/* How many calls deep a standard entry may hide its way into the allocator. */
enum { FORWARDING_DEPTH = 2 };

typedef ARRAY(struct function *) function_list;

static const char *name_of(const struct function *function)
{
    return function->symbols->name;
}

static bool is_entry(const struct linked_survey *survey, const struct function *function)
{
    return linked_part(survey, function)->entry != ENTRY_COUNT;
}

/* The program calls the compiler's and the C++ library's too, with blocks of its own. */
static bool may_be_inner(const struct function *function)
{
    static const char *const prefixes[] = {
        "__",     "_Unwind_", "_ZSt", "_ZNSt", "_ZNKSt", "_ZNS", "_ZN9__gnu_cxx", "_ZN10__cxxabiv1",
        "atexit", "pthread_", NULL};
    return !matches_any(starts_with, name_of(function), prefixes) &&
           allocator_standard_entry(function) == ENTRY_COUNT;
}

/* Gives the standing to all that the functions lead to, and empties the list. */
static void spread(struct linked_survey *survey, function_list *pending, enum standing standing,
                   bool (*is_inner)(const struct function *))
{
    while (pending->count) {
        struct function *function = pending->items[--pending->count];
        if (linked_part(survey, function)->standing >= standing)
            continue;
        linked_part(survey, function)->standing = standing;
        FOR_EACH(reference, code_read(survey->code, function)->references) {
            struct function *next = code_function_at(survey->code, reference->target);
            /* A thread's routine, or a handler, is the allocator's but is not run by an entry. */
            bool leads_there =
                next && (reference->goes_to_target ||
                         (standing == STANDING_INSIDE && reference->target == next->start));
            if (leads_there && next != function && is_inner(next))
                PUSH(*pending, next);
        }
    }
}

typedef bool function_test(const struct linked_survey *survey, const struct function *function);

/* Whether it calls such a function, directly or through others that are not entries. */
static bool reaches(const struct linked_survey *survey, struct function *start, function_test *test)
{
    enum { MOST_VISITS = 256 };
    struct function *visits[MOST_VISITS] = {start};
    size_t next = 0, count = 1;
    for (int depth = 0; depth < FORWARDING_DEPTH; depth++) {
        for (size_t end = count; next < end; next++) {
            FOR_EACH(reference, code_read(survey->code, visits[next])->references) {
                struct function *callee = code_function_at(survey->code, reference->target);
                if (!callee || callee == visits[next] || !reference->goes_to_target)
                    continue;
                if (test(survey, callee))
                    return true;
                if (!is_entry(survey, callee) && count < MOST_VISITS)
                    visits[count++] = callee;
            }
        }
    }
    return false;
}

/*
 * A program's own wrapper may ask for a block's size, and is no part of the allocator for that. In
 * a static program the entries lead to much of libc, so that proves nothing.
 */
static bool is_behind_entries(const struct linked_survey *survey, const struct function *function)
{
    static const char *const questions[] = {"_size", "nallocx", "sallocx", NULL};
    return allocator_continues_entry(&survey->allocator, function) ||
           (!survey->code->is_static &&
            linked_part(survey, function)->standing == STANDING_NESTED &&
            !is_entry(survey, function) && !matches_any(ends_with, name_of(function), questions));
}

/*
 * An operator new that only calls the allocator's entries is left alone, since those see its
 * blocks. It may be the program's own, and lead to any amount of the program's code.
 */
static void find_parts(struct linked_survey *survey)
{
    const struct code *code = survey->code;
    AUTO_FREE function_list pending = {0};
    FOR_EACH(function, code->functions) {
        if (is_entry(survey, function))
            continue;
        linked_part(survey, function)->entry = allocator_entry(&survey->allocator, function);
        if (is_entry(survey, function))
            PUSH(pending, function);
    }
    spread(survey, &pending, STANDING_NESTED, may_be_inner);
    FOR_EACH(function, code->functions)
        if (!is_entry(survey, function) && allocator_standard_entry(function) != ENTRY_COUNT &&
            reaches(survey, function, is_behind_entries))
            PUSH(pending, function);
    FOR_EACH(function, pending)
        linked_part(survey, *function)->entry = allocator_standard_entry(*function);
    spread(survey, &pending, STANDING_NESTED, may_be_inner);
    FOR_EACH(function, code->functions)
        if (allocator_claims(&survey->allocator, function) ||
            allocator_moves_blocks(&survey->allocator, function))
            PUSH(pending, function);
    spread(survey, &pending, STANDING_INSIDE, may_be_inner);
}

static void add_libcs_entry(void *context, struct function *function, enum entry entry)
{
    struct linked_survey *survey = context;
    if (is_entry(survey, function))
        return;
    linked_part(survey, function)->entry = entry;
    linked_part(survey, function)->is_libcs = true;
    AUTO_FREE function_list pending = {0};
    PUSH(pending, function);
    spread(survey, &pending, STANDING_NESTED, libc_is_inner);
}

static void find_hooks(struct linked_survey *survey)
{
    for (enum linked_hook hook = LINKED_NO_HOOK + 1; hook < LINKED_HOOK_COUNT; hook++) {
        struct function *function = libc_function(survey->code, linked_hook_name(hook));
        if (!function)
            continue;
        struct linked_part *part = linked_part(survey, code_read(survey->code, function));
        part->hook = hook;
        /* This has its jumps checked. */
        part->standing = part->standing ?: STANDING_INSIDE;
    }
}

/*
 * Decoding a large program would take seconds. So its bytes are searched for anything that could be
 * a distance to one of the functions, and only the callers that this suggests are decoded.
 */
static const struct function *find_outside_caller(const struct linked_survey *survey,
                                                  const bool *is_watched,
                                                  const struct function **callee)
{
    enum { CALL = 0xe8, JUMP = 0xe9, ESCAPE = 0x0f, NEAR_BRANCHES = 0x80 };
    const struct code *code = survey->code;
    FOR_EACH(function, code->functions) {
        const uint8_t *bytes = code->bytes + (function->start - code->start);
        bool is_suspect = false;
        for (uint64_t at = 1; !linked_part(survey, function)->standing && !is_suspect &&
                              at + sizeof(int32_t) <= function->end - function->start;
             at++) {
            if (bytes[at - 1] != CALL && bytes[at - 1] != JUMP &&
                (at < 2 || bytes[at - 2] != ESCAPE || (bytes[at - 1] & 0xf0) != NEAR_BRANCHES))
                continue;
            int32_t distance;
            memcpy(&distance, bytes + at, sizeof distance);
            *callee = code_function_at(code, function->start + at + sizeof distance + distance);
            is_suspect = *callee && is_watched[*callee - code->functions.items];
        }
        if (!is_suspect)
            continue;
        FOR_EACH(reference, code_read(code, function)->references)
            if (reference->goes_to_target &&
                (*callee = code_function_at(code, reference->target)) &&
                is_watched[*callee - code->functions.items])
                return function;
    }
    return NULL;
}

static enum segment_blind check_callers(const struct linked_survey *survey, struct error *error)
{
    const struct code *code = survey->code;
    const struct allocator *allocator = &survey->allocator;
    AUTO_FREE bool *is_watched = xcalloc(code->functions.count, sizeof *is_watched);
    FOR_EACH(function, code->functions)
        is_watched[function - code->functions.items] =
            !is_entry(survey, function) && (allocator_continues_entry(allocator, function) ||
                                            allocator_moves_blocks(allocator, function));
    const struct function *callee, *caller = find_outside_caller(survey, is_watched, &callee);
    if (!caller)
        return 0;
    error_set(error, "%.200s calls %.200s, past its entry points", name_of(caller),
              name_of(callee));
    return allocator_continues_entry(allocator, callee) ? SEGMENT_BLIND_INLINED
                                                        : SEGMENT_BLIND_OWN_ALLOCATOR;
}

static enum segment_blind check_entries(const struct linked_survey *survey, struct error *error)
{
    bool allocates = false, releases = false;
    FOR_EACH(function, survey->code->functions) {
        if (linked_part(survey, function)->is_libcs)
            continue;
        if (is_entry(survey, function)) {
            *(allocator_releases(linked_part(survey, function)->entry) ? &releases : &allocates) =
                true;
        } else if (equals(name_of(function), "malloc") && !reaches(survey, function, is_entry)) {
            error_set(error, "its malloc is another allocator's");
            return SEGMENT_BLIND_OWN_ALLOCATOR;
        }
    }
    if (allocates && releases)
        return 0;
    error_set(error, "no function to %s is left in it", releases ? "allocate" : "free");
    return SEGMENT_BLIND_INLINED;
}

enum segment_blind linked_survey(struct linked_survey *survey, const struct code *code,
                                 struct error *error)
{
    *survey = (struct linked_survey){code};
    unsigned count = allocator_recognise(code, &survey->allocator);
    if (!count && !code->has_all_names)
        return SEGMENT_BLIND_STRIPPED;
    if (code->is_static && !libc_is_known(code)) {
        error_set(error, "it has neither glibc nor musl in it");
        return SEGMENT_BLIND_OWN_ALLOCATOR;
    }
    bool has_libcs = code->is_static && libc_has_malloc(code);
    if (count > 1 || (!count && !has_libcs)) {
        error_set(error,
                  count ? "it has more than one"
                        : "it is not libc's, jemalloc, mimalloc or the tcmalloc of gperftools");
        return SEGMENT_BLIND_OWN_ALLOCATOR;
    }
    survey->parts = xcalloc(code->functions.count + 1, sizeof *survey->parts);
    FOR_EACH(function, code->functions)
        linked_part(survey, function)->entry = ENTRY_COUNT;
    if (has_libcs)
        libc_visit_entries(code, add_libcs_entry, survey);
    if (count)
        find_parts(survey);
    if (code->is_static)
        find_hooks(survey);
    return count ? check_entries(survey, error) ?: check_callers(survey, error) : 0;
}
