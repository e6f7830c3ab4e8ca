/* One table gives every key its action, its help, and its place in the bar. */
#pragma once

#include "top/paint.h"

#define CONTROL(letter) ((letter)&0x1f)

enum { KEY_ESCAPE = 0x1b, KEY_DELETE = 0x7f };

struct top;

void keys_press(struct top *top, int key);
void keys_draw_bar(const struct top *top, int y);
