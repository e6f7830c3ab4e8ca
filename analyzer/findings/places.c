#include "findings/places.h"

#include <ctype.h>
#include <inttypes.h>

#include "symbols/haskell.h"

static const char *const system_folders[] = {
    "/lib/",         "/lib64/", "/usr/lib/", "/usr/lib64/",    "/usr/bin/", "/usr/sbin/",
    "/usr/libexec/", "/bin/",   "/sbin/",    "linux-vdso.so.", NULL};
static const char *const runtime_modules[] = {
    "libc.so",   "ld-linux",      "libstdc++.",   "libc++.",       "libc++abi.",
    "libgcc_s.", "libstd-",       "libjemalloc",  "libtcmalloc",   "libmimalloc",
    "libasan.",  "libheaptrend.", HASKELL_MODULE, "libheaptrack_", NULL};
static const char *const library_sources[] = {"/usr/include/",
                                              "/include/c++/",
                                              "/rustc/",
                                              "/usr/src/rustc-",
                                              "/rustlib/",
                                              "/rust/deps/",
                                              "/go/src/runtime/",
                                              "/usr/local/go/src/",
                                              "/usr/lib/go-",
                                              "/usr/share/go-",
                                              "/golang.org/toolchain@",
                                              NULL};
static const char *const library_names[] = {"std::",
                                            "__gnu_cxx::",
                                            "operator new",
                                            "boost::container::",
                                            "absl::container_internal::",
                                            "alloc::",
                                            "core::",
                                            "hashbrown::",
                                            "__rust_",
                                            "__rdl_",
                                            "__rustc::",
                                            "runtime.",
                                            "stg_",
                                            NULL};
static const char *const allocator_endings[] = {
    "malloc", "calloc", "realloc", "zalloc",    "palloc",       "pnalloc",  "memalign",
    "strdup", "memdup", "strndup", "mem_alloc", "reallocarray", "asprintf", NULL};
static const char *const entry_names[] = {"main",
                                          "main.main",
                                          "(below main)",
                                          "_start",
                                          "start_thread",
                                          "clone",
                                          "clone3",
                                          "__clone",
                                          "__clone3",
                                          "__libc_start_main",
                                          "__libc_start_call_main",
                                          NULL};
static const char *const interpreter_names[] = {
    "_PyEval_EvalFrame",    "luaV_execute",      "lj_BC_",  "vm_exec_core", "rb_vm_exec",
    "execute_ex",           "Perl_runops_",      "jq_next", "TEBCresume",   "JS_CallInternal",
    "Builtins_Interpreter", "process_main_loop", NULL};

/* xmalloc, g_malloc0, PyMem_RawRealloc, ztrymalloc_usable, and their like. */
static bool is_allocator_name(const char *function)
{
    char name[64];
    size_t length = strlen(function),
           skipped = length >= sizeof name ? length - sizeof name + 1 : 0;
    for (length = 0; function[skipped + length]; length++)
        name[length] = (char)tolower((unsigned char)function[skipped + length]);
    name[length] = '\0';
    static const char *const extras[] = {"_usable", "_internal", "_n", "0", "_or_die", "_aligned"};
    for (size_t i = 0; i < COUNT_OF(extras); i++)
        if (ends_with(name, extras[i]))
            name[strlen(name) - strlen(extras[i])] = '\0';
    return matches_any(ends_with, name, allocator_endings);
}

static bool is_library_name(const char *function)
{
    /* Rust writes <Type as Trait>::method. For a type without a path, the trait's crate wrote it.
     */
    const char *trait = function[0] == '<' ? strstr(function, " as ") : NULL;
    if (trait && !memchr(function, ':', (size_t)(trait - function)))
        function = trait + strlen(" as ");
    return matches_any(starts_with, function + (function[0] == '<'), library_names) ||
           haskell_is_library(function);
}

