/* Makes an image row by row. Each step asks the one before it for the rows that it needs.
 *
 * So no step holds more than a few rows, and nothing that a crop drops or a filter skips is read.
 * Rows are bytes up to the last resize. Behind it they go straight into the image.
 */
#include <stdlib.h>
#include <string.h>

#include "frames.h"

/* Each plane starts at the stage's first column. */
typedef struct {
    const uint8_t *planes[MOST_CHANNELS];
    uintptr_t ahead; /* From here to the row that is likely to come next. */
} Row;

typedef struct {
    Across across;
    Taps down;
    /* Row y of the input, resized across, lies in slot y % down.most of the ring. */
    uint8_t *ring;
    int64_t *held;
    const void **window;
} Resizer;

/* Stage 0 is the picture, and each later one is the result of a step. */
typedef struct {
    Step step;
    Span rows, columns; /* What is needed of it. */
    const float *fill;
    uint8_t *buffer; /* One row, as planes that lie `pitch` apart. */
    size_t pitch;
    Resizer resizer;
} Stage;

typedef struct {
    const Plan *plan;
    const RowLoops *loops;
    const Picture *picture;
    Stage stages[MOST_STEPS + 1];
    size_t last_of_bytes;
    size_t depth;   /* In the picture's rows: 1, or more if a resize reads them interleaved. */
    size_t overrun; /* How far past a row's end that resize may read. */
    void *blocks[10 * (MOST_STEPS + 1)];
    size_t block_count;
    bool failed;
} Work;

static size_t length(Span span) { return (size_t)larger(span.stop - span.start, 0); }
static size_t round_up(size_t x, size_t unit) { return (x + unit - 1) / unit * unit; }

static Span overlap(Span a, Span b) {
    return (Span){larger(a.start, b.start), smaller(a.stop, b.stop)};
}

static Span moved(Span span, int64_t by) { return (Span){span.start + by, span.stop + by}; }

/* Zeros that start a cache line, and last until the work ends. */
static void *take(Work *work, size_t count, size_t size) {
    size_t bytes;
    bool fits = !__builtin_mul_overflow(count, size, &bytes) && bytes < (size_t)1 << 30;
    uint8_t *block = fits ? calloc(bytes + 64, 1) : NULL;
    work->failed |= !block;
    work->blocks[work->block_count++] = block;
    return block ? block + -(uintptr_t)block % 64 : NULL;
}

/* Setting up, from the last stage to the first */

static Taps take_taps(Work *work, Filter filter, Side side, int64_t extent, Span made) {
    Taps taps = {.count = length(made), .most = round_up(most_taps(filter, side, extent), 2)};
    taps.starts = take(work, taps.count, sizeof(int32_t));
    taps.lengths = take(work, taps.count, sizeof(int32_t));
    taps.weights = take(work, taps.count, taps.most * sizeof(int32_t));
    return taps;
}

/* The taps in the order that `Across` describes. */
static Across arranged(Work *work, Taps taps, bool paired, int64_t start, size_t depth) {
    size_t width = work->loops->width, blocks = round_up(taps.count, width) / width, groups = 1;
    for (size_t x = 0; x < taps.count; x++)
        groups = (size_t)larger((int64_t)groups, (taps.lengths[x] + 3) / 4);
    int32_t *offsets = take(work, blocks * width, sizeof *offsets);
    int16_t *weights = take(work, blocks * width, (paired ? 2 : 8 * groups) * sizeof *weights);
    for (size_t x = 0, block = 0, lane = 0; !work->failed && x < taps.count; x++) {
        const int32_t *from = taps.weights + x * taps.most;
        offsets[x] = (int32_t)((taps.starts[x] - start) * (int64_t)depth);
        if (paired) {
            weights[2 * x] = (int16_t)from[0], weights[2 * x + 1] = (int16_t)from[1];
            continue;
        }
        for (size_t tap = 0; tap < (size_t)taps.lengths[x]; tap++) {
            size_t run = 4 * (block * groups + tap / 4) + tap % 2;
            int16_t *to = weights + 2 * (run * width + lane) + tap / 2 % 2;
            to[0] = (int16_t)(from[tap] >> 8), to[4 * width] = (int16_t)(from[tap] & 255);
        }
        if (++lane == width) lane = 0, block++;
    }
    return (Across){offsets, weights, taps.count, groups, depth, 0};
}

/* Whether a resize at this stage can read the frame's own interleaved rows. */
static bool reads_interleaved(const Work *work, size_t at) {
    const Header *header = work->plan->header;
    while (--at)
        if (work->stages[at].step.action != CROP) return false;
    return header->packing == PIXELS && header->planes == 3 && work->picture->channel_stride == 1 &&
           within(work->picture->pixel_stride, 3, 4);
}

