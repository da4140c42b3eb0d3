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
    int64_t
        stride; /* If it is not 0, the pictures are the first one, moved on by this many bytes. */
    const char *_Atomic error;
} Batch;

/* The instruction sets of this processor, fastest first, and then NULL. */
const RowLoops *usable_rows(size_t index);

/* Writes the three sizes of an image. */
void image_shape(const Header *header, int64_t height, int64_t width, int64_t *shape);

/* Fills in a batch that has its plan, for frames in a tensor, and gives the result's shape in the
 * same rank. Returns NULL, or what is wrong. */
const char *of_tensor(Batch *batch, const void *frames, const int64_t *sizes, size_t rank,
                      Picture *first, int64_t *shape);

/* Sets `bands` for so many threads, and returns the number of tasks. */
size_t share_out(Batch *batch, int64_t threads);
void run_task(void *batch, size_t index);

/* Makes these rows of one image, and returns whether there was enough memory. */
bool draw(const Batch *batch, const Picture *picture, const Layout *layout, Span rows, void *image);

#endif
