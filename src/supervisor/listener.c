#include "supervisor/listener.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "supervisor/procfs.h"

/*
 * A descriptor in flight counts against the limit on open files of every process of its sender's
 * user. While the supervisor is stopped, its queues must leave those room to pass their own.
 */
static uint32_t choose_backlog(void)
{
    enum { USUAL_LIMIT = 1024, PARTS = 4 };
    struct rlimit files = {USUAL_LIMIT};
    getrlimit(RLIMIT_NOFILE, &files);
    return (uint32_t)(files.rlim_cur < USUAL_LIMIT ? files.rlim_cur : USUAL_LIMIT) / PARTS;
}

static bool random_hex(char *text, size_t digits)
{
    uint8_t bytes[CHANNEL_TOKEN_CHARS];
    if (getrandom(bytes, digits, 0) != (ssize_t)digits)
        return false;
    for (size_t i = 0; i < digits; i++)
        text[i] = "0123456789abcdef"[bytes[i] % 16];
    return true;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/* Takes the socket, which may be -1. */
static int listen_on(int fresh, const struct listener *listener, enum channel_way way)
{
    /* It must not take the number of a standard stream that is closed. */
    AUTO_CLOSE int low = fresh;
    AUTO_CLOSE int listening = low < 0 ? -1 : fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    struct sockaddr_un address;
    socklen_t length = channel_address(&address, listener->name, way);
    /* Workers may run as any user. The token and the peer's credentials are the guard. */
    mode_t mask = umask(0);
    bool bound = listening >= 0 && bind(listening, (struct sockaddr *)&address, length) == 0;
    umask(mask);
    return bound && listen(listening, (int)listener->backlog) == 0 ? take_descriptor(&listening)
                                                                   : -1;
}

bool listener_open(struct listener *listener, struct error *error)
{
    *listener = (struct listener){
        .sockets = {-1, -1, -1}, .name = CHANNEL_PREFIX, .backlog = choose_backlog()};
    size_t prefix = strlen(CHANNEL_PREFIX);
    if (random_hex(listener->name + prefix, CHANNEL_NAME_CHARS - prefix) &&
        random_hex(listener->token, CHANNEL_TOKEN_CHARS))
        listener->sockets[CHANNEL_ABSTRACT] = listen_on(new_socket(), listener, CHANNEL_ABSTRACT);
    if (listener->sockets[CHANNEL_ABSTRACT] < 0)
        return fail(error, "cannot open a socket for the tracker: %s", strerror(errno));
    /* With /tmp missing or read-only, only processes in another network namespace go unseen. */
    listener->sockets[CHANNEL_PATH] = listen_on(new_socket(), listener, CHANNEL_PATH);
    /* Puts the name among this process's mappings, even while it holds no segment. */
    AUTO_CLOSE int sign = memfd_create(listener->name, MFD_CLOEXEC);
    (void)mmap(NULL, 1, PROT_NONE, MAP_SHARED, sign, 0);
    return true;
}

static bool enter_namespace(pid_t pid, const char *kind)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/ns/%s", pid, kind);
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    return setns(file, 0) == 0;
}

void listener_reach(struct listener *listener, pid_t pid)
{
    if (procfs_shares_namespace(pid, "net"))
        return;
    /* There is no way back from a user namespace, so a child that shares our descriptors goes. */
    AUTO_CLOSE int slot = new_socket();
    pid_t child = slot < 0 ? -1 : (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        bool entered = enter_namespace(pid, "net") ||
                       (enter_namespace(pid, "user") && enter_namespace(pid, "net"));
        int fresh = entered ? new_socket() : -1;
        _exit(fresh < 0 || dup3(fresh, slot, O_CLOEXEC) < 0 || close(fresh) != 0);
    }
    int status;
    if (child > 0 && waitpid(child, &status, 0) == child && !status)
        listener->sockets[LISTENER_ABROAD] =
            listen_on(take_descriptor(&slot), listener, CHANNEL_ABSTRACT);
}

struct sockaddr_un listener_file(const struct listener *listener)
{
    struct sockaddr_un address;
    channel_address(&address, listener->name, CHANNEL_PATH);
    return address;
}

void listener_close(struct listener *listener)
{
    if (listener->sockets[CHANNEL_PATH] >= 0)
        unlink(listener_file(listener).sun_path);
    for (size_t way = 0; way < LISTENER_SOCKETS; way++)
        close_at(&listener->sockets[way]);
}

static void remove_if_dead(const char *name)
{
    /* One that has only just been bound refuses too. */
    enum { LEAST_AGE_SECONDS = 10 };
    struct sockaddr_un address;
    struct stat status;
    socklen_t length = channel_address(&address, name, CHANNEL_PATH);
    if (lstat(address.sun_path, &status) != 0 || !S_ISSOCK(status.st_mode) ||
        status.st_uid != geteuid() || status.st_mtime + LEAST_AGE_SECONDS > time(NULL))
        return;
    AUTO_CLOSE int probe = new_socket();
    if (connect(probe, (struct sockaddr *)&address, length) != 0 && errno == ECONNREFUSED)
        unlink(address.sun_path);
}

void listener_sweep(void)
{
    DIR *folder = opendir(CHANNEL_FOLDER);
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (starts_with(entry->d_name, "." CHANNEL_PREFIX) &&
            strlen(entry->d_name) == 1 + CHANNEL_NAME_CHARS)
            remove_if_dead(entry->d_name + 1);
    if (folder)
        closedir(folder);
}

char *listener_variable(const struct listener *listener, bool paused)
{
    return xasprintf("%s:%s:%u%s", listener->name, listener->token, geteuid(),
                     paused ? CHANNEL_PAUSED : "");
}
