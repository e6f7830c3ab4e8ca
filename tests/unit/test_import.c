/* The readers on made-up files whose right answer is known. Real files are in cli/importing.bats.
 */
#include "held.h"
#include "unit.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "formats/frames.h"
#include "formats/ghc.h"
#include "formats/import.h"
#include "formats/input.h"

enum { STACKS = 12, MAX_MOMENTS = 900, BLOCK_BYTES = 48 };

/* How many blocks each stack holds at each moment. */
struct history_of_heap {
    unsigned moments, blocks[MAX_MOMENTS][STACKS];
    double peak, last;
};

static unsigned total_at(const struct history_of_heap *heap, unsigned moment)
{
    unsigned bytes = 0;
    for (unsigned stack = 0; stack < STACKS; stack++)
        bytes += heap->blocks[moment][stack] * BLOCK_BYTES;
    return bytes;
}

static void make_up(struct history_of_heap *heap, unsigned seed, unsigned moments)
{
    heap->moments = moments;
    heap->peak = 0;
    for (unsigned moment = 0; moment < moments; moment++) {
        for (unsigned stack = 0; stack < STACKS; stack++)
            heap->blocks[moment][stack] = stack && rand_r(&seed) % 3 ? 0 : 1 + rand_r(&seed) % 9;
        heap->last = total_at(heap, moment);
        heap->peak = fmax(heap->peak, heap->last);
    }
}

static void write_massif(FILE *out, const struct history_of_heap *heap)
{
    fputs("desc: (none)\ncmd: ./a\ntime_unit: ms\n", out);
    for (unsigned moment = 0; moment < heap->moments; moment++) {
        fprintf(out, "snapshot=%u\ntime=%u\nmem_heap_B=%u\nheap_tree=detailed\nn%d: %u (all)\n",
                moment, moment * 100, total_at(heap, moment), STACKS, total_at(heap, moment));
        for (unsigned stack = 0; stack < STACKS; stack++)
            fprintf(out, " n1: %1$u 0x%2$x: f%2$u (a.c:1)\n  n0: %1$u 0x99: main (a.c:9)\n",
                    heap->blocks[moment][stack] * BLOCK_BYTES, stack + 1);
    }
}

static void write_hp(FILE *out, const struct history_of_heap *heap)
{
    fputs("JOB \"a\"\n", out);
    for (unsigned moment = 0; moment < heap->moments; moment++) {
        fprintf(out, "BEGIN_SAMPLE %u.5\n", moment);
        for (unsigned stack = 0; stack < STACKS; stack++)
            fprintf(out, "(%u)same/main\t%u\n", stack, heap->blocks[moment][stack] * BLOCK_BYTES);
        fprintf(out, "END_SAMPLE %u.5\n", moment);
    }
}

static void write_heaptrack(FILE *out, const struct history_of_heap *heap)
{
    fputs("v 10400 3\nX a\ns 1 a\n", out);
    for (unsigned stack = 1; stack <= STACKS; stack++)
        fprintf(out, "i %1$x 1\nt %1$x 0\na %2$x %1$x\n", stack, BLOCK_BYTES);
    unsigned held[STACKS] = {0};
    for (unsigned moment = 0; moment < heap->moments; moment++) {
        for (unsigned stack = 0; stack < STACKS; stack++)
            for (; held[stack] > heap->blocks[moment][stack]; held[stack]--)
                fprintf(out, "- %x\n", stack);
        for (unsigned stack = 0; stack < STACKS; stack++)
            for (; held[stack] < heap->blocks[moment][stack]; held[stack]++)
                fprintf(out, "+ %x\n", stack);
        fprintf(out, "c %" PRIx64 "\n", (uint64_t)pow(moment + 1, 3.5));
    }
    fputs("# ips: 12\n", out);
}

static void (*const writers[])(FILE *, const struct history_of_heap *) = {write_massif, write_hp,
                                                                          write_heaptrack};

static char *written(size_t writer, const struct history_of_heap *heap, size_t *size)
{
    char *text;
    FILE *out = open_memstream(&text, size);
    writers[writer](out, heap);
    assert_int_equal(fclose(out), 0);
    return text;
}

