/* Lays out and draws the whole screen. It takes time in proportion to the screen alone. */
#pragma once

struct top;

void screen_draw(struct top *top);
