#include "views/text.h"

#include <pthread.h>
#include <wchar.h>
#include <wctype.h>

/* Controls, and the marks that reorder the text around them. */
static bool is_control(wchar_t letter)
{
    return iswcntrl((wint_t)letter) || (letter >= 0x202a && letter <= 0x202e) ||
           (letter >= 0x2066 && letter <= 0x2069);
}

static locale_t utf8;

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

locale_t text_utf8(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8);
    return utf8;
}

char *safe_text(const char *text, bool keep_controls)
{
    locale_t before = uselocale(text_utf8());
    size_t left = strlen(text);
    char *safe = xcalloc(4 * left + 1, 1), *end = safe;
    while (left) {
        wchar_t letter = (unsigned char)*text;
        size_t length = letter < 0x80 ? 1 : mbrtowc(&letter, text, left, &(mbstate_t){0});
        bool plain = letter >= ' ' && letter < 0x7f;
        if (plain ||
            (length <= left && letter <= 0x10ffff && (keep_controls || !is_control(letter)))) {
            end = mempcpy(end, text, length);
        } else {
            length = 1;
            end += snprintf(end, 5, "\\x%02x", (unsigned char)*text);
        }
        text += length;
        left -= length;
    }
    uselocale(before);
    return safe;
}

void write_escaped(FILE *out, const char *text, escapes table)
{
    for (const unsigned char *letter = (const unsigned char *)text; *letter; letter++) {
        if (*letter < 128 && table[*letter])
            fputs_unlocked(table[*letter], out);
        else
            putc_unlocked(*letter, out);
    }
}

void text_shorten(char *text, size_t bytes)
{
    if (strlen(text) <= bytes)
        return;
    size_t cut = bytes - strlen("...");
    while (cut && (text[cut] & 0xc0) == 0x80)
        cut--;
    memcpy(text + cut, "...", sizeof "...");
}
