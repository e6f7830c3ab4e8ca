#include "exporter/http.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <microhttpd.h>
#include <netdb.h>
#include <pthread.h>

#include "recording/read.h"
#include "supervisor/procfs.h"
#include "supervisor/remote.h"
#include "views/formats/formats.h"

enum {
    MOST_CONNECTIONS = 64,
    IDLE_SECONDS = 10,
    /* However often it is asked for, the heap profile takes one part in this many of a core. */
    HEAP_THRIFT = 100,
};

#define PLAIN_TEXT "text/plain; charset=utf-8"

struct http {
    struct MHD_Daemon *daemon;
    pthread_mutex_t metrics_lock; /* held only to copy or swap the text */
    char *metrics;
    pthread_mutex_t heap_lock; /* over the rest; the supervisor's loop never takes it */
    struct remote remote;
    struct MHD_Response *heap;
    uint64_t heap_stale_ns;
};

/* Linked in, the library would start GnuTLS for every command, which triples a short one's time. */
#define LIBRARY "libmicrohttpd.so.12"
#define LIBRARY_CALLS(X)                                                                           \
    X(start_daemon)                                                                                \
    X(stop_daemon)                                                                                 \
    X(create_response_from_buffer) X(add_response_header) X(queue_response) X(destroy_response)

#define DECLARE(name) __typeof__(MHD_##name) *(name);
static struct {
    LIBRARY_CALLS(DECLARE)
} mhd;

static bool load_library(struct error *error)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);
    bool found = library;
#define LOOK_UP(name) found = found && (mhd.name = dlsym(library, "MHD_" #name));
    LIBRARY_CALLS(LOOK_UP)
    return found || fail(error, "--listen needs libmicrohttpd: %s", dlerror());
}

static bool split_address(char *address, const char **host, const char **port)
{
    char *colon = strrchr(address, ':');
    *port = colon ? colon + 1 : address;
    *host = colon && colon > address ? address : "127.0.0.1";
    if (colon)
        *colon = '\0';
    if (colon && *address == '[' && colon[-1] == ']') {
        colon[-1] = '\0';
        *host = address + 1;
    } else if (strchr(*host, ':')) {
        return false;
    }
    size_t digits = strspn(*port, "0123456789");
    return digits && digits <= 5 && !(*port)[digits] && strtoul(*port, NULL, 10) <= UINT16_MAX;
}

