/* Frames become a batch of images, apart from any runtime. */
#ifndef NORMPLUGIN_FRAMES_H
#define NORMPLUGIN_FRAMES_H

#include "loops.h"

/* A box in a frame. `height` leaves out the rows of colours, and the strides are in bytes. */
typedef struct {
    int64_t address, height, width;
    int64_t row_stride, pixel_stride, channel_stride;
    int64_t left, top, right, bottom;
} Picture;

/* Each picture gives an image of this height and width, in `bands` tasks that share nothing. */
typedef struct {
    const Plan *plan;
    const RowLoops *loops;
    const Picture *pictures;
    void *images;
    int64_t count, height, width, bands;
    const char *_Atomic error;
} Batch;

/* The instruction sets of this processor, fastest first, and then NULL. */
const RowLoops *usable_rows(size_t index);

/* Returns NULL, or what is wrong with the picture. */
const char *measure(const Plan *plan, const Picture *picture, Layout *layout);

/* Sets `bands` for so many threads, and returns the number of tasks. */
size_t share_out(Batch *batch, int64_t threads);
void run_task(void *batch, size_t index);

/* Makes these rows of one image, and returns whether there was enough memory. */
bool draw(const Batch *batch, const Picture *picture, const Layout *layout, Span rows, void *image);

#endif
