#include "views/names.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#include "symbols/roles.h"

/* Rust's <Type as Trait>::method starts with a bracket, and operator< is no bracket at all. */
static void shorten_templates(char *name)
{
    char *to = name;
    for (const char *from = name; *from;) {
        size_t before = (size_t)(to - name), depth = 0;
        bool opens = *from == '<' && before &&
                     (isalnum((unsigned char)to[-1]) || strchr("_:]", to[-1])) &&
                     !(before >= 8 && !memcmp(to - 8, "operator", 8));
        const char *end = from;
        for (; opens && *end && (end == from || depth); end++)
            depth += (size_t)((*end == '<') - (*end == '>' && end[-1] != '-'));
        if (opens && !depth && end - from > 12) {
            to = mempcpy(to, "<...>", 5);
            from = end;
        } else {
            *to++ = *from++;
        }
    }
    *to = '\0';
}

char *name_function(const struct place *place, bool full)
{
    if (!place)
        return xstrdup("(inherited, or allocated while paused)");
    if (!*place->module->path)
        return xstrdup("(generated code)");
    if (!full && !place->symbol.file && roles_name_hides_closure(place->symbol.function ?: ""))
        return xstrdup("{closure}");
    AUTO_FREE char *name =
        place->symbol.function
            ? xstrdup(place->symbol.function)
            : xasprintf("%s+0x%" PRIx64, base_name(place->module->path), place->offset);
    if (!full)
        shorten_templates(name);
    return safe_text(name, false);
}

/* A name in brackets stands for code that has no file. */
static bool is_made_up(const struct module *module)
{
    return *module->path == '[' || *module->path == '(';
}

char *name_place(const struct place *place, bool full)
{
    AUTO_FREE char *function = name_function(place, full);
    if (!place || (!place->symbol.file && !place->symbol.function) ||
        (!place->symbol.file && is_made_up(place->module)))
        return xstrdup(function);
    const char *path = place->symbol.file ?: place->module->path;
    AUTO_FREE char *file = safe_text(full ? path : base_name(path), false);
    return place->symbol.file ? xasprintf("%s %s:%u", function, file, place->symbol.line)
                              : xasprintf("%s (%s)", function, file);
}

/* Instructions come by the billion, so a rate is given for a round number of its units. */
static double units_per_rate(const struct timebase *timebase)
{
    double span = timebase->units_per_ms * TIMEBASE_SPAN_MS;
    return span < 1e4 ? 1 : pow(1000, floor(log10(span) / 3));
}

double name_rate_factor(const struct profile *profile)
{
    const struct timebase *timebase = &profile->timebase;
    return timebase->unit ? units_per_rate(timebase) / (timebase->units_per_ms * MINUTE_MS) : 1;
}

struct phrase name_units(const struct profile *profile)
{
    /* "byte allocated" becomes "bytes allocated". */
    AUTO_FREE char *unit = safe_text(profile->timebase.unit, false);
    int noun = (int)(ends_with(unit, "ed") ? strcspn(unit, " ") : strlen(unit));
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%.*ss%s", noun, unit, unit + noun);
    return phrase;
}

static struct phrase say_units(const struct profile *profile, double units)
{
    static const char *const prefixes[] = {"", " k", " M", " G", " T", " P"};
    size_t power = 0;
    for (; units >= 999.5 && power + 1 < COUNT_OF(prefixes); power++)
        units /= 1000;
    AUTO_FREE char *one = safe_text(profile->timebase.unit, false);
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%.3g%s %.24s", units, prefixes[power],
             fabs(units - 1) < 5e-4 && !power ? one : name_units(profile).text);
    return phrase;
}

struct phrase name_rate(const struct profile *profile, double bytes_per_minute)
{
    const struct timebase *timebase = &profile->timebase;
    if (!timebase->unit)
        return say_rate(bytes_per_minute);

    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%.12s/%.32s",
             say_bytes(bytes_per_minute * name_rate_factor(profile)).text,
             say_units(profile, units_per_rate(timebase)).text + strlen("1 "));
    return phrase;
}

