#include "standalone.h"

#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "../symbols.h"
#include "../tracker.h"

struct r_debug standalone_loader;

static const Elf64_auxv_t *auxiliary;
static int (*vdso_clock)(clockid_t, struct timespec *);

/* The compiler would turn a loop over plain bytes back into a call of the function. */
typedef volatile unsigned char byte;

static void *plain_memmove(void *to, const void *from, size_t size)
{
    bool is_downwards = (uintptr_t)to - (uintptr_t)from < size;
    for (size_t i = 0; i < size; i++) {
        size_t at = is_downwards ? size - 1 - i : i;
        ((byte *)to)[at] = ((const byte *)from)[at];
    }
    return to;
}

static void *plain_mempcpy(void *to, const void *from, size_t size)
{
    return (char *)plain_memmove(to, from, size) + size;
}

static void *plain_memset(void *to, int value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((byte *)to)[i] = (unsigned char)value;
    return to;
}

static int plain_memcmp(const byte *one, const byte *other, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (one[i] != other[i])
            return one[i] - other[i];
    return 0;
}

static const byte *plain_memchr(const byte *bytes, int wanted, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (bytes[i] == (unsigned char)wanted)
            return bytes + i;
    return NULL;
}

static size_t plain_strnlen(const byte *text, size_t longest)
{
    const byte *end = plain_memchr(text, 0, longest);
    return end ? (size_t)(end - text) : longest;
}

static size_t plain_strlen(const byte *text)
{
    return plain_strnlen(text, SIZE_MAX);
}

static int plain_strncmp(const byte *one, const byte *other, size_t longest)
{
    size_t length = plain_strnlen(one, longest);
    return plain_memcmp(one, other, length + (length < longest));
}

static int plain_strcmp(const byte *one, const byte *other)
{
    return plain_strncmp(one, other, SIZE_MAX);
}

static char *plain_stpcpy(char *to, const void *from)
{
    return (char *)plain_mempcpy(to, from, plain_strlen(from) + 1) - 1;
}

static char *plain_strcpy(char *to, const void *from)
{
    return plain_memmove(to, from, plain_strlen(from) + 1);
}

static char *plain_strncpy(char *to, const void *from, size_t size)
{
    size_t length = plain_strnlen(from, size);
    plain_memset(plain_mempcpy(to, from, length), 0, size - length);
    return to;
}

static const byte *plain_strchr(const byte *text, int wanted)
{
    return plain_memchr(text, wanted, plain_strlen(text) + 1);
}

static const byte *plain_strrchr(const byte *text, int wanted)
{
    for (size_t at = plain_strlen(text) + 1; at--;)
        if (text[at] == (unsigned char)wanted)
            return text + at;
    return NULL;
}

static size_t plain_strcspn(const byte *text, const byte *stops)
{
    size_t length = 0;
    while (!plain_strchr(stops, text[length]))
        length++;
    return length;
}

static const byte *plain_strstr(const byte *text, const byte *part)
{
    for (size_t length = plain_strlen(part); plain_strncmp(text, part, length); text++)
        if (!*text)
            return NULL;
    return text;
}

/* The program's own errno is never touched. */
static int *plain_errno(void)
{
    return &tracker_thread.own_errno;
}

static unsigned long plain_getauxval(unsigned long type)
{
    for (const Elf64_auxv_t *entry = auxiliary; entry->a_type != AT_NULL; entry++)
        if (entry->a_type == type)
            return entry->a_un.a_val;
    return 0;
}

static int plain_clock_gettime(clockid_t clock, struct timespec *now)
{
    return vdso_clock ? vdso_clock(clock, now)
                      : (int)raw_syscall(SYS_clock_gettime, clock, (long)now, 0, 0, 0, 0);
}

void *standalone_function(const char *name)
{
#define PLAIN(name)                                                                                \
    {                                                                                              \
#name, (void *)plain_##name                                                                \
    }
    /* clang-format off */
    static const struct {
        char name[sizeof "__errno_location"];
        void *function;
    } all[] = {
        {"__errno_location", (void *)plain_errno}, {"bcmp", (void *)plain_memcmp},
        {"memcpy", (void *)plain_memmove}, PLAIN(clock_gettime), PLAIN(getauxval), PLAIN(memchr),
        PLAIN(memcmp), PLAIN(memmove), PLAIN(mempcpy), PLAIN(memset), PLAIN(stpcpy), PLAIN(strchr),
        PLAIN(strcmp), PLAIN(strcpy), PLAIN(strcspn), PLAIN(strlen), PLAIN(strncmp), PLAIN(strncpy),
        PLAIN(strnlen), PLAIN(strrchr), PLAIN(strstr),
    };
    /* clang-format on */
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (!plain_strcmp((const byte *)all[i].name, (const byte *)name))
            return all[i].function;
    return NULL;
}

static void *find_in_vdso(const char *name)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)plain_getauxval(AT_SYSINFO_EHDR);
    struct link_map vdso = {(uintptr_t)header};
    for (size_t i = 0; header && i < header->e_phnum; i++) {
        const Elf64_Phdr *part = (const Elf64_Phdr *)(vdso.l_addr + header->e_phoff) + i;
        if (part->p_type == PT_LOAD && !part->p_offset && part->p_vaddr)
            return NULL;
        if (part->p_type == PT_DYNAMIC)
            vdso.l_ld = (Elf64_Dyn *)(vdso.l_addr + part->p_vaddr);
    }
    return symbols_function(&vdso, name);
}

extern HIDDEN const Elf64_Ehdr own_header __asm__("__ehdr_start");

void standalone_begin(uintptr_t bias, char *library)
{
    static struct link_map program = {.l_name = ""}, tracker = {.l_prev = &program};
    program.l_addr = bias;
    program.l_next = &tracker;
    tracker.l_addr = (uintptr_t)&own_header;
    tracker.l_name = library;
    tracker.l_ld = _DYNAMIC;
    standalone_loader.r_map = &program;
    /* The kernel puts the auxiliary vector behind the environment. */
    char **end = environ;
    while (*end)
        end++;
    auxiliary = (const Elf64_auxv_t *)(end + 1);
    vdso_clock = find_in_vdso("__vdso_clock_gettime");
}
