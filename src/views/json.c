/* The JSON report. docs/commands.md lists its keys, which may be added to but never changed. */
#include <jansson.h>
#include <math.h>

#include "profile/cuts.h"
#include "views/languages.h"
#include "views/names.h"
#include "views/view.h"

/* More would only repeat the site's own frames, in a list of sites that are no findings. */
enum { STACKS_PER_OTHER_SITE = 1 };
enum { MOST_HOLDERS = 10 };

struct writer {
    const struct analysis *analysis;
    json_t **frames; /* by place; each is shared by every stack that has it */
};

static void writer_release(struct writer *writer)
{
    for (uint32_t i = 0; i < writer->analysis->places.all.count; i++)
        json_decref(writer->frames[i]);
    free(writer->frames);
}

static json_t *text(const char *value)
{
    AUTO_FREE char *safe = value ? safe_text(value, true) : NULL;
    return safe ? json_string(safe) : json_null();
}

static json_t *whole(double value)
{
    return isfinite(value) ? json_integer((json_int_t)fmax(fmin(round(value), 0x1p62), -0x1p62))
                           : json_null();
}

static json_t *seconds(double ms)
{
    return json_real(round(ms) / 1000);
}

static json_t *place_object(const struct place *place)
{
    return json_pack("{so so sI so so so}", "function", text(place->symbol.function), "module",
                     text(place->module->path), "offset", (json_int_t)(place->offset & INT64_MAX),
                     "file", text(place->symbol.file), "line",
                     place->symbol.line ? json_integer(place->symbol.line) : json_null(),
                     "language", text(language_key(place->language)));
}

static json_t *frame(struct writer *writer, uint32_t number)
{
    if (number == NO_PLACE)
        return json_null();
    if (!writer->frames[number])
        writer->frames[number] = place_object(&writer->analysis->places.all.items[number]);
    return json_incref(writer->frames[number]);
}

/* Workers' shares of one stack are written as one. */
static json_t *stacks(struct writer *writer, const struct site *site, size_t most)
{
    AUTO_INTERN struct intern numbers = {0};
    json_t *list = json_array();
    __auto_type shares = site->shares;
    struct share pin = {site->pin};
    if (site->pin)
        shares = (__typeof__(shares)){&pin, 1, 1};
    FOR_EACH(share, shares) {
        struct path path;
        places_path(&writer->analysis->places, share->track, &path);
        uint32_t number = intern_number(&numbers, path.places, path.length * sizeof *path.places);
        if (number >= most)
            break;
        if (number == json_array_size(list)) {
            json_t *frames = json_array();
            for (uint32_t i = 0; i < path.length; i++)
                json_array_append_new(frames, frame(writer, path.places[i]));
            json_array_append_new(
                list,
                json_pack("{si si so so}", "bytes_per_minute", 0, "live_bytes", 0, "frames", frames,
                          "cut", text(cut_key(writer->analysis->profile, share->track))));
        }
        json_t *rate = json_object_get(json_array_get(list, number), "bytes_per_minute");
        json_t *bytes = json_object_get(json_array_get(list, number), "live_bytes");
        json_integer_set(rate,
                         json_integer_value(rate) + (json_int_t)fmin(round(share->rate), 0x1p40));
        json_integer_set(bytes,
                         json_integer_value(bytes) + (json_int_t)fmin(round(share->bytes), 0x1p46));
    }
    return list;
}

static json_t *growth(const struct growth *growth)
{
    return json_pack("{so so so s[oo] sf s[oo] so so sb}", "bytes_per_minute", whole(growth->rate),
                     "end_bytes_per_minute", whole(growth->end_rate), "changed_seconds",
                     growth->changed_ms ? seconds(growth->changed_ms) : json_null(), "interval",
                     whole(growth->low), whole(growth->high), "blocks_per_minute",
                     round(growth->blocks * 100) / 100, "span_seconds", seconds(growth->from_ms),
                     seconds(growth->until_ms), "began_seconds", seconds(growth->began_ms),
                     "stopped_seconds",
                     growth->stopped_ms ? seconds(growth->stopped_ms) : json_null(), "running",
                     !growth->stopped_ms);
}

