/* Loads libpython late, and starts and ends it three times. The second time it is loaded anew. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define CALL(type, name) ((type)dlsym(library, name))

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: embedding LIBPYTHON SCRIPT_TEXT\n", stderr);
        return 2;
    }
    void *library = NULL;
    for (int round = 0; round < 3; round++) {
        library = library ?: dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
        if (!library)
            return 1;
        CALL(void (*)(void), "Py_Initialize")();
        int failed = CALL(int (*)(const char *), "PyRun_SimpleString")(argv[2]);
        if (CALL(int (*)(void), "Py_FinalizeEx")() != 0 || failed)
            return 1;
        if (round == 0) {
            dlclose(library);
            library = NULL;
        }
        for (size_t size = 1; size < 1 << 20; size *= 2)
            free(malloc(size));
    }
    return 0;
}
