#include "files/outlet.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files/study.h"
#include "formats/import.h"
#include "recording/read.h"
#include "status.h"
#include "views/ticker.h"

static bool choose_view(struct outlet *outlet, const struct settings *settings, struct error *error)
{
    if (!settings->format) {
        outlet->view = (outlet->path ? view_for_path(outlet->path) : NULL) ?: views;
        return true;
    }
    char names[256] = "", *end = names;
    for (outlet->view = views; outlet->view->name; outlet->view++) {
        if (!strcasecmp(settings->format, outlet->view->name))
            return true;
        end = stpcpy(stpcpy(end, outlet->view == views ? "" : ", "), outlet->view->name);
    }
    /* People type the extension too: md, txt. */
    AUTO_FREE char *as_name = xasprintf(".%s", settings->format);
    return (outlet->view = view_for_path(as_name)) ||
           fail(error, "there is no format \"%s\"; choose from %s", settings->format, names);
}

/* A report can be made again, and a profile cannot. */
static bool check_path(const char *path, const struct settings *settings, struct error *error)
{
    struct stat output;
    if (!path || stat(path, &output) != 0 || !S_ISREG(output.st_mode))
        return true;
    if (recording_is_at(path))
        return fail(error, "%s is a recording, and a report would destroy it", path);
    if (study_is_input(settings, path))
        return fail(error, "%s is an input, and the report would destroy it", path);
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    const char *format = file < 0 ? NULL : import_foreign_format(file);
    return !format ||
           fail(error, "%s is a %s profile, and writing there would destroy it", path, format);
}

static bool choose_ranking(enum ranking *ranking, const char *name, struct error *error)
{
    for (*ranking = 0; *ranking < RANK_COUNT; (*ranking)++)
        if (!name || !strcasecmp(name, ranking_names[*ranking]))
            return true;
    return fail(error, "cannot sort by \"%s\"; choose from growth, live, peak, allocated", name);
}

static bool parse_count(const char *text, const char *option, unsigned *count, struct error *error)
{
    if (text && (strspn(text, "0123456789") != strlen(text) || strlen(text) > 9))
        return fail(error, "%s needs a whole number, not \"%s\"", option, text);
    *count = text ? (unsigned)strtoul(text, NULL, 10) : *count;
    return true;
}

bool outlet_init(struct outlet *outlet, const struct settings *settings, struct error *error)
{
    *outlet = (struct outlet){
        .path = settings->output && !equals(settings->output, "-") ? settings->output : NULL};
    if (!choose_view(outlet, settings, error) || !check_path(outlet->path, settings, error))
        return false;
    struct view_options *options = &outlet->options;
    *options =
        (struct view_options){.has_ranking = settings->sort,
                              .lists_sites = settings->sort || settings->total || settings->explain,
                              .explains = settings->explain,
                              .inclusive = settings->total,
                              .full_names = settings->full_names,
                              .all_stacks = settings->stacks,
                              .limit = outlet->view->rows,
                              .context = 2};
    return choose_ranking(&options->ranking, settings->sort, error) &&
           parse_count(settings->limit, "--limit", &options->limit, error) &&
           parse_count(settings->context, "--context", &options->context, error);
}

bool outlet_write(struct outlet *outlet, const struct analysis *analysis, struct error *error)
{
    const struct view *view = outlet->view;
    if (outlet->file && !(view->traits & VIEW_REPEATS))
        return fail(error, "one %s file cannot hold several reports; give one input at a time",
                    view->name);
    if (outlet->options.baseline && (view->traits & VIEW_ONE_RUN))
        return fail(error, "%s has no way to compare two runs; choose another format", view->name);
    outlet->file = outlet->file ?: outlet->path ? fopen(outlet->path, "we") : stdout;
    if (!outlet->file)
        return fail(error, "cannot write %s: %s", outlet->path, strerror(errno));
    if ((view->traits & VIEW_BINARY) && isatty(fileno(outlet->file)))
        return fail(error, "%s is binary, and not for a terminal; use -o FILE or a pipe",
                    view->name);
    ticker_about("%s", outlet->path ?: view->name);
    progress_step("writing", 0);
    FILE *out = ticker_guard(outlet->file);
    view->write(out, analysis, &outlet->options);
    if (out != outlet->file)
        fclose(out);
    return true;
}

int outlet_close(struct outlet *outlet, int status, struct error *error)
{
    if (!outlet->file || outlet->file == stdout)
        return status;
    bool failed = ferror(outlet->file);
    if (fclose(outlet->file) != 0 || failed)
        return refuse(error, "cannot write %s: %s", outlet->path, strerror(errno));
    return status;
}
