#include "environment.h"

#include <stdlib.h>

#include "symbols.h"

#define PRELOAD "LD_PRELOAD="
#define CHANNEL CHANNEL_VARIABLE "="
/* Its presence says that the tracker came in by environment_rewrite. */
#define ADDED "HEAPTREND_ADDED="

struct environment environment;

static char *value_of(const char *entry, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(entry, prefix, length) == 0 ? (char *)entry + length : NULL;
}

/* The last one counts, as it does for the loader. */
static char *find(char *const envp[], const char *prefix)
{
    char *value = NULL;
    for (; envp && *envp; envp++)
        value = value_of(*envp, prefix) ?: value;
    return value;
}

/* Where a list of libraries names the tracker, or NULL. */
static char *find_library(char *list)
{
    size_t length = strlen(environment.library);
    for (; list && *list; list += strcspn(list, ": "), list += *list != '\0')
        if (strcspn(list, ": ") == length && !memcmp(list, environment.library, length))
            return list;
    return NULL;
}

/* Returns whether the variable has any reason left to exist. */
static bool remove_library(char *list)
{
    char *start = find_library(list);
    if (!start)
        return true;
    char *end = start + strlen(environment.library);
    bool alone = start == list && !*end;
    end += *end != '\0';
    memmove(start, end, strlen(end) + 1);
    return !alone;
}

void environment_hide(void)
{
    char **envp = environ, **kept = envp;
    for (; *envp; envp++) {
        char *list = value_of(*envp, PRELOAD);
        if (list ? remove_library(list) : !value_of(*envp, CHANNEL) && !value_of(*envp, ADDED))
            *kept++ = *envp;
    }
    while (kept < envp)
        *kept++ = NULL;
}

void environment_disarm(void)
{
    char *value = find(environ, CHANNEL);
    if (value)
        *value = '\0';
}

bool environment_read(void)
{
    const char *value = find(environ, CHANNEL);
    size_t fixed = CHANNEL_NAME_CHARS + 1 + CHANNEL_TOKEN_CHARS + 1;
    const struct link_map *self = symbols_tracker();
    if (!value || strlen(value) <= fixed ||
        strlen(value) + sizeof CHANNEL > sizeof environment.variable || !self)
        return false;
    memcpy(environment.channel, value, CHANNEL_NAME_CHARS);
    memcpy(environment.token, value + CHANNEL_NAME_CHARS + 1, CHANNEL_TOKEN_CHARS);
    const char *rest = value + fixed;
    environment.owner = (uid_t)read_number(&rest, 10);
    environment.paused = !strcmp(rest, CHANNEL_PAUSED);
    stpcpy(stpcpy(environment.variable, CHANNEL), value);
    environment.library = self->l_name;
    if (find(environ, ADDED))
        environment_hide();
    return true;
}

bool environment_has_tracker(char *const envp[])
{
    const char *channel = find(envp, CHANNEL);
    /* Another run's variable means a heaptrend within this run, which has made its own choice. */
    return channel && (strcmp(channel, value_of(environment.variable, CHANNEL)) != 0 ||
                       find_library(find(envp, PRELOAD)));
}

size_t environment_room(char *const envp[], size_t *text_bytes)
{
    size_t count = 0;
    while (envp && envp[count])
        count++;
    *text_bytes =
        sizeof PRELOAD + strlen(environment.library) + 1 + strlen(find(envp, PRELOAD) ?: "");
    return count + 4;
}

void environment_rewrite(char *const envp[], bool tracked, char **copy, char *text)
{
    const char *others = find(envp, PRELOAD);
    for (; envp && *envp; envp++)
        if (!value_of(*envp, PRELOAD) && !value_of(*envp, CHANNEL))
            *copy++ = *envp;
    char *list = stpcpy(text, PRELOAD), *end = list;
    if (tracked) {
        end = stpcpy(stpcpy(list, environment.library), others ? ":" : "");
        *copy++ = environment.variable;
        *copy++ = ADDED "1";
    }
    stpcpy(end, others ?: "");
    if (tracked || (others && remove_library(list)))
        *copy++ = text;
    *copy = NULL;
}
