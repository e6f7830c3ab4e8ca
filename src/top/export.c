#include "top/export.h"

#include "files/outlet.h"
#include "status.h"
#include "top/task.h"
#include "top/top.h"

struct export_job {
    struct task task;
    struct scene *scene;
    bool *shown; /* for each of the scene's rows */
    struct settings settings;
    char *path;
    bool succeeded;
    struct error error;
};

/* As with report's own filters, the verdict is on the sites that pass. */
static struct analysis narrowed(const struct scene *scene, const bool *shown)
{
    struct analysis analysis = scene->study.analysis;
    uint32_t finding_count = analysis.findings.count;
    analysis.findings = analysis.sites = (site_list){0};
    bool leaks = false;
    for (uint32_t i = 0; i < scene->rows.count; i++) {
        const struct site *site = scene->rows.items[i].site;
        site_list *list = i < finding_count ? &analysis.findings : &analysis.sites;
        if (shown[i])
            PUSH(*list, *site);
        leaks |= shown[i] && site->trend.verdict == VERDICT_LEAK;
    }
    if (analysis.findings.count < finding_count && !leaks)
        analysis.outcome = analysis.findings.count ? OUTCOME_GROWING
                           : analysis.conclusive   ? OUTCOME_STEADY
                                                   : OUTCOME_TOO_EARLY;
    return analysis;
}

static void write_export(struct task *task)
{
    struct export_job *job = (struct export_job *)task;
    struct outlet outlet;
    if (!outlet_init(&outlet, &job->settings, &job->error))
        return;
    struct analysis analysis = narrowed(job->scene, job->shown);
    int status = outlet_write(&outlet, &analysis, &job->error) ? STATUS_OK : STATUS_ERROR;
    job->succeeded = outlet_close(&outlet, status, &job->error) == STATUS_OK;
    free(analysis.findings.items);
    free(analysis.sites.items);
}

static void finish_export(struct task *task, struct top *top)
{
    struct export_job *job = (struct export_job *)task;
    AUTO_FREE char *done = xasprintf("Exported to %s", job->path);
    top_wrote(top, job->succeeded, job->succeeded ? done : job->error.message);
    scene_drop(job->scene);
    free(job->shown);
    free(job->path);
}

void export_start(struct top *top, const char *path)
{
    struct export_job *job = xcalloc(1, sizeof *job);
    *job = (struct export_job){{write_export, finish_export, .yields = true},
                               scene_hold(top->scene),
                               xcalloc(top->scene->rows.count, sizeof *job->shown),
                               .path = xstrdup(path)};
    FOR_EACH(row, top->listing.rows)
        job->shown[*row - top->scene->rows.items] = true;
    job->settings = (struct settings){.output = job->path,
                                      .sort = ranking_names[top->listing.ranking],
                                      .limit = "0",
                                      .operands = top->settings->operands,
                                      .operand_count = top->settings->operand_count,
                                      .suppressions = top->settings->suppressions,
                                      .full_names = top->full_names};
    top_writing(top, path);
    task_start(&job->task);
}
