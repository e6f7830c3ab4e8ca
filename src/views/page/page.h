/* The views for a browser. */
#pragma once

#include "views/view.h"

/* The default for view_options.limit. The page's own budget of bytes may allow fewer. */
enum { PAGE_ROWS = 100000 };

/* One HTML file that needs nothing else. */
void page_write(FILE *out, const struct analysis *analysis, const struct view_options *options);

/* The flame graph alone, weighted by options->ranking. */
void svg_write(FILE *out, const struct analysis *analysis, const struct view_options *options);
