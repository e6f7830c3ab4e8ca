#include "fleet/fleet.h"

#include <math.h>

#include "findings/present.h"
#include "fleet/translate.h"

enum { NO_SITE = UINT32_MAX, ANY_MODULE = UINT32_MAX };

/* Where a site of the sum lies, until the sum's profile is complete and has places. */
struct anchor {
    uint32_t frame; /* NO_PLACE for the site of blocks without a stack */
    struct symbol symbol;
    uint32_t last_host;
    uint32_t namesake; /* the site before it in a function of the same name, or NO_SITE */
};

/* The findings, or the other sites. */
struct roster {
    site_list *sites;
    ARRAY(struct anchor) anchors;
    struct intern keys, shares;
    ARRAY(uint32_t) site_of_key; /* for a function in ANY_MODULE, the latest of its sites */
    ARRAY(uint32_t) position_of_share;
};

struct fleet {
    struct profile *profile;
    struct analysis sum;
    struct roster findings, others;
    struct intern runs, programs;
    ARRAY(const char *) run_names;
};

struct fleet *fleet_new(void)
{
    struct fleet *fleet = xcalloc(1, sizeof *fleet);
    fleet->sum = (struct analysis){
        .profile = fleet->profile = profile_new(), .conclusive = true, .from_ms = UINT64_MAX};
    fleet->findings.sites = &fleet->sum.findings;
    fleet->others.sites = &fleet->sum.sites;
    return fleet;
}

static void roster_release(struct roster *roster)
{
    intern_free(&roster->keys);
    intern_free(&roster->shares);
    free(roster->anchors.items);
    free(roster->site_of_key.items);
    free(roster->position_of_share.items);
}

void fleet_free(struct fleet *fleet)
{
    if (!fleet)
        return;
    roster_release(&fleet->findings);
    roster_release(&fleet->others);
    intern_free(&fleet->runs);
    intern_free(&fleet->programs);
    free(fleet->run_names.items);
    analysis_release(&fleet->sum);
    profile_free(fleet->profile);
    free(fleet);
}

void fleet_free_at(struct fleet **fleet)
{
    fleet_free(*fleet);
}

/* All processes of one name are one process of the sum, with no pid. */
static struct process *process_for(struct fleet *fleet, const struct process *process)
{
    uint32_t number = intern_number(&fleet->programs, process->name, strlen(process->name));
    if (number == fleet->profile->processes.count) {
        struct process *added =
            profile_add_process(fleet->profile, (struct process){.name = process->name,
                                                                 .program = process->program,
                                                                 .end_ms = process->end_ms});
        PUSH(added->gauges, (struct gauge){.epoch = 1});
        PUSH(fleet->sum.balances, (struct balance){.process = added, .stayed = true});
    }
    return fleet->profile->processes.items[number];
}

static void add_balance(struct fleet *fleet, const struct balance *balance)
{
    struct process *process = process_for(fleet, balance->process);
    struct balance *sum = &fleet->sum.balances.items[process->index];
    process->blind = process->blind ?: balance->process->blind;
    process->end_ms = balance->process->end_ms ? process->end_ms : 0;
    process->samples_taken += balance->process->samples_taken;
    process->samples_lost += balance->process->samples_lost;
    process->spent_ns += balance->process->spent_ns;
    sum->heap += balance->heap;
    sum->peak += balance->peak;
    sum->resident += balance->resident;
    sum->grows_outside |= balance->grows_outside;
}

/* Lines move from build to build, and a host without debug files has none. */
static uint32_t find_namesake(const struct fleet *fleet, const struct roster *roster,
                              const struct anchor *wanted)
{
    const struct frame *frames = fleet->profile->frames.items;
    uint32_t best = NO_SITE, nearest = UINT32_MAX;
    for (uint32_t at = wanted->namesake; at != NO_SITE; at = roster->anchors.items[at].namesake) {
        const struct anchor *anchor = &roster->anchors.items[at];
        uint32_t distance = (uint32_t)labs((long)anchor->symbol.line - (long)wanted->symbol.line);
        bool may_differ = frames[anchor->frame].module != frames[wanted->frame].module ||
                          !anchor->symbol.line || !wanted->symbol.line;
        if (may_differ && anchor->last_host != wanted->last_host && distance < nearest) {
            best = at;
            nearest = distance;
        }
    }
    return best;
}

