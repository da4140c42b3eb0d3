/* The two passes over a tensor, written once for every vector width.
 *
 * Moments are taken by tiles that fit the first-level cache. A tile is read twice, for a rough
 * mean and then for the distances from it, so memory is read once and nothing cancels. Tiles are
 * merged in double precision.
 */
#include "activations.h"

#define TILE 2048    /* Floats. */
#define TILE_ROWS 16 /* At least, or merging would cost more than measuring. */
#define AHEAD 512    /* Floats. So far ahead, memory answers in time. */
#define CHAINS 4     /* Independent sums, to hide the latency of an addition. */

/* `count` vectors that lie `stride` floats apart, each with `lanes` values. */
typedef struct {
    size_t start, count, stride, lanes;
} Strip;

typedef struct {
    Floats sum, squares;
} Distances;

INLINE size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* An address to prefetch, which may lie past the tensor's end. */
INLINE const void *beyond(const float *values, size_t at) {
    return (const void *)((uintptr_t)values + at * sizeof(float));
}

/* Values that lie in a row are a strip of full vectors, and a rest. */
INLINE Strip body_of(size_t start, size_t length) {
    return (Strip){start, length / WIDTH, WIDTH, WIDTH};
}

INLINE Strip rest_of(size_t start, size_t length) {
    size_t lanes = length % WIDTH;
    return (Strip){start + length - lanes, lanes > 0, WIDTH, lanes};
}

INLINE Floats activated(Activation activation, Piece piece, size_t at, size_t lanes, Floats slope) {
    Floats x = activate(activation, load(piece.x + at, lanes, splat(0)), slope);
    if (activation != IDENTITY) store(piece.y + at, lanes, x);
    return x;
}

