#include "views/remarks.h"

#include <ctype.h>
#include <math.h>

#include "base/units.h"
#include "views/haskell.h"
#include "views/kept.h"
#include "views/names.h"
#include "views/notices.h"
#include "views/view.h"

/* Of each sort of remark. */
enum { MOST_LINES = 3 };

static bool any_blind(const struct analysis *analysis)
{
    FOR_EACH(balance, analysis->balances)
        if (balance->process->blind)
            return true;
    return false;
}

/* Whether some site is in doubt because its frees may go unseen. */
static bool any_unseen(const struct analysis *analysis)
{
    FOR_EACH(site, analysis->sites)
        if (site_in_doubt(site) && site->reason->offset)
            return true;
    return false;
}

const struct process *remarks_main_process(const struct analysis *analysis)
{
    if (analysis->findings.count)
        return analysis->findings.items[0].process;
    const struct balance *best = analysis->balances.items;
    FOR_EACH(balance, analysis->balances)
        if ((ORDER(balance->judged, best->judged) ?: ORDER(balance->peak, best->peak)) > 0)
            best = balance;
    return best ? best->process : NULL;
}

void remarks_verdict(FILE *out, const struct analysis *analysis)
{
    static const char *const parts[] = {[PART_FREE] = "fragmentation",
                                        [PART_COPIED] = "copy-on-write growth",
                                        [PART_UNEXPLAINED] = "untracked growth"};
    /* Leaks, growing sites and then the ledger's parts, each named once and the fastest first. */
    enum { LEAKS, SITES };
    unsigned counts[PART_COUNT] = {0}, order[PART_COUNT], sorts = 0;
    FOR_EACH(site, analysis->findings) {
        unsigned sort = !site->shares.count                   ? part_of_kind(site->kind)
                        : site->trend.verdict == VERDICT_LEAK ? LEAKS
                                                              : SITES;
        if (!counts[sort]++)
            order[sorts++] = sort;
    }
    for (unsigned i = 0; i < sorts; i++) {
        fputs(!i ? "" : i + 1 < sorts ? ", " : " and ", out);
        if (order[i] > SITES)
            fputs(parts[order[i]], out);
        else
            fprintf(out, "%u %s%s", counts[order[i]], order[i] == LEAKS ? "leak" : "growing site",
                    counts[order[i]] == 1 ? "" : "s");
    }
    if (!analysis->findings.count)
        fputs(analysis->outcome == OUTCOME_STEADY ? "no leak"
              : any_blind(analysis) || analysis_lapse(analysis) || analysis->profile->source ||
                      any_unseen(analysis)
                  ? "no verdict"
                  : "too early to say",
              out);
}

void remarks_headline(FILE *out, const struct analysis *analysis)
{
    const struct profile *profile = analysis->profile;
    const struct process *process = remarks_main_process(analysis);
    remarks_verdict(out, analysis);
    if (process) {
        AUTO_FREE char *name = safe_text(process->name, false);
        fprintf(out, process->pid ? " in %s (pid %d)" : " in %s", name, process->pid);
    }
    if (analysis->hosts.count) {
        fprintf(out, ", %u hosts summed, heap %s now\n", analysis->hosts.count,
                say_bytes(analysis->live_bytes).text);
        return;
    }
    if (analysis->from_ms)
        fprintf(out, ", %s to %s", name_time(profile, (double)analysis->from_ms).text,
                name_time(profile, (double)analysis->until_ms).text);
    else if (!profile->source || profile_last_tick(profile) > 1)
        fprintf(out, ", %s", name_time(profile, (double)analysis->until_ms).text);
    if (analysis->peak_bytes > 0 || !any_blind(analysis))
        fprintf(out, ", heap %s%s now, %s at peak",
                process && process->attached ? "since the attach " : "",
                say_bytes(analysis->live_bytes).text, say_bytes(analysis->peak_bytes).text);
    fputc('\n', out);
}

