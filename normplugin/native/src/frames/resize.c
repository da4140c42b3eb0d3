/* A resize goes across into a ring of rows, and then down. */
#include <string.h>

#include "stages.h"

/* Rows begin at column `start` and have `depth` bytes a pixel. Planes of results lie `pitch` apart.
 */
typedef struct {
    int64_t start;
    size_t depth, pitch;
} Reading;

/* The bytes of transposed pixels that stay in the first-level cache beside all else. */
enum { SCRATCH = 12 << 10 };

static const int8_t *near_places(Memory *memory, const int32_t *offsets, size_t count) {
    int8_t *places = take(memory, round_up(count, TILE), 4);
    for (size_t x = 0; !memory->failed && x < count; x++) {
        int32_t place = offsets[x] - offsets[x - x % 4];
        if (!within(place, 0, 14)) return NULL;
        memcpy(places + 4 * x, (int8_t[]){(int8_t)place, -1, (int8_t)(place + 1), -1}, 4);
    }
    return places;
}

static Across across_of(Memory *memory, Taps taps, Filter filter, Reading reading) {
    size_t count = round_up(taps.count, TILE), runs = is_paired(filter) ? 1 : 4;
    int32_t *offsets = take(memory, count, sizeof *offsets);
    int16_t *weights = take(memory, count * runs, 2 * sizeof *weights);
    for (size_t x = 0; !memory->failed && x < taps.count; x++) {
        const int32_t *from = taps.weights + x * taps.most;
        offsets[x] = (int32_t)((taps.starts[x] - reading.start) * (int64_t)reading.depth);
        for (size_t tap = 0; tap < taps.most; tap++) {
            int16_t *to = weights + 2 * (tap / 2 * count + x) + tap % 2;
            if (runs == 1)
                *to = (int16_t)from[tap];
            else
                to[0] = (int16_t)(from[tap] >> 8), to[4 * count] = (int16_t)(from[tap] & 255);
        }
    }
    return (Across){offsets,
                    weights,
                    taps.count,
                    2 * count,
                    reading.depth,
                    reading.pitch,
                    runs == 1 && reading.depth == 1 ? near_places(memory, offsets, taps.count)
                                                    : NULL};
}

/* Splits one pixel's weights, and finds how far their low parts can move its sum. */
static Target split_weights(const int32_t *weights, int32_t length, int bits, int16_t *high,
                            int16_t *low) {
    int32_t spare = FINE_BITS - bits, half = 1 << spare >> 1, up = 0, down = 0;
    for (int32_t tap = 0; tap < length; tap++) {
        int32_t most = (weights[tap] + half) >> spare, rest = weights[tap] - most * (1 << spare);
        high[tap] = (int16_t)most, low[tap] = (int16_t)rest;
        up += rest > 0 ? rest : 0, down += rest < 0 ? -rest : 0;
    }
    up = (255 * up + (1 << spare) - 1) >> spare, down = (255 * down + (1 << spare) - 1) >> spare;
    return (Target){.raised = (1 << (bits - 1)) + up, .doubt = up + down};
}

