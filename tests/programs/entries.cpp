// Leaks through each of the allocator's entries, and frees through each of the others.
#include <dlfcn.h>
#include <malloc.h>

#include <map>
#include <new>
#include <string>
#include <vector>

#include "pace.h"

// Bound by the loader if the allocator has them.
extern "C" {
__attribute__((weak)) void *mallocx(size_t, int);
__attribute__((weak)) void *rallocx(void *, size_t, int);
__attribute__((weak)) size_t xallocx(void *, size_t, size_t, int);
__attribute__((weak)) void dallocx(void *, int);
__attribute__((weak)) void sdallocx(void *, size_t, int);
__attribute__((weak)) void *tc_malloc(size_t);
__attribute__((weak)) void tc_free(void *);
}

// A size class of every allocator, or within 1% of one.
constexpr size_t SIZE = 4096;
constexpr std::align_val_t WIDE{64};

static inline __attribute__((always_inline)) void *aligned_malloc()
{
    void *block = nullptr;
    return posix_memalign(&block, 64, SIZE) ? nullptr : block;
}

// Found only once the program runs.
template <typename Function> static Function *late(const char *name)
{
    return reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, name));
}

static const std::string text(SIZE - 1, 'x');

#define WAYS(X)                                                                                    \
    X(malloc, true, malloc(SIZE), free(block))                                                     \
    X(calloc, true, calloc(SIZE / 8, 8), free(block))                                              \
    X(realloc, true, realloc(malloc(10), SIZE), free(realloc(block, 10)))                          \
    X(reallocarray, true, reallocarray(nullptr, SIZE / 8, 8), free(block))                         \
    X(posix_memalign, true, aligned_malloc(), free(block))                                         \
    X(aligned_alloc, true, aligned_alloc(64, SIZE), free(block))                                   \
    X(memalign, true, memalign(64, SIZE), free(block))                                             \
    X(strdup, true, strdup(text.c_str()), free(block))                                             \
    X(new, true, operator new(SIZE), operator delete(block, SIZE))                                 \
    X(new_array, true, operator new[](SIZE), operator delete[](block))                             \
    X(new_nothrow, true, operator new(SIZE, std::nothrow), operator delete(block, std::nothrow))   \
    X(new_aligned, true, operator new(SIZE, WIDE), operator delete(block, SIZE, WIDE))             \
    X(mallocx, mallocx, mallocx(SIZE, 0), (xallocx(block, SIZE, 0, 0), sdallocx(block, SIZE, 0)))  \
    X(rallocx, mallocx, rallocx(mallocx(10, 0), SIZE, 0), dallocx(block, 0))                       \
    X(tc_malloc, tc_malloc, tc_malloc(SIZE), tc_free(block))                                       \
    X(mi_malloc, late<void()>("mi_free"), late<void *(size_t)>("mi_malloc")(SIZE),                 \
      late<void(void *)>("mi_free")(block))

// Its own line in each makes the functions differ, so that the compiler keeps them apart.
#define DEFINE(name, present, allocate, release)                                                   \
    static NOINLINE void name##_leaks()                                                            \
    {                                                                                              \
        KEEP(allocate);                                                                            \
        __asm__ volatile("# " #name);                                                              \
    }                                                                                              \
    static NOINLINE void name##_frees()                                                            \
    {                                                                                              \
        void *block = allocate;                                                                    \
        KEEP(block);                                                                               \
        release;                                                                                   \
        __asm__ volatile("# " #name);                                                              \
    }
WAYS(DEFINE)

static void every_entry(double seconds)
{
    int ways = 0;
    PACED(step, seconds) {
        ways = 0;
#define CALL(name, present, allocate, release)                                                     \
    if (present) {                                                                                 \
        name##_leaks();                                                                            \
        name##_frees();                                                                            \
        ways++;                                                                                    \
    }
        WAYS(CALL)
    }
    printf("%d\n", ways);
}

namespace shop
{
template <typename Key, typename Value> class Registry
{
    std::map<Key, Value> entries;

  public:
    inline __attribute__((always_inline)) void remember(Key key)
    {
        entries[key].resize(250);
    }
};
} // namespace shop

static void containers(double seconds)
{
    shop::Registry<long, std::vector<int>> registry;
    PACED(step, seconds)
        registry.remember(step);
}

MODES(MODE(every_entry), MODE(containers))
