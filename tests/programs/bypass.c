/* Reaches glibc's allocator by ways that pass a preloaded library by. It is its own plug-in. */
#include <dlfcn.h>

#include "pace.h"

#ifdef PLUGIN
void plugin_serve(void *message)
{
    free(message);
    planted_leak();
    KEEP(message);
}
#else
static NOINLINE void *make_message(long step)
{
    size_t size = 100 + (size_t)step * 37 % 4000;
    return filled(malloc(size), size);
}

static void deep_binding(double seconds)
{
    void *plugin = dlopen("./libbypass.so", RTLD_LAZY | RTLD_DEEPBIND);
    require(plugin, "dlopen");
    void (*serve)(void *) = (void (*)(void *))dlsym(plugin, "plugin_serve");
    PACED(step, seconds)
        serve(make_message(step));
}

static NOINLINE void leak_through(void *(*allocate)(size_t))
{
    filled(allocate(LEAK_BYTES), LEAK_BYTES);
}

static void libcs_handle(double seconds)
{
    void *libc = dlopen("libc.so.6", RTLD_NOW);
    void *(*allocate)(size_t) = (void *(*)(size_t))dlsym(libc, "malloc");
    void (*release)(void *) = (void (*)(void *))dlsym(libc, "free");
    require(allocate == malloc && release == free, "the same functions");
    PACED(step, seconds) {
        release(make_message(step));
        leak_through(allocate);
    }
}

MODES(MODE(deep_binding), MODE(libcs_handle))
#endif
