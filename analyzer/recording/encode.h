/* Turns a profile into the bytes of a recording, all at once or a tick at a time. */
#pragma once

#include "profile/profile.h"

struct encoder;

/* Receives whole zstd frames. Returns false, with errno set, if it could not keep them. */
typedef bool encoder_sink(void *context, const void *data, size_t size);

struct encoder *encoder_new(void);
void encoder_free(struct encoder *encoder);

/* From now on it takes longer, to make smaller files. */
void encoder_tighten(struct encoder *encoder);

/* Nothing is emitted that a reader would refuse. After such a failure, this names the limit. */
const char *encoder_excess(const struct encoder *encoder);

/* Emits a whole recording. It tidies the profile, and marks all of it as saved. */
bool encoder_begin(struct encoder *encoder, struct profile *profile, encoder_sink *sink,
                   void *context) MUST_CHECK;

/* Emits what has been added since. Nothing may have been removed or renumbered. */
bool encoder_continue(struct encoder *encoder, struct profile *profile, encoder_sink *sink,
                      void *context) MUST_CHECK;
