#include "views/remarks.h"

#include <math.h>

#include "base/units.h"
#include "views/haskell.h"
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

const struct process *remarks_main_process(const struct analysis *analysis)
{
    if (analysis->findings.count)
        return analysis->findings.items[0].process;
    const struct balance *best = analysis->balances.items;
    FOR_EACH(balance, analysis->balances)
        if ((ORDER(balance->grows_outside, best->grows_outside) ?: ORDER(balance->judged, best->judged)
             ?: ORDER(balance->peak, best->peak)) > 0)
            best = balance;
    return best ? best->process : NULL;
}

void remarks_verdict(FILE *out, const struct analysis *analysis)
{
    unsigned leaks = 0;
    FOR_EACH(site, analysis->findings)
        leaks += site->trend.verdict == VERDICT_LEAK;
    unsigned growing = analysis->findings.count - leaks;
    if (leaks)
        fprintf(out, "%u leak%s%s", leaks, leaks == 1 ? "" : "s", growing ? " and " : "");
    if (growing)
        fprintf(out, "%u growing site%s", growing, growing == 1 ? "" : "s");
    if (!analysis->findings.count)
        fputs(analysis->outcome == OUTCOME_GROWING  ? "RSS grows but the heap does not"
              : analysis->outcome == OUTCOME_STEADY ? "no leak"
              : any_blind(analysis) || analysis_lapse(analysis) || analysis->profile->source ||
                      analysis->suspects.count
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
            site->trend.verdict == VERDICT_LEAK    ? "Leaking"
            : site->trend.by_witness               ? "Growing, to judge by RSS,"
            : site->shares.items[0].track->ageless ? "Growing"
                                                   : "Growing, though its blocks are replaced,");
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

void remarks_on_finding(FILE *out, const struct analysis *analysis, const struct site *site)
{
    fputs("     ", out);
    (site->hosts.count ? remarks_on_spread : write_course)(out, analysis, site);
    fputc('.', out);
    if (site->peak > 3 * site->held)
        fprintf(out, " The same code peaks at %s, which it frees.", say_bytes(site->peak).text);
    fputc('\n', out);
    if (site->kind == KIND_MMAP && site->trend.verdict == VERDICT_LEAK &&
        site->trend.growth.blocks <= 0)
        fputs("     It maps nothing new, and fills what it has. A ring or a pool stops when it is "
              "full.\n",
              out);
    if (site->script_hidden)
        fputs("     It runs under an interpreter, so the script's own line is not visible.\n", out);
}

static bool is_filling(const struct balance *balance)
{
    return balance->filling.bytes > 0 &&
           (balance->unsettled || (balance->grows_outside && !balance->mostly_held_free));
}

static bool may_be_filling(const struct analysis *analysis, const struct site *site)
{
    FOR_EACH(balance, analysis->balances)
        if (is_filling(balance) && balance->filling.place == site->place)
            return true;
    return false;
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
            (site->replaces && analysis->suspects.count) || site->place == NO_PLACE ||
            site->in_doubt || may_be_filling(analysis, site))
            continue;
        AUTO_FREE char *name = name_place(site_place(analysis, site), full_names);
        fprintf(out, "Large but not growing: %s (", name);
        if (site->trend.verdict == VERDICT_TRANSIENT)
            fprintf(out, "peaks at %s, always freed)\n", say_bytes(site->peak).text);
        else
            fprintf(out, "holds %s, %s)\n", say_bytes(site->held).text,
                    site->replaces                           ? "in place of older blocks"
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

/* What to try when resident memory grows and the tracked memory does not. */
static const char *outside_cure(const struct balance *balance)
{
    if (balance->process->blind)
        return "Its heap is not tracked, so no site can be named.";
    if (haskell_holds_free(balance))
        return "GHC's runtime holds it free, as room to copy the heap into. +RTS -c or -F1.5 needs "
               "less, and --disable-delayed-os-memory-return shows what it has given back.";
    if (balance->mostly_held_free)
        return "The allocator holds freed memory that it cannot return (fragmentation). Try "
               "MALLOC_ARENA_MAX=2, a periodic malloc_trim(0), or jemalloc.";
    return "It comes from neither malloc nor a tracked mapping. Look for raw system calls, a "
           "static table or an old block that is slowly being filled, or a deepening stack.";
}

static void write_balance(FILE *out, const struct analysis *analysis, const struct balance *balance,
                          bool named, bool full_names)
{
    AUTO_FREE char *name = safe_text(balance->process->name, false);
    fputs("RSS", out);
    if (named)
        fprintf(out, " of %s (pid %d)", name, balance->process->pid);
    fprintf(out, " is %s, and its floor moved by %s", say_bytes(balance->resident).text,
            say_rate(balance->resident_rate).text);
    if (!balance->process->blind && !balance->timeline.imported &&
        fabs(balance->resident_rate) >= 1)
        fprintf(out, ":\n  heap %s, mappings %s, free in the allocator %s, unexplained %s",
                say_rate(balance->heap_rate).text, say_rate(balance->mapped_rate).text,
                say_rate(balance->held_free_rate).text, say_rate(balance->unexplained_rate).text);
    fputs(".\n", out);
    if (is_filling(balance)) {
        AUTO_FREE char *site =
            name_place(&analysis->places.all.items[balance->filling.place], full_names);
        fprintf(out,
                "RSS grows as if the block of %s from %s were being filled. A ring stops when it "
                "is full, and a vector goes on.\n",
                say_bytes(balance->filling.bytes).text, site);
    } else if (balance->grows_outside) {
        fprintf(out, "RSS grows, and the tracked heap does not account for it. %s\n",
                outside_cure(balance));
    }
    if (balance->minutes_left > 0)
        fprintf(out, "At %s, the memory limit of %s is %s away.\n",
                say_rate(balance->lasting_rate).text,
                say_bytes((double)balance->process->memory_limit).text,
                say_duration(balance->minutes_left * MINUTE_MS).text);
}

static int most_pressing_first(const void *one, const void *other)
{
    const struct balance *a = one, *b = other;
    return ORDER(b->grows_outside, a->grows_outside) ?: ORDER(b->minutes_left > 0, a->minutes_left > 0)
        ?: ORDER(b->resident_rate, a->resident_rate) ?: ORDER(b->resident, a->resident);
}

static void write_balances(FILE *out, const struct analysis *analysis, bool full_names)
{
    AUTO_FREE ARRAY(struct balance) judged = {0};
    FOR_EACH(balance, analysis->balances)
        if (balance->judged && balance->resident > 0)
            PUSH(judged, *balance);
    SORT(judged, most_pressing_first);
    for (uint32_t i = 0; i < judged.count && i < MOST_LINES; i++)
        if (!i || judged.items[i].grows_outside || judged.items[i].process->blind)
            write_balance(out, analysis, &judged.items[i], judged.count > 1, full_names);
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

static void write_suspects(FILE *out, const struct analysis *analysis, bool full_names)
{
    for (uint32_t i = 0; i < analysis->suspects.count && i < MOST_LINES; i++) {
        const struct suspect *suspect = &analysis->suspects.items[i];
        AUTO_FREE char *name = name_place(&analysis->places.all.items[suspect->place], full_names);
        fprintf(out, "May be leaking: %s (keeps %s, but RSS does not follow)\n", name,
                say_rate(suspect->rate).text);
    }
    fputs("  It leaks into the allocator's free space, or older blocks go by a way that an attach "
          "cannot\n"
          "  see. Stay attached for longer, or start the program under heaptrend run.\n",
          out);
}

static void write_needs(FILE *out, const struct analysis *analysis)
{
    const struct profile *profile = analysis->profile;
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
    bool judged = false, unsettled = false, counted = profile->source && profile->tracks.count;
    FOR_EACH(balance, analysis->balances) {
        judged |= balance->judged;
        unsettled |= balance->unsettled;
    }
    for (uint32_t i = 0; counted && i < profile->tracks.count; i++)
        counted = profile->tracks.items[i]->ageless;
    if (counted && !judged)
        fprintf(out,
                "A verdict needs %d dumps or snapshots, spread over the run: a difference may only "
                "be a peak.\n",
                TREND_LEAST_DUMPS);
    else if (unsettled)
        fputs("RSS rises steadily, and no one site accounts for it. A longer run may tell why.\n",
              out);
    else if (judged &&
             (double)(analysis->until_ms - analysis->from_ms) - paused_ms >= TREND_LEAST_CLEAN_MS)
        fprintf(out, "Some sites have risen, but too unevenly to tell why. %s would.\n",
                counted ? "More dumps or snapshots" : "A longer run");
    else
        fprintf(
            out,
            "A verdict needs a process that runs for %s, and for a quarter of the time shown.\n",
            say_duration(TREND_LEAST_CLEAN_MS).text);
}

static void write_doubts(FILE *out, const struct analysis *analysis, bool full_names)
{
    unsigned lines = 0;
    FOR_EACH(site, analysis->sites) {
        if (!site->in_doubt || lines++ >= MOST_LINES)
            continue;
        AUTO_FREE char *name = name_place(site_place(analysis, site), full_names);
        fprintf(out, "In doubt: %s (holds %s, and its floor moved by %s)\n", name,
                say_bytes(site->held).text, name_rate(analysis->profile, site->drift).text);
    }
}

void remarks_on_run(FILE *out, const struct analysis *analysis, bool full_names)
{
    write_stopped(out, analysis, full_names);
    write_large(out, analysis, full_names);
    if (analysis->conclusive) {
        write_limit(out, analysis, full_names);
        write_unjudged(out, analysis);
    } else if (analysis->suspects.count)
        write_suspects(out, analysis, full_names);
    else if (analysis->outcome == OUTCOME_TOO_EARLY && !any_blind(analysis) &&
             !analysis_lapse(analysis) && !haskell_uncounted(analysis))
        write_needs(out, analysis);
    write_doubts(out, analysis, full_names);
    if (analysis->profile->timebase.unit)
        fprintf(out, "This %s file has no wall clock, so its time is counted in %s.\n",
                analysis->profile->source, name_units(analysis->profile).text);
    if (analysis->hosts.count)
        remarks_on_hosts(out, analysis);
    else
        write_balances(out, analysis, full_names);
    write_gaps(out, analysis);
    const struct mark *first = analysis->profile->marks.items;
    FOR_EACH(mark, analysis->profile->marks) {
        AUTO_FREE char *text = name_mark(analysis->profile, mark);
        if (mark - first + MOST_LINES >= analysis->profile->marks.count)
            fprintf(out, "%s\n", text);
    }
}
