/* The remarks on what lies beneath a finding's site, and on callers that its chain does not show.
 */
#include "views/names.h"
#include "views/remarks.h"
#include "views/view.h"

enum { MAKERS_SHOWN = 3 };

/* Without line numbers the calls within one function all read alike, as may a fleet's builds. */
static bool is_new(struct intern *seen, const struct place *place)
{
    uint64_t key[] = {(uintptr_t)place->symbol.function ?: place->function, place->symbol.line};
    uint32_t known = seen->count;
    return intern_number(seen, key, sizeof key) == known;
}

/* The position of the library's function that the site calls, or the path's length. */
static uint32_t library_call(const struct analysis *analysis, const struct site *site,
                             const struct path *path)
{
    const struct places *places = &analysis->places;
    uint32_t end = site_position(analysis, site, path), call = path->length;
    if (end == path->length || (place_at(places, path, end)->roles & ROLE_SYSTEM))
        return call;
    for (uint32_t at = path_skip(places, path, 0, ROLE_PLUMBING); at < end;
         at = path_skip(places, path, at + 1, ROLE_PLUMBING))
        call = place_at(places, path, at)->roles & ROLE_SYSTEM ? at : path->length;
    return call;
}

const struct place *remarks_library_call(const struct analysis *analysis, const struct site *site)
{
    struct path path;
    places_path(&analysis->places, site->shares.items[0].track, &path);
    uint32_t call = library_call(analysis, site, &path);
    return call < path.length ? place_at(&analysis->places, &path, call) : NULL;
}

/* The innermost function that has a name, since that is what a search of the library finds. */
static void write_library(FILE *out, const struct analysis *analysis, const struct site *site,
                          const struct place *call, bool full_names)
{
    struct path path;
    places_path(&analysis->places, site->shares.items[0].track, &path);
    const struct place *maker = NULL;
    for (uint32_t at = 0; maker != call; at++) {
        maker = place_at(&analysis->places, &path, at);
        if (maker->symbol.function && !(maker->roles & ROLE_PLUMBING))
            break;
    }
    AUTO_FREE char *name = name_place(maker, full_names), *called = name_function(call, full_names);
    fprintf(out, "     Allocated inside a library, by %s", name);
    if (!places_share_function(maker, call))
        fprintf(out, ", under the call to %s", called);
    fputc('\n', out);
}

/* The innermost named lines at which the finding's blocks are made, other than its site. */
static void write_makers(FILE *out, const struct analysis *analysis, const struct site *site,
                         const struct place *call, bool full_names)
{
    const struct places *places = &analysis->places;
    const struct place *own = site_place(analysis, site);
    AUTO_INTERN struct intern seen = {0};
    AUTO_FREE ARRAY(const struct place *) makers = {0};
    bool also = false;
    FOR_EACH(share, site->shares) {
        struct path path;
        places_path(places, share->track, &path);
        uint32_t end = site_position(analysis, site, &path);
        uint32_t at = library_call(analysis, site, &path);
        if (at == path.length)
            at = (uint32_t)lesser(path_skip(places, &path, 0, ROLE_PLUMBING), end);
        if (end < path.length && place_at(places, &path, end)->symbol.line != own->symbol.line)
            at = end;
        const struct place *maker = at < path.length ? place_at(places, &path, at) : own;
        if (!maker->symbol.function || maker == call ||
            (places_share_function(maker, own) && maker->symbol.line == own->symbol.line))
            also = true;
        else if (is_new(&seen, maker))
            PUSH(makers, maker);
        if (makers.count > MAKERS_SHOWN)
            break;
    }
    for (uint32_t i = 0; i < makers.count; i++) {
        AUTO_FREE char *name = name_place(makers.items[i], full_names);
        fputs(i ? ", " : also ? "     Also allocated by " : "     Allocated by ", out);
        fprintf(out, "%s%s", i < MAKERS_SHOWN ? name : "and more",
                i + 1 == makers.count ? "\n" : "");
    }
}

/* The chain shown is the heaviest stack's. Other callers that matter may be other bugs. */
static void write_other_callers(FILE *out, const struct analysis *analysis, const struct site *site,
                                bool full_names)
{
    const struct places *places = &analysis->places;
    AUTO_INTERN struct intern seen = {0};
    uint32_t passed = 0;
    FOR_EACH(share, site->shares) {
        if (share->rate < site->trend.growth.rate / 10)
            break;
        struct path path;
        places_path(places, share->track, &path);
        if (!view_passes_site(analysis, site, &path))
            continue;
        bool is_shown = !passed++;
        uint32_t at = site_position(analysis, site, &path);
        for (int left = is_shown ? CALLERS_SHOWN : 1; left--;) {
            at = path_skip(places, &path, at + 1, ROLE_PLUMBING);
            if (at >= path.length || !is_new(&seen, place_at(places, &path, at)) || is_shown)
                continue;
            AUTO_FREE char *name = name_place(place_at(places, &path, at), full_names);
            fprintf(out, "     %s of it comes from another caller, %s\n",
                    name_rate(analysis->profile, share->rate).text, name);
        }
    }
}

void remarks_on_callers(FILE *out, const struct analysis *analysis, const struct site *site,
                        bool full_names)
{
    const struct place *call = site->shares.count ? remarks_library_call(analysis, site) : NULL;
    if (call)
        write_library(out, analysis, site, call, full_names);
    write_makers(out, analysis, site, call, full_names);
    write_other_callers(out, analysis, site, full_names);
}
