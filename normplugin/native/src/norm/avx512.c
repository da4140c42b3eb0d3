#include "loops.h"

#ifdef __x86_64__
#include <immintrin.h>

#define LOOPS avx512_loops
#define NAME "avx512"
#define WIDTH 16
#define TARGET __attribute__((target("avx512f")))
#include "vector.h"

INLINE __mmask16 first(size_t lanes) { return (__mmask16)((1u << lanes) - 1); }

INLINE Floats load_part(const float *from, size_t lanes, Floats others) {
    return _mm512_mask_loadu_ps(others, first(lanes), from);
}

INLINE void store_part(float *to, size_t lanes, Floats x) {
    _mm512_mask_storeu_ps(to, first(lanes), x);
}

INLINE Floats at_least(float low, Floats x) { return _mm512_max_ps(splat(low), x); }
INLINE Floats at_most(float high, Floats x) { return _mm512_min_ps(splat(high), x); }

#include "passes.h"
#endif
