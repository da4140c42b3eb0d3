/* Pillow's filters across WIDTH rows at once.
 *
 * The rows are transposed, so that a vector holds two neighbouring pixels of every row. Then one
 * instruction applies two taps to all rows, and neighbouring results share the transposed pixels.
 * The high parts of the weights nearly always settle the level. Only in doubt are the low parts
 * added.
 */

/* The four integers of each lane change places with the four vectors. */
INLINE void transpose(Bytes *x) {
    Bytes a = zip_low(x[0], x[1], 32), b = zip_low(x[2], x[3], 32);
    Bytes c = zip_high(x[0], x[1], 32), d = zip_high(x[2], x[3], 32);
    x[0] = zip_low(a, b, 64), x[1] = zip_high(a, b, 64);
    x[2] = zip_low(c, d, 64), x[3] = zip_high(c, d, 64);
}

/* Turns the fours of pixels from `start` on into pairs, and returns where it stopped. */
INLINE size_t turn(const uint8_t *const *rows, size_t depth, size_t planes, size_t start,
                   size_t stop, uintptr_t ahead, Words *pairs) {
    static const int8_t of_1[] = {0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15};
    static const int8_t of_3[] = {0, 6, 3, 9, 1, 7, 4, 10, 2, 8, 5, 11, -1, -1, -1, -1};
    static const int8_t of_4[] = {0, 8, 4, 12, 1, 9, 5, 13, 2, 10, 6, 14, -1, -1, -1, -1};
    /* A run is the 16 bytes of a plane, or four interleaved pixels. */
    const size_t fours = depth == 1 ? 4 : 1, sources = depth == 1 ? planes : 1;
    const size_t made = depth == 1 ? 4 : 3, stride = 4 * depth * fours, spaced = 4 / RUNS;
    for (; start < stop; start += fours * RUNS, pairs += 2 * planes * fours * RUNS) {
        for (size_t source = 0; source < sources; source++) {
            const uint8_t *const *own = rows + source * WIDTH;
            Bytes runs[4][RUNS];
            UNROLLED for (size_t at = 0; at < 4; at++) {
                from_rows(own + at, 4 * depth * start, stride, runs[at]);
                /* In a line of the cache's time, every row has its turn. */
                UNROLLED for (size_t row = at; row < WIDTH; row += 4) if (at % spaced == 0)
                    fetch((uintptr_t)own[row + start / fours % spaced] + ahead + 4 * depth * start);
            }
            UNROLLED for (size_t run = 0; run < RUNS; run++) {
                Bytes x[4];
                UNROLLED for (size_t at = 0; at < 4; at++) x[at] =
                    pick(runs[at][run], depth == 1   ? of_1
                                        : depth == 3 ? of_3
                                                     : of_4);
                transpose(x);
                UNROLLED for (size_t at = 0; at < made; at++) {
                    Words *to = pairs + 2 * planes * fours * run +
                                (depth == 1 ? 2 * planes * at + source : at);
                    to[0] = evens(x[at]), to[planes] = odds(x[at]);
                }
            }
        }
    }
    return start;
}

INLINE void add_pair(const Words *pairs, const int16_t *weights, size_t at, size_t planes,
                     Sums *sums) {
    int32_t both;
    memcpy(&both, weights + 2 * at, sizeof both);
    UNROLLED for (size_t plane = 0; plane < planes; plane++) sums[plane] =
        add_products(sums[plane], (Words)(both + (Ints){0}), pairs[at * planes + plane]);
}

/* A jump into straight code costs less than the counting of a short loop. */
INLINE void add_pairs(const Words *pairs, const int16_t *weights, size_t count, size_t planes,
                      Sums *sums) {
#define FROM(n)                                                                                    \
    case n: add_pair(pairs, weights, n - 1, planes, sums); __attribute__((fallthrough))
    switch (count) {
    default:
        for (size_t at = 12; at < count; at++) add_pair(pairs, weights, at, planes, sums);
        __attribute__((fallthrough));
        FROM(12);
        FROM(11);
        FROM(10);
        FROM(9);
        FROM(8);
        FROM(7);
        FROM(6);
        FROM(5);
        FROM(4);
        FROM(3);
        FROM(2);
        FROM(1);
    case 0: break;
    }
#undef FROM
}

/* From a vector for each pixel of a tile to the rows. */
INLINE void turn_back(const Ints *levels, size_t row_pitch, uint8_t *to) {
    static const int8_t by_row[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    Bytes x[4];
    UNROLLED for (size_t at = 0; at < 4; at++, levels += 4) x[at] =
        pick(as_levels(as_words(levels[0], levels[1]), as_words(levels[2], levels[3])), by_row);
    transpose(x);
    UNROLLED for (size_t at = 0; at < 4; at++) to_rows(to + at * row_pitch, 4 * row_pitch, x[at]);
}

INLINE void block_at(Block block, size_t depth, size_t planes, const uint8_t *const *rows,
                     uintptr_t ahead, uint8_t *result) {
    const Ints bits = block.bits + (Ints){0}, fraction = ((1 + (Ints){0}) << bits) - 1;
    const int16_t *high = block.high;
    size_t first = 0, done = 0; /* The fours of pixels that the scratch holds. */
    for (size_t x = 0; x < block.count; x += TILE) {
        Span read = block.tiles[x / TILE];
        if ((size_t)read.start < first || (size_t)read.stop - first > block.room)
            first = done = (size_t)read.start;
        Words *scratch = block.scratch;
        done = turn(rows, depth, planes, done, (size_t)read.stop, ahead,
                    scratch + 2 * planes * (done - first));
        Ints levels[3][TILE];
        const Target *target = block.targets + x;
        for (size_t at = 0; at < TILE; at++, target++, high += 2 * block.pairs) {
            const Words *pairs = scratch + planes * ((size_t)target->pair - 2 * first);
            Sums sums[3];
            Ints values[3], least = fraction;
            UNROLLED for (size_t plane = 0; plane < planes; plane++) sums[plane] =
                sums_of(target->raised + (Ints){0});
            add_pairs(pairs, high, block.pairs, planes, sums);
            UNROLLED for (size_t plane = 0; plane < planes; plane++) {
                values[plane] = total(sums[plane]);
                least = plane ? lesser(least, values[plane] & fraction) : values[plane] & fraction;
            }
            if (__builtin_expect(any_less(least, target->doubt + (Ints){0}), 0)) {
                Sums low[3] = {0};
                add_pairs(pairs, block.low + (high - block.high), block.pairs, planes, low);
                UNROLLED for (size_t plane = 0; plane < planes; plane++) values[plane] +=
                    (total(low[plane]) >> (FINE_BITS - bits)) +
                    ((1 << (block.bits - 1)) - target->raised);
            }
            UNROLLED for (size_t plane = 0; plane < planes; plane++) levels[plane][at] =
                shifted(values[plane], bits);
        }
        for (size_t plane = 0; plane < planes; plane++)
            turn_back(levels[plane], block.row_pitch, result + plane * block.pitch + x);
    }
}

static TARGET void across_block(const Block *block, const uint8_t *const *rows, uintptr_t ahead,
                                uint8_t *result) {
    if (block->depth == 3)
        block_at(*block, 3, 3, rows, ahead, result);
    else if (block->depth == 4)
        block_at(*block, 4, 3, rows, ahead, result);
    else if (block->planes == 3)
        block_at(*block, 1, 3, rows, ahead, result);
    else
        for (size_t plane = 0; plane < block->planes; plane++)
            block_at(*block, 1, 1, rows + plane * WIDTH, ahead, result + plane * block->pitch);
}
