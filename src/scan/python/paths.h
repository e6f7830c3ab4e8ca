/* Names what holds Python's objects, as in "service.APP (Flask) > history (list) > Request". */
#pragma once

#include "scan/runtimes.h"

/* The `name` of struct scan_runtime. */
void python_name_paths(struct scan_runtime *runtime, const struct scanned_process *live,
                       const struct marking *marking, struct profile *profile,
                       struct holder_path *paths);