static json_t *holder_object(const struct holder *holder)
{
    const struct holder_path *path = holder->path;
    json_t *steps = json_array();
    for (const struct holder_step *step = path->steps; step < path->steps + path->count; step++)
        json_array_append_new(steps,
                              json_pack("{ss so so so so}", "kind", holder_step_kind(step), "name",
                                        text(step->name), "function", text(step->function), "file",
                                        text(step->file), "line",
                                        step->line ? json_integer(step->line) : json_null()));
    AUTO_FREE char *line = holder_path_text(path);
    return json_pack("{sf so sb so}", "share", holder->share, "text", text(line), "cycle",
                     path->is_cycle, "path", steps);
}

static json_t *holders(const holder_list *all)
{
    json_t *list = json_array();
    for (uint32_t i = 0; i < all->count && i < MOST_HOLDERS; i++)
        json_array_append_new(list, holder_object(&all->items[i]));
    return list;
}

static json_t *kept_object(const struct analysis *analysis, const struct site *site)
{
    AUTO_KEPT struct kept kept = site_kept(analysis, site);
    if (kept.bytes <= 0)
        return json_null();
    return json_pack("{sf sf sb so so}", "lost", kept.lost, "held", kept.held, "certain",
                     kept.certain, "holders", holders(&kept.holders), "losses",
                     holders(&kept.losses));
}

static json_t *site_object(struct writer *writer, const struct site *site, bool with_growth)
{
    bool is_finding = verdict_is_finding(site->trend.verdict);
    json_t *object =
        json_pack("{ss ss ss si so si}", "verdict", name_verdict(site->trend.verdict), "reason",
                  site->reason->name, "kind", name_kind(site->kind), "pid", site->process->pid,
                  "process", text(site->process->name), "processes", site->process_count);
    json_object_update_new(
        object, with_growth
                    ? growth(&site->trend.growth)
                    : json_pack("{so so sb sb sb}", "drift_bytes_per_minute", whole(site->drift),
                                "at_most_bytes_per_minute", whole(site->trend.ceiling), "cleared",
                                site_is_cleared(writer->analysis, site), "in_doubt",
                                site_in_doubt(site), "replaces_older", site_replaces(site)));
    json_object_update_new(
        object,
        json_pack("{so so so so sb so so}", "live_bytes", whole(site->held), "peak_bytes",
                  whole(site->peak), "allocated_bytes", whole(site->allocated), "change_bytes",
                  whole(site->change), "script_hidden",
                  languages_hide_script(writer->analysis, site), "site",
                  site->shares.count ? frame(writer, site->place)
                                     : place_object(site_place(writer->analysis, site)),
                  "stacks", stacks(writer, site, is_finding ? SIZE_MAX : STACKS_PER_OTHER_SITE)));
    if (with_growth)
        json_object_set_new(object, "kept", kept_object(writer->analysis, site));
    return object;
}

static json_t *split_object(const struct split *split)
{
    const double *parts = split->parts;
    return json_pack("{so so so so so so}", "total", whole(split->total), "heap",
                     whole(parts[PART_HEAP]), "mappings", whole(parts[PART_MAPPED]),
                     "allocator_free", whole(parts[PART_FREE]), "copy_on_write",
                     whole(parts[PART_COPIED]), "unexplained", whole(parts[PART_UNEXPLAINED]));
}

static json_t *ending_object(const struct ending *ending)
{
    if (ending->how == ENDING_UNKNOWN)
        return json_null();
    return ending->how == ENDING_EXIT
               ? json_pack("{si}", "status", ending->number)
               : json_pack("{ss}", "signal", name_signal(ending->number).text);
}

