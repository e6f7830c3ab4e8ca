#include <math.h>

#include "base/units.h"
#include "views/collected.h"
#include "views/kept.h"
#include "views/page/curves.h"
#include "views/page/data.h"
#include "views/page/markup.h"
#include "views/remarks.h"
#include "views/source.h"

enum { MOST_STACKS = 6, MOST_HOSTS = 12, MOST_TIMELINES = 12, MOST_MARKS = 500 };

struct summary {
    const struct analysis *analysis;
    const struct view_options *options;
    struct grid grid;
    json_t *places;
    struct intern place_numbers; /* from the analysis's to those in `places` */
};

/* Takes down what the terminal report would print. */
struct dictation {
    FILE *out;
    char *text;
    size_t size;
};

static FILE *dictation_start(struct dictation *dictation)
{
    return dictation->out = memory_open(&dictation->text, &dictation->size);
}

static json_t *dictated(struct dictation *dictation)
{
    memory_close(dictation->out);
    AUTO_FREE char *text = dictation->text;
    return json_string(text);
}

static json_t *safe(const char *value)
{
    AUTO_FREE char *text = value ? safe_text(value, false) : NULL;
    return text ? json_string(text) : json_null();
}

static json_t *number(double value)
{
    return json_real(value) ?: json_null();
}

static json_t *curve(const struct grid *grid, const struct curves *curves, enum curve which)
{
    json_t *list = json_array();
    double steps = which == CURVE_PAUSED ? 100 : 1;
    for (uint32_t point = 0; point < grid->count; point++)
        json_array_append_new(list, number(round(curves->at[which][point] * steps) / steps));
    return list;
}

static json_t *moments(const struct grid *grid)
{
    json_t *list = json_array();
    for (uint32_t point = 0; point < grid->count; point++)
        json_array_append_new(list, number(grid->ms[point]));
    return list;
}

static json_t *place_object(const struct place *place, bool full_names)
{
    AUTO_LABEL struct label label = label_of(place, full_names);
    return json_pack("{ss ss sb}", "name", label.name, "position", label.position, "minor",
                     markup_is_minor(place));
}

static json_t *place_number(struct summary *summary, const struct place *place)
{
    uint32_t ours =
        intern_number(&summary->place_numbers, &(uintptr_t){(uintptr_t)place}, sizeof(uintptr_t));
    if (ours == json_array_size(summary->places))
        json_array_append_new(summary->places, place_object(place, summary->options->full_names));
    return json_integer(ours);
}

static json_t *stack_object(struct summary *summary, const struct site *site,
                            const struct stack *stack)
{
    struct path path;
    json_t *frames = json_array();
    places_path(&summary->analysis->places, stack->share->track, &path);
    for (uint32_t at = 0; at < path.length; at++)
        json_array_append_new(
            frames, place_number(summary, place_at(&summary->analysis->places, &path, at)));
    return json_pack("{so si so}", "rate", number(stack->weights.now[RANK_GROWTH]), "site",
                     site_position(summary->analysis, site, &path), "frames", frames);
}

static void add_stacks(json_t *finding, struct summary *summary, const struct site *site)
{
    AUTO_STACK_SET struct stack_set stacks;
    stack_set_init(&stacks, summary->analysis, NULL,
                   (struct stack_options){.by_line = true, .only = site});
    json_t *list = json_array();
    FOR_EACH(stack, stacks.all)
        if (json_array_size(list) < MOST_STACKS || summary->options->all_stacks)
            json_array_append_new(list, stack_object(summary, site, stack));
    json_object_update_new(finding,
                           json_pack("{so si}", "stacks", list, "stackCount", stacks.all.count));
}

static json_t *source_object(const struct summary *summary, const struct place *place)
{
    json_t *lines = json_array();
    AUTO_SOURCE struct source source = {0};
    if (summary->options->context)
        source = source_read(place, summary->options->context,
                             summary->analysis->profile->start_unix_ms);
    FOR_EACH(line, source.lines)
        json_array_append_new(lines, json_string(*line));
    return json_pack("{sb sI sI so}", "changed", source.state == SOURCE_CHANGED, "first",
                     (json_int_t)source.first, "line", (json_int_t)place->symbol.line, "lines",
                     lines);
}