struct phrase name_range(const struct profile *profile, const struct growth *growth)
{
    double factor = name_rate_factor(profile);
    return say_range(growth->low * factor, growth->rate * factor, growth->high * factor);
}

struct phrase name_time(const struct profile *profile, double ms)
{
    const struct timebase *timebase = &profile->timebase;
    /* A first count lies at 1 ms, since tick 0 holds nothing. */
    return timebase->unit ? say_units(profile, ms > 1 ? ms * timebase->units_per_ms : 0)
                          : say_duration(ms);
}

struct phrase name_sparkline(const struct site *site)
{
    static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    struct phrase phrase;
    char *end = phrase.text;
    double most = 1;
    for (int i = 0; i < SERIES_POINTS; i++)
        most = fmax(most, site->series[i]);
    for (int i = 0; i < SERIES_POINTS; i++)
        end = stpcpy(end, bars[(int)fmin(fmax(round(site->series[i] / most * 8) - 1, 0), 7)]);
    return phrase;
}

char *name_mark(const struct profile *profile, const struct mark *mark)
{
    AUTO_FREE char *text = safe_text(mark->text, false);
    return xasprintf("Mark at %s: %s", name_time(profile, (double)mark->time_ms).text, text);
}

struct phrase name_signal(int number)
{
    struct phrase phrase;
    const char *name = sigabbrev_np(number);
    if (name)
        snprintf(phrase.text, sizeof phrase.text, "SIG%s", name);
    else
        snprintf(phrase.text, sizeof phrase.text, "signal %d", number);
    return phrase;
}

const char *name_kind(enum kind kind)
{
    static const char *const names[] = {"malloc",         "mmap",          "thread-stack",
                                        "pool",           "ghc-heap",      "python",
                                        "allocator-free", "copy-on-write", "unexplained"};
    return names[kind];
}

const char *name_verdict(enum verdict verdict)
{
    static const char *const names[VERDICT_COUNT] = {"leak",          "growing", "too-early",
                                                     "levelling-off", "plateau", "transient"};
    return names[verdict];
}

const char *name_outcome(enum outcome outcome)
{
    static const char *const names[] = {"leak", "growing", "steady", "too-early"};
    return names[outcome];
}

const char *name_change(enum change change)
{
    static const char *const names[] = {"new", "faster", "same", "slower", "gone"};
    return names[change];
}

const char *name_pairing(const struct pairing *pairing, const struct analysis *after)
{
    return !pairing->after && after->outcome == OUTCOME_TOO_EARLY ? "unknown"
                                                                  : name_change(pairing->change);
}