char *remarks_headline_text(const struct analysis *analysis)
{
    char *text;
    size_t size;
    FILE *out = memory_open(&text, &size);
    remarks_headline(out, analysis);
    memory_close(out);
    text[size - 1] = '\0';
    return text;
}

static void write_course(FILE *out, const struct analysis *analysis, const struct site *site)
{
    const struct growth *growth = &site->trend.growth;
    fprintf(out, "%s ",
            site->trend.verdict == VERDICT_LEAK ? "Leaking"
            : site->evidence.growth.rule == RULE_FLOOR && !nature_is_counted(site->evidence.nature)
                ? "Growing, though its blocks are replaced,"
                : "Growing");
    if (growth->began_ms <= (double)site->process->start_ms)
        fputs("from the start", out);
    else
        fprintf(out, "from %s", name_time(analysis->profile, growth->began_ms).text);
    if (growth->stopped_ms)
        fprintf(out, "; stopped at %s", name_time(analysis->profile, growth->stopped_ms).text);
    else
        fputs(site->process->end_ms ? " to the end" : ", and still going", out);
    AUTO_FREE char *name = safe_text(site->process->name, false);
    if (site->process_count > 1)
        fprintf(out, ", in %u %s processes", site->process_count, name);
    else if (site->process != analysis->findings.items[0].process)
        fprintf(out, site->process->pid ? ", in %s (pid %d)" : ", in %s", name, site->process->pid);
    if (site->shares.count > site->process_count)
        fprintf(out, ", over %u stacks", site->shares.count);
}

/* What to try for a part of the ledger. */
static void write_cure(FILE *out, const struct analysis *analysis, const struct site *site)
{
    if (site->process->blind && site->kind == KIND_UNEXPLAINED)
        fputs("     Its heap is not tracked, so no site can be named.\n", out);
    else if (site->kind == KIND_UNEXPLAINED)
        fputs("     It comes from neither malloc nor a tracked mapping. Look for raw system calls, "
              "a static\n"
              "     table or an old block that is slowly being filled, or a deepening stack.\n",
              out);
    else if (site->kind == KIND_COPY_ON_WRITE)
        fputs("     Forked processes write to pages that they shared, and each gets a copy. It "
              "stops once all\n"
              "     are copied. Keep counts and marks apart from the shared data (in Python, "
              "gc.freeze).\n",
              out);
    else if (haskell_holds_free(analysis, site))
        fputs("     GHC's runtime holds it free, as room to copy the heap into. +RTS -c or -F1.5 "
              "needs less,\n"
              "     and --disable-delayed-os-memory-return shows what it has given back.\n",
              out);
    else
        fputs("     The allocator holds freed memory that it cannot return. Try "
              "MALLOC_ARENA_MAX=2, a periodic\n"
              "     malloc_trim(0), or jemalloc.\n",
              out);
    if (site->pin) {
        AUTO_FREE char *name = name_place(&analysis->places.all.items[site->pin_place], false);
        fprintf(out, "     It may be pinned by the small blocks that last from %s.\n", name);
    }
}

