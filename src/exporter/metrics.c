#include "exporter/metrics.h"

#include <math.h>
#include <time.h>

#include "views/names.h"

/* These bound the number of series. What lies beyond them is summed under OTHER. */
enum { MOST_SITES = 20, MOST_PROGRAMS = 10, LABEL_BYTES = 200 };
#define OTHER "(other)"

enum site_figure { SITE_RATE, SITE_LOW, SITE_HIGH, SITE_HELD, SITE_LOST, SITE_FIGURES };

struct confirmed_site {
    char *labels; /* as written; nothing in them depends on the host, the pid or an address */
    char *alarm;  /* its key */
    enum verdict verdict;
    double figures[SITE_FIGURES];
};

struct outlook {
    int32_t pid;
    double resident_rate; /* bytes a second */
    double seconds_left;  /* 0 if unknown */
    bool confirmed;       /* its program has a confirmed finding */
};

enum program_figure {
    PROGRAM_PROCESSES,
    PROGRAM_UNTRACKED,
    PROGRAM_HEAP,
    PROGRAM_MAPPED,
    PROGRAM_RESIDENT,
    PROGRAM_RESIDENT_RATE,
    PROGRAM_SECONDS_LEFT,
    PROGRAM_FIGURES,
};

struct program {
    const char *name;
    double figures[PROGRAM_FIGURES]; /* NAN where there is none */
};

typedef ARRAY(struct program) program_list;

struct family {
    const char *name, *help;
};

static const struct family site_families[SITE_FIGURES] = {
    {"growth_bytes_per_second", "Rate of a confirmed finding."},
    {"growth_low_bytes_per_second", "Lower end of the rate's 95% interval."},
    {"growth_high_bytes_per_second", "Upper end of the rate's 95% interval."},
    {"growth_held_bytes", "Memory that a confirmed finding holds."},
    {"growth_lost_bytes_per_second", "Rate of its blocks to which scans find no pointer."},
};

static const struct family program_families[PROGRAM_FIGURES] = {
    {"processes", "Processes that run the program."},
    {"untracked_processes", "Those of them whose heap is out of sight."},
    {"heap_bytes", "Estimated live heap."},
    {"mapped_bytes", "Resident part of tracked mappings and thread stacks."},
    {"resident_bytes", "Anonymous resident memory."},
    {"resident_growth_bytes_per_second", "Rate at which the floor of resident memory has moved."},
    {"time_to_limit_seconds", "Time until confirmed growth reaches the memory limit."},
};

static void write_label(FILE *out, const char *name, const char *text)
{
    AUTO_FREE char *safe = safe_text(text, false);
    text_shorten(safe, LABEL_BYTES);
    fprintf(out, "%s=\"", name);
    write_escaped(out, safe, (escapes){['"'] = "\\\"", ['\\'] = "\\\\"});
    fputc('"', out);
}

/* A process may rename itself after a client or a job, which its executable's name is safe from. */
static const char *program_of(const struct process *process)
{
    return base_name(*process->program ? process->program : process->name);
}

static char *labels_of(const struct analysis *analysis, const struct site *site)
{
    char *labels;
    size_t size;
    FILE *out = memory_open(&labels, &size);
    AUTO_FREE char *function = name_function(site_place(analysis, site), false);
    AUTO_FREE char *place = name_place(site_place(analysis, site), false);
    write_label(out, "program", program_of(site->process));
    fprintf(out, ",kind=\"%s\",", name_kind(site->kind));
    write_label(out, "function", function);
    fputc(',', out);
    write_label(out, "site", place);
    memory_close(out);
    return labels;
}

static void release_site(struct confirmed_site *site)
{
    free(site->labels);
    free(site->alarm);
}

/* Takes over the site. Two with the same labels would be one series twice, so they are summed. */
static void add_site(struct metrics *metrics, struct confirmed_site site)
{
    struct confirmed_site *same = NULL;
    FOR_EACH(other, metrics->sites)
        same = equals(other->labels, site.labels) ? other : same;
    if (!same && metrics->sites.count == MOST_SITES)
        PUSH(metrics->sites,
             (struct confirmed_site){xstrdup("program=\"" OTHER "\",kind=\"" OTHER
                                             "\",function=\"" OTHER "\",site=\"" OTHER "\""),
                                     xstrdup(""), site.verdict});
    if (!same && metrics->sites.count < MOST_SITES) {
        PUSH(metrics->sites, site);
        return;
    }
    same = same ?: &LAST(metrics->sites);
    same->verdict = site.verdict == VERDICT_LEAK ? VERDICT_LEAK : same->verdict;
    for (int i = 0; i < SITE_FIGURES; i++)
        same->figures[i] += site.figures[i];
    release_site(&site);
}

