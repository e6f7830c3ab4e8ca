/* Tells the user's Python code from the libraries'. */
#pragma once

#include "profile/profile.h"

/* Whether a file lies in the standard library, or among installed packages. */
bool python_is_library(const char *path);

/* A set of enum role, for a function that has a file. */
uint8_t python_roles(struct symbol symbol);
