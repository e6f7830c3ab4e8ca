/* Puts UTF-8 text on the screen, with whatever colours and characters the terminal has. */
#pragma once

#include "base/base.h"

#define NCURSES_NOMACROS
#define NCURSES_WIDECHAR 1
#include <curses.h>

enum style {
    STYLE_PLAIN,
    STYLE_FAINT,
    STYLE_STRONG,
    STYLE_HEADER,
    STYLE_CURSOR,
    STYLE_LEAK,
    STYLE_GROWING,
    STYLE_STEADY,
    STYLE_HEAP,
    STYLE_RESIDENT,
    STYLE_MARK,
    STYLE_KEY,
    STYLE_COUNT,
};

/* Writes along one row, and never at or beyond `end`. */
struct pen {
    int y, x, end;
    int skip; /* columns of text to drop first, for scrolling sideways */
    enum style style;
};

void paint_init(void);

/* A pen for the whole of a row, which it first fills with the style. */
struct pen paint_row(int y, enum style style);

/* Any text is safe. If it does not fit, it ends in an ellipsis. */
void paint(struct pen *pen, const char *text);
void paint_as(struct pen *pen, enum style style, const char *text);

/* At the right of the pen's room, which shrinks by as much. */
void paint_right(struct pen *pen, enum style style, const char *text);

int paint_width(const char *text);

/* A pen for one item of a list, after a margin that shows the cursor even without attributes. */
struct pen paint_item(int y, bool has_cursor);

/* "3/120", at the right. */
void paint_position(struct pen *pen, uint32_t at, uint32_t count);
