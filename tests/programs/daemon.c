/*
 * The demo: a daemon that loses 5 MB in the time that its heap swings by 60 MB, again and again.
 *
 * usage: daemon SECONDS [fixed]
 */
#include "pace.h"

enum { CLIENTS_PER_STEP = 10, PAGES_PER_STEP = 50, REPORT_PAGES = 3700, CYCLE_STEPS = 280 };

struct client {
    long id;
    char address[240];
};

struct page {
    struct page *next;
    char text[16000];
};

static struct client *last_client;
static bool fixed;

static NOINLINE void remember_client(long id)
{
    if (fixed)
        free(last_client);
    last_client = calloc(1, sizeof *last_client);
    require(last_client, "calloc");
    last_client->id = id;
}

static NOINLINE void accept_client(long id)
{
    remember_client(id);
    snprintf(last_client->address, sizeof last_client->address, "client-%ld", id);
}

static NOINLINE struct page *render_report(struct page *report)
{
    struct page *page = filled(malloc(sizeof *page), sizeof *page);
    page->next = report;
    return page;
}

int main(int argc, char **argv)
{
    struct page *report = NULL;
    long clients = 0;
    fixed = argc > 2;
    PACED(step, argc > 1 ? strtod(argv[1], NULL) : 20) {
        long phase = step % CYCLE_STEPS;
        for (int i = 0; i < CLIENTS_PER_STEP; i++)
            accept_client(clients++);
        for (int i = 0; i < PAGES_PER_STEP && phase < REPORT_PAGES / PAGES_PER_STEP; i++)
            report = render_report(report);
        for (struct page *next; report && phase == CYCLE_STEPS / 3; report = next) {
            next = report->next;
            free(report);
        }
    }
    printf("served %ld clients\n", clients);
    return 0;
}
