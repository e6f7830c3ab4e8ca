#include "views/page/packing.h"

#include <resolv.h>
#include <zlib.h>

/* The higher levels are slow over columns of numbers. */
enum { COMPRESSION_LEVEL = 3, MAX_LABEL_BYTES = 400 };

void column_add_line(text_column *column, const char *line)
{
    for (; *line; line++)
        PUSH(*column, *line);
    PUSH(*column, '\n');
}

json_t *pack(void *bytes, size_t size)
{
    uLongf packed_size = compressBound(size);
    AUTO_FREE unsigned char *packed = xcalloc(packed_size, 1);
    if (compress2(packed, &packed_size, bytes, size, COMPRESSION_LEVEL) != Z_OK)
        out_of_memory();
    free(bytes);
    size_t room = packed_size / 3 * 4 + 8;
    AUTO_FREE char *text = xcalloc(room, 1);
    return json_stringn_nocheck(text, (size_t)b64_ntop(packed, packed_size, text, room));
}

struct label label_of(const struct place *place, bool full)
{
    AUTO_FREE char *whole = name_place(place, full);
    struct label label = {name_function(place, full), NULL};
    const char *position = whole + strlen(label.name);
    label.position = xstrdup(position + (*position == ' '));
    if (!full) {
        text_shorten(label.name, MAX_LABEL_BYTES);
        text_shorten(label.position, MAX_LABEL_BYTES);
    }
    return label;
}

void label_release(struct label *label)
{
    free(label->name);
    free(label->position);
}
