/* The compiler turns these vectors into SSE2, NEON or plain arithmetic. */
#include "loops.h"

#define LOOPS portable_loops
#define NAME "portable"
#ifndef PORTABLE_WIDTH /* At 16, any processor can test the loops as AVX-512 has them. */
#define PORTABLE_WIDTH 4
#endif
#define WIDTH PORTABLE_WIDTH
#define TARGET
#include "vector.h"

INLINE Floats load_part(const float *from, size_t lanes, Floats others) {
    for (size_t lane = 0; lane < lanes; lane++) others[lane] = from[lane];
    return others;
}

INLINE void store_part(float *to, size_t lanes, Floats x) {
    for (size_t lane = 0; lane < lanes; lane++) to[lane] = x[lane];
}

INLINE Floats choose(Ints where, Floats yes, Floats no) {
    return (Floats)((where & (Ints)yes) | (~where & (Ints)no));
}

INLINE Floats at_least(float low, Floats x) { return choose(x < low, splat(low), x); }
INLINE Floats at_most(float high, Floats x) { return choose(x > high, splat(high), x); }

#include "passes.h"
