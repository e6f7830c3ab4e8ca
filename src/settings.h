/* The options of every command: one table, from which parsing and help are both made. */
#pragma once

#include "base/base.h"

/* Which commands take an option. */
enum {
    FOR_RUN = 1 << 0,
    FOR_REPORT = 1 << 1,
    FOR_SNAPSHOT = 1 << 2,
    FOR_DIFF = 1 << 3,
    FOR_CHECK = 1 << 4,
    FOR_ATTACH = 1 << 5,
    FOR_TOP = 1 << 6,
    FOR_CONTROL = 1 << 7,
    FOR_WHY = 1 << 8,
};

typedef ARRAY(const char *) word_list;

/* Values are as they were typed; NULL if the option was not given. */
struct settings {
    const char *output, *format;
    const char *at, *from, *to, *last;
    const char *process, *thread, *module, *function;
    const char *sort, *limit, *context;
    const char *max_rate, *baseline;
    const char *duration, *listen, *textfile, *force_gc;
    word_list suppressions, debug_folders;
    bool detach, paused, no_scan, lost, total, full_names, stacks, explain, debuginfod, help;
    char **operands; /* ends with NULL */
    size_t operand_count;
};

/* argv[0] is the command's name. */
bool settings_parse(struct settings *settings, unsigned command, int argc, char **argv,
                    struct error *error) MUST_CHECK;
void settings_release(struct settings *settings);

void settings_write_help(FILE *out, unsigned command);
