#include "commands/outlet.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands/commands.h"
#include "recording/read.h"

static bool choose_view(struct outlet *outlet, const struct settings *settings, struct error *error)
{
    char names[128] = "", *end = names;
    outlet->view = settings->format ? NULL : views;
    for (const struct view *view = views; view->name; view++) {
        if (settings->format ? !strcasecmp(settings->format, view->name)
                             : settings->output && ends_with(settings->output, view->extension))
            outlet->view = view;
        end = stpcpy(stpcpy(end, view == views ? "" : ", "), view->name);
    }
    return outlet->view ||
           fail(error, "there is no format \"%s\"; choose from %s", settings->format, names);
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
    if (!choose_view(outlet, settings, error))
        return false;
    struct view_options *options = &outlet->options;
    *options = (struct view_options){.lists_sites = settings->sort || settings->total,
                                     .inclusive = settings->total,
                                     .full_names = settings->full_names,
                                     .all_stacks = settings->stacks,
                                     .limit = outlet->view->rows,
                                     .context = 2};
    return choose_ranking(&options->ranking, settings->sort, error) &&
           parse_count(settings->limit, "--limit", &options->limit, error) &&
           parse_count(settings->context, "--context", &options->context, error);
}

static bool is_recording(const char *path)
{
    struct stat status;
    char magic[16];
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    return read(file, magic, sizeof magic) == sizeof magic &&
           recording_has_magic(magic, sizeof magic);
}

bool outlet_write(struct outlet *outlet, const struct analysis *analysis, struct error *error)
{
    if (!outlet->file && outlet->path && is_recording(outlet->path))
        return fail(error, "%s is a recording, and a report would destroy it", outlet->path);
    outlet->file = outlet->file ?: outlet->path ? fopen(outlet->path, "we") : stdout;
    if (!outlet->file)
        return fail(error, "cannot write %s: %s", outlet->path, strerror(errno));
    outlet->view->write(outlet->file, analysis, &outlet->options);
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