static bool goes_on(const struct site *site)
{
    FOR_EACH(share, site->shares)
        if (!share->track->process->end_ms)
            return !site->trend.growth.stopped_ms;
    return !site->shares.count && !site->process->end_ms;
}

/* An alarm outlasts an analysis or two that miss its finding, and then so should the series. */
static bool is_only_missed(const struct confirmed_site *site, const struct alarms *alarms,
                           const struct analysis *analysis)
{
    FOR_EACH(alarm, alarms->all)
        if (alarm->confirmed && equals(alarm->key, site->alarm))
            return alarm->seen_ms < (double)analysis->until_ms;
    return false;
}

static int by_pid(const void *one, const void *other)
{
    return ORDER(((const struct outlook *)one)->pid, ((const struct outlook *)other)->pid);
}

static void update_processes(struct metrics *metrics, const struct analysis *analysis)
{
    metrics->outlooks.count = 0;
    FOR_EACH(balance, analysis->balances)
        if (balance->judged && !balance->process->end_ms)
            PUSH(metrics->outlooks,
                 (struct outlook){balance->process->pid, balance->rates.total / 60,
                                  balance->minutes_left * 60, false});
    SORT(metrics->outlooks, by_pid);
}

/* NULL for a process that the latest analysis could not judge. */
static struct outlook *outlook_of(const struct metrics *metrics, const struct process *process)
{
    if (!metrics->outlooks.count)
        return NULL;
    return bsearch(&(struct outlook){.pid = process->pid}, metrics->outlooks.items,
                   metrics->outlooks.count, sizeof(struct outlook), by_pid);
}

static void confirm_processes(const struct metrics *metrics, const struct analysis *analysis,
                              const struct site *site)
{
    FOR_EACH(balance, analysis->balances) {
        struct outlook *outlook = outlook_of(metrics, balance->process);
        if (outlook && balance->process->program == site->process->program)
            outlook->confirmed = true;
    }
}

void metrics_update(struct metrics *metrics, const struct analysis *analysis,
                    const struct alarms *alarms)
{
    struct metrics before = *metrics;
    *metrics = (struct metrics){.outlooks = before.outlooks, .conclusive = analysis->conclusive};
    update_processes(metrics, analysis);
    FOR_EACH(site, analysis->findings) {
        if (!goes_on(site))
            continue;
        const struct alarm *alarm = alarms_confirmed(alarms, analysis, site);
        /* As it goes now, with the mean's relative error. */
        struct growth now = growth_scaled(site->trend.growth,
                                          site->trend.growth.end_rate / site->trend.growth.rate);
        metrics->unconfirmed += !alarm;
        if (!alarm)
            continue;
        add_site(metrics, (struct confirmed_site){labels_of(analysis, site),
                                                  xstrdup(alarm->key),
                                                  site->trend.verdict,
                                                  {now.rate / 60, now.low / 60, now.high / 60,
                                                   site->held, site_lost_rate(site) / 60}});
        confirm_processes(metrics, analysis, site);
    }
    FOR_EACH(site, before.sites) {
        if (is_only_missed(site, alarms, analysis))
            add_site(metrics, *site);
        else
            release_site(site);
    }
    free(before.sites.items);
}

static void add_program(struct program *sum, const double *figures)
{
    for (int i = 0; i < PROGRAM_FIGURES; i++)
        if (!isnan(figures[i]))
            sum->figures[i] = isnan(sum->figures[i])      ? figures[i]
                              : i == PROGRAM_SECONDS_LEFT ? fmin(sum->figures[i], figures[i])
                                                          : sum->figures[i] + figures[i];
}

static struct program program_with(const struct metrics *metrics, const struct process *process)
{
    const struct reading *meters = LAST(process->gauges).meters;
    const struct outlook *outlook = outlook_of(metrics, process);
    return (struct program){
        program_of(process),
        {1, process->blind != BLIND_NOT, meters[METER_HEAP].last, meters[METER_MAPPED].last,
         meters[METER_RESIDENT].last, outlook ? outlook->resident_rate : NAN,
         outlook && outlook->confirmed && outlook->seconds_left > 0 ? outlook->seconds_left : NAN}};
}

static int largest_first(const void *one, const void *other)
{
    const struct program *a = one, *b = other;
    return ORDER(b->figures[PROGRAM_RESIDENT], a->figures[PROGRAM_RESIDENT])
               ?: strcmp(a->name, b->name);
}

/* Programs that come and go would each leave a series behind, so one must first have lasted. */
static bool has_lasted(const struct profile *profile, const struct process *process)
{
    uint64_t now = LAST(profile->ticks);
    return (double)(now - process->start_ms) >= fmin((double)now / 2, MINUTE_MS);
}

