/* Buffers that last until an image is made. */
#ifndef NORMPLUGIN_MEMORY_H
#define NORMPLUGIN_MEMORY_H

#include <stdlib.h>

#include "plan.h"

typedef struct {
    void *blocks[16 * (MOST_STEPS + 1)];
    size_t count;
    bool failed;
} Memory;

static inline size_t round_up(size_t x, size_t unit) { return (x + unit - 1) / unit * unit; }

/* Zeros that start a cache line. */
static inline void *take(Memory *memory, size_t count, size_t size) {
    size_t bytes;
    bool fits = !__builtin_mul_overflow(count, size, &bytes) && bytes < (size_t)1 << 30;
    uint8_t *block = fits ? calloc(bytes + 64, 1) : NULL;
    memory->failed |= !block;
    memory->blocks[memory->count++] = block;
    return block ? block + (64 - (uintptr_t)block % 64) : NULL;
}

static inline void release(Memory *memory) {
    while (memory->count) free(memory->blocks[--memory->count]);
}

#endif