/* For loops that take `width` rows at once. */
static Block block_of(Memory *memory, Taps taps, Reading reading, size_t planes, size_t width) {
    Block block = {.count = taps.count,
                   .bits = FINE_BITS,
                   .depth = reading.depth,
                   .planes = planes,
                   .pitch = reading.pitch,
                   .row_pitch = planes * reading.pitch};
    int32_t largest = 0;
    for (size_t at = 0; at < taps.count * taps.most; at++)
        largest = abs(taps.weights[at]) > largest ? abs(taps.weights[at]) : largest;
    while (largest >> (FINE_BITS - block.bits) >= INT16_MAX) block.bits--;
    for (size_t x = 0; x < taps.count; x++) {
        int64_t covered = (taps.starts[x] - reading.start) % 2 + taps.lengths[x];
        block.pairs = (size_t)larger((int64_t)block.pairs, (covered + 1) / 2);
    }

    size_t count = round_up(taps.count, TILE), four = 2 * planes * 4 * width;
    Target *targets = take(memory, count, sizeof *targets);
    Span *tiles = take(memory, count / TILE, sizeof *tiles);
    int16_t *high = take(memory, count, 2 * block.pairs * sizeof *high);
    int16_t *low = take(memory, count, 2 * block.pairs * sizeof *low);
    block.room = SCRATCH / four;
    for (size_t x = 0; !memory->failed && x < count; x++) {
        size_t real = x < taps.count ? x : taps.count - 1;
        int64_t start = taps.starts[real] - reading.start;
        size_t at = 2 * block.pairs * x + (size_t)start % 2;
        targets[x] = split_weights(taps.weights + real * taps.most, taps.lengths[real], block.bits,
                                   high + at, low + at);
        targets[x].pair = (int32_t)(start / 2);
        Span *tile = &tiles[x / TILE];
        tile->start = x % TILE ? smaller(tile->start, start / 4) : start / 4;
        tile->stop = larger(tile->stop, (start / 2 + (int64_t)block.pairs + 1) / 2);
        block.room = (size_t)larger((int64_t)block.room, tile->stop - tile->start);
    }
    block.targets = targets, block.tiles = tiles, block.high = high, block.low = low;
    block.scratch = take(memory, block.room + 16, four); /* Up to 16 are turned at a time. */
    return block;
}

static Taps take_taps(Memory *memory, Filter filter, Side side, int64_t extent, Span made) {
    Taps taps = {.count = length(made), .most = round_up(most_taps(filter, side, extent), 2)};
    taps.starts = take(memory, taps.count, sizeof(int32_t));
    taps.lengths = take(memory, taps.count, sizeof(int32_t));
    taps.weights = take(memory, taps.count, taps.most * sizeof(int32_t));
    return taps;
}

/* Whether a resize at this stage can read the frame's own interleaved rows. */
static bool reads_interleaved(const Work *work, size_t at) {
    const Header *header = work->plan->header;
    while (--at)
        if (work->stages[at].step.action != CROP) return false;
    return header->packing == PIXELS && header->planes == 3 && is_interleaved(work->picture);
}

void set_up_resize(Work *work, size_t at) {
    Stage *stage = &work->stages[at], *input = stage - 1;
    Resizer *resizer = &stage->resizer;
    Memory *memory = &work->memory;
    Step step = stage->step;
    Filter filter = (Filter)step.filter;
    int64_t height = input->step.down.size, width = input->step.across.size;
    Taps across = take_taps(memory, filter, step.across, width, stage->columns);
    resizer->down = take_taps(memory, filter, step.down, height, stage->rows);
    if (memory->failed) return;
    input->columns = weigh(filter, step.across, width, stage->columns.start, false, across);
    input->rows = weigh(filter, step.down, height, stage->rows.start, true, resizer->down);

    size_t planes = (size_t)work->plan->header->planes;
    work->depth = reads_interleaved(work, at) ? (size_t)work->picture->pixel_stride : 1;
    work->overrun = work->depth * across.most + 2 * SLACK;
    work->at_once = is_wide(filter) ? work->loops->width : 1;
    resizer->pitch = round_up(across.count, SLACK) * (is_wide(filter)     ? 1
                                                      : is_paired(filter) ? 2
                                                                          : 4);
    Reading reading = {input->columns.start, work->depth, resizer->pitch};
    if (is_wide(filter))
        resizer->block = block_of(memory, across, reading, planes, work->at_once);
    else
        resizer->across = across_of(memory, across, filter, reading);

    for (resizer->slots = 1; resizer->slots < resizer->down.most + work->at_once - 1;)
        resizer->slots *= 2;
    resizer->ring = take(memory, resizer->slots * planes, resizer->pitch);
    resizer->held = take(memory, resizer->slots, sizeof *resizer->held);
    resizer->window = take(memory, resizer->down.most, sizeof *resizer->window);
    for (size_t slot = 0; !memory->failed && slot < resizer->slots; slot++)
        resizer->held[slot] = -1;
}

