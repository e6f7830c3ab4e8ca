#include "views/advice.h"

#include <ctype.h>

#include "base/units.h"
#include "views/collected.h"
#include "views/languages.h"
#include "views/names.h"
#include "views/remarks.h"

/* Ends a line of advice, and begins the next. */
#define BREAK "\n     "

static bool is_reason(const struct site *site, const char *name)
{
    return equals(site->reason->name, name);
}

static void write_on_free_space(FILE *out, const struct analysis *analysis, const struct site *site)
{
    fputs("The program has freed this memory, but the allocator has not returned it to the "
          "system." BREAK,
          out);
    AUTO_FREE char *pin =
        site->pin ? name_place(&analysis->places.all.items[site->pin_place], false) : NULL;
    const struct site *cause = NULL;
    FOR_EACH(other, analysis->findings)
        cause = !cause && pin && other->place == site->pin_place ? other : cause;
    if (pin)
        fprintf(out,
                "Small, lasting blocks may keep its pages in use. They are allocated by %s." BREAK,
                pin);
    if (cause)
        fprintf(out, "Next: fix finding %td, which is those blocks.",
                cause - analysis->findings.items + 1);
    else if (pin)
        fputs("Next: free those blocks sooner, or give them a pool of their own.", out);
    else
        fputs("Next: call malloc_trim(0) now and then.", out);
    fputs(BREAK "If that does not help, set MALLOC_ARENA_MAX=2, or run it on jemalloc.", out);
}

static void write_on_copies(FILE *out, const struct analysis *analysis, const struct site *site)
{
    fputs("Forked processes copy each shared page that they write to. This stops once each has "
          "copied them all." BREAK,
          out);
    const struct site *largest = NULL;
    FOR_EACH(other, analysis->sites)
        if (other->place != NO_PLACE && other->process->pid == site->process->parent_pid &&
            other->held > (largest ? largest->held : 0))
            largest = other;
    AUTO_FREE char *name = largest ? name_place(site_place(analysis, largest), false) : NULL;
    if (name)
        fprintf(out, "Their parent's largest data is the %s allocated by %s." BREAK,
                say_bytes(largest->held).text, name);
    fputs(
        "Next: allow memory for a copy in each process, or stop writing to the parent's data." BREAK
        "Counters and reference counts inside that data are the usual writers.",
        out);
}

/* For a part of the ledger, which no code allocates. */
static void write_on_part(FILE *out, const struct analysis *analysis, const struct site *site)
{
    if (site->kind == KIND_COPY_ON_WRITE)
        write_on_copies(out, analysis, site);
    else if (site->kind != KIND_UNEXPLAINED)
        write_on_free_space(out, analysis, site);
    else if (site->process->blind)
        fputs("Its heap is not tracked, so no site can be named." BREAK
              "Next: see below for how to have it tracked.",
              out);
    else
        fputs("No call of malloc or mmap explains it. Raw system calls or a deepening stack "
              "may." BREAK
              "Next: compare the output of pmap -x PID over time, to see which mapping grows.",
              out);
}

/* For growth that says what it is by its shape or its kind. Otherwise NULL. */
static const char *advice_on_shape(const struct site *site)
{
    static const char fills[] = "Next: run it for longer. A ring or a pool stops when it is full, "
                                "and a list needs a limit.";
    const struct evidence *evidence = &site->evidence;
    if (is_reason(site, "runaway"))
        return "Next: find the input or the loop that makes this allocate without end, and limit "
               "it.";
    if (is_reason(site, "block-fills") || is_reason(site, "shared-fills"))
        return fills;
    if (site->kind == KIND_THREAD_STACK)
        return "Next: see that these threads end, and that each is joined or detached.";
    if (site->kind == KIND_MMAP && evidence->growth.rule == RULE_AGES)
        return site->trend.growth.blocks > 0
                   ? "Next: see that each mapping is unmapped, over its whole length."
                   : "It maps nothing new, and fills what it has." BREAK
                     "Next: run it for longer. A ring or a pool stops when it is full.";
    if (evidence->growth.rule == RULE_FLOOR && evidence->nature == NATURE_BLOCKS)
        return "It keeps replacing its blocks with larger ones, or with more of them." BREAK
               "Next: look for a buffer or a queue that is never emptied, and give it a limit.";
    return NULL;
}