static int file_of(const void *data, size_t size)
{
    int file = memfd_create("input", MFD_CLOEXEC);
    assert_int_equal(pwrite(file, data, size, 0), size);
    return file;
}

static bool import(const void *data, size_t size, struct imported *imported, struct error *error)
{
    AUTO_CLOSE int file = file_of(data, size);
    struct importer *importer = importer_new((struct import_options){.unnamed = true});
    bool read = importer_add(importer, file, "input", imported, error) &&
                (imported->profile || importer_finish(importer, imported, error));
    importer_free(importer);
    return read;
}

/* The longer ones have more moments than a profile has ticks. */
TEST(totals_survive_any_length)
{
    static struct history_of_heap heap;
    for (unsigned seed = 0; seed < 30; seed++) {
        size_t size;
        make_up(&heap, seed, 1 + seed * seed);
        AUTO_FREE char *text = written(seed % COUNT_OF(writers), &heap, &size);
        AUTO_IMPORTED struct imported imported = {0};
        struct error error;
        assert_true(import(text, size, &imported, &error) && imported.whole);
        const struct profile *profile = imported.profile;
        double peak = 0;
        FOR_EACH(gauge, profile->processes.items[0]->gauges)
            peak = fmax(peak, gauge->meters[METER_HEAP].high);
        assert_near(peak, heap.peak, 0);
        assert_near(held_by_tracks(profile), heap.last, 0.01);
        assert_in_range(profile->ticks.count, 2, 512);
        for (uint32_t tick = 1; tick < profile->ticks.count; tick++)
            assert_true(profile->ticks.items[tick] > profile->ticks.items[tick - 1]);
    }
}

TEST(a_cut_anywhere_leaves_a_moment_that_was)
{
    static struct history_of_heap heap;
    make_up(&heap, 7, 4);
    for (size_t writer = 0; writer < COUNT_OF(writers); writer++) {
        size_t size;
        AUTO_FREE char *text = written(writer, &heap, &size);
        for (size_t length = strcspn(text, "\n") + 1; length < size; length++) {
            AUTO_IMPORTED struct imported imported = {0};
            struct error error;
            if (!import(text, length, &imported, &error)) {
                assert_true(contains(error.message, "cut off") || contains(error.message, "empty"));
                continue;
            }
            /* A trace has a moment after every event. */
            bool was = writers[writer] == write_heaptrack;
            for (unsigned moment = 0; moment < heap.moments; moment++)
                was |= held_by_tracks(imported.profile) == total_at(&heap, moment);
            assert_true(was);
        }
    }
}

TEST(lines_come_whole_across_buffers_and_frames)
{
    enum { LINES = 400, LONGEST = 150000 };
    unsigned seed = 1, lengths[LINES];
    AUTO_FREE char *line = xcalloc(LONGEST + 2, 1), *packed = xcalloc(LONGEST, 1);
    AUTO_CLOSE int file = file_of("", 0);
    for (unsigned i = 0; i < LINES; i++) {
        lengths[i] = 1 + rand_r(&seed) % (i % 16 ? 900 : LONGEST);
        memset(line, 'a' + (int)i % 26, lengths[i]);
        line[lengths[i]] = '\r';
        line[lengths[i] + 1] = '\n';
        size_t size = ZSTD_compress(packed, LONGEST, line, lengths[i] + 1 + (i + 1 < LINES), 1);
        assert_int_equal(write(file, packed, size), size);
    }
    assert_int_equal(lseek(file, 0, SEEK_SET), 0);
    AUTO_INPUT struct input input;
    input_open(&input, file, "input", 1 << 30);
    for (unsigned i = 0; i < LINES; i++) {
        const char *read = input_line(&input);
        assert_int_equal(strspn(read, (char[]){(char)('a' + i % 26), '\0'}), lengths[i]);
        assert_int_equal(strlen(read), lengths[i]);
        assert_int_equal(input.open_line, i + 1 == LINES);
    }
    assert_null(input_line(&input));
    assert_false(input.cut || input.failed);
}

