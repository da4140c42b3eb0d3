#include "loops.h"

#ifdef __x86_64__
#include <immintrin.h>

#define LOOPS avx2_loops
#define NAME "avx2"
#define WIDTH 8
#define TARGET __attribute__((target("avx2,fma")))
#include "vector.h"

INLINE __m256i first(size_t lanes) {
    return (__m256i)((Ints){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)lanes);
}

INLINE Floats load_part(const float *from, size_t lanes, Floats others) {
    return _mm256_blendv_ps(others, _mm256_maskload_ps(from, first(lanes)), (Floats)first(lanes));
}

INLINE void store_part(float *to, size_t lanes, Floats x) {
    _mm256_maskstore_ps(to, first(lanes), x);
}

INLINE Floats at_least(float low, Floats x) { return _mm256_max_ps(splat(low), x); }
INLINE Floats at_most(float high, Floats x) { return _mm256_min_ps(splat(high), x); }

#include "passes.h"
#endif
