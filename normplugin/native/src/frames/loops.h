/* The loops over one row, of which each instruction set has its own copy. All give the same levels.
 *
 * Apart from `finish`, a loop may read and write up to SLACK values past the end of a row.
 */
#ifndef NORMPLUGIN_ROW_LOOPS_H
#define NORMPLUGIN_ROW_LOOPS_H

#include "taps.h"

enum { SLACK = 64, TILE = 16, MOST_ROWS = 16 };

/* One of OpenCV's filters along a row. The weights are runs of two for each pixel. Two taps have
 * one run. Four have the high bits of taps 0 and 1, those of 2 and 3, and then their low 8 bits. */
typedef struct {
    const int32_t *offsets; /* Of each pixel's first tap, in bytes. */
    const int16_t *weights;
    size_t count, run;
    size_t depth; /* 1 for a plane. At 3 or 4, the row is interleaved and gives three planes. */
    size_t pitch; /* The bytes from one plane of the result to the next. */
    /* If every four pixels have their pairs within 16 bytes: each tap's place there, and then -1.
     */
    const int8_t *near;
} Across;

/* A pixel that one of Pillow's filters makes. Its sum starts at `raised`, which is a half plus the
 * most that the low parts can add. So they cannot matter if its fraction is at least `doubt`. */
typedef struct {
    int32_t pair; /* The first two pixels that it reads. */
    int32_t raised, doubt;
} Target;

/* One of Pillow's filters along a block of rows. A weight is `high`, which has `bits` bits after
 * the point, plus `low`, which has FINE_BITS. The tables are filled up to whole tiles. */
typedef struct {
    const Target *targets;
    const Span *tiles; /* The fours of pixels that each reads. */
    const int16_t *high, *low;
    size_t count, pairs;
    int bits;
    size_t depth, planes, pitch, row_pitch;
    void *scratch;
    size_t room; /* In fours of pixels. */
} Block;

/* Pixel x has its brightness at y[x * y_step], and its colour at u[x / 2 * uv_step] and in v. */
typedef struct {
    const uint8_t *y, *u, *v;
    size_t y_step, uv_step;
} YuvRow;

/* `ahead` is the row that is likely to come next. It is never read, but fetched into the cache. */
typedef void AcrossLoop(const Across *across, const uint8_t *row, uintptr_t ahead, void *result);

typedef struct {
    const char *name;
    size_t width;
    /* To three planes. The count is even. */
    void (*decode)(YuvRow row, const Matrix *matrix, size_t count, uint8_t *planes, size_t pitch);
    /* From a depth of 3 or 4 to three planes. */
    void (*split)(const uint8_t *row, size_t depth, size_t count, uint8_t *planes, size_t pitch);
    void (*to_gray)(uint8_t *planes, size_t pitch, const int64_t *shares, size_t count);

    /* OpenCV's bilinear filter, by way of int16 with 7 bits after the point. */
    AcrossLoop *across_pairs;
    void (*down_pairs)(const void *const *rows, const int32_t *weights, size_t count, uint8_t *to);
    /* Pillow's filters, by way of levels. Across, each plane has `width` rows, and `ahead` is the
     * distance to the next block. Down, the taps are even in number. */
    void (*across_block)(const Block *block, const uint8_t *const *rows, uintptr_t ahead,
                         uint8_t *result);
    void (*down_levels)(const void *const *rows, const int32_t *weights, size_t taps, size_t count,
                        uint8_t *to);
    /* OpenCV's bicubic filter, by way of int32 with FINE_BITS after the point. */
    AcrossLoop *across_sums;
    void (*down_sums)(const void *const *rows, const int32_t *weights, size_t count, uint8_t *to);

    void (*finish)(const uint8_t *levels, Finish finish, size_t count, float *to);
    void (*fill)(float value, size_t count, float *to);
} RowLoops;

extern const RowLoops portable_rows, avx512_rows, avx2_rows, neon_rows;

#endif
