#include "supervisor/attach/safety.h"

#include "supervisor/attach/walker.h"
#include "supervisor/runtimes.h"

enum {
    /* No allocator has a callback, and no signal a handler, that goes this deep. */
    MAX_FRAMES = 512,
    /* Such as start_thread and clone. */
    LIBC_STARTING_FRAMES = 2,
};

struct safety {
    const struct target *target;
    struct walker *walker;
    ARRAY(Elf64_Sym) plain_calls;
    enum object_role roles[MAX_FRAMES];
    size_t count;
    bool blind_top;
    bool only_libc; /* so far, and without a signal frame */
};

/*
 * These do nothing but make one system call. From glibc 2.41 they make it through up to three more
 * functions, which see to cancellation.
 */
static void find_plain_calls(struct safety *safety)
{
    static const char *const names[] = {"read",    "readv",    "pread64", "recv",   "recvfrom",
                                        "recvmsg", "recvmmsg", "write",   "writev", "pwrite64",
                                        "send",    "sendto",   "sendmsg"};
    const struct object *libc = target_object(safety->target, OBJECT_LIBC);
    for (size_t i = 0; libc && i < COUNT_OF(names); i++)
        PUSH(safety->plain_calls, target_symbol(safety->target, libc, names[i]));
}

static bool is_in_plain_call(const struct safety *safety, uint64_t address)
{
    FOR_EACH(call, safety->plain_calls)
        if (address - call->st_value < call->st_size)
            return true;
    return false;
}

struct safety *safety_new(const struct target *target)
{
    struct safety *safety = xcalloc(1, sizeof *safety);
    safety->target = target;
    safety->walker = walker_new(target);
    find_plain_calls(safety);
    return safety;
}

void safety_free(struct safety *safety)
{
    if (!safety)
        return;
    walker_free(safety->walker);
    free(safety->plain_calls.items);
    free(safety);
}

static bool note_frame(const struct walked *frame, void *context)
{
    struct safety *safety = context;
    const struct object *object = frame->object;
    safety->blind_top |= !frame->has_tables && !safety->count;
    safety->only_libc &=
        object && object->role == OBJECT_LIBC && !(frame->is_exact && safety->count);
    /* Such a call counts as one frame, however many it takes. */
    if (safety->only_libc && is_in_plain_call(safety, frame->pc))
        safety->count = 0;
    safety->roles[safety->count++] = target_role_at(safety->target, frame->pc);
    return safety->count < MAX_FRAMES;
}

bool safety_allows(struct safety *safety, const struct stop *stop)
{
    if (runtimes_find_idle(safety->target, stop))
        return true;
    safety->count = 0;
    safety->blind_top = false;
    safety->only_libc = true;
    walker_walk(safety->walker, safety->target->memory, stop->registers, note_frame, safety);
    return safety_judge(safety->roles, safety->count, safety->blind_top, stop);
}

static size_t skip(const enum object_role *roles, size_t count, size_t at, enum object_role role)
{
    while (at < count && roles[at] == role)
        at++;
    return at;
}

/*
 * A safe stack is a system call in libc, perhaps; then the program's own frames; then the frames
 * with which libc starts a thread, and _start. libc anywhere between is a signal frame or a
 * callback, as from fork, exit or dl_iterate_phdr, and may hold a lock.
 */
bool safety_judge(const enum object_role *roles, size_t count, bool blind_top,
                  const struct stop *stop)
{
    size_t own = skip(roles, count, 0, OBJECT_LIBC);
    size_t starting = skip(roles, count, own, OBJECT_ORDINARY);
    size_t entry = skip(roles, count, starting, OBJECT_LIBC);
    if (count < 2 || blind_top || entry - starting > LIBC_STARTING_FRAMES || count - entry > 1 ||
        skip(roles, count, entry, OBJECT_ORDINARY) < count)
        return false;
    bool waits = stop->call == CALL_WAIT || (stop->call == CALL_READ && stop->interrupted);
    /* With just one frame in libc, the program has made the call itself. */
    bool direct = own == 1 && stop->call != CALL_NONE && stop->call != CALL_OTHER;
    return !own || waits || direct;
}
