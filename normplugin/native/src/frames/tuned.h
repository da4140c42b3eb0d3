/* The vector loops, written once for AVX-512, AVX2 and NEON.
 *
 * Each integer of a vector makes a pixel of its own, so no sum crosses a vector. Weights of 22 bits
 * are applied as a high and a low part of 16 bits each.
 */
#include "plain.h"

INLINE Words load(const void *from) {
    Words x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE Bytes pick(Bytes x, const int8_t indices[16]) { return pick_each(x, in_each_lane(indices)); }
INLINE Words evens(Bytes x) { return (Words)x & 255; }
INLINE Words odds(Bytes x) { return (Words)((Halves)x >> 8); }
INLINE Ints products(Words a, Words b) { return total(add_products((Sums){0}, a, b)); }
INLINE void fetch(uintptr_t address) { __builtin_prefetch((const void *)address, 0, 2); }

INLINE Ints joined(Sums high, Sums low) {
    return (Ints)(((Bits)total(high) << 8) + (Bits)total(low));
}

INLINE Ints rounded(Ints sums) { return (Ints)((Bits)sums + (1 << (FINE_BITS - 1))) >> FINE_BITS; }

/* Every step-th byte, each as an integer. */
INLINE Ints spread(const uint8_t *from, size_t step, uint8_t less) {
    const int8_t s = (int8_t)step, twice = (int8_t)(2 * s), thrice = (int8_t)(3 * s);
    const int8_t indices[] = {0, -1, -1, -1, s, -1, -1, -1, twice, -1, -1, -1, thrice, -1, -1, -1};
    Bytes x = gather_16(from, (const int32_t[]){0, [4] = 4 * s, [8] = 8 * s, [12] = 12 * s});
    return (Ints)pick(less ? minus_or_zero(x, less + (Bytes){0}) : x, indices);
}

INLINE void decode_at(YuvRow row, size_t y_step, size_t uv_step, const Matrix *matrix, size_t count,
                      uint8_t *planes, size_t pitch) {
    const Matrix m = *matrix;
    for (size_t x = 0; x < count; x += 2 * WIDTH) {
        Ints u = spread(row.u + x / 2 * uv_step, uv_step, 0) - 128;
        Ints v = spread(row.v + x / 2 * uv_step, uv_step, 0) - 128;
        Ints colours[] = {v * (int32_t)m.red_from_v,
                          u * (int32_t)m.green_from_u + v * (int32_t)m.green_from_v,
                          u * (int32_t)m.blue_from_u};
        Ints y[2];
        UNROLLED for (size_t odd = 0; odd < 2; odd++) y[odd] =
            spread(row.y + (x + odd) * y_step, 2 * y_step, (uint8_t)m.black) * (int32_t)m.gain +
            (1 << 19);
        UNROLLED for (size_t plane = 0; plane < 3; plane++) {
            Bits even = (Bits)(y[0] + colours[plane]), odd = (Bits)(y[1] + colours[plane]);
            Words both = (Words)(even >> 16 | (odd & 0xFFFF0000));
            store_words_as_levels(planes + plane * pitch + x, both >> 4);
        }
    }
}

static TARGET void decode(YuvRow row, const Matrix *matrix, size_t count, uint8_t *planes,
                          size_t pitch) {
    if (row.uv_step == 1)
        decode_at(row, 1, 1, matrix, count, planes, pitch);
    else if (row.uv_step == 2)
        decode_at(row, 1, 2, matrix, count, planes, pitch);
    else
        decode_at(row, 2, 4, matrix, count, planes, pitch);
}

/* Two taps of each pixel, for each plane. */
INLINE void gather_pairs(const uint8_t *row, const int32_t *offsets, size_t depth, Words *taps) {
    static const int8_t of_1[] = {0, -1, 1, -1, 4, -1, 5, -1, 8, -1, 9, -1, 12, -1, 13, -1};
    static const int8_t of_3[] = {0, 1, 3, 4, 8, 9, 11, 12, 2, -1, 5, -1, 10, -1, 13, -1};
    static const int8_t of_4[] = {0, 1, 4, 5, 8, 9, 12, 13, 2, -1, 6, -1, 10, -1, 14, -1};
    if (depth == 1) {
        taps[0] = (Words)pick(gather_4(row, offsets), of_1);
        return;
    }
    Bytes a = pick(gather_8(row, offsets), depth == 3 ? of_3 : of_4);
    Bytes b = pick(gather_8(row, offsets + 2), depth == 3 ? of_3 : of_4);
    taps[0] = evens(zip_low(a, b, 64)), taps[1] = odds(zip_low(a, b, 64));
    taps[2] = (Words)zip_high(a, b, 64);
}

INLINE void pairs_at(Across across, size_t depth, const uint8_t *row, uintptr_t ahead,
                     int16_t *to) {
    const size_t planes = depth == 1 ? 1 : 3;
    for (size_t x = 0; x < across.count; x += WIDTH) {
        Words taps[3], weights = load(across.weights + 2 * x);
        for (size_t at = 0; at < WIDTH; at += 4) fetch(ahead + (size_t)across.offsets[x + at]);
        gather_pairs(row, across.offsets + x, depth, taps);
        UNROLLED for (size_t plane = 0; plane < planes; plane++) store_ints_as_words(
            to + plane * (across.pitch / 2) + x, products(taps[plane], weights) >> 4);
    }
}

/* In a plane, one load mostly holds all the taps of four pixels. */
INLINE void near_pairs(Across across, const uint8_t *row, uintptr_t ahead, int16_t *to) {
    for (size_t x = 0; x < across.count; x += WIDTH) {
        fetch(ahead + (size_t)across.offsets[x]);
        Bytes taps =
            pick_each(gather_16(row, across.offsets + x), (Bytes)load(across.near + 4 * x));
        store_ints_as_words(to + x, products((Words)taps, load(across.weights + 2 * x)) >> 4);
    }
}

static TARGET void across_pairs(const Across *across, const uint8_t *row, uintptr_t ahead,
                                void *result) {
    if (across->near)
        near_pairs(*across, row, ahead, result);
    else if (across->depth == 1)
        pairs_at(*across, 1, row, ahead, result);
    else if (across->depth == 3)
        pairs_at(*across, 3, row, ahead, result);
    else
        pairs_at(*across, 4, row, ahead, result);
}

static TARGET void down_pairs(const void *const *rows, const int32_t *weights, size_t count,
                              uint8_t *to) {
    const int16_t *a = rows[0], *b = rows[1];
    Words first = (int16_t)weights[0] + (Words){0}, second = (int16_t)weights[1] + (Words){0};
    for (size_t x = 0; x < count; x += 2 * WIDTH) {
        Words sum = upper_product(load(a + x), first) + upper_product(load(b + x), second);
        store_words_as_levels(to + x, (sum + 2) >> 2);
    }
}

INLINE void sums_at(Across across, size_t depth, const uint8_t *row, uintptr_t ahead, int32_t *to) {
    const size_t planes = depth == 1 ? 1 : 3;
    for (size_t x = 0; x < across.count; x += WIDTH) {
        Sums high[3] = {0}, low[3] = {0};
        for (size_t at = 0; at < WIDTH; at += 4) fetch(ahead + (size_t)across.offsets[x + at]);
        UNROLLED for (size_t pair = 0; pair < 2; pair++) {
            Words taps[3];
            const int16_t *w = across.weights + pair * across.run + 2 * x;
            gather_pairs(row + 2 * depth * pair, across.offsets + x, depth, taps);
            UNROLLED for (size_t plane = 0; plane < planes; plane++) {
                high[plane] = add_products(high[plane], taps[plane], load(w));
                low[plane] = add_products(low[plane], taps[plane], load(w + 2 * across.run));
            }
        }
        UNROLLED for (size_t plane = 0; plane < planes; plane++) {
            Ints sums = joined(high[plane], low[plane]);
            memcpy(to + plane * (across.pitch / 4) + x, &sums, sizeof sums);
        }
    }
}

static TARGET void across_sums(const Across *across, const uint8_t *row, uintptr_t ahead,
                               void *result) {
    if (across->depth == 1)
        sums_at(*across, 1, row, ahead, result);
    else if (across->depth == 3)
        sums_at(*across, 3, row, ahead, result);
    else
        sums_at(*across, 4, row, ahead, result);
}

#include "blocks.h"

static TARGET void down_levels(const void *const *rows, const int32_t *weights, size_t taps,
                               size_t count, uint8_t *to) {
    static const int8_t highs[] = {1, 2, 5, 6, 1, 2, 5, 6, 1, 2, 5, 6, 1, 2, 5, 6};
    static const int8_t lows[] = {0, -1, 4, -1, 0, -1, 4, -1, 0, -1, 4, -1, 0, -1, 4, -1};
    for (size_t x = 0; x < count; x += 4 * WIDTH) {
        Sums high[4] = {0}, low[4] = {0};
        for (size_t tap = 0; tap < taps; tap += 2) {
            int64_t two;
            memcpy(&two, weights + tap, sizeof two);
            Bytes both = (Bytes)(two + (Longs){0});
            Bytes a = (Bytes)load((const uint8_t *)rows[tap] + x);
            Bytes b = (Bytes)load((const uint8_t *)rows[tap + 1] + x);
            /* Parts 0 and 2 hold the even pixels, each beside the one below it. */
            UNROLLED for (size_t part = 0; part < 4; part++) {
                Bytes half = part < 2 ? zip_low(a, b, 16) : zip_high(a, b, 16);
                Words pairs = part % 2 ? odds(half) : evens(half);
                high[part] = add_products(high[part], pairs, (Words)pick(both, highs));
                low[part] = add_products(low[part], pairs, (Words)pick(both, lows));
            }
        }
        static const int8_t in_turn[] = {0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15};
        Ints sums[4];
        UNROLLED for (size_t part = 0; part < 4; part++) sums[part] =
            rounded(joined(high[part], low[part]));
        Bytes levels =
            pick(as_levels(as_words(sums[0], sums[2]), as_words(sums[1], sums[3])), in_turn);
        memcpy(to + x, &levels, sizeof levels);
    }
}

static TARGET void finish(const uint8_t *levels, Finish how, size_t count, float *to) {
    Floats low = how.low - (Floats){0}, high = how.high - (Floats){0};
    size_t x = 0;
    for (; x + WIDTH <= count; x += WIDTH) {
        Floats y = between(load_levels(levels + x) * how.scale + how.shift, low, high);
        memcpy(to + x, &y, sizeof y);
    }
    for (; x < count; x++) to[x] = finished(levels[x], how);
}
