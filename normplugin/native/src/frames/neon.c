#include "loops.h"

#if defined __aarch64__ && !defined __AARCH64EB__
#include <arm_neon.h>

#define WIDTH 4
#define RUNS 1
#define TARGET
/* NEON multiplies and adds in one instruction, so neighbours are added only at the end. */
typedef struct {
    int32x4_t front, back;
} Sums;
#include "vectors.h"

INLINE Bytes gather_16(const uint8_t *row, const int32_t *offsets) {
    return (Bytes)vld1q_u8(row + offsets[0]);
}

INLINE Bytes gather_8(const uint8_t *row, const int32_t *offsets) {
    return (Bytes)vcombine_u8(vld1_u8(row + offsets[0]), vld1_u8(row + offsets[1]));
}

INLINE Bytes gather_4(const uint8_t *row, const int32_t *offsets) {
    int32_t x[4];
    for (size_t at = 0; at < 4; at++) memcpy(&x[at], row + offsets[at], sizeof *x);
    return (Bytes)(Ints){x[0], x[1], x[2], x[3]};
}

INLINE void from_rows(const uint8_t *const *rows, size_t offset, size_t stride, Bytes *runs) {
    (void)stride;
    *runs = (Bytes)vld1q_u8(rows[0] + offset);
}

INLINE void to_rows(uint8_t *first, size_t pitch, Bytes x) {
    (void)pitch, vst1q_u8(first, (uint8x16_t)x);
}

INLINE Floats load_levels(const uint8_t *from) {
    uint32_t four;
    memcpy(&four, from, sizeof four);
    return (Floats)vcvtq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)vdup_n_u32(four)))));
}

INLINE void store_words_as_levels(uint8_t *to, Words x) { vst1_u8(to, vqmovun_s16((int16x8_t)x)); }
INLINE void store_ints_as_words(int16_t *to, Ints x) { vst1_s16(to, vqmovn_s32((int32x4_t)x)); }

INLINE Bytes in_each_lane(const int8_t *from) { return (Bytes)vld1q_s8(from); }

INLINE Bytes pick_each(Bytes x, Bytes indices) {
    return (Bytes)vqtbl1q_u8((uint8x16_t)x, (uint8x16_t)indices);
}

#define ZIP(zip)                                                                                   \
    (bits == 16   ? (Bytes)zip##_u16((uint16x8_t)a, (uint16x8_t)b)                                 \
     : bits == 32 ? (Bytes)zip##_u32((uint32x4_t)a, (uint32x4_t)b)                                 \
                  : (Bytes)zip##_u64((uint64x2_t)a, (uint64x2_t)b))
INLINE Bytes zip_low(Bytes a, Bytes b, int bits) { return ZIP(vzip1q); }
INLINE Bytes zip_high(Bytes a, Bytes b, int bits) { return ZIP(vzip2q); }

INLINE Words as_words(Ints a, Ints b) {
    return (Words)vqmovn_high_s32(vqmovn_s32((int32x4_t)a), (int32x4_t)b);
}

INLINE Bytes as_levels(Words a, Words b) {
    return (Bytes)vqmovun_high_s16(vqmovun_s16((int16x8_t)a), (int16x8_t)b);
}

INLINE Words upper_product(Words a, Words b) {
    return (Words)vqdmulhq_s16((int16x8_t)a, (int16x8_t)b) >> 1;
}

INLINE Ints lesser(Ints a, Ints b) { return (Ints)vminq_s32((int32x4_t)a, (int32x4_t)b); }
INLINE Ints shifted(Ints x, Ints right) { return (Ints)vshlq_s32((int32x4_t)x, (int32x4_t)-right); }
INLINE bool any_less(Ints a, Ints b) { return vmaxvq_u32((uint32x4_t)(a < b)); }

INLINE Bytes minus_or_zero(Bytes a, Bytes b) {
    return (Bytes)vqsubq_u8((uint8x16_t)a, (uint8x16_t)b);
}

INLINE Floats between(Floats x, Floats low, Floats high) {
    return (Floats)vminq_f32(vmaxq_f32((float32x4_t)x, (float32x4_t)low), (float32x4_t)high);
}

INLINE Sums add_products(Sums sums, Words a, Words b) {
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return (Sums){vmlal_s16(sums.front, vget_low_s16(x), vget_low_s16(y)),
                  vmlal_high_s16(sums.back, x, y)};
}

INLINE Sums sums_of(Ints x) {
    int32x4_t values = (int32x4_t)x, zeros = {0};
    return (Sums){vzip1q_s32(values, zeros), vzip2q_s32(values, zeros)};
}

INLINE Ints total(Sums sums) { return (Ints)vpaddq_s32(sums.front, sums.back); }

#include "tuned.h"

const RowLoops neon_rows = ROW_LOOPS("neon", WIDTH);
#endif