static uint32_t key_number(struct roster *roster, enum kind kind, const char *function,
                           uint32_t module, uint64_t position)
{
    uint64_t key[] = {kind, (uintptr_t)function, module, position};
    uint32_t number = intern_number(&roster->keys, key, sizeof key);
    if (number == roster->site_of_key.count)
        PUSH(roster->site_of_key, NO_SITE);
    return number;
}

static uint32_t match_by_name(struct fleet *fleet, struct roster *roster, struct anchor wanted,
                              enum kind kind)
{
    uint32_t function = key_number(roster, kind, wanted.symbol.function, ANY_MODULE, 0);
    wanted.namesake = wanted.symbol.function ? roster->site_of_key.items[function] : NO_SITE;
    uint32_t site = find_namesake(fleet, roster, &wanted);
    if (site != NO_SITE)
        return site;
    PUSH(roster->anchors, wanted);
    PUSH(*roster->sites, (struct site){.kind = kind});
    return roster->site_of_key.items[function] = roster->sites->count - 1;
}

/* Returns the number of the sum's site, which is added empty if no earlier host had it. */
static uint32_t match(struct fleet *fleet, struct roster *roster, struct anchor wanted,
                      enum kind kind)
{
    struct frame frame =
        wanted.frame == NO_PLACE ? (struct frame){0} : fleet->profile->frames.items[wanted.frame];
    uint32_t line = key_number(roster, kind, wanted.symbol.function, frame.module,
                               wanted.symbol.line ?: frame.offset);
    /* A host with a stripped copy of the build knows the site only by its address. */
    uint32_t address = key_number(roster, kind, NULL, frame.module, frame.offset);
    uint32_t site = roster->site_of_key.items[line], stripped = roster->site_of_key.items[address];
    if (site == NO_SITE && stripped != NO_SITE && !roster->anchors.items[stripped].symbol.function)
        site = stripped;
    if (site == NO_SITE)
        site = match_by_name(fleet, roster, wanted, kind);
    roster->site_of_key.items[line] = site;
    roster->site_of_key.items[address] = stripped == NO_SITE ? site : stripped;
    return site;
}

static void add_figures(struct site *sum, const struct site *site, struct process *process)
{
    struct growth growth = sum->trend.growth;
    double ceiling = fmax(sum->trend.ceiling, site->trend.ceiling);
    bool leads = !verdict_is_finding(site->trend.verdict) &&
                 site->held > sum->held / fmax(sum->process_count, 1);
    if (!sum->process || (reason_compare(site->reason, sum->reason) ?: leads) > 0) {
        sum->reason = site->reason;
        sum->trend = site->trend;
        sum->process = process;
        sum->evidence = site->evidence;
    }
    growth_add(&growth, &site->trend.growth);
    sum->trend.growth = growth;
    sum->trend.ceiling = ceiling;
    sum->process_count += site->process_count;

    sum->held += site->held;
    sum->peak += site->peak;
    sum->allocated += site->allocated;
    sum->drift += site->drift;
    sum->change += site->change;
    for (int point = 0; point < SERIES_POINTS; point++)
        sum->series[point] += site->series[point];
}

static void add_share(struct roster *roster, uint32_t number, struct track *track,
                      const struct share *share)
{
    struct site *site = &roster->sites->items[number];
    uint64_t key[] = {number, (uintptr_t)track};
    uint32_t known = intern_number(&roster->shares, key, sizeof key);
    if (known == roster->position_of_share.count) {
        PUSH(roster->position_of_share, site->shares.count);
        PUSH(site->shares, (struct share){.track = track, .depth = track->depth});
    }
    struct share *sum = &site->shares.items[roster->position_of_share.items[known]];
    sum->rate += share->rate;
    sum->bytes += share->bytes;
    sum->blocks += share->blocks;
    sum->allocated += share->allocated;
    sum->allocated_blocks += share->allocated_blocks;
    sum->change += share->change;
    sum->at_peak += share->at_peak;
    mass_add(&track_alive(track, 1, 0)->mass, (struct mass){share->bytes, 0, share->blocks, 1}, 1);
}

