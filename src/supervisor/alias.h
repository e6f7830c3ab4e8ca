/* LD_PRELOAD has no escape for a space, a colon or a $, so such a path needs another name. */
#pragma once

#include "base/base.h"

/* The library's own path if that will do, or one through a link; or NULL. The caller frees it. */
char *alias_for_preload(const char *library, struct error *error);
