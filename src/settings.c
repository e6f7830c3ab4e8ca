#include "settings.h"

#include <getopt.h>

#define FOR_RECORDERS (FOR_RUN | FOR_ATTACH)
#define FOR_READERS (FOR_REPORT | FOR_DIFF | FOR_CHECK)
#define FOR_STUDIES (FOR_READERS | FOR_TOP)
#define FOR_VIEWERS (FOR_REPORT | FOR_DIFF)

enum type { FLAG, WORD, WORDS };

#define FIELD(name)                                                                                \
    _Generic((struct settings){0}.name, bool                                                       \
             : FLAG, word_list                                                                     \
             : WORDS, default                                                                      \
             : WORD),                                                                              \
        offsetof(struct settings, name)

static const struct spec {
    const char *name;
    char letter;
    const char *value;
    unsigned commands;
    enum type type;
    size_t offset;
    const char *help;
} specs[] = {
    {"output", 'o', "FILE", FOR_RECORDERS, FIELD(output),
     "the recording (heaptrend.PROGRAM.PID.ht)"},
    {"detach", 0, NULL, FOR_RUN, FIELD(detach),
     "let COMMAND keep this pid, and record from beside it"},
    {"duration", 0, "DURATION", FOR_ATTACH, FIELD(duration),
     "stop after this long, and not at Ctrl-C"},
    {"paused", 0, NULL, FOR_RUN, FIELD(paused), "collect nothing until heaptrend resume"},
    {"no-scan", 0, NULL, FOR_RECORDERS, FIELD(no_scan),
     "never pause it to find what holds its blocks"},
    {"listen", 0, "[HOST:]PORT", FOR_RECORDERS, FIELD(listen),
     "serve /metrics and /debug/pprof/heap (on loopback)"},
    {"textfile", 0, "FILE", FOR_RECORDERS, FIELD(textfile),
     "keep the metrics in FILE, for node_exporter"},
    {"force-gc", 0, "DURATION", FOR_RUN | FOR_ATTACH, FIELD(force_gc),
     "make a Haskell program collect its heap this often"},
    {"output", 'o', "SNAP", FOR_SNAPSHOT, FIELD(output), "where to write the snapshot"},
    {"at", 0, "TIME", FOR_SNAPSHOT, FIELD(at), "as things stood at TIME, and not now"},
    {"max-rate", 0, "RATE", FOR_CHECK, FIELD(max_rate),
     "allow growth up to RATE in all, like 5MB/min"},
    {"lost", 0, NULL, FOR_CHECK, FIELD(lost), "count only blocks to which no pointer is left"},
    {"baseline", 0, "FILE", FOR_CHECK, FIELD(baseline),
     "count only growth beyond this recording's"},
    {"output", 'o', "OUT", FOR_VIEWERS, FIELD(output), "write to OUT, and not to standard output"},
    {"format", 'f', "F", FOR_READERS, FIELD(format),
     "table, json, html, csv, pprof...; or by OUT's name"},
    {"from", 0, "TIME", FOR_REPORT | FOR_CHECK, FIELD(from), "start the window at TIME"},
    {"to", 0, "TIME", FOR_REPORT | FOR_CHECK, FIELD(to), "end the window at TIME"},
    {"last", 0, "DURATION", FOR_REPORT | FOR_CHECK, FIELD(last), "make the window this long"},
    {"process", 0, "PID|NAME", FOR_STUDIES, FIELD(process), "only this process"},
    {"thread", 0, "TID|NAME", FOR_STUDIES, FIELD(thread), "only blocks that this thread allocated"},
    {"module", 0, "TEXT", FOR_STUDIES, FIELD(module), "only stacks with TEXT in a module's path"},
    {"function", 0, "TEXT", FOR_STUDIES, FIELD(function),
     "only stacks with TEXT in a function's name"},
    {"suppressions", 0, "FILE", FOR_STUDIES, FIELD(suppressions),
     "leave out what FILE's leak:PATTERN lines match"},
    {"sort", 0, "KEY", FOR_VIEWERS, FIELD(sort),
     "list all sites by growth, live, peak or allocated"},
    {"total", 0, NULL, FOR_VIEWERS, FIELD(total), "list functions, each with all that it calls"},
    {"limit", 0, "N", FOR_VIEWERS, FIELD(limit), "rows to show (20, or 1000 in JSON; 0 for all)"},
    {"stacks", 0, NULL, FOR_READERS, FIELD(stacks), "show every stack of each finding, whole"},
    {"explain", 0, NULL, FOR_VIEWERS, FIELD(explain),
     "show each site's evidence, and why it was decided"},
    {"full-names", 0, NULL, FOR_STUDIES, FIELD(full_names), "show templates and paths whole"},
    {"context", 0, "N", FOR_VIEWERS, FIELD(context),
     "source lines around a finding (2; 0 for none)"},
    {"debug-dir", 0, "FOLDER", FOR_STUDIES, FIELD(debug_folders),
     "name frames from the debug files in FOLDER"},
    {"debuginfod", 0, NULL, FOR_STUDIES, FIELD(debuginfod),
     "name frames from the servers in DEBUGINFOD_URLS"},
    {"help", 'h', NULL, ~0U, FIELD(help), "show this help"},
};

