/*
 * Wrappers for memory that does not come from malloc. They record address ranges only. What is
 * resident, and hence what madvise gave back or a reservation never used, is the supervisor's to
 * read from the kernel.
 */
#include "allocator.h"
#include "next.h"
#include "runtimes.h"
#include "session.h"
#include "tracker.h"

static uintptr_t page_end(const void *start, size_t size)
{
    return ((uintptr_t)start + size + PAGE_BYTES - 1) & -PAGE_BYTES;
}

/* The stack starts at the wrapped function, whose name says by which call the memory came. */
static void note(const void *called, struct request *request, struct region region)
{
    if (!region.shared && runtimes_take_mapping(region.start, region.end, request->return_address))
        return;
    bool is_arena = allocator_contains(request->return_address);
    /* Mappings are few and may grow, so they are sampled as if they were far larger. */
    request->size = request->size >> 40 ? request->size : request->size << 10;
    double chance = is_arena ? 0 : tracker_sample(request);
    request->called = called;
    if (is_arena) {
        region.kind = SEGMENT_ARENA;
        tracker_map(NULL, region, 1);
    } else if (chance > 0) {
        tracker_map(request, region, chance);
    } else {
        tracker_unmap(region.start, region.end);
    }
}

static void note_range(const void *called, struct request *request, uintptr_t start, uintptr_t end,
                       bool shared)
{
    note(called, request,
         (struct region){.start = start, .end = end, .kind = SEGMENT_MMAP, .shared = shared});
}

EXPORT void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
    void *start = NEXT(mmap)(addr, len, prot, flags, fd, offset);
    if (start == MAP_FAILED)
        return start;
    /* MAP_SHARED_VALIDATE has the bit of MAP_SHARED too. */
    if (flags & (MAP_ANONYMOUS | MAP_SHARED | MAP_HUGETLB))
        note_range(NEXT(mmap), &REQUEST(len, SAMPLER_UNCHARGED), (uintptr_t)start,
                   page_end(start, len), !(flags & MAP_ANONYMOUS));
    else
        tracker_unmap((uintptr_t)start, page_end(start, len));
    return start;
}

EXPORT __typeof__(mmap) mmap64 __attribute__((alias("mmap")));

EXPORT int munmap(void *addr, size_t len)
{
    /* Afterwards the range may be another thread's already. */
    bool was_known =
        (uintptr_t)addr % PAGE_BYTES == 0 && tracker_unmap((uintptr_t)addr, page_end(addr, len));
    int result = NEXT(munmap)(addr, len);
    if (result != 0 && was_known)
        tracker_miss();
    return result;
}

EXPORT void *wrap_mremap(void *old, size_t old_size, size_t size, int flags,
                         void *wanted) __asm__("mremap");
void *wrap_mremap(void *old, size_t old_size, size_t size, int flags, void *wanted)
{
    void *start = NEXT(mremap)(old, old_size, size, flags, wanted);
    if (start == MAP_FAILED)
        return start;
    bool was_known = tracker_remap((uintptr_t)old, page_end(old, old_size), (uintptr_t)start,
                                   page_end(start, size));
    /* These leave two ranges, of which only one is followed. */
    if (was_known && ((flags & MREMAP_DONTUNMAP) || !old_size))
        tracker_miss();
    return start;
}

EXPORT void *shmat(int shmid, const void *shmaddr, int shmflg)
{
    void *start = NEXT(shmat)(shmid, shmaddr, shmflg);
    if (start == MAP_FAILED || !tracker_segment())
        return start;
    struct shmid_ds status = {0};
    if (!session_is_sandboxed() &&
        raw_syscall(SYS_shmctl, shmid, IPC_STAT, (long)&status, 0, 0, 0) == 0)
        note_range(NEXT(shmat), &REQUEST(status.shm_segsz, SAMPLER_UNCHARGED), (uintptr_t)start,
                   page_end(start, status.shm_segsz), true);
    else
        tracker_miss();
    return start;
}

EXPORT int shmdt(const void *shmaddr)
{
    bool was_known =
        (uintptr_t)shmaddr % PAGE_BYTES == 0 && tracker_unmap((uintptr_t)shmaddr, REGIONS_OWN_END);
    int result = NEXT(shmdt)(shmaddr);
    if (result != 0 && was_known)
        tracker_miss();
    return result;
}

/* A page counts for the call that first reaches into it. */
static void note_break(const void *called, struct request request, const void *before,
                       const void *after)
{
    uintptr_t old_end = page_end(before, 0), new_end = page_end(after, 0);
    request.size = new_end - old_end;
    if (new_end > old_end)
        note_range(called, &request, old_end, new_end, false);
    else
        tracker_unmap(new_end, old_end);
}

EXPORT void *sbrk(intptr_t delta)
{
    char *before = NEXT(sbrk)(delta);
    if (before != MAP_FAILED)
        note_break(NEXT(sbrk), REQUEST(0, SAMPLER_UNCHARGED), before, before + delta);
    return before;
}

EXPORT int brk(void *addr)
{
    void *before = NEXT(sbrk)(0);
    int result = NEXT(brk)(addr);
    if (result == 0 && addr)
        note_break(NEXT(brk), REQUEST(0, SAMPLER_UNCHARGED), before, addr);
    return result;
}

/* 0 if the caller brings its own stack, which is then tracked already. */
static size_t stack_size(const pthread_attr_t *attributes)
{
    pthread_attr_t defaults;
    pthread_attr_init(&defaults);
    void *low = NULL;
    size_t given = 0, size = 0;
    pthread_attr_getstack(attributes ?: &defaults, &low, &given);
    pthread_attr_getstacksize(attributes ?: &defaults, &size);
    pthread_attr_destroy(&defaults);
    /* glibc keeps the top address, null if unset, and reports that less the size. musl reports
     * nothing. */
    return (uintptr_t)low + given ? 0 : size;
}

/*
 * glibc maps, caches and unmaps stacks unseen, so the region is worked out from the thread's
 * descriptor, which lies in the top page. It lasts until the stack is reused, or until the
 * supervisor finds the descriptor gone.
 */
EXPORT int pthread_create(pthread_t *newthread, const pthread_attr_t *attr,
                          void *(*start_routine)(void *), void *arg)
{
    /* The new thread may free `attr`, or the memory that holds *newthread, at once. */
    size_t size = tracker_segment() ? stack_size(attr) & -PAGE_BYTES : 0;
    int error = NEXT(pthread_create)(newthread, attr, start_routine, arg);
    /* Reading the descriptor could race with its unmapping, so the supervisor checks it instead. */
    pthread_t thread = !error && size && is_readable((uintptr_t)newthread) ? *newthread : 0;
    if (thread > size && thread % 8 == 0 && thread >> 47 == 0) {
        uintptr_t end = page_end((void *)thread, 1);
        note(NEXT(pthread_create), &REQUEST(size, SAMPLER_UNCHARGED),
             (struct region){
                 .start = end - size, .end = end, .thread = thread, .kind = SEGMENT_THREAD_STACK});
    } else if (!error && size) {
        tracker_miss();
    }
    return error;
}