/* Every activation maps 0 to 0, so unused lanes add nothing. */
INLINE Floats sum_of(Activation activation, Piece piece, Strip strip, Floats slope) {
    Floats sums[CHAINS] = {{0}};
    size_t at = strip.start, left = strip.count;
    for (; left >= CHAINS; left -= CHAINS)
        for (int chain = 0; chain < CHAINS; chain++, at += strip.stride)
            sums[chain] += activated(activation, piece, at, strip.lanes, slope);
    for (; left; left--, at += strip.stride)
        sums[0] += activated(activation, piece, at, strip.lanes, slope);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* This loop reads only the cache, so it asks meanwhile for the values at `next`. */
INLINE Distances distances_of(const float *values, Strip strip, Floats pivot, const float *next) {
    Floats sums[CHAINS] = {{0}}, squares[CHAINS] = {{0}};
    size_t at = strip.start, left = strip.count;
    for (; left >= CHAINS; left -= CHAINS)
        for (int chain = 0; chain < CHAINS; chain++, at += strip.stride) {
            Floats distance = load(values + at, strip.lanes, pivot) - pivot;
            sums[chain] += distance;
            squares[chain] += distance * distance;
            __builtin_prefetch(beyond(next, at), 0, 2);
        }
    for (; left; left--, at += strip.stride) {
        Floats distance = load(values + at, strip.lanes, pivot) - pivot;
        sums[0] += distance;
        squares[0] += distance * distance;
    }
    return (Distances){(sums[0] + sums[1]) + (sums[2] + sums[3]),
                       (squares[0] + squares[1]) + (squares[2] + squares[3])};
}

/* Adds a tile of `rows` to the moments of the `before` rows above it, by Chan's formula. */
INLINE void merge(double *mean, double *all_squares, double before, double rows, double pivot,
                  double sum, double squares) {
    double offset = sum * (1 / rows), weight = rows / (before + rows);
    double step = pivot + offset - *mean;
    *mean += step * weight;
    *all_squares += squares - sum * offset + step * step * (before * weight);
}

INLINE void measure_column(Activation activation, Piece piece, float slope, Moments moments) {
    const float *values = activation == IDENTITY ? piece.x : piece.y;
    for (size_t row = 0; row < piece.rows; row += TILE) {
        size_t rows = smaller(TILE, piece.rows - row);
        Strip body = body_of(row, rows), rest = rest_of(row, rows);
        Floats sum = sum_of(activation, piece, body, splat(slope));
        sum += sum_of(activation, piece, rest, splat(slope));
        float pivot = total(sum) / (float)rows;
        Distances most = distances_of(values, body, splat(pivot), piece.x + rows);
        Distances last = distances_of(values, rest, splat(pivot), piece.x + rows);
        merge(moments.mean, moments.squares, (double)row, (double)rows, pivot,
              total(most.sum + last.sum), total(most.squares + last.squares));
    }
}

INLINE void measure_strip(Activation activation, Piece piece, size_t row, size_t rows,
                          size_t column, size_t lanes, const float *slope, Moments moments) {
    Strip strip = {row * piece.columns + column, rows, piece.columns, lanes};
    Floats sum = sum_of(activation, piece, strip, load(slope + column, lanes, splat(0)));
    Floats pivot = sum * (1 / (float)rows);
    Distances found = distances_of(activation == IDENTITY ? piece.x : piece.y, strip, pivot,
                                   piece.x + rows * piece.columns);
    double *restrict mean = moments.mean + column, *restrict squares = moments.squares + column;
    float pivots[WIDTH], sums[WIDTH], tile_squares[WIDTH];
    store(pivots, WIDTH, pivot);
    store(sums, WIDTH, found.sum);
    store(tile_squares, WIDTH, found.squares);
#pragma GCC unroll 1 /* Unrolled first, it would not be vectorized. */
    for (size_t lane = 0; lane < lanes; lane++)
        merge(mean + lane, squares + lane, (double)row, (double)rows, pivots[lane], sums[lane],
              tile_squares[lane]);
}

INLINE void measure_piece(Activation activation, Piece piece, const float *slope, Moments moments) {
    if (piece.columns == 1) {
        measure_column(activation, piece, *slope, moments);
        return;
    }
    size_t height = TILE / piece.columns < TILE_ROWS ? TILE_ROWS : TILE / piece.columns;
    for (size_t row = 0; row < piece.rows; row += height) {
        size_t rows = smaller(height, piece.rows - row), column = 0;
        for (; column + WIDTH <= piece.columns; column += WIDTH)
            measure_strip(activation, piece, row, rows, column, WIDTH, slope, moments);
        if (column < piece.columns)
            measure_strip(activation, piece, row, rows, column, piece.columns % WIDTH, slope,
                          moments);
    }
}

static TARGET void measure(Piece piece, Activation activation, const float *slope,
                           Moments moments) {
    for (size_t column = 0; column < piece.columns; column++)
        moments.mean[column] = moments.squares[column] = 0;
    SPECIALIZED(measure_piece, activation, piece, slope, moments)
}

typedef struct {
    Floats centre, scale, shift, slope;
} Mapping;

INLINE void apply_strip(Activation activation, Piece piece, Strip strip, Mapping by) {
    for (size_t at = strip.start, left = strip.count; left; left--, at += strip.stride) {
        Floats y = (load(piece.x + at, strip.lanes, splat(0)) - by.centre) * by.scale + by.shift;
        __builtin_prefetch(beyond(piece.x, at + AHEAD));
        __builtin_prefetch(beyond(piece.y, at + AHEAD));
        if (piece.residual) y += load(piece.residual + at, strip.lanes, splat(0));
        store(piece.y + at, strip.lanes, activate(activation, y, by.slope));
    }
}

INLINE void apply_columns(Activation activation, Piece piece, size_t row, size_t rows,
                          size_t column, size_t lanes, Line line, const float *slope) {
    Floats zero = splat(0);
    Mapping by = {load(line.centre + column, lanes, zero), load(line.scale + column, lanes, zero),
                  load(line.shift + column, lanes, zero), load(slope + column, lanes, zero)};
    Strip strip = {row * piece.columns + column, rows, piece.columns, lanes};
    apply_strip(activation, piece, strip, by);
}

INLINE void apply_piece(Activation activation, Piece piece, Line line, const float *slope) {
    if (piece.columns == 1) {
        Mapping by = {splat(*line.centre), splat(*line.scale), splat(*line.shift), splat(*slope)};
        apply_strip(activation, piece, body_of(0, piece.rows), by);
        apply_strip(activation, piece, rest_of(0, piece.rows), by);
        return;
    }
    /* A few rows at a time, so that memory is walked nearly in order. */
    size_t height = piece.columns <= WIDTH ? piece.rows : 8;
    for (size_t row = 0; row < piece.rows; row += height) {
        size_t rows = smaller(height, piece.rows - row), column = 0;
        for (; column + WIDTH <= piece.columns; column += WIDTH)
            apply_columns(activation, piece, row, rows, column, WIDTH, line, slope);
        if (column < piece.columns)
            apply_columns(activation, piece, row, rows, column, piece.columns % WIDTH, line, slope);
    }
}

static TARGET void apply(Piece piece, Line line, Activation activation, const float *slope) {
    SPECIALIZED(apply_piece, activation, piece, line, slope)
}

const Loops LOOPS = {NAME, measure, apply};
