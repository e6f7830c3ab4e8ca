#include "texts.h"

#include <string.h>

enum { MOST_PROBES = 64 };

struct characters {
    const void *items;
    size_t count;
    unsigned each; /* bytes */
};

static uint32_t character_at(struct characters text, size_t at)
{
    return text.each == 1   ? ((const uint8_t *)text.items)[at]
           : text.each == 2 ? ((const uint16_t *)text.items)[at]
                            : ((const uint32_t *)text.items)[at];
}

static struct segment_python_text *text_at(struct segment_python *shared, uint32_t number)
{
    return (void *)&shared->texts[number * SEGMENT_PYTHON_TEXT_STEP % SEGMENT_PYTHON_TEXT_BYTES];
}

static uint32_t append(struct segment_python *shared, struct characters text, uint32_t hash,
                       uint32_t file)
{
    enum { STEP = SEGMENT_PYTHON_TEXT_STEP };
    uint32_t size = sizeof(struct segment_python_text) + 1;
    for (size_t at = 0; at < text.count; at++)
        size += python_encode(character_at(text, at), (char[4]){0});
    size = (size + STEP - 1) / STEP * STEP;
    uint32_t used = load_relaxed(&shared->text_bytes);
    do
        if (used > SEGMENT_PYTHON_TEXT_BYTES - STEP - size)
            return 0;
    while (!atomic_compare_exchange_weak(&shared->text_bytes, &used, used + size));
    struct segment_python_text *copy = text_at(shared, used / STEP + 1);
    copy->hash = hash;
    copy->file = file;
    for (size_t at = 0, length = 0; at < text.count; at++)
        length += python_encode(character_at(text, at), copy->name + length);
    return used / STEP + 1;
}

/* Texts are told apart by their hashes. Threads that race may each add the same one. */
static uint32_t share(struct segment_python *shared, struct characters text, uint32_t file)
{
    /* The end of a long path says more than its start. */
    if (text.count > SEGMENT_PYTHON_LONGEST_TEXT) {
        text.items =
            (const char *)text.items + (text.count - SEGMENT_PYTHON_LONGEST_TEXT) * text.each;
        text.count = SEGMENT_PYTHON_LONGEST_TEXT;
    }
    uint64_t hash = hash_mix(file, UINT64_MAX);
    for (size_t at = 0; at < text.count; at++)
        hash = hash_mix(hash, character_at(text, at));
    for (uint32_t probe = 0; probe < MOST_PROBES; probe++) {
        _Atomic uint32_t *slot = &shared->numbers[((hash >> 32) + probe) % SEGMENT_PYTHON_TEXTS];
        uint32_t number = load_acquire(slot);
        if (!number) {
            number = append(shared, text, (uint32_t)hash, file);
            atomic_compare_exchange_strong(slot, &(uint32_t){0}, number);
            return number;
        }
        if (text_at(shared, number)->hash == (uint32_t)hash)
            return number;
    }
    return 0;
}

uint32_t python_share_ascii(struct segment_python *shared, const char *text)
{
    return share(shared, (struct characters){text, strlen(text), 1}, 0);
}

uint32_t python_share_string(struct segment_python *shared, uintptr_t string, uint32_t file)
{
    uint8_t state = *(const uint8_t *)(string + PYTHON_STRING_STATE);
    struct characters text = {(const void *)(string + python_text_offset(&python.layout, state)),
                              python_word(string + PYTHON_OBJECT_SIZE),
                              python_character_bytes(state)};
    return share(shared, text.each ? text : (struct characters){"?", 1, 1}, file);
}
