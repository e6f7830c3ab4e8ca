#include "exporter/exporter.h"

#include "exporter/http.h"
#include "exporter/metrics.h"
#include "exporter/textfile.h"
#include "views/notices.h"

/* A young run ticks ten times a second, which is far more often than anybody scrapes. */
enum { LEAST_PERIOD_MS = 1000 };

struct exporter {
    struct metrics metrics;
    uint64_t due_ms;
    int socket; /* until the server takes it; or -1 */
    struct http *http;
    const char *textfile;
    bool failing;
};

bool exporter_open(struct exporter **exporter, const struct settings *settings, struct error *error)
{
    *exporter = NULL;
    if (!settings->listen && !settings->textfile)
        return true;
    if (settings->textfile && settings->output && equals(settings->textfile, settings->output))
        return fail(error, "the recording and the metrics cannot both go to %s", settings->output);
    if (settings->textfile && !textfile_check(settings->textfile, error))
        return false;
    if (settings->listen && !http_check(settings->listen, error))
        return false;
    /* A port that is taken must not keep a service from starting. */
    struct error trouble;
    int socket = settings->listen ? http_bind(settings->listen, &trouble) : -1;
    if (settings->listen && socket < 0)
        notice("%s; the program runs, and is watched, without it", trouble.message);
    *exporter = xcalloc(1, sizeof **exporter);
    **exporter = (struct exporter){.socket = socket, .textfile = settings->textfile};
    return true;
}

static char *render(const struct exporter *exporter, const struct profile *profile,
                    const char *textfile)
{
    char *text;
    size_t size;
    FILE *out = memory_open(&text, &size);
    metrics_write(out, &exporter->metrics, profile, textfile);
    memory_close(out);
    return text;
}

static void publish(struct exporter *exporter, const struct profile *profile)
{
    if (exporter->http) {
        AUTO_FREE char *text = render(exporter, profile, NULL);
        http_publish(exporter->http, text);
    }
    if (exporter->textfile) {
        /* node_exporter joins all the files of a folder, in which no series may come twice. */
        AUTO_FREE char *text = render(exporter, profile, base_name(exporter->textfile));
        struct error error;
        bool written = textfile_write(exporter->textfile, text, &error);
        if (!written && !exporter->failing)
            notice("%s; the program runs on, and the metrics catch up when they can",
                   error.message);
        exporter->failing = !written;
    }
}

static void on_start(void *context, const struct profile *profile, const char *channel)
{
    struct exporter *exporter = context;
    if (!exporter)
        return;
    if (exporter->socket >= 0) {
        struct error error;
        AUTO_FREE char *url = http_url(exporter->socket);
        AUTO_FREE char *text = render(exporter, profile, NULL);
        exporter->http = http_start(take_descriptor(&exporter->socket), channel, text, &error);
        if (exporter->http)
            notice("serving %s/metrics", url);
        else
            notice("%s; the program runs, and is watched, without it", error.message);
    }
    publish(exporter, profile);
}

static void on_judged(void *context, const struct analysis *analysis, const struct alarms *alarms)
{
    struct exporter *exporter = context;
    if (!exporter)
        return;
    uint32_t known = exporter->metrics.sites.count;
    metrics_update(&exporter->metrics, analysis, alarms);
    if (exporter->metrics.sites.count != known)
        exporter->due_ms = 0;
}

static void on_tick(void *context, const struct profile *profile)
{
    struct exporter *exporter = context;
    if (!exporter || (LAST(profile->ticks) < exporter->due_ms && !profile->finished))
        return;
    exporter->due_ms = LAST(profile->ticks) + LEAST_PERIOD_MS;
    publish(exporter, profile);
}

struct observer exporter_observer(struct exporter *exporter)
{
    return (struct observer){on_start, on_judged, on_tick, exporter};
}

void exporter_close(struct exporter *exporter)
{
    if (!exporter)
        return;
    close_at(&exporter->socket);
    http_stop(exporter->http);
    metrics_release(&exporter->metrics);
    free(exporter);
}