static int listen_at(const struct addrinfo *address)
{
    AUTO_CLOSE int bound =
        socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* A service that restarts must not have to wait for its old connections to time out. */
    bool listens =
        bound >= 0 && setsockopt(bound, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(bound, address->ai_addr, address->ai_addrlen) == 0 && listen(bound, SOMAXCONN) == 0;
    return listens ? take_descriptor(&bound) : -1;
}

/* With --detach a supervisor outlives its program for a moment, so a restart may find it there. */
static int listen_patiently(const struct addrinfo *address)
{
    enum { TRIES = 40, PAUSE_US = 50000 };
    int bound = listen_at(address);
    for (int tries = 1; bound < 0 && errno == EADDRINUSE && tries < TRIES; tries++) {
        usleep(PAUSE_US);
        bound = listen_at(address);
    }
    return bound;
}

bool http_check(const char *address, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(address);
    const char *host, *port;
    return split_address(copy, &host, &port) ||
           fail(error,
                "--listen needs [HOST:]PORT, like 9477, 0.0.0.0:9477 or [::]:9477, not \"%s\"",
                address);
}

int http_bind(const char *address, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(address);
    const char *host, *port;
    split_address(copy, &host, &port);
    if (!load_library(error))
        return -1;
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int failure = getaddrinfo(host, port, &hints, &found);
    int bound = failure ? -1 : listen_patiently(found);
    if (bound < 0)
        error_set(error, "cannot listen on %s: %s", address,
                  failure ? gai_strerror(failure) : strerror(errno));
    if (!failure)
        freeaddrinfo(found);
    return bound;
}

char *http_url(int socket)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    if (getsockname(socket, (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    return xasprintf(strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s", host, port);
}

/* Takes over the body. */
static struct MHD_Response *response_of(char *body, size_t size, const char *type)
{
    struct MHD_Response *response =
        mhd.create_response_from_buffer(size, body, MHD_RESPMEM_MUST_FREE);
    if (!response || !mhd.add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type))
        out_of_memory();
    return response;
}

/* Takes over the text. */
static enum MHD_Result send_text(struct MHD_Connection *connection, unsigned status,
                                 const char *type, char *text)
{
    struct MHD_Response *response = response_of(text, strlen(text), type);
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        mhd.add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result result = mhd.queue_response(connection, status, response);
    mhd.destroy_response(response);
    return result;
}

/* A report counts what a process held as it ended. This profile is of the present. */
static void forget_ended(site_list *sites)
{
    FOR_EACH(site, *sites)
        FOR_EACH(share, site->shares)
            if (share->track->process->end_ms)
                share->rate = share->bytes = share->blocks = 0;
}

/* It reads the recording as any command would, since the supervisor's profile keeps changing. */
static struct MHD_Response *profile_heap(struct http *http, struct error *error)
{
    bool whole;
    AUTO_CLOSE int recording = remote_recording(&http->remote, CHANNEL_PEEK, error);
    AUTO_PROFILE struct profile *profile =
        recording < 0 ? NULL : recording_read(recording, "the recording", &whole, error);
    if (!profile)
        return NULL;
    AUTO_ANALYSIS struct analysis analysis;
    analysis_run(&analysis, profile, &(struct selection){0});
    forget_ended(&analysis.findings);
    forget_ended(&analysis.sites);
    char *body;
    size_t size;
    FILE *out = memory_open(&body, &size);
    pprof_write(out, &analysis, &(struct view_options){0});
    memory_close(out);
    return response_of(body, size, "application/octet-stream");
}

static enum MHD_Result send_heap(struct http *http, struct MHD_Connection *connection)
{
    struct error error = {""};
    pthread_mutex_lock(&http->heap_lock);
    if (!http->heap || clock_ns(CLOCK_MONOTONIC) >= http->heap_stale_ns) {
        uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        if (http->heap)
            mhd.destroy_response(http->heap);
        http->heap = profile_heap(http, &error);
        /* The second copy of the profile would otherwise stay resident, in this thread's arena. */
        malloc_trim(0);
        http->heap_stale_ns = clock_ns(CLOCK_MONOTONIC) +
                              (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) * HEAP_THRIFT;
    }
    enum MHD_Result result = http->heap ? mhd.queue_response(connection, MHD_HTTP_OK, http->heap)
                                        : send_text(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
                                                    PLAIN_TEXT, xasprintf("%s\n", error.message));
    pthread_mutex_unlock(&http->heap_lock);
    return result;
}

static enum MHD_Result send_metrics(struct http *http, struct MHD_Connection *connection)
{
    pthread_mutex_lock(&http->metrics_lock);
    char *text = xstrdup(http->metrics);
    pthread_mutex_unlock(&http->metrics_lock);
    return send_text(connection, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", text);
}

/* The library fixes these parameters. NOLINTBEGIN(readability-non-const-parameter) */
static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **request)
{
    (void)version, (void)upload, (void)upload_size, (void)request;
    if (!equals(method, MHD_HTTP_METHOD_GET) && !equals(method, MHD_HTTP_METHOD_HEAD))
        return send_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED, PLAIN_TEXT,
                         xstrdup("Use GET.\n"));
    if (equals(path, "/metrics"))
        return send_metrics(context, connection);
    /* Go serves one profile under both names, and Parca and Pyroscope ask for the second. */
    if (equals(path, "/debug/pprof/heap") || equals(path, "/debug/pprof/allocs"))
        return send_heap(context, connection);
    return send_text(connection, equals(path, "/") ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND, PLAIN_TEXT,
                     xstrdup("heaptrend serves /metrics and /debug/pprof/heap.\n"));
}
/* NOLINTEND(readability-non-const-parameter) */

struct http *http_start(int socket, const char *channel, const char *metrics, struct error *error)
{
    struct http *http = xcalloc(1, sizeof *http);
    *http = (struct http){.metrics_lock = PTHREAD_MUTEX_INITIALIZER,
                          .heap_lock = PTHREAD_MUTEX_INITIALIZER,
                          .metrics = xstrdup(metrics),
                          .remote.pid = getpid()};
    snprintf(http->remote.name, sizeof http->remote.name, "%s", channel);
    http->daemon =
        mhd.start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC,
                         0, NULL, NULL, answer, http, MHD_OPTION_LISTEN_SOCKET, socket,
                         MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
                         MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    if (http->daemon)
        return http;
    error_set(error, "cannot start the HTTP server");
    free(http->metrics);
    free(http);
    return NULL;
}

void http_publish(struct http *http, const char *metrics)
{
    char *copy = xstrdup(metrics);
    pthread_mutex_lock(&http->metrics_lock);
    char *old = http->metrics;
    http->metrics = copy;
    pthread_mutex_unlock(&http->metrics_lock);
    free(old);
}

void http_stop(struct http *http)
{
    if (!http)
        return;
    mhd.stop_daemon(http->daemon);
    if (http->heap)
        mhd.destroy_response(http->heap);
    free(http->metrics);
    free(http);
}
