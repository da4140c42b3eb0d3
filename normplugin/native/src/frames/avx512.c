#include "loops.h"

#ifdef __x86_64__
#include <immintrin.h>

#define WIDTH 16
#define RUNS 4
#define TARGET __attribute__((target("avx512f,avx512bw,avx2,fma")))
typedef __m512i Sums;
#include "vectors.h"

#define V(x) ((__m512i)(x))
#define LANE(from) _mm_loadu_si128((const void *)(from))

INLINE Bytes four_lanes(const uint8_t *a, const uint8_t *b, const uint8_t *c, const uint8_t *d) {
    __m512i x = _mm512_inserti32x4(_mm512_castsi128_si512(LANE(a)), LANE(b), 1);
    return (Bytes)_mm512_inserti32x4(_mm512_inserti32x4(x, LANE(c), 2), LANE(d), 3);
}

INLINE Bytes gather_16(const uint8_t *row, const int32_t *offsets) {
    return four_lanes(row + offsets[0], row + offsets[4], row + offsets[8], row + offsets[12]);
}

INLINE Bytes gather_8(const uint8_t *row, const int32_t *offsets) {
    return zip_low(gather_16(row, offsets), gather_16(row, offsets + 1), 64);
}

INLINE Bytes gather_4(const uint8_t *row, const int32_t *offsets) {
    Bytes front = zip_low(gather_16(row, offsets), gather_16(row, offsets + 1), 32);
    return zip_low(front, zip_low(gather_16(row, offsets + 2), gather_16(row, offsets + 3), 32),
                   64);
}

/* Whole loads and two rounds of permutations take fewer instructions than inserting lanes. */
INLINE void from_rows(const uint8_t *const *rows, size_t offset, size_t stride, Bytes *runs) {
    const int32_t step = (int32_t)stride / 4;
    Ints first = {0, 1, 2, 3, 16, 17, 18, 19, 0, 1, 2, 3, 16, 17, 18, 19};
    first += (Ints){0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1} * step;
    __m512i x[4];
    UNROLLED for (size_t at = 0; at < 4; at++) x[at] = _mm512_loadu_si512(rows[4 * at] + offset);
    UNROLLED for (int32_t run = 0; run < RUNS; run += 2) {
        __m512i above = _mm512_permutex2var_epi32(x[0], V(first + run * step), x[1]);
        __m512i below = _mm512_permutex2var_epi32(x[2], V(first + run * step), x[3]);
        runs[run] = (Bytes)_mm512_shuffle_i64x2(above, below, 0x44);
        runs[run + 1] = (Bytes)_mm512_shuffle_i64x2(above, below, 0xEE);
    }
}

INLINE void to_rows(uint8_t *first, size_t pitch, Bytes x) {
    _mm_storeu_si128((void *)first, _mm512_castsi512_si128(V(x)));
    _mm_storeu_si128((void *)(first + pitch), _mm512_extracti32x4_epi32(V(x), 1));
    _mm_storeu_si128((void *)(first + 2 * pitch), _mm512_extracti32x4_epi32(V(x), 2));
    _mm_storeu_si128((void *)(first + 3 * pitch), _mm512_extracti32x4_epi32(V(x), 3));
}

INLINE Floats load_levels(const uint8_t *from) {
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(LANE(from)));
}

INLINE __m256i lower_halves(__m512i x) {
    return _mm512_castsi512_si256(_mm512_permutexvar_epi64((__m512i){0, 2, 4, 6}, x));
}

INLINE void store_words_as_levels(uint8_t *to, Words x) {
    _mm256_storeu_si256((void *)to, lower_halves(V(as_levels(x, x))));
}

INLINE void store_ints_as_words(int16_t *to, Ints x) {
    _mm256_storeu_si256((void *)to, lower_halves(V(as_words(x, x))));
}

INLINE Bytes in_each_lane(const int8_t *from) { return (Bytes)_mm512_broadcast_i32x4(LANE(from)); }
INLINE Bytes pick_each(Bytes x, Bytes indices) {
    return (Bytes)_mm512_shuffle_epi8(V(x), V(indices));
}

INLINE Bytes zip_low(Bytes a, Bytes b, int bits) {
    return (Bytes)(bits == 16   ? _mm512_unpacklo_epi16(V(a), V(b))
                   : bits == 32 ? _mm512_unpacklo_epi32(V(a), V(b))
                                : _mm512_unpacklo_epi64(V(a), V(b)));
}

INLINE Bytes zip_high(Bytes a, Bytes b, int bits) {
    return (Bytes)(bits == 16   ? _mm512_unpackhi_epi16(V(a), V(b))
                   : bits == 32 ? _mm512_unpackhi_epi32(V(a), V(b))
                                : _mm512_unpackhi_epi64(V(a), V(b)));
}

INLINE Words as_words(Ints a, Ints b) { return (Words)_mm512_packs_epi32(V(a), V(b)); }
INLINE Bytes as_levels(Words a, Words b) { return (Bytes)_mm512_packus_epi16(V(a), V(b)); }
INLINE Words upper_product(Words a, Words b) { return (Words)_mm512_mulhi_epi16(V(a), V(b)); }
INLINE Ints lesser(Ints a, Ints b) { return (Ints)_mm512_min_epi32(V(a), V(b)); }
INLINE Ints shifted(Ints x, Ints right) { return (Ints)_mm512_srav_epi32(V(x), V(right)); }
INLINE bool any_less(Ints a, Ints b) { return _mm512_cmplt_epi32_mask(V(a), V(b)); }
INLINE Bytes minus_or_zero(Bytes a, Bytes b) { return (Bytes)_mm512_subs_epu8(V(a), V(b)); }

INLINE Floats between(Floats x, Floats low, Floats high) {
    return _mm512_min_ps(_mm512_max_ps(x, low), high);
}

INLINE Sums add_products(Sums sums, Words a, Words b) {
    return _mm512_add_epi32(sums, _mm512_madd_epi16(V(a), V(b)));
}

INLINE Sums sums_of(Ints x) { return V(x); }
INLINE Ints total(Sums sums) { return (Ints)sums; }

#include "tuned.h"

const RowLoops avx512_rows = ROW_LOOPS("avx512", WIDTH);
#endif
