#include "views/kept.h"

#include "views/names.h"

enum { MOST_HOLDERS = 3 };

/* A smaller share is a stale pointer as often as not. */
#define LEAST_SHARE 0.05

static void write_path(FILE *out, const char *lead, const struct holder *holder)
{
    AUTO_FREE char *text = holder_path_text(holder->path);
    AUTO_FREE char *safe = safe_text(text, false);
    fprintf(out, "%s%s", lead, safe);
}

/* A lost block that nothing points to is its own head, and its site has been named already. */
static bool adds_to_site(const struct holder_path *path)
{
    return path->is_cycle || path->count > 1 || path->steps[0].kind != STEP_SITE;
}

void kept_write_loss(FILE *out, const struct kept *kept, const struct place *site)
{
    fprintf(out, "%s: no pointer to these blocks was found.",
            kept->certain ? "Lost" : "Probably lost");
    const struct holder *first = kept->losses.items;
    if (kept->losses.count && first->share >= kept->lost / 4 &&
        (adds_to_site(first->path) ||
         (site && site->symbol.function != first->path->steps[0].function)))
        write_path(out, first->path->is_cycle ? " They form cycles: " : " They hang from ", first);
    fputc('\n', out);
}

static void start_line(FILE *out, int indent, double share)
{
    fprintf(out, "%*s", indent, "");
    if (share < 1 - LEAST_SHARE)
        fprintf(out, "%.0f%% ", 100 * share);
}

void kept_write_holder(FILE *out, const struct holder *holder)
{
    write_path(out, "Held by ", holder);
    fputc('\n', out);
}

void kept_write(FILE *out, int indent, const struct kept *kept, const struct place *site)
{
    if (kept->lost >= LEAST_SHARE) {
        start_line(out, indent, kept->lost);
        kept_write_loss(out, kept, site);
    }
    uint32_t shown = 0;
    for (; shown < kept->holders.count && shown < MOST_HOLDERS &&
           kept->holders.items[shown].share >= LEAST_SHARE;
         shown++) {
        start_line(out, indent, kept->holders.items[shown].share);
        kept_write_holder(out, &kept->holders.items[shown]);
    }
    if (!shown && kept->held > kept->lost && kept->held >= LEAST_SHARE) {
        start_line(out, indent, kept->held);
        fputs("Held, by no one holder that has a name\n", out);
    }
    if (kept->taken_back && kept->held < 1 - LEAST_SHARE) {
        start_line(out, indent, 1 - kept->held);
        fputs("Not lost, though no pointer was found: such a block has since been freed.\n", out);
    }
}
