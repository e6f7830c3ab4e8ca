#include "views/remarks.h"

#include "base/units.h"
#include "views/advice.h"
#include "views/kept.h"
#include "views/languages.h"
#include "views/names.h"

bool remarks_any_blind(const struct analysis *analysis)
{
    FOR_EACH(balance, analysis->balances)
        if (balance->process->blind)
            return true;
    return false;
}

bool remarks_any_unseen(const struct analysis *analysis)
{
    FOR_EACH(site, analysis->sites)
        if (site_in_doubt(site) && site->reason->offset)
            return true;
    return remarks_any_blind(analysis) || analysis_lapse(analysis);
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
    /* Each sort of finding is named once, the fastest first. The ledger's parts are three of them.
     */
    enum { LEAKS, SITES, RUNAWAYS = PART_COUNT, SORTS };
    static const char *const parts[] = {[PART_FREE] = "fragmentation",
                                        [PART_COPIED] = "copy-on-write growth",
                                        [PART_UNEXPLAINED] = "untracked growth",
                                        [RUNAWAYS] = "runaway growth"};
    unsigned counts[SORTS] = {0}, order[SORTS], sorts = 0;
    FOR_EACH(site, analysis->findings) {
        unsigned sort = equals(site->reason->name, "runaway") ? RUNAWAYS
                        : !site->shares.count                 ? part_of_kind(site->kind)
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
        fputs(analysis->outcome == OUTCOME_STEADY                         ? "no leak"
              : remarks_any_unseen(analysis) || analysis->profile->source ? "no verdict"
                                                                          : "too early to say",
              out);
}

char *remarks_subject(const struct analysis *analysis)
{
    const struct process *process = remarks_main_process(analysis);
    if (!process)
        return NULL;
    AUTO_INTERN struct intern programs = {0};
    FOR_EACH(site, analysis->findings)
        intern_number(&programs, site->process->name, strlen(site->process->name));
    AUTO_FREE char *name = safe_text(process->name, false);
    if (programs.count > 1)
        return xasprintf("%s and %u other program%s", name, programs.count - 1,
                         programs.count == 2 ? "" : "s");
    return xasprintf(process->pid ? "%s (pid %d)" : "%s", name, process->pid);
}

void remarks_headline(FILE *out, const struct analysis *analysis)
{
    const struct profile *profile = analysis->profile;
    const struct process *process = remarks_main_process(analysis);
    remarks_verdict(out, analysis);
    AUTO_FREE char *subject = remarks_subject(analysis);
    if (subject)
        fprintf(out, " in %s", subject);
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
    if (analysis->peak_bytes > 0 || !remarks_any_blind(analysis))
        fprintf(out, ", heap %s%s now, %s at peak",
                process && process->attached ? "since the attach " : "",
                say_bytes(analysis->live_bytes).text, say_bytes(analysis->peak_bytes).text);
    if (analysis->bytes.total > 0 && !profile->source)
        fprintf(out, ", RSS %s", say_bytes(analysis->bytes.total).text);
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
    bool leaks = site->trend.verdict == VERDICT_LEAK;
    struct phrase began = {"the start"};
    if (growth->began_ms > (double)site->process->start_ms)
        began = name_time(analysis->profile, growth->began_ms);
    if (growth->stopped_ms || site->process->end_ms)
        fprintf(out, "It %s from %s until %s", leaks ? "leaked" : "grew", began.text,
                growth->stopped_ms ? name_time(analysis->profile, growth->stopped_ms).text
                                   : "the program ended");
    else
        fprintf(out, "It has been %s since %s", leaks ? "leaking" : "growing", began.text);
    AUTO_FREE char *name = safe_text(site->process->name, false);
    if (site->process_count > 1)
        fprintf(out, ", in %u %s processes", site->process_count, name);
    else if (site->process != analysis->findings.items[0].process)
        fprintf(out, site->process->pid ? ", in %s (pid %d)" : ", in %s", name, site->process->pid);
}

void remarks_on_finding(FILE *out, const struct analysis *analysis, const struct site *site)
{
    AUTO_KEPT struct kept kept = site_kept(analysis, site);
    kept_write(out, 5, &kept, NULL);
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
    languages_write_missing(out, analysis, site);
    advice_write(out, analysis, site, &kept);
}