static void add_portion(portion_list *portions, struct portion portion)
{
    FOR_EACH(like, *portions) {
        if (like->state == portion.state && like->path == portion.path &&
            like->certain == portion.certain) {
            like->bytes += portion.bytes;
            return;
        }
    }
    PUSH(*portions, portion);
}

/* Splits a portion among its largest holders, and leaves the rest without a path. */
static void add_holders(portion_list *portions, struct translation *translation,
                        const holder_list *holders, struct portion rest, double all_bytes)
{
    enum { MOST_HOLDERS = 8 };
    for (uint32_t i = 0; i < holders->count && i < MOST_HOLDERS; i++) {
        struct portion part = rest;
        part.bytes = holders->items[i].share * all_bytes;
        part.path = translate_path(translation, holders->items[i].path);
        add_portion(portions, part);
        rest.bytes = fmax(rest.bytes - part.bytes, 0);
    }
    add_portion(portions, rest);
}

/* A host counts by what the finding holds there, however early it was scanned. */
static void add_kept(portion_list *portions, struct translation *translation,
                     const struct analysis *analysis, const struct site *site)
{
    AUTO_KEPT struct kept kept = site_kept(analysis, site);
    double bytes = fmax(site->held, 1);
    add_holders(portions, translation, &kept.holders,
                (struct portion){
                    .bytes = kept.held * bytes, .state = PORTION_HELD, .certain = kept.certain},
                bytes);
    add_holders(portions, translation, &kept.losses,
                (struct portion){
                    .bytes = kept.lost * bytes, .state = PORTION_LOST, .certain = kept.certain},
                bytes);
    if (kept.taken_back && kept.bytes > 0)
        add_portion(portions, (struct portion){.bytes = (1 - kept.held) * bytes,
                                               .state = PORTION_FREED,
                                               .certain = kept.certain});
}

static void add_site(struct fleet *fleet, struct roster *roster, struct translation *translation,
                     const struct analysis *analysis, const struct site *site)
{
    const struct place *place = site_place(analysis, site);
    uint32_t host = fleet->sum.hosts.count - 1;
    struct anchor anchor = {.frame = NO_PLACE, .last_host = host};
    if (site->place != NO_PLACE) {
        anchor.frame = translate_frame(translation, place->module, place->offset);
        anchor.symbol = (struct symbol){profile_text(fleet->profile, place->symbol.function), NULL,
                                        place->symbol.line};
    }
    uint32_t number = match(fleet, roster, anchor, site->kind);
    struct site *sum = &roster->sites->items[number];
    roster->anchors.items[number].last_host = host;
    add_figures(sum, site, process_for(fleet, site->process));
    FOR_EACH(share, site->shares)
        add_share(
            roster, number,
            translate_track(translation, process_for(fleet, share->track->process), share->track),
            share);
    if (!verdict_is_finding(site->trend.verdict))
        return;
    if (!sum->hosts.count || LAST(sum->hosts).host != host)
        PUSH(sum->hosts, (struct host_share){host, 0});
    LAST(sum->hosts).rate += site->trend.growth.rate;
    add_kept(&sum->portions, translation, analysis, site);
}

static bool admit(struct fleet *fleet, const char *name, const struct profile *profile,
                  struct error *error)
{
    if (profile->timebase.unit)
        return fail(
            error,
            "%s has no wall clock, so its rates cannot be added to others; report it on its own",
            name);
    /* Another profiler's files do not say which run they are of. */
    if (profile->source)
        return true;
    uint32_t run = intern_number(&fleet->runs, profile->run_id, sizeof profile->run_id);
    if (run < fleet->run_names.count)
        return fail(
            error,
            "%s and %s are of one run, which would count twice; give the later one, or use diff",
            fleet->run_names.items[run], name);
    PUSH(fleet->run_names, name);
    return true;
}

