/* The wrappers that start programs. */
#pragma once

/* Call at start-up in a run. It wraps those that only a newer glibc has, if this one does. */
void exec_take_over(void);
