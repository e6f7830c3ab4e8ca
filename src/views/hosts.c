/* The remarks on a fleet's hosts. */
#include "views/names.h"
#include "views/remarks.h"

enum { HOSTS_SHOWN = 10 };

void remarks_on_spread(FILE *out, const struct analysis *analysis, const struct site *site)
{
    const struct host_share *fastest = site->hosts.items;
    AUTO_FREE char *name = safe_text(analysis->hosts.items[fastest->host].name, false);
    fprintf(out, "It %s on %u of %u hosts", site->trend.verdict == VERDICT_LEAK ? "leaks" : "grows",
            site->hosts.count, analysis->hosts.count);
    if (site->hosts.count == 1)
        fprintf(out, ": %s", name);
    else if (equals(say_rate(LAST(site->hosts).rate).text, say_rate(fastest->rate).text))
        fprintf(out, ", at %s each", say_rate(fastest->rate).text);
    else
        fprintf(out, ", at %s to %s each, fastest in %s", say_rate(LAST(site->hosts).rate).text,
                say_rate(fastest->rate).text, name);
}

static int most_pressing_first(const void *one, const void *other)
{
    const struct host *a = one, *b = other;
    return ORDER(b->rate, a->rate) ?: ORDER(a->outcome, b->outcome) ?: strcmp(a->name, b->name);
}

void remarks_on_hosts(FILE *out, const struct analysis *analysis)
{
    AUTO_FREE ARRAY(struct host) unclear = {0};
    FOR_EACH(host, analysis->hosts)
        if (host->outcome != OUTCOME_STEADY)
            PUSH(unclear, *host);
    SORT(unclear, most_pressing_first);
    if (unclear.count == analysis->hosts.count)
        fputs("No host is steady:\n", out);
    else
        fprintf(out, "%u of %u hosts are steady%s\n", analysis->hosts.count - unclear.count,
                analysis->hosts.count, unclear.count ? ". The others:" : ".");
    for (uint32_t i = 0; i < unclear.count && i < HOSTS_SHOWN; i++) {
        const struct host *host = &unclear.items[i];
        AUTO_FREE char *name = safe_text(host->name, false);
        fprintf(out, "  %s (%s in %s", name,
                host->rate > 0                     ? say_rate(host->rate).text
                : host->outcome == OUTCOME_GROWING ? "RSS grows"
                                                   : "no verdict",
                say_duration((double)host->length_ms).text);
        if (host->minutes_left > 0)
            fprintf(out, ", %s from its memory limit",
                    say_duration(host->minutes_left * MINUTE_MS).text);
        fputs(")\n", out);
    }
    if (unclear.count > HOSTS_SHOWN)
        fprintf(out, "  and %u more\n", unclear.count - HOSTS_SHOWN);
}