static program_list sum_programs(const struct metrics *metrics, const struct profile *profile)
{
    AUTO_INTERN struct intern numbers = {0};
    program_list programs = {0};
    struct program other = {OTHER, {NAN, NAN, NAN, NAN, NAN, NAN, NAN}};
    for (int pass = 0; pass < 2; pass++) {
        FOR_EACH(each, profile->processes) {
            if ((*each)->end_ms || !(*each)->gauges.count || has_lasted(profile, *each) == pass)
                continue;
            struct program program = program_with(metrics, *each);
            uint32_t number =
                intern_number(&numbers, program.name, strnlen(program.name, LABEL_BYTES / 4));
            if (number == programs.count && !pass)
                PUSH(programs, program);
            else
                add_program(number < programs.count ? &programs.items[number] : &other,
                            program.figures);
        }
    }
    SORT(programs, largest_first);
    for (; programs.count > MOST_PROGRAMS; programs.count--)
        add_program(&other, LAST(programs).figures);
    if (!isnan(other.figures[PROGRAM_PROCESSES]))
        PUSH(programs, other);
    return programs;
}

/* As in a report, but from confirmed findings alone. */
static enum outcome outcome_of(const struct metrics *metrics)
{
    FOR_EACH(site, metrics->sites)
        if (site->verdict == VERDICT_LEAK)
            return OUTCOME_LEAK;
    return metrics->sites.count                           ? OUTCOME_GROWING
           : metrics->conclusive && !metrics->unconfirmed ? OUTCOME_STEADY
                                                          : OUTCOME_TOO_EARLY;
}

struct page {
    FILE *out;
    const char *textfile;
    const char *family;
};

static void start_family(struct page *page, struct family family)
{
    page->family = family.name;
    fprintf(page->out, METRICS_START "%s %s\n# TYPE heaptrend_%s gauge\n", family.name, family.help,
            family.name);
}

/* `labels` are written already; the pair of `name` and `text` is not. Either may be NULL. */
static void write_series(const struct page *page, const char *labels, const char *name,
                         const char *text, double value)
{
    if (!isfinite(value))
        return;
    fprintf(page->out, "heaptrend_%s", page->family);
    char opening = labels ? ',' : '{';
    if (labels)
        fprintf(page->out, "{%s", labels);
    const char *pairs[][2] = {{name, text}, {"textfile", page->textfile}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (!pairs[i][1])
            continue;
        fputc(opening, page->out);
        write_label(page->out, pairs[i][0], pairs[i][1]);
        opening = ',';
    }
    fprintf(page->out, "%s %.15g\n", opening == ',' ? "}" : "", round(value * 100) / 100);
}

static void write_single(struct page *page, const char *name, const char *help, double value)
{
    start_family(page, (struct family){name, help});
    write_series(page, NULL, NULL, NULL, value);
}

static void write_run(struct page *page, const struct metrics *metrics,
                      const struct profile *profile)
{
    start_family(page, (struct family){"build_info", "The version of heaptrend."});
    write_series(page, NULL, "version", HEAPTREND_VERSION, 1);
    write_single(page, "running", "0 once the run has ended.", !profile->finished);
    write_single(page, "start_time_seconds", "When the run began.",
                 (double)profile->start_unix_ms / 1000);
    write_single(page, "update_time_seconds", "When the heap was last read.", (double)time(NULL));
    start_family(page,
                 (struct family){"verdict", "1 for the run's verdict, and 0 for the others."});
    for (enum outcome outcome = 0; outcome <= OUTCOME_TOO_EARLY; outcome++)
        write_series(page, NULL, "verdict", name_outcome(outcome), outcome == outcome_of(metrics));
    write_single(page, "unconfirmed_findings", "Findings that have not yet held for long enough.",
                 metrics->unconfirmed);
}

void metrics_write(FILE *out, const struct metrics *metrics, const struct profile *profile,
                   const char *textfile)
{
    struct page page = {out, textfile};
    write_run(&page, metrics, profile);
    for (int i = 0; i < SITE_FIGURES && metrics->sites.count; i++) {
        start_family(&page, site_families[i]);
        FOR_EACH(site, metrics->sites)
            write_series(&page, site->labels, "verdict", name_verdict(site->verdict),
                         site->figures[i]);
    }
    AUTO_FREE program_list programs = sum_programs(metrics, profile);
    for (int i = 0; i < PROGRAM_FIGURES && programs.count; i++) {
        start_family(&page, program_families[i]);
        FOR_EACH(program, programs)
            write_series(&page, NULL, "program", program->name, program->figures[i]);
    }
}

void metrics_release(struct metrics *metrics)
{
    FOR_EACH(site, metrics->sites)
        release_site(site);
    free(metrics->sites.items);
    free(metrics->outlooks.items);
}