static uint8_t roles_by_module(const char *path)
{
    bool is_system = !*path || matches_any(starts_with, path, system_folders);
    bool is_runtime = !*path || matches_any(starts_with, base_name(path), runtime_modules);
    return (is_system ? ROLE_SYSTEM : 0) | (is_runtime ? ROLE_PLUMBING : 0);
}

static uint8_t roles_by_file(const char *file)
{
    return matches_any(contains, file, library_sources) ? ROLE_PLUMBING : 0;
}

static uint8_t roles_by_function(const char *function)
{
    uint8_t roles = is_library_name(function) || is_allocator_name(function) ? ROLE_PLUMBING : 0;
    if (matches_any(equals, function, entry_names) || ends_with(function, "::main"))
        roles |= ROLE_ENTRY;
    if (equals(function, "_start"))
        roles |= ROLE_START;
    if (matches_any(starts_with, function, interpreter_names))
        roles |= ROLE_INTERPRETER;
    return roles;
}

/* Many places share a module, a file or a function, so each text is judged once. */
struct judged {
    struct intern texts;
    ARRAY(uint8_t) roles;
};

static uint32_t roles_by(struct judged *judged, uint8_t (*judge)(const char *), const char *text)
{
    if (!text)
        return 0;
    uintptr_t key[] = {(uintptr_t)judge, (uintptr_t)text};
    uint32_t number = intern_number(&judged->texts, key, sizeof key);
    if (number == judged->roles.count)
        PUSH(judged->roles, judge(text));
    return judged->roles.items[number];
}

static struct route route_of(struct places *places, const uint32_t *steps, uint32_t count)
{
    struct route route = {{places->long_routes.count}, count};
    for (uint32_t i = 0; i < count; i++) {
        if (count <= COUNT_OF(route.places))
            route.places[i] = steps[i];
        else
            PUSH(places->long_routes, steps[i]);
    }
    return route;
}

void places_init(struct places *places, const struct profile *profile)
{
    AUTO_INTERN struct intern functions = {0}, lines = {0};
    struct judged judged = {0};
    *places = (struct places){.routes = xcalloc(profile->frames.count, sizeof(struct route))};
    for (uint32_t number = 0; number < profile->frames.count; number++) {
        const struct frame *frame = &profile->frames.items[number];
        uint32_t steps[PROFILE_MAX_INLINED], count = frame->symbol_count ?: 1;
        for (uint32_t i = 0; i < count; i++) {
            struct place place = {&profile->modules.items[frame->module], frame->offset, {0}, 0, 0};
            if (frame->symbol_count)
                place.symbol = profile->symbols.items[frame->first_symbol + i];
            /* Texts are interned, so their addresses identify them. */
            uint64_t function_key[] = {
                frame->module, (uintptr_t)place.symbol.function,
                place.symbol.function ? 0 : frame->function_offset ?: frame->offset};
            place.function = intern_number(&functions, function_key, sizeof function_key);
            uint64_t line_key[] = {place.function, (uintptr_t)place.symbol.file,
                                   place.symbol.line ?: frame->offset};
            uint32_t line = intern_number(&lines, line_key, sizeof line_key);
            if (line == places->all.count) {
                place.roles = roles_by(&judged, roles_by_module, place.module->path) |
                              roles_by(&judged, roles_by_file, place.symbol.file) |
                              roles_by(&judged, roles_by_function, place.symbol.function);
                places->any_own |= !(place.roles & (ROLE_PLUMBING | ROLE_SYSTEM));
                PUSH(places->all, place);
                PUSH(places->gists, (struct gist){place.function, place.roles});
            }
            places->all.items[line].several_calls |=
                places->all.items[line].offset != frame->offset;
            steps[i] = line;
        }
        places->routes[number] = route_of(places, steps, count);
    }

    places->function_count = functions.count;
    intern_free(&judged.texts);
    free(judged.roles.items);
}

void places_release(struct places *places)
{
    free(places->all.items);
    free(places->gists.items);
    free(places->long_routes.items);
    free(places->routes);
}

