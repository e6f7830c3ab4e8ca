/* A Go program that uses cgo. Its frames are named from its file, by symbols/go.h. */
#pragma once

#include "supervisor/runtimes.h"

extern const struct runtime go_runtime;
