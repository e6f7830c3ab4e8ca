#include "views/languages.h"

#include "views/view.h"

#define BREAK "\n     "
#define LOOK_INSIDE "This counts garbage too." BREAK "Next: look inside it with "

static const struct {
    const char *key;
    const char *heap_advice; /* for its collected heap */
    const char *naming;      /* how its generated code gets names */
} languages[LANGUAGE_COUNT] = {
    [LANGUAGE_PYTHON] = {"python"},
    [LANGUAGE_HASKELL] = {"haskell"},
    [LANGUAGE_GO] = {"go", LOOK_INSIDE "Go's heap profile (runtime/pprof), which heaptrend reads."},
    [LANGUAGE_JAVA] =
        {"java", LOOK_INSIDE "jcmd PID GC.class_histogram, or VM.native_memory.",
         "java -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions" BREAK
         "-XX:+DumpPerfMapAtExit, and -Xcomp if the method is too cold to be compiled"},
    [LANGUAGE_JAVASCRIPT] = {"javascript",
                             LOOK_INSIDE "heap snapshots (node --heapsnapshot-signal=SIGUSR2).",
                             "node --perf-basic-prof --interpreted-frames-native-stack"},
};

const char *language_key(enum language language)
{
    return languages[language].key;
}

const char *languages_heap_advice(const struct place *place)
{
    return place && (place->roles & ROLE_HEAP) ? languages[place->language].heap_advice : NULL;
}

bool languages_hide_script(const struct analysis *analysis, const struct site *site)
{
    if (!site->shares.count)
        return false;
    struct path path;
    view_main_path(analysis, site, &path);
    uint32_t roles = 0;
    for (uint32_t at = 0; at < path.length && !(roles & (ROLE_INTERPRETER | ROLE_SCRIPT)); at++)
        roles = place_at(&analysis->places, &path, at)->roles;
    return roles & ROLE_INTERPRETER;
}

/* How to name the innermost generated code of the site's largest stack, or NULL. */
static const char *naming_for(const struct analysis *analysis, const struct site *site)
{
    struct path path;
    const char *naming = NULL;
    view_main_path(analysis, site, &path);
    for (uint32_t at = 0; at < path.length && !naming; at++) {
        const struct place *place = place_at(&analysis->places, &path, at);
        /* Without a perf map, only the native frames show that the generated code is Java's. */
        bool is_jvm = ends_with(place->module->path, "/libjvm.so") ||
                      starts_with(place->symbol.function ?: "", "Java_");
        naming = languages[is_jvm ? LANGUAGE_JAVA : place->language].naming;
    }
    return naming;
}

void languages_write_missing(FILE *out, const struct analysis *analysis, const struct site *site)
{
    const struct place *place = site_place(analysis, site);
    if (place && place->language == LANGUAGE_PYTHON && (place->roles & ROLE_INTERPRETER)) {
        fputs("     Python reuses these blocks unseen. The callers shown had them first, and may "
              "not have them now.\n",
              out);
    } else if (languages_hide_script(analysis, site)) {
        fputs("     It runs under an interpreter, so the script's own line is not visible.\n", out);
        const char *naming = naming_for(analysis, site);
        if (naming)
            fprintf(out, "     To name its function, run %s.\n", naming);
    } else if (site->shares.count && place && !place->language && !place->symbol.file &&
               !analysis->profile->source && !(place->roles & (ROLE_SYSTEM | ROLE_PLUMBING))) {
        fputs("     Build it with -g, or install its debug symbols, to see lines and inlined "
              "functions.\n",
              out);
    }
}
