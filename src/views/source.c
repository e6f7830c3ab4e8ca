#include "views/source.h"

#include <sys/stat.h>

#include "views/names.h"

enum { MAX_SOURCE_BYTES = 16 << 20, MAX_COLUMNS = 160 };

void source_write(FILE *out, const struct place *place, unsigned context, uint64_t run_unix_ms)
{
    struct stat status;
    const struct symbol *symbol = &place->symbol;
    if (!context || !symbol->file || stat(symbol->file, &status) != 0 || !S_ISREG(status.st_mode) ||
        !status.st_size)
        return;
    /* The line may be another one by now, and a wrong line is worse than none. */
    if ((uint64_t)status.st_mtime > run_unix_ms / 1000) {
        fputs("     Its source file has changed since the run began.\n", out);
        return;
    }
    AUTO_FREE char *text = read_file(symbol->file, MAX_SOURCE_BYTES, NULL);
    char *rest = text, *line;
    for (uint64_t number = 1; number <= (uint64_t)symbol->line + context && rest && *rest;
         number++) {
        line = strsep(&rest, "\n");
        if (number + context < symbol->line)
            continue;
        AUTO_FREE char *shown = xcalloc(MAX_COLUMNS + 8, 1);
        for (size_t length = 0; *line && *line != '\r' && length < MAX_COLUMNS; line++)
            length += *line == '\t' ? (size_t)snprintf(shown + length, 5, "    ")
                                    : (shown[length] = *line, 1);
        AUTO_FREE char *safe = safe_text(shown, false);
        fprintf(out, "     %c %5u  %s\n", number == symbol->line ? '>' : ' ', (unsigned)number,
                safe);
    }
}
