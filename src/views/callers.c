/* The remarks on a finding's stacks other than its heaviest. */
#include "views/names.h"
#include "views/remarks.h"

enum { PARTS_SHOWN = 3 };

/* Without line numbers the calls within one function all read alike, as may a fleet's builds. */
static bool is_new(struct intern *seen, const struct place *place)
{
    uint64_t key[] = {(uintptr_t)place->symbol.function ?: place->function, place->symbol.line};
    uint32_t known = seen->count;
    return intern_number(seen, key, sizeof key) == known;
}

static bool is_repeat(struct intern *seen, const struct place *place, const struct place *site)
{
    return (places_share_function(place, site) && place->symbol.line == site->symbol.line) ||
           !is_new(seen, place);
}

/* The innermost lines of the user's, or of a library, at which the finding's blocks are made. */
static void write_parts(FILE *out, const struct analysis *analysis, const struct site *site,
                        bool full_names)
{
    const struct places *places = &analysis->places;
    AUTO_INTERN struct intern seen = {0};
    bool any = false;
    FOR_EACH(share, site->shares) {
        struct path path;
        places_path(places, share->track, &path);
        uint32_t at = 0, end = site_position(analysis, site, &path);
        while (at < end && (place_at(places, &path, at)->roles & ROLE_PLUMBING))
            at++;
        /* In a library, the function that the user called says more than its insides. */
        if (at < end && end < path.length &&
            (place_at(places, &path, end - 1)->roles & ROLE_SYSTEM) &&
            !(place_at(places, &path, end)->roles & ROLE_SYSTEM))
            at = end - 1;
        if (end < path.length &&
            place_at(places, &path, end)->symbol.line != site_place(analysis, site)->symbol.line)
            at = end;
        if (at >= path.length ||
            is_repeat(&seen, place_at(places, &path, at), site_place(analysis, site)))
            continue;
        AUTO_FREE char *name = name_place(place_at(places, &path, at), full_names);
        fprintf(out, "%s%s", any ? ", " : "     Through ", seen.count > PARTS_SHOWN ? "..." : name);
        any = true;
        if (seen.count > PARTS_SHOWN)
            break;
    }
    if (any)
        fputc('\n', out);
}

/* The chain shown is the heaviest stack's. Other callers that matter may be other bugs. */
static void write_other_callers(FILE *out, const struct analysis *analysis, const struct site *site,
                                bool full_names)
{
    const struct places *places = &analysis->places;
    AUTO_INTERN struct intern seen = {0};
    FOR_EACH(share, site->shares) {
        struct path path;
        places_path(places, share->track, &path);
        uint32_t at = site_position(analysis, site, &path) + 1, known = seen.count;
        if (share->rate < site->trend.growth.rate / 10)
            break;
        if (at < path.length && is_new(&seen, place_at(places, &path, at)) && known) {
            AUTO_FREE char *name = name_place(place_at(places, &path, at), full_names);
            fprintf(out, "     Also from %s (%s)\n", name,
                    name_rate(analysis->profile, share->rate).text);
        }
    }
}

void remarks_on_callers(FILE *out, const struct analysis *analysis, const struct site *site,
                        bool full_names)
{
    write_parts(out, analysis, site, full_names);
    write_other_callers(out, analysis, site, full_names);
}
