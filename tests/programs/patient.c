/* glibc's allocator with signals held off inside it, so that a handler may jump out of any call. */
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>

#define DEFINE_PATIENT(name)                                                                       \
    uintptr_t patient_##name(uintptr_t a, uintptr_t b) __asm__(#name);                             \
    uintptr_t patient_##name(uintptr_t a, uintptr_t b)                                             \
    {                                                                                              \
        static __typeof__(patient_##name) *real;                                                   \
        sigset_t all, before;                                                                      \
        sigfillset(&all);                                                                          \
        pthread_sigmask(SIG_BLOCK, &all, &before);                                                 \
        real = real ?: (__typeof__(real))dlsym(RTLD_NEXT, #name);                                  \
        uintptr_t result = real(a, b);                                                             \
        pthread_sigmask(SIG_SETMASK, &before, NULL);                                               \
        return result;                                                                             \
    }
DEFINE_PATIENT(malloc)
DEFINE_PATIENT(realloc)
DEFINE_PATIENT(free)
