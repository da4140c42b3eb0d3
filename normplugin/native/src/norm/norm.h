/* A norm over one tensor, apart from any runtime. */
#ifndef NORMPLUGIN_NORM_H
#define NORMPLUGIN_NORM_H

#include <stdbool.h>

#include "loops.h"

typedef enum {
    STANDARD, /* By the mean and the variance of each group. */
    RESPONSE, /* The global response norm. */
    FIXED,    /* No statistics: only what comes after them. */
    KIND_COUNT
} Kind;

/* `count` values for each sample, of which each covers an equal run of channels. */
typedef struct {
    const float *values;
    size_t count;
    size_t sample_stride; /* 0 if the samples share their values. */
} Parameter;

/* y = after(scale * normalized(before(x)) + bias + residual),
 * on [samples, blocks, positions, block].
 *
 * A block of 1 is the plain layout, and one of all channels is channels last. Lanes past
 * `channels` only fill the last block: they enter no statistic, and zeros there stay zeros.
 */
typedef struct {
    const float *x;
    const float *residual; /* Laid out like x, or NULL. */
    float *y;              /* May overlap either. */
    size_t samples, channels, positions, block;
    Kind kind;
    size_t groups;
    double epsilon;
    Parameter scale, bias, slope_before, slope_after;
    Activation before, after;
    const Loops *loops;
} Norm;

/* Runs task(data, 0) to task(data, count - 1), in any order, and returns whether it could. */
typedef void Task(void *data, size_t index);
typedef bool ForEach(void *threads, Task *task, size_t count, void *data);

/* The tensor must not be empty. Returns NULL, or what went wrong. */
const char *normalize(const Norm *norm, ForEach *for_each, void *threads);

#endif
