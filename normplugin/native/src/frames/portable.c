/* The loops one value at a time, for any processor. */
#include "loops.h"

#define TARGET
#include "plain.h"

static void decode(YuvRow row, const Matrix *m, size_t count, uint8_t *planes, size_t pitch) {
    for (size_t x = 0; x < count; x++) {
        int64_t y = larger(row.y[x * row.y_step] - m->black, 0) * m->gain + (1 << 19);
        int64_t u = row.u[x / 2 * row.uv_step] - 128, v = row.v[x / 2 * row.uv_step] - 128;
        planes[x] = level_of((int32_t)(y + v * m->red_from_v) >> 20);
        planes[pitch + x] =
            level_of((int32_t)(y + u * m->green_from_u + v * m->green_from_v) >> 20);
        planes[2 * pitch + x] = level_of((int32_t)(y + u * m->blue_from_u) >> 20);
    }
}

static size_t planes_of(const Across *across) { return across->depth == 1 ? 1 : 3; }

static void across_pairs(const Across *across, const uint8_t *row, uintptr_t ahead, void *result) {
    (void)ahead;
    for (size_t plane = 0; plane < planes_of(across); plane++) {
        int16_t *to = (int16_t *)result + plane * across->pitch / 2;
        for (size_t x = 0; x < across->count; x++) {
            const uint8_t *from = row + across->offsets[x] + plane;
            const int16_t *w = across->weights + 2 * x;
            to[x] = (int16_t)((from[0] * w[0] + from[across->depth] * w[1]) >> 4);
        }
    }
}

static void down_pairs(const void *const *rows, const int32_t *weights, size_t count,
                       uint8_t *restrict to) {
    const int16_t *a = rows[0], *b = rows[1], first = (int16_t)weights[0],
                  second = (int16_t)weights[1];
    for (size_t x = 0; x < count; x++)
        to[x] = level_of(((a[x] * first >> 16) + (b[x] * second >> 16) + 2) >> 2);
}

static uint8_t rounded(int32_t sum) { return level_of(((sum >> (FINE_BITS - 1)) + 1) >> 1); }

static void across_block(const Block *block, const uint8_t *const *rows, uintptr_t ahead,
                         uint8_t *result) {
    (void)ahead;
    const size_t depth = block->depth, taps = 2 * block->pairs;
    for (size_t plane = 0; plane < block->planes; plane++, result += block->pitch) {
        const uint8_t *row = depth == 1 ? rows[plane] : rows[0] + plane;
        for (size_t x = 0; x < block->count; x++) {
            const uint8_t *from = row + 2 * depth * (size_t)block->targets[x].pair;
            int32_t high = 0, low = 0;
            for (size_t tap = 0; tap < taps; tap++) {
                high += from[tap * depth] * block->high[x * taps + tap];
                low += from[tap * depth] * block->low[x * taps + tap];
            }
            result[x] =
                rounded((int32_t)(((uint32_t)high << (FINE_BITS - block->bits)) + (uint32_t)low));
        }
    }
}

static void across_sums(const Across *across, const uint8_t *row, uintptr_t ahead, void *result) {
    (void)ahead;
    for (size_t plane = 0; plane < planes_of(across); plane++) {
        int32_t *to = (int32_t *)result + plane * across->pitch / 4;
        for (size_t x = 0; x < across->count; x++) {
            const uint8_t *from = row + across->offsets[x] + plane;
            to[x] = 0;
            for (size_t tap = 0; tap < 4; tap++) {
                const int16_t *w = across->weights + tap / 2 * across->run + 2 * x + tap % 2;
                to[x] += from[tap * across->depth] * (w[0] * 256 + w[2 * across->run]);
            }
        }
    }
}

static void down_levels(const void *const *rows, const int32_t *weights, size_t taps, size_t count,
                        uint8_t *to) {
    for (size_t start = 0; start < count; start += SLACK) {
        uint32_t sums[SLACK] = {0};
        for (size_t tap = 0; tap < taps; tap++)
            for (size_t x = 0; x < SLACK; x++)
                sums[x] += ((const uint8_t *)rows[tap])[start + x] * (uint32_t)weights[tap];
        for (size_t x = 0; x < SLACK; x++) to[start + x] = rounded((int32_t)sums[x]);
    }
}

static void finish(const uint8_t *levels, Finish how, size_t count, float *restrict to) {
    for (size_t x = 0; x < count; x++) to[x] = finished(levels[x], how);
}

const RowLoops portable_rows = ROW_LOOPS("portable", 1);
