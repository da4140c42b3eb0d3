/* Checks the pictures, shares them out among threads, and gives Python its way in. */
#include "../common.h"
#include "../processor.h"
#include "frames.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <pthread.h>
#endif

enum { MOST_THREADS = 64, FEWEST_ROWS = 16 };

const RowLoops *usable_rows(size_t index) {
#ifdef __x86_64__
    if (processor_has(AVX512BW) && index-- == 0) return &avx512_rows;
    if (processor_has(AVX2) && index-- == 0)
        return &avx2_rows;
#elif defined __aarch64__ && !defined __AARCH64EB__
    if (index-- == 0) return &neon_rows;
#endif
    return index == 0 ? &portable_rows : NULL;
}

static const char *measure(const Plan *plan, const Picture *picture, Layout *layout) {
    const Header *header = plan->header;
    if (picture->height < 1 || picture->width < 1) return "the frame is empty";
    if (picture->height > LARGEST_FRAME || picture->width > LARGEST_FRAME)
        return "a frame has at most 16384 pixels a side; cut it into tiles";
    if (header->packing != PIXELS) {
        if (picture->width % 2 || (header->packing != YUYV && picture->height % 2))
            return "a YUV frame has an even width and, if its colours lie below, an even height";
        if (picture->pixel_stride != header->depth ||
            (header->depth > 1 && picture->channel_stride != 1))
            return "the bytes of a YUV frame's row must lie side by side";
    }
    if (!within(picture->left, 0, picture->width - 1) ||
        !within(picture->top, 0, picture->height - 1) ||
        !within(picture->right, picture->left + 1, picture->width) ||
        !within(picture->bottom, picture->top + 1, picture->height))
        return "a box is empty, or lies outside its frame";
    return lay_out(plan, picture->bottom - picture->top, picture->right - picture->left, layout);
}

void image_shape(const Header *header, int64_t height, int64_t width, int64_t *shape) {
    size_t first = header->gives_planes != 0;
    shape[first] = height, shape[first + 1] = width, shape[first ? 0 : 2] = header->channels;
}

const char *of_tensor(Batch *batch, const void *frames, const int64_t *sizes, size_t rank,
                      Picture *first, int64_t *shape) {
    const Header *header = batch->plan->header;
    if (rank != 3 && rank != 4) return "frames have three axes, or four with a batch";
    batch->count = shape[0] = rank == 4 ? *sizes++ : 1;
    bool planar = header->takes_planes, has_planes = within(header->packing, NV12, I420);
    int64_t rows = sizes[planar], width = sizes[planar + 1], depth = sizes[planar ? 0 : 2];
    if (!batch->count) return "the batch of frames is empty";
    if (depth != header->depth)
        return "the frames have another number of channels than the model takes";
    if (has_planes && rows % 3)
        return "an NV12, NV21 or I420 frame has 3/2 times its height as rows";
    int64_t height = has_planes ? rows / 3 * 2 : rows, step = planar ? 1 : depth;
    *first = (Picture){(int64_t)(uintptr_t)frames, height,         width,
                       .pixel_stride = step,       .right = width, .bottom = height};
    /* The sizes of an empty tensor may be too large to multiply. */
    if (rows && width)
        first->row_stride = width * step, first->channel_stride = planar ? rows * width : 1;
    Layout layout;
    const char *error = measure(batch->plan, first, &layout);
    if (error) return error;
    if ((header->height && header->height != layout.height) ||
        (header->width && header->width != layout.width))
        return "the steps do not give the network's size for this frame; it is too small";
    batch->pictures = first, batch->stride = rows * width * depth;
    batch->height = layout.height, batch->width = layout.width;
    image_shape(header, layout.height, layout.width, shape + rank - 3);
    return NULL;
}

size_t share_out(Batch *batch, int64_t threads) {
    int64_t wanted = batch->count ? (threads + batch->count - 1) / batch->count : 1;
    batch->bands = larger(smaller(wanted, batch->height / FEWEST_ROWS), 1);
    return (size_t)(batch->count * batch->bands);
}