static json_t *host_list(const struct analysis *analysis, const struct site *site)
{
    json_t *list = json_array();
    FOR_EACH(share, site->hosts)
        if (json_array_size(list) < MOST_HOSTS)
            json_array_append_new(list, json_pack("{so so}", "name",
                                                  safe(analysis->hosts.items[share->host].name),
                                                  "rate", number(share->rate)));
    return list;
}

static json_t *step_object(struct holder_step step)
{
    AUTO_FREE char *position =
        step.file && step.line ? xasprintf("%s:%u", base_name(step.file), step.line) : NULL;
    step.file = NULL;
    AUTO_FREE char *name = holder_step_text(&step);
    return json_pack("{ss so so}", "kind", holder_step_kind(&step), "name", safe(name), "position",
                     safe(position ?: ""));
}

static json_t *kept_list(const struct analysis *analysis, const struct site *site)
{
    AUTO_KEPT struct kept kept = site_kept(analysis, site);
    AUTO_FREE kept_line_list lines = kept_lines(&kept, NULL);
    json_t *list = json_array();
    FOR_EACH(line, lines) {
        json_t *steps = json_array();
        for (uint32_t i = 0; line->path && i < line->path->count; i++)
            json_array_append_new(steps, step_object(line->path->steps[i]));
        json_array_append_new(list, json_pack("{ss sb sb so}", "words", line->words, "isLost",
                                              line->is_lost, "isCycle",
                                              line->path && line->path->is_cycle, "steps", steps));
    }
    return list;
}

static json_t *finding_object(struct summary *summary, const struct site *site)
{
    const struct analysis *analysis = summary->analysis;
    const struct growth *growth = &site->trend.growth;
    const struct grid *grid = &summary->grid;
    struct curves curves;
    struct dictation remarks;
    curves_of_finding(&curves, grid, site);
    remarks_on_finding(dictation_start(&remarks), analysis, site);
    bool of_closures =
        collected_write_parts(remarks.out, analysis, site, summary->options->full_names);
    json_t *finding = json_pack(
        "{ss ss so so so so so so so so so so so so so so si}", "verdict",
        name_verdict(site->trend.verdict), "kind", name_kind(site->kind), "place",
        place_number(summary, site_place(analysis, site)), "rate", number(growth->rate), "low",
        number(growth->low), "high", number(growth->high), "blocks", number(growth->blocks), "held",
        number(site->held), "fromMs", number(growth->from_ms), "untilMs", number(growth->until_ms),
        "remarks", dictated(&remarks), "source", source_object(summary, site_place(analysis, site)),
        "peak", curve(grid, &curves, CURVE_PEAK), "grown", curve(grid, &curves, CURVE_GROWN),
        "paused", curve(grid, &curves, CURVE_PAUSED), "hosts", host_list(analysis, site),
        "hostCount", site->hosts.count);
    json_object_set_new(finding, "kept", kept_list(analysis, site));
    json_object_set_new(finding, "hasStacks", json_boolean(site->shares.count));
    json_object_set_new(finding, "grewBy", number(markup_grown(analysis, site)));
    if (!of_closures)
        add_stacks(finding, summary, site);
    return finding;
}

static json_t *process_name(const struct process *process)
{
    AUTO_FREE char *name =
        xasprintf(process->pid ? "%s (pid %d)" : "%s", process->name, process->pid);
    return safe(name);
}

static json_t *timeline_object(const struct grid *grid, json_t *name, const struct curves *curves)
{
    return json_pack("{so so so so so so so so}", "name", name, "most",
                     number(curves_highest(curves, CURVE_PEAK)), "end", number(curves->end), "peak",
                     curve(grid, curves, CURVE_PEAK), "floor", curve(grid, curves, CURVE_FLOOR),
                     "grown", curve(grid, curves, CURVE_GROWN), "resident",
                     curve(grid, curves, CURVE_RESIDENT), "paused",
                     curve(grid, curves, CURVE_PAUSED));
}

static int most_telling_first(const void *one, const void *other)
{
    const struct balance *a = *(const struct balance *const *)one,
                         *b = *(const struct balance *const *)other;
    return ORDER(b->minutes_left > 0, a->minutes_left > 0) ?: ORDER(b->judged, a->judged)
           ?: ORDER(b->peak, a->peak) ?: ORDER(a, b);
}

