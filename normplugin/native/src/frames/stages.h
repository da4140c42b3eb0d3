/* An image is made row by row. Each stage asks the one before it for the rows that it needs.
 *
 * So no stage holds more than a few rows, and nothing that a crop drops or a filter skips is read.
 * Rows are bytes up to the last resize. Behind it they go straight into the image.
 */
#ifndef NORMPLUGIN_STAGES_H
#define NORMPLUGIN_STAGES_H

#include "frames.h"
#include "memory.h"

/* Each plane starts at the stage's first column. */
typedef struct {
    const uint8_t *planes[MOST_CHANNELS];
    uintptr_t ahead; /* From here to the row that is likely to come next. */
} Row;

typedef struct {
    Across across; /* For OpenCV's filters. */
    Block block;   /* For Pillow's. */
    Taps down;
    /* The latest rows of the input, resized across, and the number of the row in each slot. */
    uint8_t *ring;
    size_t slots, pitch;
    int64_t *held;
    const void **window;
} Resizer;

/* Stage 0 is the picture, and each later one is the result of a step. */
typedef struct {
    Step step;
    Span rows, columns; /* What is needed of it. */
    const float *fill;
    uint8_t *buffer; /* `kept` rows, each as planes that lie `pitch` apart. */
    size_t kept, pitch;
    Resizer resizer;
} Stage;

typedef struct {
    const Plan *plan;
    const RowLoops *loops;
    const Picture *picture;
    Stage stages[MOST_STEPS + 1];
    size_t last_of_bytes;
    /* What the earliest resize so far asks of the rows before it: their bytes for each pixel, how
     * far past their end it may read, and how many it holds at once, which is a power of two. */
    size_t depth, overrun, at_once;
    Memory memory;
} Work;

/* Row y of a stage, of which `next` is likely to be asked for afterwards. */
Row row_of(const Work *work, size_t at, int64_t y, int64_t next);
Row picture_row(const Work *work, int64_t y, int64_t next);
Row resized_row(const Work *work, size_t at, int64_t y);
/* Also says what is needed of the stage before. */
void set_up_resize(Work *work, size_t at);

static inline size_t length(Span span) { return (size_t)larger(span.stop - span.start, 0); }

static inline uint8_t *buffer_for(const Stage *stage, int64_t y) {
    return stage->buffer + ((size_t)y & (stage->kept - 1)) * MOST_CHANNELS * stage->pitch;
}

static inline Row planes_at(const uint8_t *first, size_t pitch) {
    return (Row){{first, first + pitch, first + 2 * pitch, first + 3 * pitch}, 0};
}

/* Whether the frame's first three channels lie side by side, with at most one byte between. */
static inline bool is_interleaved(const Picture *picture) {
    return picture->channel_stride == 1 && within(picture->pixel_stride, 3, 4);
}

#endif