static json_t *process_object(const struct balance *balance)
{
    const struct process *process = balance->process;
    json_t *rates = balance->judged ? split_object(&balance->rates) : json_null();
    return json_pack(
        "{si so sb so sb so so so so ss? so so so so sb so so so so so}", "pid", process->pid,
        "ended", ending_object(&process->ending), "oom_killed", process->ending.oom_killed,
        "charged_bytes", split_object(&balance->bytes), "attached", process->attached, "name",
        text(process->name), "program", text(process->program), "start_seconds",
        seconds((double)process->start_ms), "end_seconds",
        process->end_ms ? seconds((double)process->end_ms) : json_null(), "untracked",
        name_blindness(process->blind)->key, "live_bytes", whole(balance->heap), "peak_bytes",
        whole(balance->peak), "rss_bytes", whole(balance->resident), "rss_bytes_per_minute", rates,
        "rss_grows_without_heap", balance->grows_outside, "memory_limit_bytes",
        process->memory_limit ? whole((double)process->memory_limit) : json_null(),
        "minutes_to_limit", balance->minutes_left > 0 ? whole(balance->minutes_left) : json_null(),
        "samples", whole((double)process->samples_taken), "samples_lost",
        whole((double)process->samples_lost), "sampling_seconds",
        seconds((double)process->spent_ns / 1e6));
}

static void add_hosts(json_t *report, const struct analysis *analysis)
{
    json_t *hosts = json_array();
    FOR_EACH(host, analysis->hosts)
        json_array_append_new(
            hosts,
            json_pack("{so ss so so so}", "file", text(host->name), "verdict",
                      name_outcome(host->outcome), "seconds", seconds((double)host->length_ms),
                      "bytes_per_minute", whole(host->rate), "minutes_to_limit",
                      host->minutes_left > 0 ? whole(host->minutes_left) : json_null()));
    json_object_set_new(report, "hosts", hosts);
    FOR_EACH(site, analysis->findings) {
        size_t index = (size_t)(site - analysis->findings.items);
        json_t *shares = json_array();
        FOR_EACH(share, site->hosts)
            json_array_append_new(shares, json_pack("{so so}", "file",
                                                    text(analysis->hosts.items[share->host].name),
                                                    "bytes_per_minute", whole(share->rate)));
        json_object_set_new(json_array_get(json_object_get(report, "findings"), index), "hosts",
                            shares);
    }
}

static void add_comparison(json_t *report, const struct analysis *analysis,
                           const struct analysis *baseline)
{
    AUTO_FREE pairing_list pairings = compare_findings(baseline, analysis);
    struct writer earlier = {baseline, xcalloc(baseline->places.all.count, sizeof(json_t *))};
    json_t *gone = json_array();
    FOR_EACH(pairing, pairings) {
        if (!pairing->after) {
            json_array_append_new(gone, site_object(&earlier, pairing->before, true));
            continue;
        }
        size_t index = (size_t)(pairing->after - analysis->findings.items);
        json_object_update_new(
            json_array_get(json_object_get(report, "findings"), index),
            json_pack("{ss so}", "change", name_change(pairing->change),
                      "baseline_bytes_per_minute",
                      whole(pairing->before ? pairing->before->trend.growth.rate : 0)));
    }
    json_object_set_new(report, "baseline_verdict", json_string(name_outcome(baseline->outcome)));
    json_object_set_new(report, "gone", gone);
    writer_release(&earlier);
}

static json_t *scaled(const json_t *value, double factor)
{
    if (json_is_array(value))
        return json_pack("[oo]", scaled(json_array_get(value, 0), factor),
                         scaled(json_array_get(value, 1), factor));
    return json_is_number(value) ? json_real(json_number_value(value) * factor) : json_null();
}

/* Takes every figure that is per minute or in seconds to the timebase's own unit, and name. */
static void change_clock(json_t *value, double units_per_second)
{
    static const struct {
        const char *ending, *replacement;
        bool is_rate;
    } endings[] = {{"per_minute", "per_unit", true},
                   {"interval", "interval_per_unit", true},
                   {"seconds", "units", false}};
    size_t index;
    json_t *each;
    json_array_foreach(value, index, each) change_clock(each, units_per_second);
    const char *key;
    json_t *added = json_object();
    json_object_foreach(value, key, each)
    {
        size_t i = 0;
        while (i < COUNT_OF(endings) && !ends_with(key, endings[i].ending))
            i++;
        if (i == COUNT_OF(endings) || equals(key, "started_unix_seconds")) {
            if (!equals(key, "frames") && !equals(key, "site"))
                change_clock(each, units_per_second);
            continue;
        }
        AUTO_FREE char *name = xasprintf("%.*s%s", (int)(strlen(key) - strlen(endings[i].ending)),
                                         key, endings[i].replacement);
        json_object_set_new(
            added, name,
            scaled(each, endings[i].is_rate ? 1 / (60 * units_per_second) : units_per_second));
        json_object_set_new(added, key, json_null());
    }
    json_object_update_new(value, added);
}

