/* What in a program's file will keep its heap out of sight. */
#pragma once

#include "profile/profile.h"

enum blind inspect_program(const char *path);

/* glibc's, which looks static, and runs the program that is its argument. */
bool inspect_is_loader(const char *path);