/* Rows past those that are needed repeat the last one. */
static __attribute__((noinline)) void narrow_block(const Work *work, size_t at, int64_t first,
                                                   uint8_t *result) {
    const Stage *stage = &work->stages[at];
    size_t width = work->loops->width;
    const uint8_t *rows[MOST_CHANNELS * MOST_ROWS];
    Row row = {.ahead = 0};
    uintptr_t ahead = 0;
    for (size_t index = 0; index < width; index++) {
        int64_t y = first + (int64_t)index;
        if (y < stage[-1].rows.stop) row = row_of(work, at - 1, y, y + (int64_t)width);
        for (size_t plane = 0; plane < MOST_CHANNELS; plane++)
            rows[plane * width + index] = row.planes[plane];
        ahead = index ? ahead : row.ahead;
    }
    work->loops->across_block(&stage->resizer.block, rows, ahead, result);
}

static void narrow_row(const Work *work, size_t at, int64_t y, int64_t next, uint8_t *result) {
    const Stage *stage = &work->stages[at];
    const Across *across = &stage->resizer.across;
    bool paired = is_paired((Filter)stage->step.filter);
    AcrossLoop *loop = paired ? work->loops->across_pairs : work->loops->across_sums;
    Row row = row_of(work, at - 1, y, next);
    for (int64_t plane = 0; plane < (across->depth > 1 ? 1 : work->plan->header->planes); plane++) {
        loop(across, row.planes[plane], (uintptr_t)row.planes[plane] + row.ahead, result);
        result += across->pitch;
    }
}

/* Row y of the input, resized across. */
static inline const uint8_t *narrowed(const Work *work, size_t at, int64_t y, int64_t next) {
    const Stage *stage = &work->stages[at];
    const Resizer *resizer = &stage->resizer;
    size_t slot = (size_t)(y - stage[-1].rows.start) & (resizer->slots - 1);
    size_t size = (size_t)work->plan->header->planes * resizer->pitch;
    if (resizer->held[slot] != y && is_wide((Filter)stage->step.filter)) {
        size_t before = slot & (work->loops->width - 1);
        narrow_block(work, at, y - (int64_t)before, resizer->ring + (slot - before) * size);
        for (size_t index = 0; index < work->loops->width; index++)
            resizer->held[slot - before + index] = y - (int64_t)before + (int64_t)index;
    } else if (resizer->held[slot] != y) {
        narrow_row(work, at, y, next, resizer->ring + slot * size);
        resizer->held[slot] = y;
    }
    return resizer->ring + slot * size;
}

Row resized_row(const Work *work, size_t at, int64_t y) {
    const Stage *stage = &work->stages[at];
    const Resizer *resizer = &stage->resizer;
    const Taps *down = &resizer->down;
    size_t index = (size_t)(y - stage->rows.start), taps = (size_t)down->lengths[index];
    const int32_t *weights = down->weights + index * down->most;
    int64_t start = down->starts[index], stop = start + (int64_t)taps;
    int64_t later = larger(stop, down->starts[index + (index + 1 < down->count)]);
    size_t padded = stage->step.filter == OPENCV_BICUBIC ? 4 : round_up(taps, 2);
    for (int64_t row = start; row < stop; row++)
        resizer->window[row - start] =
            narrowed(work, at, clamped(row, 0, stage[-1].step.down.size - 1),
                     row + 1 < stop ? row + 1 : later);
    for (size_t tap = taps; tap < padded; tap++) resizer->window[tap] = resizer->window[0];

    size_t count = length(stage->columns);
    for (size_t plane = 0; plane < (size_t)work->plan->header->planes; plane++) {
        uint8_t *to = buffer_for(stage, y) + plane * stage->pitch;
        if (is_paired((Filter)stage->step.filter))
            work->loops->down_pairs(resizer->window, weights, count, to);
        else if (stage->step.filter == OPENCV_BICUBIC)
            work->loops->down_sums(resizer->window, weights, count, to);
        else
            work->loops->down_levels(resizer->window, weights, padded, count, to);
        for (size_t tap = 0; tap < padded; tap++)
            resizer->window[tap] = (const uint8_t *)resizer->window[tap] + resizer->pitch;
    }
    return planes_at(buffer_for(stage, y), stage->pitch);
}
