#include "views/source.h"

#include <sys/stat.h>

#include "views/names.h"

enum { MAX_SOURCE_BYTES = 16 << 20, MAX_COLUMNS = 160, TAB_COLUMNS = 4 };

static char *shown_line(const char *line)
{
    char shown[MAX_COLUMNS + 2 * TAB_COLUMNS] = "";
    /* The cut never falls within a UTF-8 sequence. */
    for (size_t length = 0;
         *line && *line != '\r' && length < MAX_COLUMNS + ((*line & 0xc0) == 0x80 ? 3U : 0);
         line++) {
        size_t width = *line == '\t' ? TAB_COLUMNS : 1;
        memset(shown + length, *line == '\t' ? ' ' : *line, width);
        length += width;
    }
    return safe_text(shown, false);
}

struct source source_read(const struct place *place, unsigned context, uint64_t run_unix_ms)
{
    struct stat status;
    const struct symbol *symbol = &place->symbol;
    struct source source = {.first = symbol->line > context ? symbol->line - context : 1};
    if (!symbol->file || !symbol->line || stat(symbol->file, &status) != 0 ||
        !S_ISREG(status.st_mode) || !status.st_size)
        return source;
    if ((uint64_t)status.st_mtime > run_unix_ms / 1000)
        return (struct source){.state = SOURCE_CHANGED};
    AUTO_FREE char *text = read_file(symbol->file, MAX_SOURCE_BYTES, NULL);
    char *rest = text;
    for (uint64_t number = 1; number <= (uint64_t)symbol->line + context && rest && *rest;
         number++) {
        const char *line = strsep(&rest, "\n");
        if (number >= source.first)
            PUSH(source.lines, shown_line(line));
    }
    source.state = source.lines.count ? SOURCE_FOUND : SOURCE_MISSING;
    return source;
}

void source_release(struct source *source)
{
    FOR_EACH(line, source->lines)
        free(*line);
    free(source->lines.items);
}

void source_write(FILE *out, const struct place *place, unsigned context, uint64_t run_unix_ms)
{
    if (!context)
        return;
    AUTO_SOURCE struct source source = source_read(place, context, run_unix_ms);
    if (source.state == SOURCE_CHANGED)
        fputs("     Its source file has changed since the run began.\n", out);
    for (uint32_t i = 0; i < source.lines.count; i++)
        fprintf(out, "     %c %5u  %s\n", source.first + i == place->symbol.line ? '>' : ' ',
                source.first + i, source.lines.items[i]);
}
