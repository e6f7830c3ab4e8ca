// A plug-in that unwinds through the allocator and through its own destructors.
#include <pthread.h>

#include <cstdint>
#include <new>
#include <stdexcept>
#include <string>

#include "pace.h"

namespace
{
struct Counted {
    int &count;
    std::string text = std::string(100, 'x');
    ~Counted()
    {
        count++;
    }
};

void *leave_early(void *count)
{
    Counted counted{*static_cast<int *>(count)};
    KEEP(&counted);
    pthread_exit(nullptr);
}
} // namespace

extern "C" int unwind_in_every_way()
{
    int count = 0;
    volatile size_t huge = SIZE_MAX >> 10;
    try {
        Counted counted{count};
        throw std::runtime_error(counted.text);
    } catch (const std::runtime_error &) {
        count++;
    }
    try {
        KEEP(::operator new(huge));
    } catch (const std::bad_alloc &) {
        count++;
    }
    pthread_t thread;
    pthread_create(&thread, nullptr, leave_early, &count);
    pthread_join(thread, nullptr);
    return count;
}