TEST(heaptracks_stacks_are_whole_though_they_share_their_callers)
{
    enum { TRACES = 3000 };
    static unsigned callers[TRACES + 1];
    AUTO_FREE char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    fputs("v 10400 3\ns 1 a\n", out);
    for (unsigned trace = 1, seed = 5; trace <= TRACES; trace++) {
        callers[trace] = rand_r(&seed) % 200 ? trace - 1 : rand_r(&seed) % trace;
        fprintf(out, "i %1$x 1\nt %1$x %2$x\n", trace, callers[trace]);
    }
    for (unsigned sort = 0, seed = 6; sort < TRACES; sort++)
        fprintf(out, "a 8 %1$x\n+ %2$x\nc %2$x\n", 1 + rand_r(&seed) % TRACES, sort);
    assert_int_equal(fclose(out), 0);
    AUTO_IMPORTED struct imported imported = {0};
    struct error error;
    assert_true(import(text, size, &imported, &error));
    assert_near(held_by_tracks(imported.profile), 8 * TRACES, 0);
    unsigned cut = 0;
    FOR_EACH_TRACK(track, imported.profile) {
        /* Frames are numbered as their traces are. */
        uint32_t depth = 0;
        for (unsigned trace = track->frames[0]; trace && depth < PROFILE_MAX_DEPTH;
             trace = callers[trace])
            assert_int_equal(track->frames[depth++], trace);
        assert_int_equal(track->depth, depth);
        cut += depth == PROFILE_MAX_DEPTH;
    }
    assert_in_range(cut, 1, imported.profile->tracks.count - 1);
}

/* A trace of random sizes, which packs so badly that it is unpacked on a thread of its own. */
static char *large_packed_trace(const char *third_line, size_t *packed_size, double *bytes)
{
    AUTO_FREE char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    fprintf(out, "v 10400 3\ns 1 a\n%s\nt 1 0\n", third_line);
    *bytes = 0;
    for (unsigned sort = 0, seed = 7; sort < 200000; sort++) {
        unsigned block_bytes = rand_r(&seed) % 10000000;
        fprintf(out, "a %x 1\n+ %x\n", block_bytes, sort);
        *bytes += block_bytes;
    }
    fputs("c 9\n# ips: 1\n", out);
    assert_int_equal(fclose(out), 0);
    char *packed = xmalloc(ZSTD_compressBound(size));
    *packed_size = ZSTD_compress(packed, ZSTD_compressBound(size), text, size, 1);
    assert_in_range(*packed_size, 600000, size);
    return packed;
}

TEST(a_file_unpacked_ahead_ends_in_all_the_usual_ways)
{
    size_t size;
    double bytes;
    struct error error;
    AUTO_FREE char *packed = large_packed_trace("i 1 1", &size, &bytes);
    AUTO_IMPORTED struct imported whole = {0}, cut = {0}, refused = {0};
    assert_true(import(packed, size, &whole, &error) && whole.whole);
    assert_near(held_by_tracks(whole.profile), bytes, 0);
    assert_true(import(packed, size / 2, &cut, &error) && !cut.whole);
    assert_near(held_by_tracks(cut.profile), bytes / 2, bytes / 8);

    memcpy(packed + size, "no frame", sizeof "no frame");
    assert_false(import(packed, size + sizeof "no frame", &refused, &error));
    assert_true(contains(error.message, "input is damaged before byte"));
    AUTO_FREE char *invalid = large_packed_trace("i 1 2", &size, &bytes);
    assert_false(import(invalid, size, &refused, &error));
    assert_true(starts_with(error.message, "input:3: "));
}

TEST(each_kind_of_dump_is_unsampled_by_its_own_interval)
{
    static const struct {
        const char *kind;
        double interval;
    } kinds[] = {
        {"heap_v2/4000", 4000}, {"heapz_v2/4000", 4000}, {"heap/4000", 2000}, {"heapprofile", 0}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        AUTO_FREE char *text = xasprintf(
            "heap profile: 3: 3000 [3: 3000] @ %s\n3: 3000 [3: 3000] @ 0x10\nMAPPED_LIBRARIES:\n",
            kinds[i].kind);
        AUTO_IMPORTED struct imported imported = {0};
        struct error error;
        assert_true(import(text, strlen(text), &imported, &error));
        assert_near(held_by_tracks(imported.profile),
                    kinds[i].interval ? 3000 / (1 - exp(-1000 / kinds[i].interval)) : 3000, 1);
        assert_int_equal(contains(LAST(imported.notes), "scaled up its samples from 3,000 bytes"),
                         kinds[i].interval > 0);
    }
}

