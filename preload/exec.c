/*
 * Follows the program through exec, even with a cleared environment, and keeps the tracker out of
 * programs that it would harm. libc's exec functions call one another unseen, so each is wrapped.
 * They may run after vfork, so their wrappers neither call malloc nor leave anything behind.
 */
#include "exec.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

#include "environment.h"
#include "heaptrend/program.h"
#include "next.h"
#include "rebind.h"
#include "scratch.h"
#include "session.h"
#include "signals.h"
#include "symbols.h"
#include "tracker.h"

typedef __typeof__(posix_spawn) spawn_function;

struct launch {
    enum next_function function;
    const char *path;
    char *const *argv;
    int descriptor, flags;
    spawn_function *spawn; /* if `function` is one of the two that spawn: the one to call */
    pid_t *child;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static int call(const struct launch *how, char *const envp[])
{
    switch (how->function) {
    case NEXT_execve:
        return NEXT(execve)(how->path, how->argv, envp);
    case NEXT_execvpe:
        return NEXT(execvpe)(how->path, how->argv, envp);
    case NEXT_fexecve:
        return NEXT(fexecve)(how->descriptor, how->argv, envp);
    case NEXT_execveat:
        return NEXT(execveat)(how->descriptor, how->path, how->argv, envp, how->flags);
    default:
        return how->spawn(how->child, how->path, how->actions, how->attributes, how->argv, envp);
    }
}

static bool accepts_tracker(const struct launch *how)
{
    if (how->function != NEXT_execvpe && how->function != NEXT_posix_spawnp)
        return !program_rejects_tracker(program_type_of(how->path));
    const char *search_path = program_search_path();
    size_t room = program_path_room(how->path, search_path);
    SCRATCH(found, room);
    return !found || !program_rejects_tracker(
                         program_type_of(program_locate(how->path, search_path, found, room)));
}

static __attribute__((noinline)) bool can_follow(const struct launch *how)
{
    if (session_is_sandboxed())
        return false;
    UNNOTICED;
    /* After a chroot or a change of user the loader might not find the library, and say so. */
    return access(environment.library, R_OK) == 0 && (!how->path || accepts_tracker(how));
}

static int launch(struct launch how, char *const envp[])
{
    if (!environment.library)
        return call(&how, envp);
    bool tracked = can_follow(&how);
    if (tracked == environment_has_tracker(envp))
        return call(&how, envp);
    size_t text_bytes, pointers = environment_room(envp, &text_bytes);
    SCRATCH(copy, pointers * sizeof *envp + text_bytes);
    if (!copy) {
        tracker_overflow();
        return call(&how, envp);
    }
    environment_rewrite(envp, tracked, copy, (char *)copy + pointers * sizeof *envp);
    return call(&how, copy);
}

EXPORT int execve(const char *path, char *const argv[], char *const envp[])
{
    return launch((struct launch){.function = NEXT_execve, .path = path, .argv = argv}, envp);
}

EXPORT int execvpe(const char *file, char *const argv[], char *const envp[])
{
    return launch((struct launch){.function = NEXT_execvpe, .path = file, .argv = argv}, envp);
}

EXPORT int execv(const char *path, char *const argv[])
{
    return launch((struct launch){.function = NEXT_execve, .path = path, .argv = argv}, environ);
}

EXPORT int execvp(const char *file, char *const argv[])
{
    return launch((struct launch){.function = NEXT_execvpe, .path = file, .argv = argv}, environ);
}

EXPORT int fexecve(int fd, char *const argv[], char *const envp[])
{
    return launch((struct launch){.function = NEXT_fexecve, .argv = argv, .descriptor = fd}, envp);
}

EXPORT int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags)
{
    return launch((struct launch){NEXT_execveat, path, argv, fd, flags}, envp);
}

#define DEFINE_SPAWN(linkage, name, like, real)                                                    \
    linkage int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,      \
                     const posix_spawnattr_t *attrp, char *const argv[], char *const envp[])       \
    {                                                                                              \
        return launch((struct launch){NEXT_##like, path, argv, -1, 0, real, pid, actions, attrp},  \
                      envp);                                                                       \
    }
DEFINE_SPAWN(EXPORT, posix_spawn, posix_spawn, NEXT(posix_spawn))
DEFINE_SPAWN(EXPORT, posix_spawnp, posix_spawnp, NEXT(posix_spawnp))

/* These came with glibc 2.39. Exporting them would mislead a program that probes for them. */
static struct rebinding newer[] = {{"pidfd_spawn"}, {"pidfd_spawnp"}};
DEFINE_SPAWN(static, wrap_pidfd_spawn, posix_spawn, (spawn_function *)newer[0].real)
DEFINE_SPAWN(static, wrap_pidfd_spawnp, posix_spawnp, (spawn_function *)newer[1].real)

void exec_take_over(void)
{
    spawn_function *const wrappers[] = {wrap_pidfd_spawn, wrap_pidfd_spawnp};
    for (size_t i = 0; i < COUNT_OF(newer); i++) {
        newer[i].real = rebind_find(symbols_libc(), newer[i].name);
        newer[i].wrapper = (uintptr_t)wrappers[i];
        if (!newer[i].real)
            return;
    }
    /* If this fails, the supervisor finds a child that has not checked in. */
    rebind(symbols_libc(), newer, COUNT_OF(newer));
}

/* These two start a shell with `environ`, by a way that no wrapper sees. */
static void spare_the_shell(void)
{
    if (!environment.library || !environment_has_tracker(environ) ||
        can_follow(&(struct launch){0}))
        return;
    SHIELDED;
    environment_hide();
}

EXPORT int system(const char *command)
{
    spare_the_shell();
    return NEXT(system)(command);
}

EXPORT FILE *popen(const char *command, const char *modes)
{
    spare_the_shell();
    return NEXT(popen)(command, modes);
}

/* The list takes the stack that it would take in libc's own, which is then not called. */
static int launch_list(struct launch how, const char *first, va_list rest, bool ends_with_envp)
{
    va_list counted;
    va_copy(counted, rest);
    size_t count = 1;
    for (const char *word = first; word; word = va_arg(counted, const char *))
        count++;
    va_end(counted);
    char *argv[count];
    argv[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        argv[i] = va_arg(rest, char *);
    how.argv = argv;
    return launch(how, ends_with_envp ? va_arg(rest, char *const *) : environ);
}

#define DEFINE_LIST(name, next, ends_with_envp)                                                    \
    EXPORT int name(const char *path, const char *first, ...)                                      \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = launch_list((struct launch){.function = (next), .path = path}, first, rest,   \
                                 ends_with_envp);                                                  \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }
DEFINE_LIST(execl, NEXT_execve, false)
DEFINE_LIST(execlp, NEXT_execvpe, false)
DEFINE_LIST(execle, NEXT_execve, true)
