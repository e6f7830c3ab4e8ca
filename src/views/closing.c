/* The lines that close a report: how the run ended, what is ruled out, and what went unseen. */
#include <ctype.h>
#include <math.h>

#include "base/units.h"
#include "views/collected.h"
#include "views/names.h"
#include "views/notices.h"
#include "views/remarks.h"

/* Of each sort of remark. */
enum { MOST_LINES = 3 };

/* A limit that is further away than this is no news. */
#define YEAR_MINUTES (365 * 24 * 60)

/* Without --explain it names only the largest, and only if that has a name. */
static void write_large(FILE *out, const struct analysis *analysis,
                        const struct view_options *options)
{
    AUTO_FREE site_ranking order = view_rank(analysis, RANK_PEAK, false);
    unsigned lines = options->explains ? MOST_LINES : 1;
    FOR_EACH(each, order) {
        const struct site *site = *each;
        if (!lines || site->peak < fmax(analysis->peak_bytes / 8, 1e6))
            break;
        if (site->trend.verdict == VERDICT_TOO_EARLY || site->trend.growth.rate > 0 ||
            site->place == NO_PLACE || site_in_doubt(site) || site->evidence.uneven.rule ||
            view_is_rest_of_finding(analysis, site))
            continue;
        lines--;
        if (!site_place(analysis, site)->symbol.function && !options->explains)
            continue;
        AUTO_FREE char *name = name_place(site_place(analysis, site), options->full_names);
        fprintf(out, "Large but not growing: %s (", name);
        if (site->trend.verdict == VERDICT_TRANSIENT)
            fprintf(out, "peaks at %s, always freed)\n", say_bytes(site->peak).text);
        else
            fprintf(out, "holds %s%s)\n", say_bytes(site->held).text,
                    site_replaces(site)                      ? ", in place of older blocks"
                    : site->trend.verdict == VERDICT_PLATEAU ? ""
                                                             : ", and is levelling off");
    }
}

static void write_stopped(FILE *out, const struct analysis *analysis, bool full_names)
{
    unsigned lines = 0;
    FOR_EACH(site, analysis->sites) {
        const struct growth *growth = &site->trend.growth;
        if (growth->rate <= 0 || view_is_rest_of_finding(analysis, site) || lines++ >= MOST_LINES)
            continue;
        AUTO_FREE char *name = name_place(site_place(analysis, site), full_names);
        fprintf(out, "Stopped growing at %s: %s (it grew by %s from %s, and holds %s)\n",
                name_time(analysis->profile, growth->stopped_ms).text, name,
                name_rate(analysis->profile, growth->rate).text,
                name_time(analysis->profile, growth->began_ms).text, say_bytes(site->held).text);
    }
}

static int highest_ceiling_first(const void *one, const void *other)
{
    return ORDER((*(const struct site *const *)other)->trend.ceiling,
                 (*(const struct site *const *)one)->trend.ceiling);
}

/* The few sites that the limit does not hold for are counted, and with --explain listed. */
static void write_limit(FILE *out, const struct analysis *analysis,
                        const struct view_options *options)
{
    const struct profile *profile = analysis->profile;
    AUTO_FREE site_ranking loose = {0};
    FOR_EACH(site, analysis->sites)
        if (!site_is_cleared(analysis, site) && site->place != NO_PLACE)
            PUSH(loose, site);
    SORT(loose, highest_ceiling_first);
    double most = fmax(analysis->limit, loose.count ? loose.items[0]->trend.ceiling : 0);
    fprintf(out, "Only a%s leak of under %s%s could have been missed",
            analysis->findings.count ? " further" : "", name_rate(profile, analysis->limit).text,
            analysis->hosts.count ? " on a host" : "");
    if (!equals(name_rate(profile, most).text, name_rate(profile, analysis->limit).text))
        fprintf(out, ", or of under %s at %u hard-to-measure site%s", name_rate(profile, most).text,
                loose.count, loose.count == 1 ? "" : "s");
    fputs(".\n", out);
    for (uint32_t i = 0; options->explains && i < view_rows(options, loose.count); i++) {
        AUTO_FREE char *name =
            name_place(site_place(analysis, loose.items[i]), options->full_names);
        fprintf(out, "  A leak of up to %s could hide at %s\n",
                name_rate(profile, loose.items[i]->trend.ceiling).text, name);
    }
}

static void write_unjudged(FILE *out, const struct analysis *analysis)
{
    uint32_t count = 0;
    FOR_EACH(balance, analysis->balances)
        count += !balance->judged && !balance->process->blind;
    if (count && !analysis->hosts.count)
        fprintf(out, "That leaves out %u process%s that ran too briefly to be judged.\n", count,
                count == 1 ? "" : "es");
}

/* A figure for each part of the ledger that has one. */
static void write_parts(FILE *out, const struct split *split, struct phrase (*say)(double))
{
    static const char *const names[PART_COUNT] = {"heap", "mappings", "free in the allocator",
                                                  "copied on write", "unexplained"};
    const char *before = ":\n  ";
    for (enum part part = 0; part < PART_COUNT; part++) {
        if (fabs(split->parts[part]) >= 1) {
            fprintf(out, "%s%s %s", before, names[part], say(split->parts[part]).text);
            before = ", ";
        }
    }
}

