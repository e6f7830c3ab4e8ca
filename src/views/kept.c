#include "views/kept.h"

#include "views/names.h"

enum { MOST_HOLDERS = 3 };

/* A smaller share is a stale pointer as often as not. */
#define LEAST_SHARE 0.05

/* A lost block that nothing points to is its own head, and its site has been named already. */
static bool adds_to_site(const struct holder_path *path)
{
    return path->is_cycle || path->count > 1 || path->steps[0].kind != STEP_SITE;
}

struct kept_line kept_loss_line(const struct kept *kept, const struct place *site)
{
    struct kept_line line = {kept->lost, .is_lost = true};
    const struct holder *first = kept->losses.items;
    const char *lead = "";
    if (kept->losses.count && first->share >= kept->lost / 4 &&
        (adds_to_site(first->path) ||
         (site && site->symbol.function != first->path->steps[0].function))) {
        line.path = first->path;
        lead = first->path->is_cycle ? " They form cycles:" : " They hang from";
    }
    snprintf(line.words, sizeof line.words, "%s: no pointer to these blocks was found.%s",
             kept->certain ? "Lost" : "Probably lost", lead);
    return line;
}

struct kept_line kept_holder_line(const struct holder *holder)
{
    return (struct kept_line){holder->share, "Held by", holder->path};
}

static void add_line(kept_line_list *lines, struct kept_line line)
{
    char words[sizeof line.words];
    memcpy(words, line.words, sizeof words);
    if (line.share < 1 - LEAST_SHARE)
        snprintf(line.words, sizeof line.words, "%.0f%% %.80s", 100 * line.share, words);
    PUSH(*lines, line);
}

kept_line_list kept_lines(const struct kept *kept, const struct place *site)
{
    kept_line_list lines = {0};
    if (kept->lost >= LEAST_SHARE)
        add_line(&lines, kept_loss_line(kept, site));
    uint32_t shown = 0;
    for (; shown < kept->holders.count && shown < MOST_HOLDERS &&
           kept->holders.items[shown].share >= LEAST_SHARE;
         shown++)
        add_line(&lines, kept_holder_line(&kept->holders.items[shown]));
    if (!shown && kept->held > kept->lost && kept->held >= LEAST_SHARE)
        add_line(&lines, (struct kept_line){kept->held, "Held, by no one holder that has a name"});
    if (kept->taken_back && kept->held + kept->lost < 1 - LEAST_SHARE)
        add_line(&lines,
                 (struct kept_line){
                     1 - kept->held - kept->lost,
                     "Not lost, though no pointer was found: such a block has since been freed."});
    return lines;
}

void kept_write_line(FILE *out, struct kept_line line)
{
    AUTO_FREE char *path = line.path ? holder_path_text(line.path) : NULL;
    AUTO_FREE char *safe = path ? safe_text(path, false) : NULL;
    fprintf(out, "%s%s%s\n", line.words, safe ? " " : "", safe ?: "");
}

void kept_write(FILE *out, int indent, const struct kept *kept, const struct place *site)
{
    AUTO_FREE kept_line_list lines = kept_lines(kept, site);
    FOR_EACH(line, lines) {
        fprintf(out, "%*s", indent, "");
        kept_write_line(out, *line);
    }
}