/* getopt's values for options without a letter. */
enum { FIRST_CODE = 256 };

static bool store(struct settings *settings, const struct spec *spec, const char *value,
                  struct error *error)
{
    void *field = (char *)settings + spec->offset;
    if (spec->type == FLAG)
        *(bool *)field = true;
    else if (!*value)
        return fail(error, "--%s needs a %s, and not an empty one", spec->name, spec->value);
    else if (spec->type == WORDS)
        PUSH(*(word_list *)field, value);
    else if (*(const char **)field)
        return fail(error, "--%s is given twice", spec->name);
    else
        *(const char **)field = value;
    return true;
}

bool settings_parse(struct settings *settings, unsigned command, int argc, char **argv,
                    struct error *error)
{
    struct option options[COUNT_OF(specs) + 1] = {0}, *option = options;
    /* What follows the program's name in `run` is the program's. */
    char letters[2 * COUNT_OF(specs) + 3] = "",
                                       *letter = stpcpy(letters, command == FOR_RUN ? "+:" : ":");
    const struct spec *by_code[FIRST_CODE + COUNT_OF(specs)] = {0};
    for (const struct spec *spec = specs; spec < specs + COUNT_OF(specs); spec++) {
        if (!(spec->commands & command))
            continue;
        int code = spec->letter ?: FIRST_CODE + (int)(spec - specs);
        by_code[code] = spec;
        *option++ =
            (struct option){spec->name, spec->value ? required_argument : no_argument, NULL, code};
        if (spec->letter)
            letter += snprintf(letter, 3, "%c%s", spec->letter, spec->value ? ":" : "");
    }

    *settings = (struct settings){0};
    for (int code; (code = getopt_long(argc, argv, letters, options, NULL)) != -1;) {
        if (code == ':')
            return fail(error, "%s needs a value", argv[optind - 1]);
        if (code == '?' && optopt > 0 && by_code[optopt])
            return fail(error, "--%s takes no value", by_code[optopt]->name);
        if (code == '?') {
            char short_form[] = {'-', (char)optopt, '\0'};
            return fail(error, "%s has no option %s; see heaptrend %s --help", argv[0],
                        optopt ? short_form : argv[optind - 1], argv[0]);
        }
        if (!store(settings, by_code[code], optarg, error))
            return false;
    }
    settings->operands = argv + optind;
    settings->operand_count = (size_t)(argc - optind);
    return true;
}

void settings_release(struct settings *settings)
{
    free(settings->suppressions.items);
    free(settings->debug_folders.items);
}

void settings_write_help(FILE *out, unsigned command)
{
    for (const struct spec *spec = specs; spec < specs + COUNT_OF(specs); spec++) {
        if (!(spec->commands & command))
            continue;
        AUTO_FREE char *short_form = spec->letter ? xasprintf("-%c,", spec->letter) : xstrdup("");
        AUTO_FREE char *long_form = xasprintf("--%s %s", spec->name, spec->value ?: "");
        fprintf(out, "  %-3s %-20s %s\n", short_form, long_form, spec->help);
    }
}
