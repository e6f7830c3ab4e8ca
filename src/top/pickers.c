/* The sheets from which a process or a thread is picked. */
#include "top/sheet.h"
#include "views/names.h"

/* The largest are listed. Any other can be named on the command line. */
enum { MAX_CHOICES = 5000 };

struct choice {
    const struct process *process;
    const struct thread *thread; /* NULL for the process itself */
    double bytes;
};

typedef ARRAY(struct choice) choice_list;

static int living_and_largest_first(const void *one, const void *other)
{
    const struct choice *a = one, *b = other;
    return ORDER(a->process->end_ms > 0, b->process->end_ms > 0) ?: ORDER(b->bytes, a->bytes)
        ?: ORDER(a->process->pid, b->process->pid) ?: ORDER(a->thread, b->thread);
}

static void add_choice(struct sheet *sheet, const struct choice *choice)
{
    const struct process *process = choice->process;
    int32_t number = choice->thread ? choice->thread->tid : process->pid;
    const char *name = (choice->thread ? choice->thread->name : process->name) ?: "";
    AUTO_FREE char *safe = safe_text(name, false);
    AUTO_FREE char *owner = safe_text(process->name, false);
    /* Threads beyond the limit, and processes in some other profilers' files, have no number. */
    char *selector = number ? xasprintf("%d", number) : xstrdup(name);
    AUTO_FREE char *note =
        choice->thread ? xasprintf("%s (pid %d)", owner, process->pid)
        : process->end_ms
            ? xasprintf("ended at %s",
                        name_time(sheet->scene->study.profile, (double)process->end_ms).text)
            : xstrdup("");
    struct line *line = sheet_add(sheet, STYLE_PLAIN, "%-8s %-8s %-20s %s", number ? selector : "-",
                                  say_bytes(choice->bytes).text, safe, note);
    line->choice = selector;
    line->id = (uint64_t)process->pid << 32 | (uint32_t)number;
    if (sheet->topic.subject && equals(sheet->topic.subject, selector))
        sheet->focus = sheet->lines.count - 1;
}

static void add_choices(struct sheet *sheet, choice_list *choices, const char *everything)
{
    SORT(*choices, living_and_largest_first);
    sheet_add(sheet, STYLE_STRONG, "%s", everything);
    for (uint32_t i = 0; i < choices->count && i < MAX_CHOICES; i++)
        add_choice(sheet, &choices->items[i]);
}

void sheet_make_processes(struct sheet *sheet)
{
    AUTO_FREE choice_list choices = {0};
    FOR_EACH(process, sheet->scene->study.profile->processes)
        if ((*process)->gauges.count)
            PUSH(choices,
                 (struct choice){*process, NULL, LAST((*process)->gauges).meters[METER_HEAP].last});
    sheet->title = xasprintf("%-8s %-8s %s", "PID", "HEAP", "PROCESS");
    add_choices(sheet, &choices, "All processes");
}

void sheet_make_threads(struct sheet *sheet)
{
    AUTO_FREE choice_list choices = {0};
    FOR_EACH(balance, sheet->scene->study.analysis.balances) {
        const struct process *process = balance->process;
        uint32_t first = choices.count;
        FOR_EACH(thread, process->threads)
            PUSH(choices, (struct choice){process, thread, 0});
        FOR_EACH_TRACK(track, process)
            FOR_EACH(cohort, track->alive)
                if (first + cohort->thread < choices.count)
                    choices.items[first + cohort->thread].bytes += cohort->mass.bytes;
    }
    uint32_t kept = 0;
    FOR_EACH(choice, choices)
        if (choice->thread->tid || *(choice->thread->name ?: ""))
            choices.items[kept++] = *choice;
    choices.count = kept;
    sheet->title = xasprintf("%-8s %-8s %-20s %s", "TID", "LIVE", "THREAD", "PROCESS");
    add_choices(sheet, &choices, "All threads");
}