static json_t *timeline_list(const struct grid *grid, const struct curves *whole)
{
    json_t *list = json_pack("[o]", timeline_object(grid, json_string("All processes"), whole));
    AUTO_FREE ARRAY(const struct balance *) order = {0};
    FOR_EACH(balance, grid->analysis->balances)
        PUSH(order, balance);
    SORT(order, most_telling_first);
    for (uint32_t i = 0; order.count > 1 && i < order.count && i < MOST_TIMELINES; i++) {
        struct curves curves;
        curves_of_run(&curves, grid, order.items[i]);
        json_array_append_new(
            list, timeline_object(grid, process_name(order.items[i]->process), &curves));
    }
    return list;
}

/* If there are too many, an even choice of them. */
static json_t *mark_list(const struct analysis *analysis)
{
    AUTO_FREE ARRAY(struct mark) marks = {0};
    FOR_EACH(mark, analysis->profile->marks)
        if (mark->time_ms >= analysis->from_ms && mark->time_ms <= analysis->until_ms)
            PUSH(marks, *mark);
    json_t *list = json_array();
    for (uint32_t i = 0; i < marks.count; i += (marks.count - 1) / MOST_MARKS + 1)
        json_array_append_new(list,
                              json_pack("{so so}", "ms", number((double)marks.items[i].time_ms),
                                        "text", safe(marks.items[i].text)));
    return list;
}

static json_t *clock_object(const struct profile *profile)
{
    return json_pack("{ss? so so so}", "units",
                     profile->timebase.unit ? name_units(profile).text : NULL, "unitsPerMs",
                     number(profile->timebase.units_per_ms), "rateFactor",
                     number(name_rate_factor(profile)), "rateUnit",
                     safe(strchr(name_rate(profile, 0).text, '/')));
}

static json_t *rate_or_null(const struct site *site)
{
    return site ? number(site->trend.growth.rate) : json_null();
}

static json_t *baseline_object(const struct summary *summary)
{
    const struct analysis *analysis = summary->analysis, *baseline = summary->options->baseline;
    AUTO_FREE pairing_list pairings = compare_findings(baseline, analysis);
    json_t *list = json_array();
    FOR_EACH(pairing, pairings) {
        const struct place *place = pairing->after ? site_place(analysis, pairing->after)
                                                   : site_place(baseline, pairing->before);
        json_array_append_new(
            list, json_pack("{ss so so so}", "change", name_pairing(pairing, analysis), "before",
                            rate_or_null(pairing->before), "after", rate_or_null(pairing->after),
                            "place", place_object(place, summary->options->full_names)));
    }
    struct grid grid;
    struct curves curves;
    grid_init(&grid, baseline);
    curves_of_run(&curves, &grid, NULL);
    /* Clocks other than the wall's are stretched to one length, so their moments do not match. */
    if (baseline->profile->timebase.unit || analysis->profile->timebase.unit)
        grid.count = 0;
    return json_pack("{ss so so so}", "outcome", name_outcome(baseline->outcome), "pairings", list,
                     "ms", moments(&grid), "floor", curve(&grid, &curves, CURVE_FLOOR));
}

static json_t *window_text(const struct analysis *analysis)
{
    struct phrase until = name_time(analysis->profile, (double)analysis->until_ms);
    return analysis->from_ms
               ? json_sprintf("%s to %s",
                              name_time(analysis->profile, (double)analysis->from_ms).text,
                              until.text)
               : json_string(until.text);
}

static void add_figure(json_t *list, const char *label, json_t *value)
{
    json_array_append_new(list, json_pack("[s o]", label, value));
}

static void add_bytes(json_t *list, const char *label, double bytes)
{
    add_figure(list, label, json_string(say_bytes(bytes).text));
}

/* They are the timeline's. If the terminal's "heap now" is another figure, it gets a name. */
static void add_sizes(json_t *list, const struct grid *grid, const struct curves *whole)
{
    const struct analysis *analysis = grid->analysis;
    double peak = curves_highest(whole, CURVE_PEAK);
    if (peak <= 0)
        return;
    add_bytes(list, grid->with_mappings ? "Heap and mappings at the end" : "Heap at the end",
              whole->end);
    add_bytes(list, grid->with_mappings ? "At their peak" : "Heap at its peak", peak);
    if (!equals(say_bytes(whole->end).text, say_bytes(analysis->live_bytes).text))
        add_bytes(list, grid->with_mappings ? "Heap alone at the end" : "Left after teardown",
                  analysis->live_bytes);
}