static void set_up_resize(Work *work, size_t at) {
    Stage *stage = &work->stages[at], *input = stage - 1;
    Resizer *resizer = &stage->resizer;
    Step step = stage->step;
    Filter filter = (Filter)step.filter;
    int64_t height = input->step.down.size, width = input->step.across.size;
    Taps across = take_taps(work, filter, step.across, width, stage->columns);
    resizer->down = take_taps(work, filter, step.down, height, stage->rows);
    if (work->failed) return;
    input->columns = weigh(filter, step.across, width, stage->columns.start, false, across);
    input->rows = weigh(filter, step.down, height, stage->rows.start, true, resizer->down);

    size_t depth = reads_interleaved(work, at) ? (size_t)work->picture->pixel_stride : 1;
    resizer->across = arranged(work, across, is_paired(filter), input->columns.start, depth);
    work->depth = depth, work->overrun = 4 * depth * resizer->across.groups + SLACK;
    size_t size = is_paired(filter) ? 2 : filter == OPENCV_BICUBIC ? 4 : 1;
    size_t slots = resizer->down.most, planes = (size_t)work->plan->header->planes;
    resizer->across.pitch = round_up(across.count + SLACK, 64) * size;
    resizer->ring = take(work, slots * planes, resizer->across.pitch);
    resizer->held = take(work, slots, sizeof *resizer->held);
    resizer->window = take(work, slots, sizeof *resizer->window);
    for (size_t slot = 0; !work->failed && slot < slots; slot++) resizer->held[slot] = -1;
}

static void set_up(Work *work, size_t at) {
    Stage *stage = &work->stages[at];
    Step step = stage->step;
    if (!length(stage->rows) || !length(stage->columns)) return;
    if (at <= work->last_of_bytes && step.action != CROP) {
        stage->pitch = round_up(length(stage->columns) + work->overrun + 2, 64);
        stage->buffer = take(work, MOST_CHANNELS, stage->pitch);
    }
    if (!at) return;
    Stage *input = stage - 1;
    if (step.action == RESIZE) {
        set_up_resize(work, at);
    } else if (step.action == CROP) {
        input->rows = moved(stage->rows, step.down.source);
        input->columns = moved(stage->columns, step.across.source);
    } else {
        Span rows = {0, input->step.down.size}, columns = {0, input->step.across.size};
        input->rows = overlap(moved(stage->rows, -step.down.target), rows);
        input->columns = overlap(moved(stage->columns, -step.across.target), columns);
    }
    if (!work->failed) set_up(work, at - 1);
}

/* The picture's rows */

static const uint8_t *byte_at(const Picture *picture, int64_t row, int64_t column) {
    int64_t offset = row * picture->row_stride + column * picture->pixel_stride;
    return (const uint8_t *)(uintptr_t)(picture->address + offset);
}

/* Whether a loop that reads so many bytes stays before the frame's last pixel. */
static bool has_room(const Picture *picture, int64_t rows, const uint8_t *from, size_t bytes) {
    const uint8_t *last =
        byte_at(picture, picture->row_stride > 0 ? rows - 1 : 0, picture->width - 1);
    return (uintptr_t)from + bytes <= (uintptr_t)last;
}

static Row in_buffer(const Stage *stage, size_t skipped) {
    Row row = {.ahead = 0};
    for (size_t plane = 0; plane < MOST_CHANNELS; plane++)
        row.planes[plane] = stage->buffer + plane * stage->pitch + skipped;
    return row;
}

/* In I420, each row of the frame holds two rows of U or of V. */
static const uint8_t *half_row(const Picture *picture, int64_t index, int64_t x) {
    return byte_at(picture, picture->height + index / 2, (index % 2 * picture->width + x) / 2);
}

static void decode(const Work *work, int64_t y, int64_t x, size_t count) {
    const Picture *picture = work->picture;
    const Header *header = work->plan->header;
    int64_t rows = header->packing == YUYV ? picture->height : picture->height * 3 / 2;
    YuvRow row = {.y = byte_at(picture, y, x), .y_step = 1, .uv_step = 2};
    if (header->packing == YUYV) {
        row = (YuvRow){row.y, row.y + 1, row.y + 3, 2, 4};
    } else if (header->packing == I420) {
        row.u = half_row(picture, y / 2, x),
        row.v = half_row(picture, (picture->height + y) / 2, x);
        row.uv_step = 1;
    } else {
        const uint8_t *pairs = byte_at(picture, picture->height + y / 2, x);
        row.u = pairs + (header->packing == NV21), row.v = pairs + (header->packing == NV12);
    }
    bool is_safe = has_room(picture, rows, row.y, count * row.y_step + SLACK) &&
                   has_room(picture, rows, row.u, count / 2 * row.uv_step + SLACK) &&
                   has_room(picture, rows, row.v, count / 2 * row.uv_step + SLACK);
    const RowLoops *loops = is_safe ? work->loops : &portable_rows;
    loops->decode(row, &header->matrix, count, work->stages->buffer, work->stages->pitch);
}