static struct phrase say_movement(double rate)
{
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%s %.24s", rate < 0 ? "down" : "up",
             say_rate(fabs(rate)).text);
    return phrase;
}

static void write_ledger(FILE *out, const struct analysis *analysis)
{
    unsigned count = 0;
    bool judged = false;
    FOR_EACH(balance, analysis->balances) {
        count += balance->stayed;
        judged |= balance->stayed && balance->judged;
    }
    if (!judged || analysis->bytes.total <= 0 || analysis->profile->source)
        return;
    fputs("RSS", out);
    if (count > 1)
        fprintf(out, " of %u processes", count);
    fprintf(out, " is %s. On average over the run, and without its peaks, it went %s",
            say_bytes(analysis->bytes.total).text, say_movement(analysis->rates.total).text);
    if (!remarks_any_blind(analysis) && fabs(analysis->rates.total) >= 1)
        write_parts(out, &analysis->rates, say_movement);
    fputs(".\n", out);
}

/* A process that was killed grows no more, and copying on write ends by itself. */
static void write_forecast(FILE *out, const struct analysis *analysis)
{
    const struct forecast *forecast = &analysis->forecast;
    bool goes_on = false;
    FOR_EACH(site, analysis->findings)
        goes_on |= site->kind != KIND_COPY_ON_WRITE && !equals(site->reason->name, "runaway");
    if (!goes_on || forecast->minutes_left <= 0 || forecast->minutes_left > YEAR_MINUTES)
        return;
    fprintf(out,
            forecast->is_total ? "If RSS as a whole goes on rising by %s, "
                               : "If this growth goes on adding %s to RSS, ",
            say_rate(forecast->rate).text);
    if (forecast->peak > forecast->limit * TOTAL_RISE_SHARE)
        fprintf(out, "with peaks of %s on top, ", say_bytes(forecast->peak).text);
    fprintf(out, "it reaches the memory limit of %s in %s", say_bytes(forecast->limit).text,
            say_duration(forecast->minutes_left * MINUTE_MS).text);
    double room = forecast->rate * forecast->minutes_left;
    if (!equals(say_bytes(room).text, say_bytes(forecast->limit).text))
        fprintf(out, " (%s is left)", say_bytes(room).text);
    fputs(".\n", out);
}

/* Of the processes that a signal ended: those that were killed, and the one that is named. */
static void write_endings(FILE *out, const struct analysis *analysis)
{
    const struct process *named = remarks_main_process(analysis);
    unsigned lines = 0;
    FOR_EACH(balance, analysis->balances) {
        const struct process *process = balance->process;
        if (!(balance->timeline.killed ||
              (process == named && process->ending.how == ENDING_SIGNAL)) ||
            lines++ >= MOST_LINES)
            continue;
        AUTO_FREE char *name = safe_text(process->name, false);
        fprintf(out, "%s (pid %d) was %s by %s at %s, with an RSS of %s", name, process->pid,
                balance->timeline.killed ? "killed" : "ended",
                process->ending.oom_killed ? "the kernel for want of memory"
                                           : name_signal(process->ending.number).text,
                say_duration((double)process->end_ms).text, say_bytes(balance->bytes.total).text);
        if (balance->timeline.killed && !process->blind &&
            balance->bytes.parts[PART_HEAP] < balance->bytes.total * (1 - TOTAL_RISE_SHARE))
            write_parts(out, &balance->bytes, say_bytes);
        fputs(".\n", out);
    }
    if (lines > MOST_LINES)
        fprintf(out, "Signals ended %u more.\n", lines - MOST_LINES);
}

static void write_gaps(FILE *out, const struct analysis *analysis)
{
    AUTO_INTERN struct intern told = {0};
    double lost = 0, taken = 0;
    FOR_EACH(balance, analysis->balances) {
        const struct process *process = balance->process;
        uint64_t key[] = {(uintptr_t)process->program, process->blind};
        uint32_t known = told.count;
        if (process->blind && intern_number(&told, key, sizeof key) == known) {
            AUTO_FREE char *text = describe_blind(process->name, process->blind);
            fprintf(out, "Not tracked: %s\n", text);
        }
        lost += (double)process->samples_lost;
        taken += (double)process->samples_taken;
    }
    FOR_EACH(balance, analysis->balances) {
        const double *gap = &balance->timeline.run_ms[balance->timeline.gap];
        if (balance->judged && balance->timeline.gap &&
            balance->process == remarks_main_process(analysis))
            fprintf(out, "Nothing was recorded from %s to %s, as if heaptrend had been stopped.\n",
                    say_duration(gap[-1]).text, say_duration(gap[0]).text);
    }
    FOR_EACH(lapse, analysis->profile->lapses) {
        AUTO_FREE char *text = safe_text(lapse->text, false);
        if (lapse_is_in_window(analysis, lapse))
            fprintf(out, "Not all was seen: at %s, %s.\n",
                    say_duration((double)lapse->last_ms).text, text);
    }
    if (lost > taken / 100)
        fprintf(out, "%s samples were lost to a full or busy table, so rates may read low.\n",
                say_count(lost).text);
    if (analysis->suppressed)
        fprintf(out, "Suppressed: %u growing stack%s.\n", analysis->suppressed,
                analysis->suppressed == 1 ? "" : "s");
}

