/* Memory, arrays, scope guards and errors, for everything outside the tracker. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Running out of memory ends the process, so check a length from input against a limit first. */
_Noreturn void out_of_memory(void);
/* Has it call this instead, which must not return. */
void out_of_memory_instead(void (*last_resort)(void));
void *xmalloc(size_t size) __attribute__((returns_nonnull, malloc));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
char *xstrdup(const char *text) __attribute__((returns_nonnull, malloc));
char *xstrndup(const char *text, size_t length) __attribute__((returns_nonnull, malloc));
char *xasprintf(const char *format, ...) __attribute__((returns_nonnull, format(printf, 1, 2)));

/* For one thread that may build a large heap and then exits: spares it most of its page faults. */
void prefer_huge_pages(void);

#define uthash_fatal(message) out_of_memory()
#include <uthash.h>

/* A growing array. All zero is empty; release it with free(array.items). */
#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items;                                                                               \
        uint32_t count, room;                                                                      \
    }

void *array_resize(void *items, uint32_t *room, size_t wanted, size_t item_size)
    __attribute__((returns_nonnull));

void *array_grow(void *items, uint32_t *room, size_t item_size) __attribute__((returns_nonnull));

#define ITEM_SIZE(array) sizeof(__typeof__(*(array).items))

/* Appends a value, which must not refer to the array's own items. */
#define PUSH(array, ...)                                                                           \
    do {                                                                                           \
        if ((array).count == (array).room)                                                         \
            (array).items = array_grow((array).items, &(array).room, ITEM_SIZE(array));            \
        (array).items[(array).count] = (__VA_ARGS__);                                              \
        (array).count++;                                                                           \
    } while (0)

/* Appends zeroed items until there are at least `wanted`. */
#define EXTEND(array, wanted)                                                                      \
    do {                                                                                           \
        if (!(array).items)                                                                        \
            (array).items = array_grow(NULL, &(array).room, ITEM_SIZE(array));                     \
        while ((array).count < (wanted))                                                           \
            PUSH(array, (__typeof__(*(array).items)){0});                                          \
    } while (0)

/* Leaves room for just this many, which must be no fewer than it has. */
#define SET_ROOM(array, wanted)                                                                    \
    do {                                                                                           \
        if ((array).room != (wanted))                                                              \
            (array).items = array_resize((array).items, &(array).room, wanted, ITEM_SIZE(array));  \
    } while (0)
#define SHRINK(array) SET_ROOM(array, (array).count)
/* Into an array that is all zero. */
#define COPY(array, source)                                                                        \
    do {                                                                                           \
        SET_ROOM(array, (source).count);                                                           \
        if (((array).count = (source).count))                                                      \
            memcpy((array).items, (source).items, (source).count *ITEM_SIZE(array));               \
    } while (0)
#define LAST(array) ((array).items[(array).count - 1])
#define FOR_EACH(item, array)                                                                      \
    for (__auto_type item = (array).items; item && item < (array).items + (array).count; item++)
#define SORT(array, compare)                                                                       \
    do {                                                                                           \
        if ((array).count > 1)                                                                     \
            qsort((array).items, (array).count, ITEM_SIZE(array), compare);                        \
    } while (0)
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* For loops over every tick: fmin and fmax are calls, for the sake of NaN. */
static inline double lesser(double one, double other)
{
    return one < other ? one : other;
}

static inline double greater(double one, double other)
{
    return one > other ? one : other;
}

/* How many items ahead a loop asks for memory that lies scattered. */
enum { PREFETCH_AHEAD = 6 };
/* GCC drops the calls of a function that only prefetches, unless it has inlined them first. */
#define PREFETCHER static inline __attribute__((always_inline)) void

/* For SORT and qsort. */
int compare_doubles(const void *one, const void *other);

void free_at(void *pointer);
void close_at(const int *descriptor);
/* AUTO_FREE also serves an ARRAY, whose first member is its pointer. */
#define AUTO_FREE __attribute__((cleanup(free_at)))
#define AUTO_CLOSE __attribute__((cleanup(close_at)))

/* Moves a descriptor out of a guarded variable. */
static inline int take_descriptor(int *descriptor)
{
    int taken = *descriptor;
    *descriptor = -1;
    return taken;
}

struct error {
    char message[1024];
};

void error_set(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Fills in the error, and is false. */
#define fail(error, ...) (error_set(error, __VA_ARGS__), false)

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);
const char *base_name(const char *path);

/* Tries a predicate such as starts_with against a list that ends in NULL. */
bool matches_any(bool (*matches)(const char *, const char *), const char *text,
                 const char *const list[]);
bool equals(const char *text, const char *other);
bool contains(const char *text, const char *part);

/* For reading, or -1. Opening a pipe or a device could block, or consume what is in it. */
int open_regular(const char *path);

/* The whole file and a final NUL, or NULL with errno set. EFBIG if it has over `limit` bytes. */
char *read_descriptor(int descriptor, size_t limit, size_t *size);
char *read_file(const char *path, size_t limit, size_t *size);

/* A stream into memory. Once it is closed, `text` and `size` hold it; the caller frees `text`. */
FILE *memory_open(char **text, size_t *size) __attribute__((returns_nonnull));
void memory_close(FILE *stream);
