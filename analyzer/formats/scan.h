/*
 * Takes the fields of a line, or of a binary record, from the front. Each call moves on only if it
 * succeeds. In a line, space before a field is skipped.
 */
#pragma once

#include "formats/input.h"

static inline char *scan_space(char **at)
{
    while (**at == ' ' || **at == '\t')
        ++*at;
    return *at;
}

static inline bool scan_word(char **at, const char *word)
{
    size_t length = strlen(word);
    if (strncmp(scan_space(at), word, length) != 0)
        return false;
    *at += length;
    return true;
}

/* Up to 18 digits, so that sums of a few fit as well. */
static inline bool scan_decimal(char **at, uint64_t *value)
{
    char *start = scan_space(at), *end = start;
    uint64_t sum = 0;
    for (; *end >= '0' && *end <= '9'; end++)
        sum = sum * 10 + (uint64_t)(*end - '0');
    if (end == start || end - start > 18)
        return false;
    *value = sum;
    *at = end;
    return true;
}

/* With nothing before them. */
static inline bool scan_hex_digits(char **at, uint64_t *value)
{
    /* A digit's value with bit 4 set. A table, since no branch predicts an address's digits. */
    static const uint8_t digits[256] = {
        ['0'] = 16, 17, 18, 19, 20, 21,         22, 23, 24, 25, ['A'] = 26,
        27,         28, 29, 30, 31, ['a'] = 26, 27, 28, 29, 30, 31};
    char *start = *at, *end = start;
    uint64_t sum = 0;
    for (uint64_t digit; (digit = digits[(uint8_t)*end]); end++)
        sum = sum * 16 + digit - 16;
    if (end == start || end - start > 16)
        return false;
    *value = sum;
    *at = end;
    return true;
}

/* With or without 0x. */
static inline bool scan_hex(char **at, uint64_t *value)
{
    char *start = scan_space(at);
    start += start[0] == '0' && start[1] == 'x' ? 2 : 0;
    if (!scan_hex_digits(&start, value))
        return false;
    *at = start;
    return true;
}

static inline bool scan_end(char **at)
{
    return !*scan_space(at);
}

static inline size_t bytes_left(struct bytes bytes)
{
    return (size_t)(bytes.end - bytes.at);
}

static inline bool bytes_skip(struct bytes *bytes, uint64_t size)
{
    if (size > bytes_left(*bytes))
        return false;
    bytes->at += size;
    return true;
}

static inline bool bytes_word(struct bytes *bytes, const char *word)
{
    return bytes_left(*bytes) >= strlen(word) && !memcmp(bytes->at, word, strlen(word)) &&
           bytes_skip(bytes, strlen(word));
}

static inline bool bytes_big_endian(struct bytes *bytes, size_t size, uint64_t *value)
{
    if (size > bytes_left(*bytes))
        return false;
    for (*value = 0; size--; bytes->at++)
        *value = *value << 8 | *bytes->at;
    return true;
}

static inline bool bytes_varint(struct bytes *bytes, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < 10 && i < bytes_left(*bytes); i++) {
        *value |= (uint64_t)(bytes->at[i] & 0x7f) << (7 * i);
        if (bytes->at[i] < 0x80)
            return bytes_skip(bytes, i + 1);
    }
    return false;
}

/* One that ends in a NUL. */
static inline bool bytes_string(struct bytes *bytes, const char **text)
{
    const uint8_t *end = memchr(bytes->at, '\0', bytes_left(*bytes));
    if (!end)
        return false;
    *text = (const char *)bytes->at;
    bytes->at = end + 1;
    return true;
}
