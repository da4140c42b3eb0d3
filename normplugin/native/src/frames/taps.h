/* Which pixels a filter reads along one axis, and their weights. */
#ifndef NORMPLUGIN_TAPS_H
#define NORMPLUGIN_TAPS_H

#include "plan.h"

/* The bits after the point: Pillow's, and those of OpenCV's bilinear filter. */
enum { FINE_BITS = 22, PAIR_BITS = 11 };

typedef struct {
    int64_t start, stop;
} Span;

/* For each pixel that is made, `most` weights. Those past its length are 0. */
typedef struct {
    int32_t *starts, *lengths, *weights;
    size_t count, most;
} Taps;

/* Whether the filter has at most two taps, with weights of PAIR_BITS. */
static inline bool is_paired(Filter filter) {
    return filter == PILLOW_NEAREST || filter == OPENCV_NEAREST || filter == OPENCV_BILINEAR;
}

/* Whether it widens as the image shrinks, and rounds after each pass. */
static inline bool is_wide(Filter filter) {
    return within(filter, PILLOW_BILINEAR, PILLOW_LANCZOS);
}

size_t most_taps(Filter filter, Side side, int64_t extent);

/* Fills taps that are all 0, for the pixels from `first` on. Returns the pixels that they read.
 * With `is_down`, a pair may start at -1 or end at `extent`, which stand for the rows at the edge.
 */
Span weigh(Filter filter, Side side, int64_t extent, int64_t first, bool is_down, Taps taps);

#endif
