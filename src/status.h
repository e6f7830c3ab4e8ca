/* What a command exits with. */
#pragma once

#include "base/base.h"

enum status_code { STATUS_OK, STATUS_OVER_LIMIT, STATUS_ERROR, STATUS_TOO_EARLY };

/* Fills in the error, and is STATUS_ERROR. */
#define refuse(error, ...) (error_set(error, __VA_ARGS__), STATUS_ERROR)
