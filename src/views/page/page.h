/* The views for a browser. */
#pragma once

#include "views/view.h"

/* The default for view_options.limit. The page's own budget of bytes may allow fewer. */
enum { PAGE_ROWS = 100000 };

/* One HTML file that needs nothing else. */
view_writer page_write;

/* The flame graph alone. */
view_writer svg_write;
