#include "top/paint.h"

#include <langinfo.h>
#include <wchar.h>

#include "views/text.h"

static const struct look {
    attr_t plain, coloured;
    short colour;
} looks[STYLE_COUNT] = {
    [STYLE_PLAIN] = {A_NORMAL, A_NORMAL, -1},
    [STYLE_FAINT] = {A_DIM, A_DIM, -1},
    [STYLE_STRONG] = {A_BOLD, A_BOLD, -1},
    [STYLE_HEADER] = {A_BOLD | A_UNDERLINE, A_REVERSE, COLOR_GREEN},
    [STYLE_CURSOR] = {A_REVERSE, A_REVERSE, COLOR_CYAN},
    [STYLE_LEAK] = {A_BOLD, A_BOLD, COLOR_RED},
    [STYLE_GROWING] = {A_BOLD, A_BOLD, COLOR_YELLOW},
    [STYLE_STEADY] = {A_BOLD, A_BOLD, COLOR_GREEN},
    [STYLE_HEAP] = {A_NORMAL, A_NORMAL, COLOR_GREEN},
    [STYLE_RESIDENT] = {A_NORMAL, A_NORMAL, COLOR_CYAN},
    [STYLE_KEY] = {A_BOLD, A_BOLD, COLOR_CYAN},
    [STYLE_MARK] = {A_BOLD, A_BOLD, COLOR_MAGENTA},
};

/* What the views draw with, and what stands for each in a locale without Unicode. */
static const wchar_t symbols[] = L"▁▂▃▄▅▆▇█░─┄│…▸▾▼";
static const char stand_ins[] = "_.,-=+*#:-.|~+-v";

static bool has_unicode, has_colour;

void paint_init(void)
{
    has_unicode = equals(nl_langinfo(CODESET), "UTF-8");
    has_colour = !*(getenv("NO_COLOR") ?: "") && has_colors() && start_color() == OK &&
                 use_default_colors() == OK;
    for (int style = 1; has_colour && style < STYLE_COUNT; style++)
        init_pair((short)style, looks[style].colour, -1);
}

static void use_style(enum style style)
{
    attr_set(has_colour ? looks[style].coloured : looks[style].plain,
             (short)(has_colour ? style : 0), NULL);
}

struct glyph {
    wchar_t letter;
    int width;
};

static struct glyph next_glyph(const char **text)
{
    wchar_t letter = (unsigned char)**text;
    size_t length = 1;
    if (letter >= 0x80) {
        locale_t before = uselocale(text_utf8());
        length = mbrtowc(&letter, *text, MB_CUR_MAX, &(mbstate_t){0});
        uselocale(before);
    }
    if (length > 4)
        length = 1, letter = '?';
    *text += length;
    if (letter >= 0x80 && !has_unicode)
        letter = wcschr(symbols, letter) ? stand_ins[wcschr(symbols, letter) - symbols] : '?';
    int width = wcwidth(letter);
    return width < 0 ? (struct glyph){'?', 1} : (struct glyph){letter, width};
}

int paint_width(const char *text)
{
    int width = 0;
    while (*text)
        width += next_glyph(&text).width;
    return width;
}

struct pen paint_row(int y, enum style style)
{
    use_style(style);
    for (int x = 0; x < COLS; x++)
        mvaddch(y, x, ' ');
    return (struct pen){.y = y, .end = COLS, .style = style};
}

void paint_as(struct pen *pen, enum style style, const char *text)
{
    /* The cursor's bar is unbroken. */
    use_style(pen->style == STYLE_CURSOR ? STYLE_CURSOR : style);
    while (*text && pen->x < pen->end) {
        struct glyph glyph = next_glyph(&text);
        if (pen->skip > 0) {
            pen->skip -= glyph.width;
            continue;
        }
        if (pen->x + glyph.width + (*text != '\0') > pen->end) {
            text = "…";
            glyph = next_glyph(&text);
        }
        mvaddnwstr(pen->y, pen->x, &glyph.letter, 1);
        pen->x += glyph.width;
    }
}

void paint(struct pen *pen, const char *text)
{
    paint_as(pen, pen->style, text);
}

void paint_right(struct pen *pen, enum style style, const char *text)
{
    int start = pen->end - paint_width(text);
    struct pen right = {pen->y, start > pen->x ? start : pen->x, pen->end, 0, pen->style};
    pen->end = right.x;
    paint_as(&right, style, text);
}

struct pen paint_item(int y, bool has_cursor)
{
    struct pen pen = has_cursor ? paint_row(y, STYLE_CURSOR) : (struct pen){.y = y, .end = COLS};
    paint(&pen, has_cursor ? ">" : " ");
    return pen;
}

void paint_position(struct pen *pen, uint32_t at, uint32_t count)
{
    AUTO_FREE char *text = xasprintf(" %u/%u ", count ? at + 1 : 0, count);
    paint_right(pen, pen->style, text);
}