static void write_on_loss(FILE *out, const struct analysis *analysis, const struct site *site,
                          const struct kept *kept)
{
    const struct place *call = remarks_library_call(analysis, site);
    AUTO_FREE char *name = call ? name_function(call, false) : NULL;
    if (name)
        fprintf(out,
                "Next: see that what %s returns is released. If it is, the bug is the library's.",
                name);
    else if (site->kind == KIND_PYTHON)
        fputs("Next: look for a missing Py_DECREF in the extension that is given these objects.",
              out);
    else if (kept->losses.count && kept->losses.items[0].path->is_cycle)
        fputs("Next: break the cycle. Make one of its pointers weak, or clear it when the work is "
              "done.",
              out);
    else
        fputs("Next: free these blocks before the last pointer to them is dropped or overwritten.",
              out);
}

static const char *advice_on_holding(const struct analysis *analysis, const struct site *site,
                                     const struct kept *kept)
{
    bool may_be_cache = site->trend.verdict != VERDICT_LEAK;
    const struct place *place = site_place(analysis, site);
    if (place && !place->symbol.function && !place->language && !analysis->profile->source &&
        !languages_hide_script(analysis, site))
        return "Next: run it again with debug symbols, which turn these addresses into names.";
    if (kept->holders.count)
        return may_be_cache ? "Next: remove old entries from what holds them. If it is a cache, "
                              "run until it is full."
                            : "Next: remove old entries from what holds them, or give it a limit.";
    if (!kept->bytes && !site->process->end_ms && !analysis->profile->source &&
        !analysis->hosts.count && kind_is_allocated(site->kind))
        return "Next: see what keeps these blocks alive, with heaptrend why PID.";
    return may_be_cache ? "Next: find what should release these blocks. If they are a cache, run "
                          "until it is full."
                        : "Next: find what should release these blocks, or limit the container "
                          "that keeps them.";
}

/* A thread's stack, say, comes with a block from malloc. Returns that finding's number, or 0. */
static uint32_t comes_with(const struct analysis *analysis, const struct site *site)
{
    FOR_EACH(other, analysis->findings)
        if (other->place == site->place && other->kind != site->kind &&
            other->trend.growth.rate > site->trend.growth.rate)
            return (uint32_t)(other - analysis->findings.items) + 1;
    return 0;
}

void advice_write(FILE *out, const struct analysis *analysis, const struct site *site,
                  const struct kept *kept)
{
    collected_write_owners(out, analysis, site);
    const char *advice =
        languages_heap_advice(site_place(analysis, site)) ?: collected_advice(analysis, site);
    advice = advice ?: advice_on_shape(site);
    fputs("     ", out);
    /* Where the row above does not show why it has its verdict, the reader is told. */
    if (is_reason(site, "keeps-piling-up") ||
        (!site->evidence.growth.rule && !is_reason(site, "part-rises")))
        fprintf(out, "%c%s." BREAK, toupper(*site->reason->text), site->reason->text + 1);
    if (!site->shares.count && advice)
        fputs(advice, out);
    else if (!site->shares.count)
        write_on_part(out, analysis, site);
    else if (comes_with(analysis, site))
        fprintf(out, "Next: fix finding %u, which has the same site. This probably goes with it.",
                comes_with(analysis, site));
    else if (kept->lost > kept->held)
        write_on_loss(out, analysis, site, kept);
    else
        fputs(advice ?: advice_on_holding(analysis, site, kept), out);
    fputc('\n', out);
}