static void write_needs(FILE *out, const struct analysis *analysis)
{
    double paused_ms = 0;
    FOR_EACH(balance, analysis->balances) {
        const struct timeline *timeline = &balance->timeline;
        paused_ms =
            fmax(paused_ms, timeline->run_ms[timeline->last] - timeline->run_ms[timeline->first] -
                                (timeline_end(timeline) - timeline_start(timeline)));
    }
    if (paused_ms >= 1000)
        fprintf(out, "Collection was paused for %s, which does not count.\n",
                say_duration(paused_ms).text);
    bool judged = false, gap = false, counted = analysis->sites.count;
    FOR_EACH(balance, analysis->balances) {
        judged |= balance->judged;
        gap |= balance->judged && balance->timeline.gap;
    }
    FOR_EACH(site, analysis->sites)
        counted &= site->evidence.nature == NATURE_DUMPS;
    if (gap)
        return;
    if (counted && !judged)
        fprintf(out,
                "A verdict needs %d dumps or snapshots, spread over the run: a difference may only "
                "be a peak.\n",
                LEAST_DUMPS);
    else if (analysis->unsettled)
        fputs("RSS is rising at the end, and the cause is not yet certain. Run it for twice as "
              "long.\n",
              out);
    else if (judged &&
             (double)(analysis->until_ms - analysis->from_ms) - paused_ms >= LEAST_CLEAN_MS)
        fprintf(out, "Some sites have risen, but too unevenly to tell why. %s.\n",
                counted ? "Take more dumps or snapshots" : "Run it for twice as long");
    else
        fprintf(
            out,
            "Run it for longer: a verdict needs a process that lives for %s, and for a quarter of "
            "the run.\n",
            say_duration(LEAST_CLEAN_MS).text);
}

static void write_doubts(FILE *out, const struct analysis *analysis, bool full_names)
{
    unsigned lines = 0;
    FOR_EACH(site, analysis->sites) {
        if (!site_in_doubt(site) || lines++ >= MOST_LINES)
            continue;
        AUTO_FREE char *name = name_place(site_place(analysis, site), full_names);
        if (site->reason->offset == OFFSET_FLAT_TOTAL)
            fprintf(out,
                    "May be leaking: %s (keeps %s, but RSS does not follow)\n"
                    "  It leaks into the allocator's free space, or older blocks go by a way that "
                    "an attach cannot\n"
                    "  see. Stay attached for longer, or start the program under heaptrend run.\n",
                    name, say_rate(site->evidence.growth.rate).text);
        else if (site->reason->offset == OFFSET_UNSEEN_FREES)
            fprintf(out,
                    "Cannot be judged: %s (seems to hold %s, which is more than RSS)\n"
                    "  These blocks are not in memory: heaptrend missed their frees, or they are "
                    "never written to.\n"
                    "  Next: check that this code frees them. If it does, ignore this site, and go "
                    "by RSS.\n",
                    name, say_bytes(site->held).text);
        else
            fprintf(out, "May be growing: %s (holds %s)\n  %c%s.\n", name,
                    say_bytes(site->held).text, toupper(*site->reason->text),
                    site->reason->text + 1);
    }
}

void remarks_on_run(FILE *out, const struct analysis *analysis, const struct view_options *options)
{
    bool full_names = options->full_names;
    write_endings(out, analysis);
    write_stopped(out, analysis, full_names);
    write_large(out, analysis, options);
    if (analysis->conclusive) {
        write_limit(out, analysis, options);
        write_unjudged(out, analysis);
    } else if (analysis->outcome == OUTCOME_TOO_EARLY && !remarks_any_unseen(analysis) &&
               !collected_uncounted(analysis))
        write_needs(out, analysis);
    write_doubts(out, analysis, full_names);
    if (analysis->profile->timebase.unit)
        fprintf(out, "This %s file has no wall clock, so its time is counted in %s.\n",
                analysis->profile->source, name_units(analysis->profile).text);
    if (analysis->hosts.count)
        remarks_on_hosts(out, analysis);
    else if (options->explains || remarks_any_blind(analysis))
        write_ledger(out, analysis);
    if (!analysis->hosts.count)
        write_forecast(out, analysis);
    write_gaps(out, analysis);
    const struct mark *first = analysis->profile->marks.items;
    FOR_EACH(mark, analysis->profile->marks) {
        AUTO_FREE char *text = name_mark(analysis->profile, mark);
        if (mark - first + MOST_LINES >= analysis->profile->marks.count)
            fprintf(out, "%s\n", text);
    }
}
