/* What in a program's file will keep its heap out of sight. */
#pragma once

#include "profile/profile.h"

enum blind inspect_program(const char *path);