static Row picture_row(const Work *work, int64_t y, int64_t next) {
    const Picture *picture = work->picture;
    const Header *header = work->plan->header;
    const Stage *stage = work->stages;
    int64_t x = picture->left + stage->columns.start, step = picture->pixel_stride;
    size_t count = length(stage->columns), odd = 0;
    bool to_gray = header->gray[0] || header->gray[1] || header->gray[2];
    size_t planes = to_gray ? 3 : (size_t)header->planes;
    const uint8_t *from = byte_at(picture, picture->top + y, x);

    if (header->packing != PIXELS) {
        odd = (size_t)x % 2;
        decode(work, picture->top + y, x - (int64_t)odd, round_up(count + odd, 2));
    } else if (work->depth > 1 || (step == 1 && !to_gray)) {
        Row row = {.ahead = (uintptr_t)((next - y) * picture->row_stride)};
        size_t bytes = work->depth > 1 ? (count - 1) * work->depth + 3 : count;
        bool in_place = has_room(picture, picture->height, from, bytes + work->overrun);
        for (size_t plane = 0; plane < (work->depth > 1 ? 1 : planes); plane++) {
            const uint8_t *start = from + (int64_t)plane * picture->channel_stride;
            row.planes[plane] =
                in_place ? start : memcpy(stage->buffer + plane * stage->pitch, start, bytes);
        }
        return row;
    } else if (planes == 3 && picture->channel_stride == 1 && within(step, 3, 4) &&
               step <= header->depth) {
        work->loops->split(from, (size_t)step, count, stage->buffer, stage->pitch);
    } else {
        for (size_t plane = 0; plane < planes; plane++, from += picture->channel_stride)
            for (size_t at = 0; at < count; at++)
                stage->buffer[plane * stage->pitch + at] = from[(int64_t)at * step];
    }
    if (to_gray) work->loops->to_gray(stage->buffer, stage->pitch, header->gray, count + odd);
    return in_buffer(stage, odd);
}

/* The steps on bytes */

static Row row_of(const Work *work, size_t at, int64_t y, int64_t next);

/* Row y of a resize's input, resized across. */
static const uint8_t *narrowed(const Work *work, size_t at, int64_t y, int64_t next) {
    const Stage *stage = &work->stages[at];
    const Resizer *resizer = &stage->resizer;
    const Across *across = &resizer->across;
    size_t slot = (uint32_t)y % (uint32_t)resizer->down.most;
    size_t planes = (size_t)work->plan->header->planes;
    uint8_t *result = resizer->ring + slot * planes * across->pitch;
    if (resizer->held[slot] == y) return result;
    resizer->held[slot] = y;
    Row row = row_of(work, at - 1, y, next);
    AcrossLoop *loop = is_paired((Filter)stage->step.filter)  ? work->loops->across_pairs
                       : stage->step.filter == OPENCV_BICUBIC ? work->loops->across_sums
                                                              : work->loops->across_levels;
    for (size_t plane = 0; plane < (across->depth > 1 ? 1 : planes); plane++)
        loop(across, row.planes[plane], (uintptr_t)row.planes[plane] + row.ahead,
             result + plane * across->pitch);
    return result;
}

static Row resized(const Work *work, size_t at, int64_t y) {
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
        uint8_t *to = stage->buffer + plane * stage->pitch;
        if (is_paired((Filter)stage->step.filter))
            work->loops->down_pairs(resizer->window, weights, count, to);
        else if (stage->step.filter == OPENCV_BICUBIC)
            work->loops->down_sums(resizer->window, weights, count, to);
        else
            work->loops->down_levels(resizer->window, weights, padded, count, to);
        for (size_t tap = 0; tap < padded; tap++)
            resizer->window[tap] = (const uint8_t *)resizer->window[tap] + resizer->across.pitch;
    }
    return in_buffer(stage, 0);
}

/* The columns of a pad's row y that its input covers, counted from the first that is needed. */
static Span covered(const Stage *stage, int64_t y) {
    const Stage *input = stage - 1;
    y -= stage->step.down.target;
    if (y < input->rows.start || y >= input->rows.stop || !length(input->columns))
        return (Span){0, 0};
    return moved(input->columns, stage->step.across.target - stage->columns.start);
}

static uint8_t as_level(float x) { return (uint8_t)(x > 0 ? x < 255 ? x + 0.5f : 255 : 0); }

