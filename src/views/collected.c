#include "views/collected.h"

#include <math.h>

#include "symbols/heap_words.h"
#include "views/names.h"

enum { PARTS_SHOWN = 4 };

/* Of a finding's rate. The rest is what its holder has besides. */
#define LEAST_PART_SHARE 0.001

enum region { REGION_HEAP, REGION_PINNED, REGION_NATIVE, REGION_SPARE, REGIONS };

/* NULL unless the site's process has a collected heap. */
static const struct balance *balance_of(const struct analysis *analysis, const struct site *site)
{
    FOR_EACH(balance, analysis->balances)
        if (balance->process == site->process && balance->timeline.spare)
            return balance;
    return NULL;
}

static bool is_spare(const struct analysis *analysis, const struct site *site)
{
    const struct balance *balance =
        site->kind == KIND_ALLOCATOR_FREE ? balance_of(analysis, site) : NULL;
    return balance && track_live_bytes(balance->timeline.spare) >=
                          growth_bytes(&site->trend.growth, &balance->timeline) / 2;
}

const char *collected_advice(const struct analysis *analysis, const struct site *site)
{
    if (site->reason->offset == OFFSET_OVERDUE_FINALIZERS)
        return heap_words.advice[SORT_DEAD_WEAK];
    if (!site->shares.count)
        return is_spare(analysis, site) ? heap_words.advice[SORT_SPARE] : NULL;
    return heap_words.advice[sort_of_track(analysis->profile, site->shares.items[0].track)];
}

static void add_rates(const struct analysis *analysis, const struct balance *balance,
                      double rates[REGIONS])
{
    FOR_EACH(site, analysis->findings) {
        FOR_EACH(share, site->shares) {
            enum sort sort = sort_of_track(analysis->profile, share->track);
            if (share->track->process == balance->process)
                rates[sort == SORT_PINNED || sort == SORT_PINNED_UNUSED ? REGION_PINNED
                      : sort                                            ? REGION_HEAP
                             : REGION_NATIVE] += share->rate;
        }
        if (site->process == balance->process && is_spare(analysis, site))
            rates[REGION_SPARE] += site->trend.growth.rate;
    }
}

static void write_regions(FILE *out, const struct profile *profile, double rates[REGIONS])
{
    AUTO_FREE char *heap = xasprintf("the %s", heap_words.heap);
    const char *const names[REGIONS] = {heap, "pinned memory", "C allocations",
                                        "memory that the runtime holds free"};
    int left = 0;
    for (enum region region = 0; region < REGIONS; region++)
        left += rates[region] > 0;
    for (bool first = true; left--; first = false) {
        enum region fastest = 0;
        for (enum region region = 0; region < REGIONS; region++)
            fastest = rates[region] > rates[fastest] ? region : fastest;
        fprintf(out, "%s%s (%s)%s",
                first  ? "The growth is in "
                : left ? ", "
                       : " and ",
                names[fastest], name_rate(profile, rates[fastest]).text, left ? "" : ".\n");
        rates[fastest] = 0;
    }
}

const struct balance *collected_uncounted(const struct analysis *analysis)
{
    FOR_EACH(balance, analysis->balances)
        if (balance->judged && !balance->process->blind && balance->uncounted)
            return balance;
    return NULL;
}

static void write_waiting(FILE *out, const struct analysis *analysis)
{
    bool waiting = false, doubted = false;
    FOR_EACH(site, analysis->sites) {
        const struct track *track = site->shares.items[0].track;
        waiting |= sort_awaits_finalizer(sort_of_track(analysis->profile, track)) && site->held > 0;
        doubted |= !nature_is_counted(site->evidence.nature) &&
                   site->trend.verdict == VERDICT_TOO_EARLY && !site_is_cleared(analysis, site);
    }
    if (waiting && doubted)
        fputs("C memory has risen while finalizers wait for a collection. --force-gc shows "
              "whether they free it.\n",
              out);
}

void collected_write_opening(FILE *out, const struct analysis *analysis)
{
    double rates[REGIONS] = {0};
    FOR_EACH(balance, analysis->balances)
        if (balance->timeline.spare)
            add_rates(analysis, balance, rates);
    const struct balance *uncounted =
        rates[REGION_HEAP] + rates[REGION_PINNED] > 0 ? NULL : collected_uncounted(analysis);
    write_regions(out, analysis->profile, rates);
    write_waiting(out, analysis);
    if (uncounted)
        fprintf(out,
                "The %s grows by %s with its garbage, and was counted too seldom to tell "
                "what is live.\nRun it for longer, or with --force-gc.\n",
                heap_words.heap,
                name_rate(analysis->profile, uncounted->rates.parts[PART_HEAP]).text);
}

/* The code that says most about a track's closures, or NULL if their sort is all there is. */
static const struct place *owner_of(const struct places *places, const struct track *track)
{
    struct path path;
    places_path(places, track, &path);
    uint32_t at = path_skip(places, &path, 0, ROLE_PLUMBING), label = 0;
    while (label + 1 < path.length && !sort_is_label(place_at(places, &path, label)->module))
        label++;
    return label ? place_at(places, &path, at < label ? at : label - 1) : NULL;
}