/* A leak that a burst hides in the second of three snapshots. */
static void import_hidden_leak(const char *threshold, struct imported *imported)
{
    AUTO_FREE char *text =
        xasprintf("desc: (none)\ncmd: a\ntime_unit: ms\n"
                  "snapshot=0\ntime=100\nmem_heap_B=100\nheap_tree=detailed\nn1: 100 (all)\n"
                  " n0: 100 0x1: leak (a.c:1)\n"
                  "snapshot=1\ntime=200\nmem_heap_B=90250\nheap_tree=peak\nn2: 90250 (all)\n"
                  " n0: 90000 0x2: burst (a.c:2)\n"
                  " n0: 250 in 2 places, all below massif's threshold (%s%%)\n"
                  "snapshot=2\ntime=300\nmem_heap_B=300\nheap_tree=detailed\nn1: 300 (all)\n"
                  " n0: 300 0x1: leak (a.c:1)\n",
                  threshold);
    struct error error;
    assert_true(import(text, strlen(text), imported, &error));
}

TEST(a_negative_threshold_adds_no_bytes)
{
    AUTO_IMPORTED struct imported imported = {0};
    import_hidden_leak("-1.00", &imported);
    assert_near(imported.profile->tracks.items[2]->levels.items[0].high, 250, 0);
}

TEST(a_stack_below_massifs_threshold_keeps_its_floor)
{
    AUTO_IMPORTED struct imported imported = {0};
    import_hidden_leak("1.00", &imported);
    const struct track *leak = imported.profile->tracks.items[0];
    const struct track *rest = imported.profile->tracks.items[2];
    assert_int_equal(leak->dead.count, 0);
    assert_near(leak->levels.items[1].low, 200, 0);
    assert_near(rest->levels.items[0].high, 50, 0);
}

TEST(totals_fill_a_gap_only_if_they_rise_steadily)
{
    for (unsigned jump = 0; jump <= 4000; jump += 4000) {
        AUTO_FREE char *text = NULL;
        size_t size;
        FILE *out = open_memstream(&text, &size);
        fputs("desc: (none)\ncmd: a\ntime_unit: ms\n", out);
        for (unsigned moment = 0; moment <= 20; moment++) {
            unsigned bytes = 100 + moment * 100 + (moment >= 5 ? jump : 0);
            fprintf(out, "snapshot=%u\ntime=%u\nmem_heap_B=%u\n", moment, moment * 100, bytes);
            if (moment > 0 && moment < 8)
                fputs("heap_tree=empty\n", out);
            else
                fprintf(out, "heap_tree=detailed\nn1: %1$u (all)\n n0: %1$u 0x1: f (a.c:1)\n",
                        bytes);
        }
        assert_int_equal(fclose(out), 0);
        AUTO_IMPORTED struct imported imported = {0};
        struct error error;
        assert_true(import(text, size, &imported, &error));
        const struct track *track = imported.profile->tracks.items[0];
        assert_int_equal(track->levels.count, jump ? 14 : 21);
        assert_near(track->levels.items[1].low, jump ? 4900 : 200, 0.01);
    }
}

static void put_big_endian(FILE *out, int size, uint64_t value)
{
    while (size--)
        fputc((int)(value >> 8 * size & 0xff), out);
}

static void put_event(FILE *out, unsigned type, const char *payload, size_t size, size_t declared)
{
    put_big_endian(out, 2, type);
    put_big_endian(out, 8, 5000000);
    put_big_endian(out, 2, declared);
    fwrite(payload, 1, size, out);
}

