/* Text that came from outside, made fit for a terminal or a file's format. */
#pragma once

#include <locale.h>

#include "base/base.h"

/* For uselocale. Names are UTF-8 whatever the user's locale is. */
locale_t text_utf8(void);

/*
 * Valid UTF-8 with nothing that a terminal would act on: such bytes become \xNN. With
 * `keep_controls` only the invalid ones do, for a format that has escapes of its own. The caller
 * frees it.
 */
char *safe_text(const char *text, bool keep_controls);

/* What to write in place of an ASCII letter; NULL leaves it as it is. */
typedef const char *const escapes[128];

void write_escaped(FILE *out, const char *text, escapes table);

/* Cuts UTF-8 down to `bytes`, of which the last are "...". */
void text_shorten(char *text, size_t bytes);
