#include "formats/input.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "base/ahead.h"
#include "base/progress.h"
#include "base/units.h"

enum {
    CHUNK_BYTES = 64 << 10,
    /* A packed file of this size is unpacked on a thread of its own. */
    AHEAD_FROM_BYTES = 256 << 10,
};

/* The file's own bytes, or what the layer below unpacks to. */
struct layer {
    struct layer *below;
    int descriptor;
    z_stream *gzip;
    ZSTD_DStream *zstd;
    struct ahead *ahead; /* or else it is what another thread reads from `far` */
    struct input *far;
    bool within_frame, ended;
    uint8_t *buffer; /* has one byte more than `room`, for the NUL after a last line */
    size_t at, end, room;
    uint64_t produced;
};

#define STOP(input, ...) ((input)->failed = true, error_set(&(input)->fault, __VA_ARGS__))

static size_t read_plain(struct input *input, struct layer *layer)
{
    ssize_t got = TEMP_FAILURE_RETRY(
        read(layer->descriptor, layer->buffer + layer->end, layer->room - layer->end));
    if (got < 0)
        STOP(input, "cannot read %s: %s", input->name, strerror(errno));
    layer->ended = got <= 0;
    if (input->is_the_step)
        progress_at(layer->produced);
    return got > 0 ? (size_t)got : 0;
}

/* These two consume from the layer below, and return a fault or NULL. */
static const char *step_gzip(struct layer *layer, size_t *made)
{
    struct layer *below = layer->below;
    z_stream *gzip = layer->gzip;
    gzip->next_in = below->buffer + below->at;
    gzip->avail_in = (uInt)(below->end - below->at);
    gzip->next_out = layer->buffer + layer->end;
    gzip->avail_out = (uInt)(layer->room - layer->end);
    int status = inflate(gzip, Z_NO_FLUSH);
    below->at = below->end - gzip->avail_in;
    *made = layer->room - layer->end - gzip->avail_out;
    layer->within_frame = status != Z_STREAM_END;
    if (status == Z_STREAM_END)
        status = inflateReset(gzip);
    return status == Z_OK || status == Z_BUF_ERROR ? NULL : gzip->msg ?: "bad gzip data";
}

static const char *step_zstd(struct layer *layer, size_t *made)
{
    struct layer *below = layer->below;
    ZSTD_inBuffer in = {below->buffer, below->end, below->at};
    ZSTD_outBuffer out = {layer->buffer + layer->end, layer->room - layer->end, 0};
    size_t status = ZSTD_decompressStream(layer->zstd, &out, &in);
    below->at = in.pos;
    *made = out.pos;
    layer->within_frame = status != 0;
    return ZSTD_isError(status) ? ZSTD_getErrorName(status) : NULL;
}

static size_t fill(struct input *input, struct layer *layer, size_t wanted);

static size_t unpack(struct input *input, struct layer *layer)
{
    struct layer *below = layer->below;
    bool starved = !fill(input, below, 1);
    if (starved && !layer->within_frame) {
        layer->ended = true;
        return 0;
    }
    size_t made;
    const char *fault = layer->gzip ? step_gzip(layer, &made) : step_zstd(layer, &made);
    if (fault)
        STOP(input, "%s is damaged before byte %" PRIu64 ": %s", input->name, below->produced,
             fault);
    if (starved && !made) {
        layer->ended = true;
        input->cut |= layer->within_frame;
    }
    return made;
}

static size_t read_far(void *far, uint8_t *into, size_t room)
{
    size_t done = 0;
    for (size_t size = 1; size && done < room; done += size) {
        struct bytes bytes = input_peek(far, 1);
        size = (size_t)(bytes.end - bytes.at);
        size = size < room - done ? size : room - done;
        memcpy(into + done, bytes.at, size);
        input_skip(far, size);
    }
    return done;
}

static size_t read_ahead(struct input *input, struct layer *layer)
{
    size_t got = ahead_read(layer->ahead, layer->buffer + layer->end, layer->room - layer->end);
    if (!got) {
        layer->ended = true;
        input->cut |= layer->far->cut;
        if (layer->far->failed)
            STOP(input, "%s", layer->far->fault.message);
    }
    return got;
}

/* Returns how many bytes are at hand, which is under `wanted` only at the end. */
static size_t fill(struct input *input, struct layer *layer, size_t wanted)
{
    while (layer->end - layer->at < wanted && !layer->ended && !input->failed) {
        if (layer->at) {
            memmove(layer->buffer, layer->buffer + layer->at, layer->end - layer->at);
            layer->end -= layer->at;
            layer->at = 0;
        }
        if (layer->end == layer->room) {
            layer->room += layer->room < input->limit / 2 ? layer->room : layer->room / 8;
            if (!(layer->buffer = realloc(layer->buffer, layer->room + 1)))
                out_of_memory();
        }
        size_t made = layer->ahead   ? read_ahead(input, layer)
                      : layer->below ? unpack(input, layer)
                                     : read_plain(input, layer);
        layer->end += made;
        if ((layer->produced += made) > input->limit)
            STOP(input, "%s holds over %s, which is the limit for its format", input->name,
                 say_bytes((double)input->limit).text);
    }
    return layer->end - layer->at;
}

