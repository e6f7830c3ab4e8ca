/* The samples of tests/scan/holdings.cpp, in memory that it shares with tests/scan/scanner.c. */
#pragma once

#include <stdint.h>

enum { ROLL_DESCRIPTOR = 100, ROLL_SITES = 64, ROLL_SLOTS = 1 << 18 };

struct roll {
    volatile uint32_t ready;
    uint64_t kernel_word;
    struct {
        char name[48];
        uint64_t holder_start, holder_end; /* the variable that truly holds its blocks, if known */
    } sites[ROLL_SITES];
    struct {
        volatile uint64_t address; /* written last, and cleared first */
        volatile uint64_t size;
        volatile uint32_t site;
    } slots[ROLL_SLOTS];
};
