/*
 * A file as a stream of lines or bytes, unpacked on the way if it is gzip or zstd. A stream that
 * breaks off simply ends, and is marked as cut.
 */
#pragma once

#include "base/base.h"

enum { INPUT_MAX_LINE_BYTES = 1 << 20, INPUT_MAX_LAYERS = 3, INPUT_HEAD_BYTES = 4096 };

struct input {
    const char *name;
    uint64_t limit;   /* of unpacked bytes */
    uint64_t line;    /* the number of the last one read */
    bool cut;         /* the file ends within a record; readers set it too */
    bool open_line;   /* the last line read has no end, and so may be a part of one */
    bool failed;      /* reading stopped for the reason in `fault` */
    bool is_the_step; /* the bytes read from the file are the progress */
    struct error fault;
    struct layer *layer;
};

/* The descriptor stays the caller's, and may be a pipe. `name` is for messages. */
void input_open(struct input *input, int descriptor, const char *name, uint64_t limit);
/* For a regular file that will be read to its end, and whose limit is set: may unpack it ahead. */
void input_hasten(struct input *input, uint64_t file_bytes);

void input_close(struct input *input);
#define AUTO_INPUT __attribute__((cleanup(input_close)))

struct bytes {
    const uint8_t *at, *end;
};

/* At least `size` bytes unless the stream ends first. They last until the next call. */
struct bytes input_peek(struct input *input, size_t size);
/* Passes over bytes that have been peeked at. */
void input_skip(struct input *input, size_t size);
/* In the unpacked stream. */
uint64_t input_offset(const struct input *input);

/* The next line that is not blank, without the space around it; NULL at the end. */
char *input_line(struct input *input);

/* Takes a line, which it may change. Returns NULL, or what is wrong with it. */
typedef const char *line_reader(void *context, char *line);

/* Gives each line to the reader. A fault in a last line that has no end is a cut, and no error. */
bool input_read_lines(struct input *input, line_reader *read, void *context, struct error *error)
    MUST_CHECK;

/* Whether the stream could be read, as far as it has been. */
bool input_check(const struct input *input, struct error *error) MUST_CHECK;

/* These fill in the error with the file and the last line read, or the offset, and are false. */
bool input_refuse_line(const struct input *input, const char *fault, struct error *error);
bool input_refuse(const struct input *input, uint64_t offset, const char *fault,
                  struct error *error);
