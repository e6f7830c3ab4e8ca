/* CPython's row. The tracker samples its objects and finds its frames, which leaves their names. */
#pragma once

#include "supervisor/runtimes.h"

extern const struct runtime python_runtime;