void remarks_on_finding(FILE *out, const struct analysis *analysis, const struct site *site)
{
    AUTO_KEPT struct kept kept = site_kept(analysis, site);
    kept_write(out, 5, &kept, NULL);
    haskell_write_cure(out, site);
    fputs("     ", out);
    (site->hosts.count ? remarks_on_spread : write_course)(out, analysis, site);
    fputc('.', out);
    const struct growth *growth = &site->trend.growth;
    if (growth->changed_ms && !site->hosts.count)
        fprintf(out, " It has %s to %s since %s.",
                growth->end_rate > growth->rate ? "sped up" : "slowed",
                name_rate(analysis->profile, growth->end_rate).text,
                name_time(analysis->profile, growth->changed_ms).text);
    if (site->shares.count && site->peak > 3 * site->held)
        fprintf(out, " The same code peaks at %s, which it frees.", say_bytes(site->peak).text);
    fputc('\n', out);
    if (!site->shares.count && !equals(site->reason->name, "shared-fills"))
        write_cure(out, analysis, site);
    else if (!site->evidence.growth.rule)
        fprintf(out, "     %c%s.\n", toupper(*site->reason->text), site->reason->text + 1);
    if (site->kind == KIND_MMAP && site->evidence.growth.rule == RULE_AGES &&
        site->trend.growth.blocks <= 0)
        fputs("     It maps nothing new, and fills what it has. A ring or a pool stops when it is "
              "full.\n",
              out);
    if (view_hides_script(analysis, site))
        fputs(site_place(analysis, site)->language == LANGUAGE_PYTHON
                  ? "     Python reuses these blocks unseen. The callers shown had them first, and "
                    "may not have them now.\n"
                  : "     It runs under an interpreter, so the script's own line is not visible.\n",
              out);
}

static void write_large(FILE *out, const struct analysis *analysis, bool full_names)
{
    AUTO_FREE site_ranking order = view_rank(analysis, RANK_PEAK, false);
    unsigned lines = 0;
    FOR_EACH(each, order) {
        const struct site *site = *each;
        if (lines == MOST_LINES || site->peak < fmax(analysis->peak_bytes / 8, 1e6))
            break;
        if (site->trend.verdict == VERDICT_TOO_EARLY || site->trend.growth.rate > 0 ||
            site->place == NO_PLACE || site_in_doubt(site) || site->evidence.uneven.rule)
            continue;
        AUTO_FREE char *name = name_place(site_place(analysis, site), full_names);
        fprintf(out, "Large but not growing: %s (", name);
        if (site->trend.verdict == VERDICT_TRANSIENT)
            fprintf(out, "peaks at %s, always freed)\n", say_bytes(site->peak).text);
        else
            fprintf(out, "holds %s, %s)\n", say_bytes(site->held).text,
                    site_replaces(site)                      ? "in place of older blocks"
                    : site->trend.verdict == VERDICT_PLATEAU ? "on a plateau"
                                                             : "levelling off");
        lines++;
    }
}

static void write_stopped(FILE *out, const struct analysis *analysis, bool full_names)
{
    unsigned lines = 0;
    FOR_EACH(site, analysis->sites) {
        const struct growth *growth = &site->trend.growth;
        if (growth->rate <= 0 || lines++ >= MOST_LINES)
            continue;
        AUTO_FREE char *name = name_place(site_place(analysis, site), full_names);
        fprintf(out, "Stopped growing: %s (%s from %s to %s, holds %s)\n", name,
                name_rate(analysis->profile, growth->rate).text,
                name_time(analysis->profile, growth->began_ms).text,
                name_time(analysis->profile, growth->stopped_ms).text, say_bytes(site->held).text);
    }
}

static int highest_ceiling_first(const void *one, const void *other)
{
    return ORDER((*(const struct site *const *)other)->trend.ceiling,
                 (*(const struct site *const *)one)->trend.ceiling);
}

