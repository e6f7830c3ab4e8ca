#include "base/base.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void (*on_no_memory)(void);

void out_of_memory_instead(void (*last_resort)(void))
{
    on_no_memory = last_resort;
}

void out_of_memory(void)
{
    if (on_no_memory)
        on_no_memory();
    static const char message[] = "heaptrend: out of memory\n";
    _exit(write(STDERR_FILENO, message, sizeof message - 1) < 0 ? 1 : 2);
}

/* Where the advice for huge pages ends, or NULL if there is to be none. */
static char *advised;

void prefer_huge_pages(void)
{
    /* A small job never gets to the huge pages, each of which costs as much as 100 faults. */
    enum { SMALL_BYTES = 1 << 20 };
    /* glibc then takes all blocks from the top of its heap, and leaves that mapped. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
    advised = (char *)sbrk(0) + SMALL_BYTES;
}

/* The heap grows in steps and not at once, since a strict kernel charges for what is unused. */
static void advise_up_to(char *end)
{
    enum { STEP_BYTES = 32 << 20 };
    char *start = advised - (uintptr_t)advised % (uintptr_t)getpagesize();
    madvise(start, (size_t)(end - start), MADV_HUGEPAGE);
    mallopt(M_TOP_PAD, STEP_BYTES);
    advised = end;
}

static void *checked(void *pointer)
{
    if (!pointer)
        out_of_memory();
    if (advised && (char *)sbrk(0) > advised)
        advise_up_to(sbrk(0));
    return pointer;
}

void *xmalloc(size_t size)
{
    return checked(malloc(size ?: 1));
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(count ?: 1, size));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
    return checked(strndup(text, length));
}

char *xasprintf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        out_of_memory();
    va_end(arguments);
    return text;
}

void *array_resize(void *items, uint32_t *room, size_t wanted, size_t item_size)
{
    if (wanted > INT32_MAX)
        out_of_memory();
    *room = (uint32_t)wanted;
    return checked(realloc(items, wanted * item_size ?: 1));
}

void *array_grow(void *items, uint32_t *room, size_t item_size)
{
    /* Within the heap even a large array moves by being copied. */
    return array_resize(items, room, (size_t)*room + (advised ? *room : *room / 2) + 2, item_size);
}

int compare_doubles(const void *one, const void *other)
{
    return ORDER(*(const double *)one, *(const double *)other);
}

void free_at(void *pointer)
{
    void *held;
    memcpy(&held, pointer, sizeof held);
    free(held);
}

void close_at(const int *descriptor)
{
    int saved_errno = errno;
    if (*descriptor >= 0)
        close(*descriptor);
    errno = saved_errno;
}

void error_set(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

bool starts_with(const char *text, const char *prefix)
{
    return text[0] == prefix[0] ? strncmp(text, prefix, strlen(prefix)) == 0 : !prefix[0];
}

bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && equals(text + length - tail, suffix);
}

bool equals(const char *text, const char *other)
{
    return strcmp(text, other) == 0;
}

bool contains(const char *text, const char *part)
{
    return strstr(text, part);
}

const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool matches_any(bool (*matches)(const char *, const char *), const char *text,
                 const char *const list[])
{
    for (; text && *list; list++)
        if (matches(text, *list))
            return true;
    return false;
}

int open_regular(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

char *read_descriptor(int descriptor, size_t limit, size_t *size)
{
    size_t used = 0, room = 4096;
    char *data = checked(malloc(room + 1));
    for (;;) {
        ssize_t got = read(descriptor, data + used, room - used);
        if (got == 0)
            break;
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0 || (used += (size_t)got) > limit) {
            free(data);
            errno = got < 0 ? errno : EFBIG;
            return NULL;
        }
        if (used == room)
            data = checked(realloc(data, (room *= 2) + 1));
    }
    data[used] = '\0';
    if (size)
        *size = used;
    return data;
}

char *read_file(const char *path, size_t limit, size_t *size)
{
    AUTO_CLOSE int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    return descriptor < 0 ? NULL : read_descriptor(descriptor, limit, size);
}

FILE *memory_open(char **text, size_t *size)
{
    return checked(open_memstream(text, size));
}

void memory_close(FILE *stream)
{
    if (fclose(stream) != 0)
        out_of_memory();
}
