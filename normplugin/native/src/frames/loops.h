/* The loops over one row, of which each instruction set has its own copy. All give the same levels.
 *
 * Apart from `finish`, a loop may read and write up to SLACK values past the end of a row.
 */
#ifndef NORMPLUGIN_ROW_LOOPS_H
#define NORMPLUGIN_ROW_LOOPS_H

#include "taps.h"

enum { SLACK = 64 };

/* A filter along a row. Its tables come in blocks of the loops' `width` pixels.
 *
 * A block of a paired filter has two weights for each pixel. A block of any other has `groups`
 * groups of four taps, each as four runs of two weights a pixel: the high bits of taps 0 and 2,
 * those of taps 1 and 3, and then their low 8 bits in the same order.
 */
typedef struct {
    const int32_t *offsets; /* Of each pixel's first tap, in bytes. */
    const int16_t *weights;
    size_t count, groups;
    size_t depth; /* 1 for a plane. At 3 or 4, the row is interleaved and gives three planes. */
    size_t pitch; /* The bytes from one plane of the result to the next. */
} Across;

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
    /* Pillow's filters, by way of levels. The taps are even in number. */
    AcrossLoop *across_levels;
    void (*down_levels)(const void *const *rows, const int32_t *weights, size_t taps, size_t count,
                        uint8_t *to);
    /* OpenCV's bicubic filter, by way of int32 with FINE_BITS after the point. */
    AcrossLoop *across_sums;
    void (*down_sums)(const void *const *rows, const int32_t *weights, size_t count, uint8_t *to);

    void (*finish)(const uint8_t *levels, Finish finish, size_t count, float *to);
    void (*fill)(float value, size_t count, float *to);
} RowLoops;

extern const RowLoops portable_rows, avx2_rows, neon_rows;

#endif
