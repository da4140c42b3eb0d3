#include "loops.h"

#ifdef __x86_64__
#include <immintrin.h>

#define WIDTH 8
#define RUNS 1
#define TARGET __attribute__((target("avx2,fma")))
typedef __m256i Sums;
#include "vectors.h"

#define V(x) ((__m256i)(x))
#define LOWER(x) _mm256_castsi256_si128(x)

/* A load that fills the vector and a blend leave the port of the shuffles free. */
INLINE __m256i everywhere_8(const uint8_t *from) {
    int64_t x;
    memcpy(&x, from, sizeof x);
    return _mm256_set1_epi64x(x);
}

INLINE __m256i everywhere_4(const uint8_t *from) {
    int32_t x;
    memcpy(&x, from, sizeof x);
    return _mm256_set1_epi32(x);
}

INLINE Bytes gather_16(const uint8_t *row, const int32_t *offsets) {
    __m128i first = _mm_loadu_si128((const void *)(row + offsets[0]));
    __m128i second = _mm_loadu_si128((const void *)(row + offsets[4]));
    return (Bytes)_mm256_inserti128_si256(_mm256_castsi128_si256(first), second, 1);
}

INLINE Bytes gather_8(const uint8_t *row, const int32_t *offsets) {
#define TWO(at)                                                                                    \
    _mm256_blend_epi32(everywhere_8(row + offsets[at]), everywhere_8(row + offsets[at + 1]), 0xCC)
    return (Bytes)_mm256_blend_epi32(TWO(0), TWO(4), 0xF0);
#undef TWO
}

INLINE Bytes gather_4(const uint8_t *row, const int32_t *offsets) {
#define TWO(at)                                                                                    \
    _mm256_blend_epi32(everywhere_4(row + offsets[at]), everywhere_4(row + offsets[at + 1]), 0xAA)
    return (Bytes)_mm256_blend_epi32(_mm256_blend_epi32(TWO(0), TWO(2), 0xCC),
                                     _mm256_blend_epi32(TWO(4), TWO(6), 0xCC), 0xF0);
#undef TWO
}

INLINE void from_rows(const uint8_t *const *rows, size_t offset, size_t stride, Bytes *runs) {
    (void)stride;
    *runs = (Bytes)_mm256_loadu2_m128i((const void *)(rows[4] + offset),
                                       (const void *)(rows[0] + offset));
}

INLINE void to_rows(uint8_t *first, size_t pitch, Bytes x) {
    _mm256_storeu2_m128i((void *)(first + pitch), (void *)first, V(x));
}

INLINE Floats load_levels(const uint8_t *from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from)));
}

INLINE __m128i lower_halves(__m256i x) { return LOWER(_mm256_permute4x64_epi64(x, 0x08)); }

INLINE void store_words_as_levels(uint8_t *to, Words x) {
    _mm_storeu_si128((void *)to, lower_halves(V(as_levels(x, x))));
}

INLINE void store_ints_as_words(int16_t *to, Ints x) {
    _mm_storeu_si128((void *)to, lower_halves(V(as_words(x, x))));
}

INLINE Bytes in_each_lane(const int8_t *from) {
    return (Bytes)_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)from));
}

INLINE Bytes pick_each(Bytes x, Bytes indices) {
    return (Bytes)_mm256_shuffle_epi8(V(x), V(indices));
}

INLINE Bytes zip_low(Bytes a, Bytes b, int bits) {
    return (Bytes)(bits == 16   ? _mm256_unpacklo_epi16(V(a), V(b))
                   : bits == 32 ? _mm256_unpacklo_epi32(V(a), V(b))
                                : _mm256_unpacklo_epi64(V(a), V(b)));
}

INLINE Bytes zip_high(Bytes a, Bytes b, int bits) {
    return (Bytes)(bits == 16   ? _mm256_unpackhi_epi16(V(a), V(b))
                   : bits == 32 ? _mm256_unpackhi_epi32(V(a), V(b))
                                : _mm256_unpackhi_epi64(V(a), V(b)));
}

INLINE Words as_words(Ints a, Ints b) { return (Words)_mm256_packs_epi32(V(a), V(b)); }
INLINE Bytes as_levels(Words a, Words b) { return (Bytes)_mm256_packus_epi16(V(a), V(b)); }
INLINE Words upper_product(Words a, Words b) { return (Words)_mm256_mulhi_epi16(V(a), V(b)); }
INLINE Ints lesser(Ints a, Ints b) { return (Ints)_mm256_min_epi32(V(a), V(b)); }
INLINE Ints shifted(Ints x, Ints right) { return (Ints)_mm256_srav_epi32(V(x), V(right)); }
INLINE bool any_less(Ints a, Ints b) { return _mm256_movemask_epi8(V(a < b)); }
INLINE Bytes minus_or_zero(Bytes a, Bytes b) { return (Bytes)_mm256_subs_epu8(V(a), V(b)); }

INLINE Floats between(Floats x, Floats low, Floats high) {
    return _mm256_min_ps(_mm256_max_ps(x, low), high);
}

INLINE Sums add_products(Sums sums, Words a, Words b) {
    return _mm256_add_epi32(sums, _mm256_madd_epi16(V(a), V(b)));
}

INLINE Sums sums_of(Ints x) { return V(x); }
INLINE Ints total(Sums sums) { return (Ints)sums; }

#include "tuned.h"

const RowLoops avx2_rows = ROW_LOOPS("avx2", WIDTH);
#endif