static Row padded(const Work *work, size_t at, int64_t y, int64_t next) {
    const Stage *stage = &work->stages[at];
    Span inner = covered(stage, y);
    int64_t top = stage->step.down.target;
    Row row = length(inner) ? row_of(work, at - 1, y - top, next - top) : in_buffer(stage, 0);
    for (size_t plane = 0; plane < (size_t)work->plan->header->planes; plane++) {
        uint8_t *to = stage->buffer + plane * stage->pitch;
        memset(to, as_level(stage->fill[plane]), length(stage->columns));
        if (length(inner)) memcpy(to + inner.start, row.planes[plane], length(inner));
    }
    return in_buffer(stage, 0);
}

static Row row_of(const Work *work, size_t at, int64_t y, int64_t next) {
    const Step *step = &work->stages[at].step;
    if (!at) return picture_row(work, y, next);
    if (step->action == CROP)
        return row_of(work, at - 1, y + step->down.source, next + step->down.source);
    return step->action == PAD ? padded(work, at, y, next) : resized(work, at, y);
}

/* The finished image */

/* Writes row y of a stage, with its channels `pitch` apart. */
static void write_row(const Work *work, size_t at, int64_t y, float *to, size_t pitch) {
    const Stage *stage = &work->stages[at];
    const Header *header = work->plan->header;
    size_t count = length(stage->columns), channels = (size_t)header->channels;
    if (at == work->last_of_bytes) {
        Row row = row_of(work, at, y, y + 1);
        for (size_t c = 0; c < channels; c++)
            work->loops->finish(row.planes[header->order[c]], work->plan->finishes[c], count,
                                to + c * pitch);
    } else if (stage->step.action == CROP) {
        write_row(work, at - 1, y + stage->step.down.source, to, pitch);
    } else {
        Span inner = covered(stage, y);
        if (length(inner))
            write_row(work, at - 1, y - stage->step.down.target, to + inner.start, pitch);
        for (size_t c = 0; c < channels; c++, to += pitch) {
            work->loops->fill(stage->fill[c], (size_t)inner.start, to);
            work->loops->fill(stage->fill[c], count - (size_t)inner.stop, to + inner.stop);
        }
    }
}

/* For an image of bytes, or one with its channels last. */
static void copy_row(const Batch *batch, const float *row, size_t y, void *image) {
    const Header *header = batch->plan->header;
    size_t width = (size_t)batch->width, channels = (size_t)header->channels;
    size_t step = header->gives_planes ? 1 : channels;
    for (size_t c = 0; c < channels; c++, row += width) {
        size_t at =
            header->gives_planes ? (c * (size_t)batch->height + y) * width : y * width * step + c;
        if (header->gives_bytes)
            for (size_t x = 0; x < width; x++) ((uint8_t *)image)[at + x * step] = as_level(row[x]);
        else
            for (size_t x = 0; x < width; x++) ((float *)image)[at + x * step] = row[x];
    }
}

bool draw(const Batch *batch, const Picture *picture, const Layout *layout, Span rows,
          void *image) {
    const Header *header = batch->plan->header;
    Work work = {.plan = batch->plan,
                 .loops = batch->loops,
                 .picture = picture,
                 .depth = 1,
                 .overrun = SLACK};
    size_t last = (size_t)header->step_count, width = (size_t)batch->width;
    work.stages->step = (Step){.down.size = picture->bottom - picture->top,
                               .across.size = picture->right - picture->left};
    for (size_t at = 1; at <= last; at++) {
        Step step = layout->steps[at - 1], before = work.stages[at - 1].step;
        if (step.action == RESIZE) work.last_of_bytes = at;
        if (step.down.size == before.down.size && step.across.size == before.across.size)
            step = (Step){CROP, 0, {step.down.size, 0, 0}, {step.across.size, 0, 0}};
        work.stages[at] = (Stage){step, .fill = batch->plan->fills + (at - 1) * MOST_CHANNELS};
    }
    work.stages[last].rows = rows, work.stages[last].columns = (Span){0, batch->width};
    set_up(&work, last);

    bool is_direct = header->gives_planes && !header->gives_bytes;
    float *row = is_direct ? NULL : take(&work, width, MOST_CHANNELS * sizeof *row);
    for (int64_t y = rows.start; !work.failed && y < rows.stop; y++) {
        if (is_direct) {
            write_row(&work, last, y, (float *)image + (size_t)y * width,
                      (size_t)batch->height * width);
        } else {
            write_row(&work, last, y, row, width);
            copy_row(batch, row, (size_t)y, image);
        }
    }
    while (work.block_count) free(work.blocks[--work.block_count]);
    return !work.failed;
}
