/* Reads the calling thread's Python frames. No other thread changes them, even without the GIL. */
#pragma once

#include "../runtimes.h"
#include "identify.h"

/* The innermost frame of a thread's state, or 0. */
static inline uintptr_t python_top_frame(uintptr_t thread)
{
    const struct python_layout *layout = &python.layout;
    uintptr_t frame = python_word(thread + layout->thread_frame);
    return frame && python_has_c_frames(layout) ? python_word(frame + layout->c_frame_frame)
                                                : frame;
}

/*
 * Stands for the instruction that the thread is at, its caller's, and the depth. A helper that a
 * quiet line shares with a busy one thus has a stratum for each.
 */
static inline uintptr_t python_place(uintptr_t thread)
{
    const struct python_layout *layout = &python.layout;
    uintptr_t frame = thread ? python_top_frame(thread) : 0;
    if (!frame)
        return 0;
    uintptr_t caller = python_word(frame + layout->frame_previous) ?: frame;
    uintptr_t place = python_word(frame + layout->frame_instruction) +
                      3 * python_word(caller + layout->frame_instruction) +
                      (python_word(thread + layout->thread_depth) % PAGE_BYTES << 18);
    return layout->minor > 10 ? place
                              : 1021 * place + python_word(frame + layout->frame_code) +
                                    3 * python_word(caller + layout->frame_code);
}

enum frames_check { FRAMES_NONE_YET, FRAMES_AS_EXPECTED, FRAMES_UNKNOWN };

/* Whether the layout leads from a thread's state to code. It checks each page that it reads. */
enum frames_check python_check_frames(uintptr_t thread);

/*
 * Puts the Python frames in the place of those in the interpreter's module. The layout must have
 * passed its check.
 */
void python_splice(struct segment *segment, uint32_t module, const struct walk_end *end,
                   struct call_stack *stack);

/* Call before the interpreter unmaps memory. At its end it frees the frames of running threads. */
void python_await_readers(void);