void run_task(void *data, size_t index) {
    Batch *batch = data;
    const Header *header = batch->plan->header;
    int64_t at = (int64_t)index / batch->bands, band = (int64_t)index % batch->bands;
    Layout layout;
    Picture picture = batch->pictures[batch->stride ? 0 : at];
    picture.address += at * batch->stride;
    const char *error = measure(batch->plan, &picture, &layout);
    if (!error && (layout.height != batch->height || layout.width != batch->width))
        error = "the steps give images of different sizes, which make no batch";
    if (!error) {
        int64_t size =
            batch->height * batch->width * header->channels * (header->gives_bytes ? 1 : 4);
        Span rows = {batch->height * band / batch->bands,
                     batch->height * (band + 1) / batch->bands};
        if (!draw(batch, &picture, &layout, rows, (uint8_t *)batch->images + at * size))
            error = NO_MEMORY;
    }
    if (error) batch->error = error;
}

/* Threads live for one call, so that nothing is left to go wrong at a fork or an exit. */

typedef struct {
    Batch *batch;
    size_t count;
    _Atomic size_t next;
} Queue;

static void *serve(void *data) {
    Queue *queue = data;
    for (size_t index; (index = queue->next++) < queue->count;) run_task(queue->batch, index);
    return NULL;
}

#ifdef _WIN32
typedef HANDLE Thread;
static DWORD WINAPI serve_on_windows(void *queue) { return serve(queue), 0; }
static bool start(Thread *thread, Queue *queue) {
    return (*thread = CreateThread(NULL, 0, serve_on_windows, queue, 0, NULL));
}
static void join(Thread thread) { WaitForSingleObject(thread, INFINITE), CloseHandle(thread); }
#else
typedef pthread_t Thread;
static bool start(Thread *thread, Queue *queue) {
    return !pthread_create(thread, NULL, serve, queue);
}
static void join(Thread thread) { pthread_join(thread, NULL); }
#endif

static const char *run(Batch *batch, size_t threads) {
    threads = threads < MOST_THREADS ? threads : MOST_THREADS;
    Queue queue = {batch, share_out(batch, (int64_t)threads), 0};
    Thread helpers[MOST_THREADS];
    size_t started = 0;
    while (started + 1 < threads && started + 1 < queue.count && start(&helpers[started], &queue))
        started++;
    serve(&queue);
    while (started) join(helpers[--started]);
    return batch->error;
}

EXPORTED const char *frame_instruction_set(size_t index) {
    return usable_rows(index) ? usable_rows(index)->name : NULL;
}

/* `shape` is the count of the pictures, and the height and width of the images. */
EXPORTED const char *frame_batch(const int64_t *integers, size_t integer_count, const float *floats,
                                 size_t float_count, const Picture *pictures, const int64_t *shape,
                                 void *images, size_t threads, size_t instruction_set) {
    Plan plan;
    const char *error = read_plan(integers, integer_count, floats, float_count, &plan);
    if (error) return error;
    Batch batch = {&plan,
                   usable_rows(instruction_set),
                   pictures,
                   images,
                   .count = shape[0],
                   .height = shape[1],
                   .width = shape[2]};
    return batch.loops ? run(&batch, threads) : "this processor lacks the instruction set";
}

/* Gives the result's shape and, unless `images` is NULL, the result. */
EXPORTED const char *frame_tensor(const int64_t *integers, size_t integer_count,
                                  const float *floats, size_t float_count, const void *frames,
                                  const int64_t *sizes, size_t rank, int64_t *shape, void *images,
                                  size_t threads) {
    Plan plan;
    Picture first;
    Batch batch = {&plan, usable_rows(0), .images = images};
    const char *error = read_plan(integers, integer_count, floats, float_count, &plan);
    if (!error) error = of_tensor(&batch, frames, sizes, rank, &first, shape);
    return error || !images ? error : run(&batch, threads);
}
