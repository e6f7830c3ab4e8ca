/* What a runtime says of a frame lasts through a recording, and decides which heads a finding. */
#include "unit.h"

#include <unistd.h>

#include "causes/sites.h"
#include "formats/frames.h"
#include "recording/read.h"
#include "recording/write.h"

struct call {
    const char *module, *function;
    uint8_t language, roles;
    const char *file;
};

/* One stack, innermost first, as it reads back from a recording. */
static struct profile *recorded(const struct call *calls, uint32_t depth)
{
    AUTO_PROFILE struct profile *profile = profile_new();
    struct process *process = profile_add_process(profile, (struct process){.pid = 7});
    PUSH(profile->ticks, 100);
    PUSH(process->gauges, (struct gauge){1});
    uint32_t frames[PROFILE_MAX_DEPTH];
    for (uint32_t i = 0; i < depth; i++) {
        struct symbol symbol = {profile_text(profile, calls[i].function),
                                profile_text(profile, calls[i].file)};
        frames[i] = frames_named(profile, frames_module(profile, calls[i].module), 0, &symbol, 1);
        profile->frames.items[frames[i]].language = calls[i].language;
        profile->frames.items[frames[i]].roles = calls[i].roles;
    }
    profile->named_frames = profile->frames.count;
    track_alive(profile_track(profile, process, KIND_MALLOC, frames, depth), 1, 0)->mass =
        (struct mass){1000, 1e6, 1, 1};
    AUTO_CLOSE int file = recording_in_memory(profile);
    lseek(file, 0, SEEK_SET);
    struct profile *read = recording_read(file, "it", &(bool){false}, &(struct error){0});
    assert_non_null(read);
    return read;
}

static void assert_headed_by(const struct call *calls, uint32_t depth, uint32_t head)
{
    AUTO_PROFILE struct profile *profile = recorded(calls, depth);
    struct places places;
    places_init(&places, profile);
    struct alloc_stack stack = {profile->tracks.items[0]};
    sites_assign(&places, &stack, 1);
    assert_string_equal(places.all.items[stack.site].symbol.function, calls[head].function);
    assert_int_equal(places.all.items[stack.site].language, calls[head].language);
    free((void *)stack.path);
    places_release(&places);
}

TEST(a_users_line_comes_before_the_libraries_of_its_language)
{
    static const struct call calls[] = {
        {"/srv/env/lib/python3.12/site-packages/yaml/_yaml.so", "yaml_parser_scan"},
        {"[script]", "Loader.load", LANGUAGE_PYTHON, ROLE_SYSTEM},
        {"[script]", "read_settings", LANGUAGE_PYTHON},
        {"[script]", "serve", LANGUAGE_PYTHON},
    };
    assert_headed_by(calls, 4, 2);
    assert_headed_by(calls + 1, 1, 0);
}

TEST(a_script_comes_before_native_code_that_has_no_lines)
{
    struct call calls[] = {
        {"/opt/env/lib/libssl.so.3", "SSL_SESSION_new"},
        {"[script]", "reconnect", LANGUAGE_PYTHON, ROLE_SCRIPT, "/srv/client.py"},
    };
    assert_headed_by(calls, 2, 1);
    calls[0].file = "ssl/ssl_sess.c";
    assert_headed_by(calls, 2, 0);
}

RUN_TESTS(CASE(a_users_line_comes_before_the_libraries_of_its_language),
          CASE(a_script_comes_before_native_code_that_has_no_lines))