/* The labels and values beneath the headline. */
static json_t *figure_list(const struct summary *summary, const struct curves *whole)
{
    const struct analysis *analysis = summary->analysis;
    json_t *list = json_array();
    if (analysis->hosts.count)
        add_figure(list, "Hosts summed", json_string(say_count(analysis->hosts.count).text));
    if (!analysis->hosts.count && (!analysis->profile->source || summary->grid.count > 1)) {
        add_figure(list, summary->options->is_difference ? "Between the snapshots" : "Window",
                   window_text(analysis));
        add_sizes(list, &summary->grid, whole);
    } else if (analysis->peak_bytes > 0) {
        add_bytes(list, "Heap", analysis->live_bytes);
    }
    if (curves_highest(whole, CURVE_RESIDENT) > 0)
        add_bytes(list, "RSS at its peak", curves_highest(whole, CURVE_RESIDENT));
    if (analysis->balances.count > 1)
        add_figure(list, "Processes", json_string(say_count(analysis->balances.count).text));
    if (analysis->conclusive)
        add_figure(list, "Detection limit",
                   json_string(name_rate(analysis->profile, analysis->limit).text));
    return list;
}

/* Why the sites of a collected heap do not add up to it. Empty for any other. */
static json_t *sites_note(const struct analysis *analysis)
{
    double spare = 0;
    FOR_EACH(balance, analysis->balances)
        spare += balance->timeline.spare ? track_live_bytes(balance->timeline.spare) : 0;
    return spare > 0
               ? json_sprintf("The sites do not add up to the heap's size. They leave out garbage "
                              "and the nursery, and include %s that the runtime holds free.",
                              say_bytes(spare).text)
               : json_string("");
}

static json_t *headline_object(const struct analysis *analysis)
{
    AUTO_FREE char *subject = remarks_subject(analysis);
    struct dictation verdict;
    remarks_verdict(dictation_start(&verdict), analysis);
    return json_pack("{ss so so so so}", "outcome", name_outcome(analysis->outcome), "verdict",
                     dictated(&verdict), "subject", subject ? json_string(subject) : json_null(),
                     "source", safe(analysis->profile->source), "startUnixMs",
                     number((double)analysis->profile->start_unix_ms));
}

json_t *data_summary(const struct material *material, uint32_t most)
{
    const struct analysis *analysis = material->analysis;
    const struct view_options *options = material->options;
    struct summary summary = {.analysis = analysis, .options = options, .places = json_array()};
    grid_init(&summary.grid, analysis);
    struct curves whole;
    curves_of_run(&whole, &summary.grid, NULL);
    json_t *findings = json_array();
    FOR_EACH(site, analysis->findings)
        if (json_array_size(findings) < most)
            json_array_append_new(findings, finding_object(&summary, site));
    intern_free(&summary.place_numbers);

    struct dictation remarks;
    remarks_on_run(dictation_start(&remarks), analysis, options);
    json_t *object = json_pack(
        "{ss sb sb ss ss so so so so so so so si}", "version", HEAPTREND_VERSION, "isDifference",
        options->is_difference, "withMappings", summary.grid.with_mappings, "ranking",
        ranking_names[options->ranking], "weight", ranking_names[markup_weight(analysis, options)],
        "clock", clock_object(analysis->profile), "remarks", dictated(&remarks), "ms",
        moments(&summary.grid), "marks", mark_list(analysis), "timelines",
        timeline_list(&summary.grid, &whole), "places", summary.places, "findings", findings,
        "findingCount", analysis->findings.count);
    json_object_update_new(object, headline_object(analysis));
    json_object_set_new(object, "sitesNote", sites_note(analysis));
    json_object_set_new(object, "figures", figure_list(&summary, &whole));
    collected_write_opening(dictation_start(&remarks), analysis);
    json_object_set_new(object, "opening", dictated(&remarks));
    if (options->baseline)
        json_object_set_new(object, "baseline", baseline_object(&summary));
    return object;
}