/* Constructors have their names all the same. */
static bool is_stripped(const struct analysis *analysis, const struct module *module)
{
    const struct profile *profile = analysis->profile;
    FOR_EACH_TRACK(track, profile) {
        const struct frame *frame = track->depth ? &profile->frames.items[track->frames[0]] : NULL;
        if (frame && &profile->modules.items[frame->module] == module && frame->symbol_count &&
            sort_of_track(profile, track) != SORT_CONSTRUCTOR)
            return false;
    }
    return true;
}

static char *part_text(enum sort sort, const struct place *owner, bool full_names)
{
    if (!owner)
        return xstrdup(heap_words.sorts[sort]);
    AUTO_FREE char *name =
        owner->symbol.file ? name_place(owner, full_names) : name_function(owner, full_names);
    return sort != SORT_CONSTRUCTOR ? xasprintf("%s of %s", heap_words.sorts[sort], name)
           : equals(name, heap_words.list_cells) ? xstrdup(name)
                                                 : xasprintf("the constructor %s", name);
}

struct part_line {
    char *text;
    enum sort sort;
    double rate, bytes;
};

/* `threads` is the number of those in the finding. */
static void write_part(FILE *out, const struct profile *profile, const struct part_line *line,
                       double threads)
{
    fprintf(out, "     %-12s in %s", name_rate(profile, line->rate).text, line->text);
    if (line->sort == SORT_THREAD)
        fprintf(out, ": %s now", say_count(round(threads)).text);
    if (line->sort == SORT_STACK && threads >= 1)
        fprintf(out, ": %s for each", say_bytes(line->bytes / round(threads)).text);
    fputc('\n', out);
}

bool collected_write_parts(FILE *out, const struct analysis *analysis, const struct site *site,
                           bool full_names)
{
    const struct profile *profile = analysis->profile;
    if (!site->shares.count || !sort_of_track(profile, site->shares.items[0].track))
        return false;
    AUTO_INTERN struct intern numbers = {0};
    AUTO_FREE ARRAY(struct part_line) lines = {0};
    const struct module *unnamed = NULL;
    bool has_holder = false;
    double threads = 0;
    FOR_EACH(share, site->shares) {
        enum sort sort = sort_of_track(profile, share->track);
        has_holder |= share->track->holder;
        if (share->rate < site->trend.growth.rate * LEAST_PART_SHARE && sort != SORT_THREAD)
            continue;
        const struct place *owner = owner_of(&analysis->places, share->track);
        AUTO_FREE char *text = part_text(sort, owner, full_names);
        uint32_t number = intern_number(&numbers, text, strlen(text));
        while (number >= lines.count)
            PUSH(lines, (struct part_line){xstrdup(text), sort});
        lines.items[number].rate += share->rate;
        lines.items[number].bytes += share->bytes;
        threads += sort == SORT_THREAD ? share->blocks : 0;
        unnamed = owner && !owner->symbol.function ? owner->module : unnamed;
    }
    FOR_EACH(line, lines) {
        if (line - lines.items < PARTS_SHOWN)
            write_part(out, profile, line, threads);
        free(line->text);
    }
    if (lines.count > PARTS_SHOWN)
        fprintf(out, "     and %u more; --stacks shows all\n", lines.count - PARTS_SHOWN);
    if (!has_holder)
        fputs(heap_words.untraced, out);
    if (unnamed && is_stripped(analysis, unnamed))
        fputs(heap_words.stripped, out);
    return true;
}

/* The holder that has about as many weak pointers as the site has blocks, if there is just one. */
static const struct holder_path *owner_in_step(const struct analysis *analysis,
                                               const struct balance *balance,
                                               const struct site *site)
{
    const struct growth *growth = &site->trend.growth;
    double blocks = growth->blocks * site->held / greater(growth->rate, 1);
    uint32_t found = 0, count = 0;
    FOR_EACH_TRACK(track, site->process) {
        double ratio =
            track->holder && sort_of_track(analysis->profile, track) == SORT_WEAK
                ? track_outline(&balance->timeline, track, NULL, NULL).kept.blocks / blocks
                : 0;
        /* The last count may be some seconds old. */
        if (ratio > 2. / 3 && ratio < 3. / 2) {
            found = track->holder;
            count++;
        }
    }
    return count == 1 ? &analysis->profile->paths.items[found - 1] : NULL;
}

void collected_write_owners(FILE *out, const struct analysis *analysis, const struct site *site)
{
    const struct balance *balance = site->kind == KIND_MALLOC ? balance_of(analysis, site) : NULL;
    const struct holder_path *owner = balance ? owner_in_step(analysis, balance, site) : NULL;
    if (owner && !site->reason->is_loss && !site->reason->offset) {
        AUTO_FREE char *text = holder_path_text(owner);
        AUTO_FREE char *safe = safe_text(text, false);
        fprintf(out, "     About as many %s are held by %s\n", heap_words.owners, safe);
    }
}