const struct blindness *name_blindness(enum blind blind)
{
    static const char unseen_allocator[] = "that allocator's blocks are not tracked, only its RSS";
    static const struct blindness all[BLIND_COUNT] = {
        [BLIND_NOT] = {NULL, "", ""},
        [BLIND_UNKNOWN] =
            {"unreached", "did not load the tracker, or could not reach heaptrend",
             "see that it can read the library and has descriptors to spare, and start heaptrend "
             "inside any chroot or namespace of its own"},
        [BLIND_STATIC] = {"static", "is statically linked",
                          "start it directly with heaptrend run, from a file that has symbols, or "
                          "link it dynamically"},
        [BLIND_SETUID] = {"setuid", "is setuid, setgid or has file capabilities",
                          "run a copy without them, as the user that it needs"},
        [BLIND_32_BIT] = {"32-bit", "is a 32-bit program", "build it for x86-64"},
        [BLIND_OTHER_LIBC] = {"musl", "uses a libc that heaptrend does not know",
                              "build it against glibc or musl"},
        [BLIND_GO] =
            {"go", "is a Go program that has no cgo or is statically linked",
             "use Go's own heap profile (runtime/pprof), and for C memory link it dynamically"},
        [BLIND_OWN_ALLOCATOR] = {"own-allocator",
                                 "has an allocator linked into its executable that heaptrend "
                                 "cannot redirect",
                                 "link the allocator as a shared library, or use the system's",
                                 unseen_allocator},
        [BLIND_STRIPPED_ALLOCATOR] =
            {"own-allocator", "has an allocator linked into its executable, and no symbols",
             "run an unstripped copy, or supply its debug file, by its debug link or under "
             "/usr/lib/debug/.build-id",
             unseen_allocator},
        [BLIND_INLINED_ALLOCATOR] = {"own-allocator", "has an allocator inlined into its own code",
                                     "build the allocator without link-time optimisation",
                                     unseen_allocator},
        [BLIND_UNPATCHED_ALLOCATOR] =
            {"own-allocator",
             "has an allocator linked into its executable that could not be redirected as it "
             "started",
             "start it without heaptrend, and attach to it", unseen_allocator},
        [BLIND_SIDE_DOORS] = {"side-doors", "does not let its allocator's own interface be wrapped",
                              "allow it mprotect, or use the system's allocator"},
        [BLIND_SANDBOX] = {"sandbox", "was started inside a seccomp sandbox",
                           "start it before the filter is installed, or without one"},
        [BLIND_HASKELL] = {"haskell", "has a Haskell runtime that heaptrend could not take up",
                           "build it with GHC 8.10 to 9.10 and without -prof, "
                           "or report the .hp file from +RTS -hT (linked with -rtsopts)",
                           "its C and FFI allocations are tracked, but not its Haskell heap"},
        [BLIND_HASKELL_COLLECTOR] =
            {"haskell-collector", "uses a collector of GHC's whose heap cannot be counted",
             "run it without +RTS -w",
             "its C and FFI allocations are tracked, but not its Haskell heap"},
        [BLIND_PYTHON] = {"python", "has a Python interpreter that heaptrend could not take up",
                          "use CPython 3.9 to 3.15, in a build that is not free-threaded",
                          "its C allocations are tracked, but not its Python objects"},
        [BLIND_DAMAGED] = {"damaged", "has overwritten the tracker's memory",
                           "look for a wild write, with AddressSanitizer or Valgrind"},
        [BLIND_UNKNOWN_ENTRY] = {"unknown-entry",
                                 "uses a call of its allocator's that heaptrend does not follow",
                                 "have it use malloc and free, or upgrade heaptrend",
                                 "some blocks come or go unseen, and a finding may be false"},
        [BLIND_REDIRECTED] = {"redirected",
                              "has its malloc replaced by another tool, such as valgrind",
                              "run it without that tool"},
        [BLIND_NO_SEGMENT] = {"no-segment", "could not create the tracker's shared memory",
                              "raise its limits on address space (ulimit -v), file size (-f) and "
                              "open files (-n)"},
        [BLIND_KERNEL] = {"kernel", "runs on a kernel that refuses a call that the tracker needs",
                          "run it on Linux itself, outside gVisor or the like"},
        [BLIND_OLD_LIBC] = {"old-glibc", "uses a glibc older than 2.35",
                            "record it again with this release"},
        [BLIND_FULL] = {"full", "has more than the tracker's tables can hold",
                        "keep within the bounds in the manual's \"In production\"",
                        "some of its memory is not tracked"},
        [BLIND_BUSY] = {"busy",
                        "started while heaptrend was too busy to hear it, and has not allocated "
                        "since",
                        "let it run on, as it tries again when it allocates"},
        [BLIND_NO_ROOM] = {"no-room",
                           "started when heaptrend had no address space or descriptor left",
                           "raise heaptrend's limits (ulimit -v and -n); it needs 16 MB of address "
                           "space for each process"},
        [BLIND_HIDDEN] = {"hidden", "does not let heaptrend read its mappings in /proc",
                          "run heaptrend as root, or with CAP_SYS_PTRACE in a container",
                          "its heap is tracked, but not its mappings and thread stacks"},
        [BLIND_NO_RSS] = {"no-rss", "has no resident memory to read in /proc",
                          "mount /proc without hidepid, and run it outside gVisor or the like",
                          "growth outside its heap goes unseen"},
    };
    return &all[blind];
}
