/*
 * Large heaps for tests/bench/scan. Each builds MEGABYTES, says "ready PID", and waits for SECONDS.
 * Under LeakSanitizer it runs that one's check instead, and prints the CPU seconds that it took.
 */
#include <algorithm>
#include <dlfcn.h>
#include <map>
#include <random>
#include <sys/resource.h>
#include <unistd.h>
#include <unordered_map>
#include <vector>

#include "pace.h"

static void *list_head;
static std::unordered_map<uint64_t, void *> *table;
static std::map<uint64_t, uint64_t> *tree;

static size_t count_of(size_t bytes_each)
{
    return strtoul(getenv("MEGABYTES") ?: "100", nullptr, 10) * 1000000 / bytes_each;
}

static double cpu_seconds()
{
    double sum = 0;
    for (int who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
        rusage usage{};
        getrusage(who, &usage);
        for (timeval time : {usage.ru_utime, usage.ru_stime})
            sum += (double)time.tv_sec + (double)time.tv_usec / 1e6;
    }
    return sum;
}

static void finish(double seconds)
{
    auto check = (int (*)())dlsym(RTLD_DEFAULT, "__lsan_do_recoverable_leak_check");
    double began = cpu_seconds();
    KEEP(&list_head);
    if (check) {
        check();
        dprintf(STDOUT_FILENO, "%.2f\n", cpu_seconds() - began);
    } else {
        dprintf(STDOUT_FILENO, "ready %d\n", getpid());
        nap(seconds);
    }
    _exit(0);
}

static void push(void *block)
{
    *(void **)block = list_head;
    list_head = block;
}

static void buffers(double seconds)
{
    for (size_t left = count_of(4096); left--;)
        push(filled(malloc(4088), 4088));
    finish(seconds);
}

static void shuffled_list(double seconds)
{
    std::vector<void *> blocks(count_of(64));
    std::generate(blocks.begin(), blocks.end(), [] { return filled(malloc(56), 56); });
    std::shuffle(blocks.begin(), blocks.end(), std::mt19937());
    std::for_each(blocks.begin(), blocks.end(), push);
    blocks = std::vector<void *>();
    finish(seconds);
}

static void hash_table(double seconds)
{
    std::mt19937_64 random;
    table = new std::unordered_map<uint64_t, void *>(count_of(104));
    for (size_t left = count_of(104); left--;)
        (*table)[random()] = filled(malloc(56), 56);
    finish(seconds);
}

static void ordered_tree(double seconds)
{
    tree = new std::map<uint64_t, uint64_t>;
    for (size_t i = 0, count = count_of(64); i < count; i++)
        tree->emplace_hint(tree->end(), i, i);
    finish(seconds);
}

MODES(MODE(buffers), MODE(ordered_tree), MODE(hash_table), MODE(shuffled_list))