/* Debian's GHC is too old to write these. GHC 9.6 declares each a byte longer than it is. */
TEST(info_tables_name_a_sample_with_either_length)
{
    static const char band[] = "\0\0\0\0\0\0\0\1\0"
                               "0x4010";
    static const char table[] = "\0\0\0\0\0\0\x40\x10sat_s1_info\0"
                                "15\0Int\0count\0Main\0Main.hs:(7,3)-(9,1)";
    static const unsigned types[] = {162, 164, 165, 169};
    for (size_t excess = 0; excess < 2; excess++) {
        AUTO_FREE char *log = NULL;
        size_t size;
        FILE *out = open_memstream(&log, &size);
        fputs("hdrbhetb", out);
        for (size_t i = 0; i < COUNT_OF(types); i++) {
            fwrite("etb", 1, 4, out);
            put_big_endian(out, 4, types[i] << 16 | 0xffff);
            put_big_endian(out, 8, 0);
            fwrite("ete", 1, 4, out);
        }
        fputs("hetehdredatb", out);
        put_event(out, 162, "", 0, 0);
        put_event(out, 164, band, sizeof band, sizeof band);
        put_event(out, 165, "", 0, 0);
        put_event(out, 169, table, sizeof table, sizeof table + excess);
        put_big_endian(out, 2, 0xffff);
        assert_int_equal(fclose(out), 0);

        AUTO_IMPORTED struct imported imported = {0};
        struct error error;
        assert_true(import(log, size, &imported, &error) && imported.whole);
        assert_near(held_by_tracks(imported.profile), 256, 0);
        const struct symbol *symbol = imported.profile->symbols.items;
        assert_string_equal(symbol->function, "thunk in Main.count :: Int");
        assert_string_equal(symbol->file, "Main.hs");
        assert_int_equal(symbol->line, 7);
    }
}

TEST(functions_lose_their_results_and_parameters)
{
    static const char *const pairs[][2] = {
        {"Map::put(int, std::function<void (int)>) const", "Map::put"},
        {"std::pair<int, int> make<int, long>(int)", "make<int, long>"},
        {"operator new(unsigned long)", "operator new"},
        {"Job::operator()() const &", "Job::operator()"},
        {"Job::operator()", "Job::operator()"},
        {"bool operator< <int>(A<int>)", "operator< <int>"},
        {"(anonymous namespace)::load(char const*)", "(anonymous namespace)::load"},
        {"run()::{lambda(int)#1}::operator()(int) const", "run()::{lambda(int)#1}::operator()"},
        {"_ZN3Map3putEi", "Map::put"},
        {"main.(*Server).accept", "main.(*Server).accept"},
        {"(below main)", "(below main)"},
    };
    AUTO_PROFILE struct profile *profile = profile_new();
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        assert_string_equal(frames_function(profile, pairs[i][0]), pairs[i][1]);
}

TEST(cost_centres_read_as_words)
{
    static const char *const pairs[][2] = {
        {"main.\\.g", "g, in a lambda in main"},
        {"main.go", "go, in main"},
        {"main", "main"},
        {"Main.CAF", "Main.CAF"},
        {".:", ".:"},
        {"main.g...", "main.g..."},
    };
    AUTO_PROFILE struct profile *profile = profile_new();
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        assert_string_equal(ghc_explain(profile, pairs[i][0]), pairs[i][1]);
}

RUN_TESTS(CASE(totals_survive_any_length), CASE(a_cut_anywhere_leaves_a_moment_that_was),
          CASE(lines_come_whole_across_buffers_and_frames),
          CASE(heaptracks_stacks_are_whole_though_they_share_their_callers),
          CASE(a_file_unpacked_ahead_ends_in_all_the_usual_ways),
          CASE(each_kind_of_dump_is_unsampled_by_its_own_interval),
          CASE(a_stack_below_massifs_threshold_keeps_its_floor),
          CASE(a_negative_threshold_adds_no_bytes),
          CASE(info_tables_name_a_sample_with_either_length),
          CASE(totals_fill_a_gap_only_if_they_rise_steadily),
          CASE(functions_lose_their_results_and_parameters), CASE(cost_centres_read_as_words))
