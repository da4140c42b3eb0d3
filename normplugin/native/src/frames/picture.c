/* The rows of a picture: where they lie if possible, and else decoded into planes. */
#include <string.h>

#include "stages.h"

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

/* In I420, each row of the frame holds two rows of U or of V. */
static const uint8_t *half_row(const Picture *picture, int64_t index, int64_t x) {
    return byte_at(picture, picture->height + index / 2, (index % 2 * picture->width + x) / 2);
}

static void decode(const Work *work, int64_t y, int64_t x, size_t count, uint8_t *to) {
    const Picture *picture = work->picture;
    const Header *header = work->plan->header;
    int64_t rows = header->packing == YUYV ? picture->height : picture->height * 3 / 2;
    YuvRow row = {.y = byte_at(picture, y, x), .y_step = 1, .uv_step = 2};
    if (header->packing == YUYV) {
        row = (YuvRow){row.y, row.y + 1, row.y + 3, 2, 4};
    } else if (header->packing == I420) {
        row.u = half_row(picture, y / 2, x);
        row.v = half_row(picture, (picture->height + y) / 2, x);
        row.uv_step = 1;
    } else {
        const uint8_t *pairs = byte_at(picture, picture->height + y / 2, x);
        row.u = pairs + (header->packing == NV21), row.v = pairs + (header->packing == NV12);
    }
    bool is_safe = has_room(picture, rows, row.y, count * row.y_step + 2 * SLACK) &&
                   has_room(picture, rows, row.u, count / 2 * row.uv_step + 2 * SLACK) &&
                   has_room(picture, rows, row.v, count / 2 * row.uv_step + 2 * SLACK);
    const RowLoops *loops = is_safe ? work->loops : &portable_rows;
    loops->decode(row, &header->matrix, count, to, work->stages->pitch);
}

Row picture_row(const Work *work, int64_t y, int64_t next) {
    const Picture *picture = work->picture;
    const Header *header = work->plan->header;
    const Stage *stage = work->stages;
    int64_t x = picture->left + stage->columns.start, step = picture->pixel_stride;
    size_t count = length(stage->columns), odd = 0;
    bool to_gray = header->gray[0] || header->gray[1] || header->gray[2];
    size_t planes = to_gray ? 3 : (size_t)header->planes;
    const uint8_t *from = byte_at(picture, picture->top + y, x);
    uint8_t *to = buffer_for(stage, y);

    if (header->packing != PIXELS) {
        odd = (size_t)x % 2;
        decode(work, picture->top + y, x - (int64_t)odd, round_up(count + odd, 2), to);
    } else if (work->depth > 1 || (step == 1 && !to_gray)) {
        Row row = {.ahead = (uintptr_t)((next - y) * picture->row_stride)};
        size_t bytes = work->depth > 1 ? (count - 1) * work->depth + 3 : count;
        bool in_place = has_room(picture, picture->height, from, bytes + work->overrun);
        for (size_t plane = 0; plane < (work->depth > 1 ? 1 : planes); plane++) {
            const uint8_t *start = from + (int64_t)plane * picture->channel_stride;
            row.planes[plane] = in_place ? start : memcpy(to + plane * stage->pitch, start, bytes);
        }
        return row;
    } else if (planes == 3 && is_interleaved(picture)) {
        work->loops->split(from, (size_t)step, count, to, stage->pitch);
    } else {
        for (size_t plane = 0; plane < planes; plane++, from += picture->channel_stride)
            for (size_t at = 0; at < count; at++)
                to[plane * stage->pitch + at] = from[(int64_t)at * step];
    }
    if (to_gray) work->loops->to_gray(to, stage->pitch, header->gray, count + odd);
    return planes_at(to + odd, stage->pitch);
}