static struct layer *add_layer(struct input *input)
{
    struct layer *layer = xcalloc(1, sizeof *layer);
    *layer = (struct layer){
        .below = input->layer, .buffer = xcalloc(CHUNK_BYTES + 1, 1), .room = CHUNK_BYTES};
    return input->layer = layer;
}

void input_open(struct input *input, int descriptor, const char *name, uint64_t limit)
{
    *input = (struct input){.name = name, .limit = limit};
    add_layer(input)->descriptor = descriptor;
    for (int layers = 0; fill(input, input->layer, 4) >= 4; layers++) {
        const uint8_t *magic = input->layer->buffer;
        bool is_gzip = !memcmp(magic, "\x1f\x8b", 2);
        /* pzstd begins with a frame that is to be skipped. */
        if (!is_gzip && memcmp(magic, "\x28\xb5\x2f\xfd", 4) != 0 &&
            memcmp(magic, "\x50\x2a\x4d\x18", 4) != 0)
            return;
        if (layers == INPUT_MAX_LAYERS) {
            STOP(input, "%s is compressed more than %d times over", name, INPUT_MAX_LAYERS);
            return;
        }
        struct layer *layer = add_layer(input);
        if (is_gzip)
            layer->gzip = xcalloc(1, sizeof *layer->gzip);
        if (is_gzip ? inflateInit2(layer->gzip, 16 + MAX_WBITS) != Z_OK
                    : !(layer->zstd = ZSTD_createDStream()))
            out_of_memory();
    }
}

void input_hasten(struct input *input, uint64_t file_bytes)
{
    if (!input->layer->below || file_bytes < AHEAD_FROM_BYTES || input->failed)
        return;
    struct input *far = memcpy(xmalloc(sizeof *far), input, sizeof *far);
    uint64_t offset = input_offset(input);
    struct ahead *ahead = ahead_start(read_far, far);
    if (!ahead) {
        free(far);
        return;
    }
    input->layer = NULL;
    add_layer(input)->ahead = ahead;
    input->layer->far = far;
    input->layer->produced = offset;
}

void input_close(struct input *input)
{
    for (struct layer *layer = input->layer, *below; layer; layer = below) {
        below = layer->below;
        ahead_free(layer->ahead);
        if (layer->far)
            input_close(layer->far);
        free(layer->far);
        if (layer->gzip)
            inflateEnd(layer->gzip);
        ZSTD_freeDStream(layer->zstd);
        free(layer->gzip);
        free(layer->buffer);
        free(layer);
    }
}

struct bytes input_peek(struct input *input, size_t size)
{
    struct layer *layer = input->layer;
    fill(input, layer, size);
    return (struct bytes){layer->buffer + layer->at, layer->buffer + layer->end};
}

void input_skip(struct input *input, size_t size)
{
    input->layer->at += size;
}

uint64_t input_offset(const struct input *input)
{
    return input->layer->produced - (input->layer->end - input->layer->at);
}

/* Reads on until the buffer holds the end of a line, and returns that; NULL if none is left. */
static uint8_t *fetch_line(struct input *input)
{
    struct layer *layer = input->layer;
    for (size_t searched = layer->end - layer->at;;) {
        if (searched > INPUT_MAX_LINE_BYTES)
            STOP(input, "%s:%" PRIu64 ": the line is over %d MiB long", input->name,
                 input->line + 1, INPUT_MAX_LINE_BYTES >> 20);
        size_t size = fill(input, layer, searched + 1);
        if (input->failed || !size)
            return NULL;
        if (size == searched) {
            input->open_line = true;
            return layer->buffer + layer->end;
        }
        uint8_t *end = memchr(layer->buffer + layer->at + searched, '\n', size - searched);
        if (end)
            return end;
        searched = size;
    }
}

char *input_line(struct input *input)
{
    struct layer *layer = input->layer;
    for (;;) {
        uint8_t *end = memchr(layer->buffer + layer->at, '\n', layer->end - layer->at);
        if (!end && !(end = fetch_line(input)))
            return NULL;
        uint8_t *start = layer->buffer + layer->at;
        layer->at = (size_t)(end - layer->buffer) + !input->open_line;
        input->line++;
        while (end > start && end[-1] <= ' ')
            end--;
        if (end == start)
            continue;
        while (*start <= ' ')
            start++;
        *end = '\0';
        return (char *)start;
    }
}

bool input_read_lines(struct input *input, line_reader *read, void *context, struct error *error)
{
    for (char *line; (line = input_line(input));) {
        const char *fault = read(context, line);
        if (fault && !input->open_line)
            return input_refuse_line(input, fault, error);
        input->cut |= fault != NULL;
    }
    return input_check(input, error);
}

bool input_check(const struct input *input, struct error *error)
{
    return !input->failed || fail(error, "%s", input->fault.message);
}

bool input_refuse_line(const struct input *input, const char *fault, struct error *error)
{
    return input_check(input, error) &&
           fail(error, "%s:%" PRIu64 ": %s", input->name, input->line, fault);
}

bool input_refuse(const struct input *input, uint64_t offset, const char *fault,
                  struct error *error)
{
    return fail(error, "%s is invalid at byte %" PRIu64 ": %s", input->name, offset, fault);
}
