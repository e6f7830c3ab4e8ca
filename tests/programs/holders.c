/* Keeps blocks in the ways that C programs do. */
#include <pthread.h>
#include <sys/queue.h>

#include "holders.h"

enum { BUCKETS = 64, TEXT_BYTES = 400 };

static inline __attribute__((always_inline)) char *secret(void)
{
    return memcpy(malloc(TEXT_BYTES), "top-secret", sizeof "top-secret");
}

struct entry {
    char *key;
    struct entry *next;
    char value[200];
};

struct request {
    char *body;
    TAILQ_ENTRY(request) link;
    char headers[200];
};

struct ring {
    struct ring *next, *previous;
};

struct timer {
    char state[200];
    struct ring link;
    char *owner;
};

typedef struct branch {
    struct branch *left, *right;
    char *word;
    char counts[200];
} branch;

typedef struct {
    long id;
    char *name;
} user;

struct client {
    char *name;
    struct entry *history;
    struct request *spare;
};

struct server {
    long served;
    struct {
        size_t size;
        struct entry **buckets;
    } cache;
    TAILQ_HEAD(, request) waiting;
    user *users;
    size_t user_count;
    struct client *clients[4];
    union {
        struct entry *entry;
        struct request *request;
    } either;
    void *plugin;
};

struct server server;
struct entry *table[BUCKETS];
struct ring timers = {&timers, &timers};
branch *words;
__thread struct entry *recent;

static inline __attribute__((always_inline)) void push(struct entry **list)
{
    struct entry *entry = calloc(1, sizeof *entry);
    *entry = (struct entry){.key = secret(), .next = *list};
    *list = entry;
    KEEP(list);
}

static NOINLINE void fill_cache(void)
{
    server.cache.buckets = server.cache.buckets ?: calloc(BUCKETS, sizeof(struct entry *));
    for (int i = 0; i < COUNT; i++)
        push(&server.cache.buckets[i % BUCKETS]);
}

static NOINLINE void fill_table(void)
{
    for (int i = 0; i < COUNT; i++)
        push(&table[i % BUCKETS]);
}

static NOINLINE void fill_queue(void)
{
    for (int i = 0; i < COUNT; i++) {
        struct request *request = calloc(1, sizeof *request);
        request->body = secret();
        TAILQ_INSERT_TAIL(&server.waiting, request, link);
    }
}

static NOINLINE void fill_ring(void)
{
    for (int i = 0; i < COUNT; i++) {
        struct timer *timer = calloc(1, sizeof *timer);
        timer->owner = secret();
        timer->link = (struct ring){&timers, timers.previous};
        timers.previous = timers.previous->next = &timer->link;
    }
}

static NOINLINE void fill_tree(void)
{
    for (int i = 0; i < COUNT; i++) {
        branch **place = &words;
        for (long bits = random(); *place; bits /= 2)
            place = bits % 2 ? &(*place)->left : &(*place)->right;
        *place = calloc(1, sizeof **place);
        (*place)->word = secret();
    }
}

static NOINLINE void fill_array(void)
{
    server.users = reallocarray(server.users, server.user_count + COUNT, sizeof *server.users);
    for (int i = 0; i < COUNT; i++)
        server.users[server.user_count++] = (user){i, secret()};
}

static NOINLINE void fill_nested(void)
{
    for (int i = 0; i < COUNT; i++)
        push(&server.clients[i % 4]->history);
}

static NOINLINE void fill_union(void)
{
    for (int i = 0; i < COUNT; i++)
        push(&server.either.entry);
}

static NOINLINE void fill_untyped(void)
{
    for (int i = 0; i < COUNT; i++)
        push((struct entry **)&server.plugin);
}

static NOINLINE void fill_static(void)
{
    static struct entry *seen;
    for (int i = 0; i < COUNT; i++)
        push(&seen);
}

static NOINLINE void fill_thread(void)
{
    for (int i = 0; i < COUNT; i++)
        push(&recent);
}

static NOINLINE void fill_local(struct entry **list)
{
    for (int i = 0; i < COUNT; i++)
        push(list);
}

static NOINLINE struct entry *fill_register(struct entry *list)
{
    for (int i = 0; i < COUNT; i++)
        push(&list);
    return list;
}

static void *work(void *unused)
{
    struct entry *backlog = NULL;
    for (int round = 0; round < ROUNDS; round++) {
        CALL(fill_local, &backlog);
        CALL(fill_thread);
        end_round(round);
    }
    return unused;
}

/* Without PIE, many of these are also addresses within the heap. */
static volatile size_t limits[32768];

int main(int argc, char **argv)
{
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++)
        limits[i] = i * 65536;
    arguments = argv + (argc > 0);
    pthread_t thread;
    if (is_wanted("fill_local") || is_wanted("fill_thread"))
        return pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL);
    TAILQ_INIT(&server.waiting);
    for (int i = 0; i < 4; i++)
        server.clients[i] = calloc(1, sizeof(struct client));
    struct entry *kept = NULL;
    for (int round = 0; round < ROUNDS; round++) {
        CALL(fill_cache);
        CALL(fill_table);
        CALL(fill_queue);
        CALL(fill_ring);
        CALL(fill_tree);
        CALL(fill_array);
        CALL(fill_nested);
        CALL(fill_union);
        CALL(fill_untyped);
        CALL(fill_static);
        if (is_wanted("fill_register"))
            kept = fill_register(kept);
        end_round(round);
    }
    KEEP(kept);
}
