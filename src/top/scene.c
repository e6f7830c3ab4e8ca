#include "top/scene.h"

#include <malloc.h>

#include "top/task.h"
#include "views/names.h"
#include "views/remarks.h"
#include "views/stack_set.h"

struct scene *scene_new(void)
{
    struct scene *scene = xcalloc(1, sizeof *scene);
    scene->holders = 1;
    return scene;
}

char *scene_fold(char *text)
{
    for (char *letter = text; *letter; letter++)
        if (*letter >= 'A' && *letter <= 'Z')
            *letter += 'a' - 'A';
    return text;
}

static struct row row_of(const struct analysis *analysis, const struct site *site)
{
    const struct place *place = site_place(analysis, site);
    AUTO_FREE char *name = name_place(place, false);
    AUTO_FREE char *full_name = name_place(place, true);
    AUTO_FREE char *function = name_function(place, true);
    /* No filter holds a line break, so none matches across two names. */
    return (struct row){site,
                        xasprintf("%s %d %s %s", full_name, site->kind,
                                  place ? place->module->path : "", site->process->program ?: ""),
                        scene_fold(xasprintf("%s\n%s\n%s\n%s", name, function,
                                             site->kind == KIND_MALLOC ? "" : name_kind(site->kind),
                                             name_verdict(site->trend.verdict)))};
}

static uint32_t *order_of(const struct analysis *analysis, enum ranking ranking)
{
    AUTO_FREE site_ranking sites = view_rank(analysis, ranking, true);
    uint32_t *order = xcalloc(sites.count, sizeof *order);
    for (uint32_t i = 0; i < sites.count; i++) {
        uintptr_t finding = (uintptr_t)sites.items[i] - (uintptr_t)analysis->findings.items;
        order[i] =
            finding < analysis->findings.count * sizeof(struct site)
                ? (uint32_t)(finding / sizeof(struct site))
                : analysis->findings.count + (uint32_t)(sites.items[i] - analysis->sites.items);
    }
    return order;
}

void scene_prepare(struct scene *scene)
{
    const struct analysis *analysis = &scene->study.analysis;
    scene->headline = remarks_headline_text(analysis);
    chart_init(&scene->chart, analysis);
    FOR_EACH(site, analysis->findings)
        PUSH(scene->rows, row_of(analysis, site));
    FOR_EACH(site, analysis->sites)
        PUSH(scene->rows, row_of(analysis, site));
    for (enum ranking ranking = 0; ranking < RANK_COUNT; ranking++)
        scene->orders[ranking] = order_of(analysis, ranking);
}

void scene_free(struct scene *scene)
{
    if (scene->stacks)
        stack_set_release(scene->stacks);
    free(scene->stacks);
    for (enum ranking ranking = 0; ranking < RANK_COUNT; ranking++)
        free(scene->orders[ranking]);
    FOR_EACH(row, scene->rows) {
        free(row->key);
        free(row->folded);
    }
    free(scene->rows.items);
    chart_release(&scene->chart);
    free(scene->headline);
    study_release(&scene->study);
    free(scene);
}

struct scene *scene_hold(struct scene *scene)
{
    if (scene)
        scene->holders++;
    return scene;
}

struct disposal {
    struct task task;
    struct scene *scene;
};

static void dispose(struct task *task)
{
    scene_free(((struct disposal *)task)->scene);
    /* The next reading may use another thread's arena, and leave this one's pages idle. */
    malloc_trim(0);
}

void scene_drop(struct scene *scene)
{
    if (!scene || --scene->holders)
        return;
    struct disposal *disposal = xcalloc(1, sizeof *disposal);
    *disposal = (struct disposal){{.work = dispose, .yields = true}, scene};
    task_start(&disposal->task);
}

const struct row *scene_find(const struct scene *scene, const char *key, bool is_finding)
{
    const struct row *found = NULL;
    FOR_EACH(row, scene->rows) {
        if (!equals(row->key, key))
            continue;
        if (verdict_is_finding(row->site->trend.verdict) == is_finding)
            return row;
        found = found ?: row;
    }
    return found;
}

const struct stack_set *scene_stacks(struct scene *scene)
{
    if (!scene->stacks) {
        scene->stacks = xcalloc(1, sizeof *scene->stacks);
        stack_set_init(scene->stacks, &scene->study.analysis, NULL, (struct stack_options){0});
    }
    return scene->stacks;
}
