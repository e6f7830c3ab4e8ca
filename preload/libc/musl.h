/* What a program on musl needs besides the wrappers. */
#pragma once

/* After allocator_take_over. It does nothing on glibc. */
void musl_take_over(void);