bool fleet_add(struct fleet *fleet, const char *name, const struct analysis *analysis,
               struct error *error)
{
    struct analysis *sum = &fleet->sum;
    struct host host = {profile_text(fleet->profile, name), analysis->outcome,
                        analysis->until_ms - analysis->from_ms};
    if (!admit(fleet, host.name, analysis->profile, error))
        return false;
    FOR_EACH(finding, analysis->findings)
        host.rate += finding->trend.growth.rate;
    FOR_EACH(balance, analysis->balances) {
        add_balance(fleet, balance);
        if (balance->minutes_left > 0)
            host.minutes_left = fmin(balance->minutes_left, host.minutes_left ?: INFINITY);
    }
    const struct lapse *lapse = analysis_lapse(analysis);
    if (lapse)
        profile_add_lapse(fleet->profile, *lapse);
    PUSH(sum->hosts, host);
    sum->conclusive &= analysis->conclusive;
    sum->from_ms = analysis->from_ms < sum->from_ms ? analysis->from_ms : sum->from_ms;
    sum->until_ms = analysis->until_ms > sum->until_ms ? analysis->until_ms : sum->until_ms;
    sum->live_bytes += analysis->live_bytes;
    sum->peak_bytes += analysis->peak_bytes;
    sum->limit = fmax(sum->limit, analysis->limit);
    sum->suppressed += analysis->suppressed;
    sum->selected_tracks += analysis->selected_tracks;
    /* Source that has changed since the earliest run may not be what ran. */
    if (sum->hosts.count == 1 || analysis->profile->start_unix_ms < fleet->profile->start_unix_ms)
        fleet->profile->start_unix_ms = analysis->profile->start_unix_ms;

    __attribute__((cleanup(translation_release))) struct translation translation;
    translation_init(&translation, fleet->profile, analysis->profile);
    FOR_EACH(site, analysis->findings)
        add_site(fleet, &fleet->findings, &translation, analysis, site);
    FOR_EACH(site, analysis->sites)
        add_site(fleet, &fleet->others, &translation, analysis, site);
    return true;
}

/* A frame has a place for each function that was inlined into it, and the outermost is the last. */
static uint32_t place_of(const struct places *places, const struct anchor *anchor)
{
    if (anchor->frame == NO_PLACE)
        return NO_PLACE;
    const struct route *route = &places->routes[anchor->frame];
    const uint32_t *step = places->steps.items + route->first, *last = step + route->count - 1;
    while (step < last && places->all.items[*step].symbol.function != anchor->symbol.function)
        step++;
    return *step;
}

static int fastest_host_first(const void *one, const void *other)
{
    const struct host_share *a = one, *b = other;
    return ORDER(b->rate, a->rate) ?: ORDER(a->host, b->host);
}

static void settle(struct roster *roster, const struct places *places)
{
    for (uint32_t i = 0; i < roster->sites->count; i++) {
        roster->sites->items[i].place = place_of(places, &roster->anchors.items[i]);
        SORT(roster->sites->items[i].hosts, fastest_host_first);
    }
    sites_sort(roster->sites);
}

const struct analysis *fleet_finish(struct fleet *fleet)
{
    struct analysis *sum = &fleet->sum;
    struct profile *profile = fleet->profile;
    PUSH(profile->ticks, sum->until_ms ?: 1);
    profile->named_frames = profile->frames.count;
    FOR_EACH(balance, sum->balances) {
        struct process *process = profile->processes.items[balance->process->index];
        process->end_ms = process->end_ms ? LAST(profile->ticks) : 0;
        LAST(process->gauges).meters[METER_HEAP] =
            (struct reading){balance->heap, balance->peak, balance->heap};
        timeline_init(&balance->timeline, profile, process, 0);
    }
    places_init(&sum->places, profile);
    settle(&fleet->findings, &sum->places);
    settle(&fleet->others, &sum->places);
    sum->peak_epoch = 1;
    sum->outcome = analysis_outcome(sum);
    return sum;
}