/* Finds recursion without a branch for each length of cycle. Lane i stands for cycles of i + 1. */
typedef uint8_t lanes __attribute__((vector_size(8)));

struct echoes {
    uint64_t tags; /* the low byte of the place that lies i + 1 back */
    lanes runs;    /* how many places in a row have had the tag of the one a cycle before them */
};

/* Returns the lanes of the cycles that may now have come twice, the shortest in the lowest byte. */
static inline uint64_t echoes_add(struct echoes *echoes, uint32_t place)
{
    lanes tags = (lanes){0} + (uint8_t)place;
    echoes->runs = (echoes->runs + 1) & (lanes)((lanes)echoes->tags == tags);
    echoes->tags = echoes->tags << 8 | (uint8_t)place;
    return (uint64_t)(echoes->runs > (lanes){0, 1, 2, 3, 4, 5, 6, 7});
}

/* Returns the length without the last few places, if they repeat those just before them. */
static size_t fold(const uint32_t *places, size_t length, uint64_t cycles)
{
    for (cycles &= UINT64_C(0x0101010101010101); cycles; cycles &= cycles - 1) {
        size_t cycle = (size_t)__builtin_ctzll(cycles) / 8 + 1, at = length - cycle;
        while (at >= cycle && at < length && places[at] == places[at - cycle])
            at++;
        if (at == length)
            return length - cycle;
    }
    return length;
}

enum { BATCH_STEPS = 256 };

/* Opens out frames until there are about a batch of places. Returns how many there are. */
static uint32_t unfold(const struct places *places, const uint32_t **next, const uint32_t *end,
                       uint32_t *steps)
{
    const struct route *routes = places->routes;
    const uint32_t *frame = *next;
    size_t count = 0;
    for (; frame < end && count < BATCH_STEPS; frame++) {
        const struct route *route = &routes[*frame];
        memcpy(steps + count, route, sizeof *route);
        if (__builtin_expect(route->count > COUNT_OF(route->places), false))
            memcpy(steps + count, route_places(places, route), route->count * sizeof *steps);
        count += route->count;
    }
    *next = frame;
    return (uint32_t)count;
}

void places_path(const struct places *places, const struct track *track, struct path *path)
{
    struct echoes by_length[PATH_MAX_PLACES + 1], echoes = {0};
    uint32_t steps[BATCH_STEPS + PROFILE_MAX_INLINED];
    size_t length = 0;
    for (const uint32_t *frame = track->frames, *end = frame + track->depth;
         frame < end && length < PATH_MAX_PLACES;) {
        const uint32_t *step = steps, *last = steps + unfold(places, &frame, end, steps);
        for (; step < last && length < PATH_MAX_PLACES; step++) {
            path->places[length++] = *step;
            uint64_t cycles = echoes_add(&echoes, *step);
            by_length[length] = echoes;
            if (__builtin_expect(cycles != 0, false))
                echoes = by_length[length = fold(path->places, length, cycles)];
        }
    }
    path->length = (uint32_t)length;
}

const struct path *paths_add(struct paths *paths, const struct places *places,
                             const struct track *track)
{
    enum { PAGE_WORDS = 16 << 10 };
    if (!paths->pages.count ||
        (PAGE_WORDS - paths->used) * sizeof(uint32_t) < sizeof(struct path)) {
        PUSH(paths->pages, xmalloc(PAGE_WORDS * sizeof(uint32_t)));
        paths->used = 0;
    }
    struct path *path = (struct path *)(LAST(paths->pages) + paths->used);
    places_path(places, track, path);
    paths->used += 1 + path->length;
    return path;
}

void paths_release(struct paths *paths)
{
    FOR_EACH(page, paths->pages)
        free(*page);
    free(paths->pages.items);
}

char *place_key(const struct place *place)
{
    if (place->symbol.function)
        return xstrdup(place->symbol.function);
    return xasprintf("%s+0x%" PRIx64, base_name(place->module->path), place->offset);
}