static void write_limit(FILE *out, const struct analysis *analysis, bool full_names)
{
    AUTO_FREE site_ranking doubts = {0};
    FOR_EACH(site, analysis->sites)
        if (!site_is_cleared(analysis, site) && site->place != NO_PLACE)
            PUSH(doubts, site);
    SORT(doubts, highest_ceiling_first);
    fprintf(out, "Nothing%s leaked faster than %s%s%s\n", analysis->findings.count ? " else" : "",
            name_rate(analysis->profile, analysis->limit).text,
            analysis->hosts.count ? " on any host" : "", doubts.count ? ", except possibly:" : ".");
    for (uint32_t i = 0; i < doubts.count && i < MOST_LINES; i++) {
        const struct site *site = doubts.items[i];
        AUTO_FREE char *name = name_place(site_place(analysis, site), full_names);
        fprintf(out, "  %s (%s, at most %s)\n", name, name_verdict(site->trend.verdict),
                name_rate(analysis->profile, site->trend.ceiling).text);
    }
    if (doubts.count > MOST_LINES)
        fprintf(out, "  and %u more, each at most %s\n", doubts.count - MOST_LINES,
                name_rate(analysis->profile, doubts.items[MOST_LINES]->trend.ceiling).text);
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

static void write_ledger(FILE *out, const struct analysis *analysis)
{
    const struct forecast *forecast = &analysis->forecast;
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
    fprintf(out, " is %s, and its floor moved by %s", say_bytes(analysis->bytes.total).text,
            say_rate(analysis->rates.total).text);
    if (!any_blind(analysis) && fabs(analysis->rates.total) >= 1)
        write_parts(out, &analysis->rates, say_rate);
    fputs(".\n", out);
    if (forecast->minutes_left <= 0)
        return;
    fprintf(out, "At %s, ", say_rate(forecast->rate).text);
    if (forecast->peak > forecast->limit * TOTAL_RISE_SHARE)
        fprintf(out, "with peaks of %s on top, ", say_bytes(forecast->peak).text);
    fprintf(out, "the memory limit of %s is %s away.\n", say_bytes(forecast->limit).text,
            say_duration(forecast->minutes_left * MINUTE_MS).text);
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
        fprintf(out, "%s (pid %d) was %s by %s at %s, holding %s", name, process->pid,
                balance->timeline.killed ? "killed" : "ended",
                process->ending.oom_killed ? "the kernel for want of memory"
                                           : name_signal(process->ending.number).text,
                say_duration((double)process->end_ms).text, say_bytes(balance->bytes.total).text);
        if (balance->timeline.killed && !process->blind)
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
        fputs("RSS is rising at the end, and no one site accounts for it. A longer run may tell "
              "why.\n",
              out);
    else if (judged &&
             (double)(analysis->until_ms - analysis->from_ms) - paused_ms >= LEAST_CLEAN_MS)
        fprintf(out, "Some sites have risen, but too unevenly to tell why. %s would.\n",
                counted ? "More dumps or snapshots" : "A longer run");
    else
        fprintf(
            out,
            "A verdict needs a process that runs for %s, and for a quarter of the time shown.\n",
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
        else
            fprintf(out, "In doubt: %s (holds %s, and its floor moved by %s):\n  %s.\n", name,
                    say_bytes(site->held).text, name_rate(analysis->profile, site->drift).text,
                    site->reason->text);
    }
}

void remarks_on_run(FILE *out, const struct analysis *analysis, bool full_names)
{
    write_endings(out, analysis);
    write_stopped(out, analysis, full_names);
    write_large(out, analysis, full_names);
    if (analysis->conclusive) {
        write_limit(out, analysis, full_names);
        write_unjudged(out, analysis);
    } else if (analysis->outcome == OUTCOME_TOO_EARLY && !any_unseen(analysis) &&
               !any_blind(analysis) && !analysis_lapse(analysis) && !haskell_uncounted(analysis))
        write_needs(out, analysis);
    write_doubts(out, analysis, full_names);
    if (analysis->profile->timebase.unit)
        fprintf(out, "This %s file has no wall clock, so its time is counted in %s.\n",
                analysis->profile->source, name_units(analysis->profile).text);
    if (analysis->hosts.count)
        remarks_on_hosts(out, analysis);
    else
        write_ledger(out, analysis);
    write_gaps(out, analysis);
    const struct mark *first = analysis->profile->marks.items;
    FOR_EACH(mark, analysis->profile->marks) {
        AUTO_FREE char *text = name_mark(analysis->profile, mark);
        if (mark - first + MOST_LINES >= analysis->profile->marks.count)
            fprintf(out, "%s\n", text);
    }
}
