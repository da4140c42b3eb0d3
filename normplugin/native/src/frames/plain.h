/* The loops that compilers turn into good vector code by themselves, for each TARGET. */

static inline TARGET uint8_t level_of(int32_t x) {
    return (uint8_t)(x < 0 ? 0 : x > 255 ? 255 : x);
}

static inline TARGET float finished(uint8_t level, Finish finish) {
    float x = level * finish.scale + finish.shift;
    x = x > finish.low ? x : finish.low;
    return x < finish.high ? x : finish.high;
}

static inline __attribute__((always_inline)) TARGET void
split_at(const uint8_t *restrict row, size_t depth, size_t count, uint8_t *restrict first,
         uint8_t *restrict second, uint8_t *restrict third) {
    for (size_t x = 0; x < count; x++)
        first[x] = row[x * depth], second[x] = row[x * depth + 1], third[x] = row[x * depth + 2];
}

static TARGET void split(const uint8_t *row, size_t depth, size_t count, uint8_t *planes,
                         size_t pitch) {
    if (depth == 3)
        split_at(row, 3, count, planes, planes + pitch, planes + 2 * pitch);
    else
        split_at(row, 4, count, planes, planes + pitch, planes + 2 * pitch);
}

static TARGET void to_gray(uint8_t *planes, size_t pitch, const int64_t *shares, size_t count) {
    uint32_t a = (uint32_t)shares[0], b = (uint32_t)shares[1], c = (uint32_t)shares[2];
    for (size_t x = 0; x < count; x++)
        planes[x] = (uint8_t)((planes[x] * a + planes[pitch + x] * b + planes[2 * pitch + x] * c +
                               (1u << 15)) >>
                              16);
}

static TARGET void down_sums(const void *const *rows, const int32_t *weights, size_t count,
                             uint8_t *restrict to) {
    const int32_t *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3];
    float w[4];
    for (size_t tap = 0; tap < 4; tap++) w[tap] = (float)weights[tap] * 0x1p-44f;
    for (size_t x = 0; x < count; x++)
        to[x] = level_of((int32_t)((float)a[x] * w[0] + (float)b[x] * w[1] + (float)c[x] * w[2] +
                                   (float)d[x] * w[3] + 0.5f));
}

static TARGET void fill(float value, size_t count, float *to) {
    for (size_t x = 0; x < count; x++) to[x] = value;
}

#define ROW_LOOPS(name, width)                                                                     \
    {name,         width,       decode,      split,     to_gray, across_pairs, down_pairs,         \
     across_block, down_levels, across_sums, down_sums, finish,  fill}
