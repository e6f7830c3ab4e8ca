/* What both sides know of the runtimes that generate code. */
#pragma once

/* The offsets of frames in their SEGMENT_RUNTIME_MODULE. */
enum jit_label { JIT_NODE_CODE, JIT_NODE_HEAP, JIT_JVM_HEAP, JIT_LABELS };
