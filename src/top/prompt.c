#include "top/prompt.h"

#include <sys/stat.h>
#include <time.h>

#include "top/export.h"
#include "top/keys.h"
#include "top/top.h"

static void apply_filter(struct top *top, const char *text)
{
    snprintf(top->listing.filter, sizeof top->listing.filter, "%.*s", LISTING_MAX_FILTER - 1, text);
    top->topics.items[0].cursor.placed = false;
    listing_update(&top->listing, top->scene, &top->topics.items[0].cursor);
}

void prompt_for_filter(struct top *top)
{
    top->prompt = (struct prompt){"Filter", .room = LISTING_MAX_FILTER, .changed = apply_filter};
    memcpy(top->prompt.text, top->listing.filter, sizeof top->listing.filter);
}

static void prompt_for_file(struct top *top, const char *label, const char *extension,
                            void (*write)(struct top *top, const char *path))
{
    struct prompt *prompt = &top->prompt;
    *prompt =
        (struct prompt){label, .room = sizeof prompt->text, .suggested = true, .write = write};
    time_t now = time(NULL);
    size_t length = strftime(prompt->text, prompt->room, "heaptrend.%Y%m%d-%H%M%S",
                             localtime_r(&now, &(struct tm){0}));
    snprintf(prompt->text + length, prompt->room - length, "%s", extension);
}

static void save_snapshot(struct top *top, const char *path)
{
    if (top->feed.snapshot_path) {
        top_say(top, "Not saved: %s is yet to be written", top->feed.snapshot_path);
        return;
    }
    top->feed.snapshot_path = xstrdup(path);
    top_writing(top, path);
}

void prompt_for_snapshot(struct top *top)
{
    prompt_for_file(top, "Save a snapshot as", ".ht", save_snapshot);
}

void prompt_for_export(struct top *top)
{
    prompt_for_file(top, "Export as (.csv, .json, .txt, ...)", ".csv", export_start);
}

/* No shell has seen the name, and to the writers "-" would be the screen. */
static char *path_of(const char *text)
{
    if (starts_with(text, "~/") && getenv("HOME"))
        return xasprintf("%s%s", getenv("HOME"), text + 1);
    return xasprintf("%s%s", equals(text, "-") ? "./" : "", text);
}

static void submit(struct top *top)
{
    struct prompt *prompt = &top->prompt;
    AUTO_FREE char *path = path_of(prompt->text);
    bool writes = prompt->write && *path;
    if (writes && !prompt->warned && stat(path, &(struct stat){0}) == 0) {
        prompt->warned = true;
        return;
    }
    prompt->label = NULL;
    if (writes)
        prompt->write(top, path);
}

static void edit(struct prompt *prompt, int key)
{
    size_t length = strlen(prompt->text);
    if (key == KEY_BACKSPACE || key == KEY_DELETE || key == CONTROL('H')) {
        while (length && (prompt->text[--length] & 0xc0) == 0x80)
            continue;
    } else if (key == CONTROL('U') || key == KEY_ESCAPE) {
        length = 0;
    } else if (key >= ' ' && key <= UCHAR_MAX) {
        length = prompt->suggested ? 0 : length;
        if (length + 1 < prompt->room)
            prompt->text[length++] = (char)key;
    } else {
        return;
    }
    prompt->text[length] = '\0';
    prompt->suggested = prompt->warned = false;
}

void prompt_press(struct top *top, int key)
{
    struct prompt *prompt = &top->prompt;
    if (key == '\r' || key == '\n' || key == KEY_ENTER) {
        submit(top);
        return;
    }
    /* The list can be moved through while it is being filtered. */
    if (prompt->changed &&
        (key == KEY_UP || key == KEY_DOWN || key == KEY_PPAGE || key == KEY_NPAGE)) {
        keys_press(top, key);
        return;
    }
    edit(prompt, key);
    if (prompt->changed)
        prompt->changed(top, prompt->text);
    if (key == KEY_ESCAPE)
        prompt->label = NULL;
}
