/*
 * A checksum stops nearly every mutation of a file, so an input that lacks the magic is taken as
 * the unpacked records. Whatever reads is then analysed, shown, cut and written again.
 */
#include "profile/retime.h"
#include "recording/decode.h"
#include "recording/encode.h"
#include "recording/read.h"
#include "views/view.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool discard(void *context, const void *data, size_t size)
{
    (void)context, (void)data, (void)size;
    return true;
}

static void use(struct profile *profile, bool inclusive)
{
    static FILE *out;
    out = out ?: fopen("/dev/null", "we");
    AUTO_ANALYSIS struct analysis analysis;
    analysis_run(&analysis, profile,
                 &(struct selection){.from_ms = inclusive ? 3000 : 0, .inclusive = inclusive});
    for (const struct view *view = views; view->name; view++)
        view->write(
            out, &analysis,
            &(struct view_options){.lists_sites = true,
                                   .inclusive = inclusive,
                                   .baseline = view->traits & VIEW_ONE_RUN ? NULL : &analysis,
                                   .limit = 20});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    bool whole, is_file = recording_has_magic(data, size);
    AUTO_PROFILE struct profile *profile =
        is_file ? recording_parse(data, size, "input", &whole, &error)
                : recording_decode(data, size, &(struct record_fault){0});
    if (!profile || profile->ticks.count < 2)
        return 0;
    use(profile, size % 4 == 0);
    profile_cut(profile, profile_last_tick(profile) / 2 + 1);
    struct encoder *encoder = encoder_new();
    bool written = encoder_begin(encoder, profile, discard, NULL);
    encoder_free(encoder);
    return !written;
}