void json_write(FILE *out, const struct analysis *analysis, const struct view_options *options)
{
    struct writer writer = {analysis, xcalloc(analysis->places.all.count, sizeof(json_t *))};
    json_t *findings = json_array(), *stopped = json_array(), *sites = json_array();
    json_t *processes = json_array(), *marks = json_array();
    FOR_EACH(site, analysis->findings)
        json_array_append_new(findings, site_object(&writer, site, true));
    AUTO_FREE site_ranking order = view_rank(analysis, options->ranking, false);
    FOR_EACH(site, order) {
        if ((*site)->trend.growth.rate > 0)
            json_array_append_new(stopped, site_object(&writer, *site, true));
        if (!options->limit || json_array_size(sites) < options->limit)
            json_array_append_new(sites, site_object(&writer, *site, false));
    }
    FOR_EACH(balance, analysis->balances)
        json_array_append_new(processes, process_object(balance));
    FOR_EACH(mark, analysis->profile->marks)
        json_array_append_new(marks, json_pack("{so so}", "seconds", seconds((double)mark->time_ms),
                                               "text", text(mark->text)));

    json_t *report =
        json_pack("{si ss so so so s[oo] so si so so so si so so}", "schema", 1, "verdict",
                  name_outcome(analysis->outcome), "peak_bytes", whole(analysis->peak_bytes),
                  "live_bytes", whole(analysis->live_bytes), "started_unix_seconds",
                  seconds((double)analysis->profile->start_unix_ms), "window_seconds",
                  seconds((double)analysis->from_ms), seconds((double)analysis->until_ms),
                  "detection_limit_bytes_per_minute",
                  analysis->conclusive ? whole(analysis->limit) : json_null(), "suppressed",
                  analysis->suppressed, "findings", findings, "stopped", stopped, "sites", sites,
                  "site_count", order.count, "processes", processes, "marks", marks);
    if (!report)
        out_of_memory();
    json_t *suspects = json_array();
    FOR_EACH(site, analysis->sites)
        if (site->reason->offset == OFFSET_FLAT_TOTAL)
            json_array_append_new(suspects,
                                  json_pack("{so so}", "site", frame(&writer, site->place),
                                            "bytes_per_minute", whole(site->evidence.growth.rate)));
    json_object_update_new(report,
                           json_pack("{so so}", "charged_bytes", split_object(&analysis->bytes),
                                     "charged_bytes_per_minute", split_object(&analysis->rates)));
    json_object_set_new(report, "suspects", suspects);
    json_t *lapses = json_array();
    FOR_EACH(lapse, analysis->profile->lapses)
        if (lapse_is_in_window(analysis, lapse))
            json_array_append_new(lapses, json_pack("{so so so}", "first_seconds",
                                                    seconds((double)lapse->first_ms),
                                                    "last_seconds", seconds((double)lapse->last_ms),
                                                    "text", text(lapse->text)));
    json_object_set_new(report, "lapses", lapses);
    if (analysis->hosts.count)
        add_hosts(report, analysis);
    if (options->baseline)
        add_comparison(report, analysis, options->baseline);
    const struct profile *profile = analysis->profile;
    if (profile->timebase.unit)
        change_clock(report, profile->timebase.units_per_ms * 1000);
    json_object_update_new(report, json_pack("{so so}", "source", text(profile->source),
                                             "time_unit", text(profile->timebase.unit)));
    json_dumpf(report, out, JSON_COMPACT | JSON_REAL_PRECISION(14));
    fputc('\n', out);
    json_decref(report);
    writer_release(&writer);
}
