#include "base/ahead.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

enum { CHUNKS = 8, CHUNK_BYTES = 128 << 10 };

struct ahead {
    ahead_source *source;
    void *context;
    pthread_t thread;
    sem_t filled, vacant;
    atomic_bool unwanted;
    size_t next, taken; /* the reader's chunk, and its bytes of that */
    struct chunk {
        size_t size;
        uint8_t bytes[CHUNK_BYTES];
    } chunks[CHUNKS];
};

static void *produce(void *context)
{
    struct ahead *ahead = context;
    for (size_t next = 0, size = 1; size; next = (next + 1) % CHUNKS) {
        TEMP_FAILURE_RETRY(sem_wait(&ahead->vacant));
        struct chunk *chunk = &ahead->chunks[next];
        chunk->size = size =
            ahead->unwanted ? 0 : ahead->source(ahead->context, chunk->bytes, CHUNK_BYTES);
        sem_post(&ahead->filled);
    }
    return NULL;
}

struct ahead *ahead_start(ahead_source *source, void *context)
{
    struct ahead *ahead = xmalloc(sizeof *ahead);
    ahead->source = source;
    ahead->context = context;
    ahead->next = ahead->taken = 0;
    atomic_init(&ahead->unwanted, false);
    sem_init(&ahead->filled, 0, 0);
    sem_init(&ahead->vacant, 0, CHUNKS);
    if (pthread_create(&ahead->thread, NULL, produce, ahead) == 0)
        return ahead;
    free(ahead);
    return NULL;
}

size_t ahead_read(struct ahead *ahead, uint8_t *into, size_t room)
{
    const struct chunk *chunk = &ahead->chunks[ahead->next];
    if (!ahead->taken)
        TEMP_FAILURE_RETRY(sem_wait(&ahead->filled));
    size_t size = chunk->size - ahead->taken < room ? chunk->size - ahead->taken : room;
    memcpy(into, chunk->bytes + ahead->taken, size);
    if ((ahead->taken += size) == chunk->size) {
        ahead->next = (ahead->next + 1) % CHUNKS;
        ahead->taken = 0;
        sem_post(&ahead->vacant);
    }
    return size;
}

void ahead_free(struct ahead *ahead)
{
    if (!ahead)
        return;
    ahead->unwanted = true;
    sem_post(&ahead->vacant);
    pthread_join(ahead->thread, NULL);
    sem_destroy(&ahead->filled);
    sem_destroy(&ahead->vacant);
    free(ahead);
}
