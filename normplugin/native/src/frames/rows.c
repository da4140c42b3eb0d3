/* Crops, pads and the finished image. */
#include <string.h>

#include "stages.h"

static Span overlap(Span a, Span b) {
    return (Span){larger(a.start, b.start), smaller(a.stop, b.stop)};
}

static Span moved(Span span, int64_t by) { return (Span){span.start + by, span.stop + by}; }

/* From the last stage to the first. */
static void set_up(Work *work, size_t at) {
    Stage *stage = &work->stages[at];
    Step step = stage->step;
    if (!length(stage->rows) || !length(stage->columns)) return;
    if (at <= work->last_of_bytes && step.action != CROP) {
        stage->pitch = round_up(length(stage->columns) + work->overrun + 2, 64);
        stage->kept = work->at_once;
        stage->buffer = take(&work->memory, stage->kept * MOST_CHANNELS, stage->pitch);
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
    if (!work->memory.failed) set_up(work, at - 1);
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
    Row row = length(inner) ? row_of(work, at - 1, y - top, next - top) : (Row){.ahead = 0};
    for (size_t plane = 0; plane < (size_t)work->plan->header->planes; plane++) {
        uint8_t *to = buffer_for(stage, y) + plane * stage->pitch;
        memset(to, as_level(stage->fill[plane]), length(stage->columns));
        if (length(inner)) memcpy(to + inner.start, row.planes[plane], length(inner));
    }
    return planes_at(buffer_for(stage, y), stage->pitch);
}

Row row_of(const Work *work, size_t at, int64_t y, int64_t next) {
    const Step *step = &work->stages[at].step;
    if (!at) return picture_row(work, y, next);
    if (step->action == CROP)
        return row_of(work, at - 1, y + step->down.source, next + step->down.source);
    return step->action == PAD ? padded(work, at, y, next) : resized_row(work, at, y);
}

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
                 .overrun = SLACK,
                 .at_once = 1};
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
    float *row = is_direct ? NULL : take(&work.memory, width, MOST_CHANNELS * sizeof *row);
    for (int64_t y = rows.start; !work.memory.failed && y < rows.stop; y++) {
        if (is_direct) {
            write_row(&work, last, y, (float *)image + (size_t)y * width,
                      (size_t)batch->height * width);
        } else {
            write_row(&work, last, y, row, width);
            copy_row(batch, row, (size_t)y, image);
        }
    }
    release(&work.memory);
    return !work.memory.failed;
}
