/* Each filter follows its library's arithmetic, down to the type and order of the operations,
 * as ties between two levels or two pixels are common. `native/twin.py` does the same in NumPy. */
#include "taps.h"

#include <math.h>

#define PI 3.14159265358979323846

static double cubic(double x, double a) {
    if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

static inline double kernel(Filter filter, double distance) {
    double x = fabs(distance), angle = x * PI;
    if (filter == PILLOW_BILINEAR) return x < 1 ? 1 - x : 0;
    if (filter == PILLOW_BICUBIC) return cubic(x, -0.5);
    return x == 0 ? 1 : x < 3 ? sin(angle) / angle * (sin(angle / 3) / (angle / 3)) : 0;
}

static int32_t fine(double weight) {
    return (int32_t)(weight * (1 << FINE_BITS) + (weight < 0 ? -0.5 : 0.5));
}

static double scale_of(Side side) { return (double)side.source / (double)side.target; }
static double widening(Side side) { return side.source > side.target ? scale_of(side) : 1; }

static double support(Filter filter, Side side) {
    return (filter == PILLOW_BILINEAR ? 1 : filter == PILLOW_BICUBIC ? 2 : 3) * widening(side);
}

size_t most_taps(Filter filter, Side side, int64_t extent) {
    if (is_paired(filter)) return 2;
    if (filter == OPENCV_BICUBIC) return 4;
    return (size_t)smaller(extent, (int64_t)(2 * support(filter, side)) + 2);
}

static Span pillow(Filter filter, Side side, int64_t extent, double centre, int32_t *weights) {
    enum { KEPT = 128 }; /* Longer filters compute the rest of their weights twice. */
    double kept[KEPT], reach = support(filter, side), unit = 1 / widening(side), sum = 0;
    centre = centre < (double)extent ? centre : (double)extent;
    Span span = {larger((int64_t)(centre - reach + 0.5), 0),
                 smaller((int64_t)(centre + reach + 0.5), extent)};
    for (int64_t x = span.start; x < span.stop; x++) {
        double weight = kernel(filter, ((double)x - centre + 0.5) * unit);
        if (x - span.start < KEPT) kept[x - span.start] = weight;
        sum += weight;
    }
    for (int64_t x = span.start, at = 0; x < span.stop; x++, at++) {
        double weight = at < KEPT ? kept[at] : kernel(filter, ((double)x - centre + 0.5) * unit);
        weights[at] = fine(weight / sum);
    }
    return span;
}

/* Taps outside go to the pixel at the edge. */
static Span opencv_bicubic(int64_t extent, double position, int32_t *weights) {
    int64_t first = (int64_t)floor(position) - 1, start = clamped(first, 0, extent - 1);
    for (int64_t x = first; x < first + 4; x++)
        weights[clamped(x, 0, extent - 1) - start] +=
            fine(cubic(fabs((double)x - position), -0.75));
    return (Span){start, clamped(first + 3, 0, extent - 1) + 1};
}

/* Rounds a number from 0 to 1 to PAIR_BITS, with halves going to the even side. */
static int32_t coarse(float weight) {
    return (int32_t)((weight * (1 << PAIR_BITS) + 0x1p23f) - 0x1p23f);
}

static Span pick(int64_t extent, double position, int32_t *weights) {
    int64_t x = clamped((int64_t)position, 0, extent - 1);
    weights[0] = 1 << PAIR_BITS;
    return (Span){x, x + 1};
}

/* Past the edge, OpenCV takes a column whole, but still mixes a row with itself. */
static Span opencv_bilinear(int64_t extent, float position, bool is_down, int32_t *weights) {
    int64_t x = (int64_t)position - (position < 0);
    if (x < -is_down || x >= extent - !is_down) return pick(extent, position, weights);
    float part = position - (float)x;
    weights[0] = coarse(1 - part), weights[1] = coarse(part);
    return (Span){x, x + 2};
}

static Span without_zeros(Span span, int32_t *weights) {
    int64_t length = span.stop - span.start, skipped = 0;
    while (length > 1 && !weights[length - 1]) length--;
    while (skipped < length - 1 && !weights[skipped]) skipped++;
    for (int64_t at = 0; skipped && at < length; at++)
        weights[at] = at + skipped < length ? weights[at + skipped] : 0;
    return (Span){span.start + skipped, span.start + length};
}

Span weigh(Filter filter, Side side, int64_t extent, int64_t first, bool is_down, Taps taps) {
    double scale = scale_of(side), inverted = 1 / ((double)side.target / (double)side.source);
    double walked = scale / 2; /* Pillow's nearest filter adds its steps up. */
    for (int64_t x = 0; filter == PILLOW_NEAREST && x < first; x++) walked += scale;
    Span read = {extent, 0};
    for (size_t at = 0; at < taps.count; at++, walked += scale) {
        double x = (double)first + (double)at;
        /* Stored, so that no compiler fuses a product with the sum that follows. */
        volatile double centre = (x + 0.5) * (filter < OPENCV_NEAREST ? scale : inverted);
        int32_t *weights = taps.weights + at * taps.most;
        Span span = filter == PILLOW_NEAREST   ? pick(extent, walked, weights)
                    : filter == OPENCV_NEAREST ? pick(extent, x * inverted, weights)
                    : filter == OPENCV_BICUBIC ? opencv_bicubic(extent, centre - 0.5, weights)
                    : filter == OPENCV_BILINEAR
                        ? opencv_bilinear(extent, (float)(centre - 0.5), is_down, weights)
                        : pillow(filter, side, extent, centre, weights);
        span = without_zeros(span, weights);
        taps.starts[at] = (int32_t)span.start, taps.lengths[at] = (int32_t)(span.stop - span.start);
        read.start = smaller(read.start, clamped(span.start, 0, extent - 1));
        read.stop = larger(read.stop, clamped(span.stop, 1, extent));
    }
    return read;
}
