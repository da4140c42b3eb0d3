/* Runs random and damaged plans on random frames: fuzz [ROUNDS [SEED]]. See `make sanitize`.
 *
 * Every buffer has its exact size, so that the sanitizers see a step outside. Each instruction set,
 * on any number of threads, must give what the portable code gives.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../normplugin/native/src/frames/frames.h"

const char *frame_batch(const int64_t *, size_t, const float *, size_t, const Picture *,
                        const int64_t *, void *, size_t, size_t);

static uint64_t state;

static int64_t below(int64_t bound) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)((state >> 33) % (uint64_t)bound);
}

static int64_t some_size(void) { return 1 + below(below(3) ? 70 : below(8) ? 4 : 900); }

static struct {
    Header header;
    int64_t rest[1024];
} written;
static Formula formulas[128];
static int64_t formula_count;

static int64_t constant(int64_t value) {
    formulas[formula_count] = (Formula){CONSTANT, value, 0};
    return 2 + formula_count++;
}

static Side some_side(int64_t action, int64_t *size) {
    int64_t before = *size, margin;
    if (action == RESIZE) {
        *size = some_size();
        bool is_even = below(5);
        return (Side){constant(*size), constant(is_even ? before : some_size()),
                      constant(is_even ? *size : some_size())};
    }
    margin = action == CROP ? below(before) : below(40);
    *size += action == CROP ? -margin : margin;
    int64_t corner = constant(below(margin + 1));
    return (Side){constant(*size), corner, corner};
}

/* Returns the number of integers. */
static size_t some_plan(int64_t height, int64_t width, int64_t packing, int64_t depth) {
    Header *header = &written.header;
    int64_t decoded = packing == PIXELS ? depth : 3;
    *header = (Header){packing,
                       depth,
                       decoded > 2 && below(3) ? 3 : 1 + below(decoded),
                       1 + below(4),
                       .gives_planes = below(2),
                       .gives_bytes = below(2),
                       .step_count = below(5),
                       .matrix = {16, 1220542, 1673527, -409993, -852492, 2116026}};
    if (decoded > 2 && !below(6))
        header->planes = 1, memcpy(header->gray, (int64_t[]){19595, 38470, 7471}, 24);
    for (size_t at = 0; at < MOST_CHANNELS; at++) header->order[at] = below(header->planes);
    int64_t *next = written.rest;
    formula_count = 0;
    for (int64_t at = 0; at < header->step_count; at++, next += sizeof(Step) / 8) {
        Step step = {.action = below(2) ? RESIZE : 1 + below(2), .filter = below(FILTER_COUNT)};
        step.down = some_side(step.action, &height);
        step.across = some_side(step.action, &width);
        memcpy(next, &step, sizeof step);
    }
    memcpy(next, formulas, (size_t)formula_count * sizeof *formulas);
    return sizeof *header / 8 + (size_t)(next - written.rest + 3 * formula_count);
}

static uint8_t *some_frame(Picture *picture, int64_t packing, int64_t depth) {
    int64_t height = some_size(), width = some_size();
    if (packing != PIXELS) height += height % 2, width += width % 2;
    int64_t rows = within(packing, NV12, I420) ? height * 3 / 2 : height;
    bool planar = packing == PIXELS && !below(4);
    int64_t step = planar ? 1 : depth + (packing == PIXELS && !below(5));
    int64_t stride = width * step + below(2) * below(70), apart = planar ? rows * stride : 1;
    size_t size = (size_t)((rows - 1) * stride + (width - 1) * step + (depth - 1) * apart + 1);
    uint8_t *frame = malloc(size);
    bool is_stark = !below(4);
    for (size_t at = 0; at < size; at++)
        frame[at] = (uint8_t)(is_stark ? 255 * below(2) : below(256));
    *picture = (Picture){
        (int64_t)(uintptr_t)frame, height, width, stride, step, apart, 0, 0, width, height};
    if (!below(4)) picture->address += (rows - 1) * stride, picture->row_stride = -stride;
    if (below(2)) picture->left = below(width), picture->top = below(height);
    if (below(2))
        picture->right -= below(width - picture->left),
            picture->bottom -= below(height - picture->top);
    return frame;
}

/* Returns whether the plan ran. */
static bool agree(const int64_t *integers, size_t count, const float *floats, size_t float_count,
                  const Picture *picture) {
    Plan plan;
    Layout layout;
    if (read_plan(integers, count, floats, float_count, &plan) ||
        lay_out(&plan, picture->bottom - picture->top, picture->right - picture->left, &layout))
        return false;
    bool rounds_floats = false; /* Which a fused multiplication does differently. */
    for (int64_t at = 0; at < plan.header->step_count; at++) {
        Step step = layout.steps[at];
        if (step.down.size * step.across.size > 1 << 20) return false;
        rounds_floats |= step.action == RESIZE && step.filter == OPENCV_BICUBIC;
    }
    int64_t shape[] = {1, layout.height, layout.width};
    size_t size =
        (size_t)(shape[1] * shape[2] * plan.header->channels * (plan.header->gives_bytes ? 1 : 4));
    uint8_t *first = malloc(size), *other = malloc(size);
    const char *error =
        frame_batch(integers, count, floats, float_count, picture, shape, first, 1, 0);
    for (size_t set = 0; !error && usable_rows(set); set++) {
        memset(other, 0xAB, size);
        error = frame_batch(integers, count, floats, float_count, picture, shape, other,
                            (size_t)(1 + below(3)), set);
        if (!error && !(set && rounds_floats) && memcmp(first, other, size))
            printf("%s differs from %s\n", usable_rows(set)->name, usable_rows(0)->name), exit(1);
    }
    free(first), free(other);
    return !error;
}

int main(int count, char **arguments) {
    int rounds = count > 1 ? atoi(arguments[1]) : 1000, ran = 0;
    state = count > 2 ? (uint64_t)atoi(arguments[2]) : 0;
    for (int round = 0; round < rounds; round++) {
        int64_t packing = below(2) ? PIXELS : below(PACKING_COUNT);
        int64_t depth = packing != PIXELS ? 1 + (packing == YUYV) : below(2) ? 3 : 1 + below(4);
        Picture picture;
        uint8_t *frame = some_frame(&picture, packing, depth);
        size_t length =
            some_plan(picture.bottom - picture.top, picture.right - picture.left, packing, depth);
        size_t float_count = 4 * (size_t)(written.header.channels + written.header.step_count);
        float *floats = malloc(float_count * sizeof *floats);
        for (size_t at = 0; at < float_count; at++)
            floats[at] = (float)(at % 4 == 0 ? 1 : at % 4 == 3 ? 250 : below(9));
        length -= below(50) ? 0 : (size_t)below((int64_t)length - 2);
        int64_t *integers = memcpy(malloc(8 * length), &written, 8 * length);
        /* The first two say what the frame is, which the callers check. */
        static const int64_t odd[] = {-1, 0, 1, 2, 3, 4, 5, 17, 1 << 24, INT32_MAX, INT64_MIN};
        while (!below(3)) integers[2 + below((int64_t)length - 2)] = odd[below(11)];
        ran += agree(integers, length, floats, float_count, &picture);
        free(frame), free(floats), free(integers);
    }
    printf("%d of %d plans ran, on %s and each slower set\n", ran, rounds, usable_rows(0)->name);
    return ran < rounds / 2;
}
