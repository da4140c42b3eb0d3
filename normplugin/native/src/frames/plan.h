/* What is to be done to each frame, as `native/plan.py` writes it.
 *
 * Model files hold these numbers, so their meaning may change only with the operator's version.
 */
#ifndef NORMPLUGIN_PLAN_H
#define NORMPLUGIN_PLAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_CHANNELS = 4, MOST_STEPS = 16, MOST_FORMULAS = 1 << 14, LARGEST_FRAME = 16384 };

typedef enum { PIXELS, NV12, NV21, I420, YUYV, PACKING_COUNT } Packing;
typedef enum { RESIZE, CROP, PAD, ACTION_COUNT } Action;
typedef enum { CONSTANT, ADD, SUBTRACT, MULTIPLY, DIVIDE, ABSOLUTE } Arithmetic;
typedef enum {
    PILLOW_NEAREST,
    PILLOW_BILINEAR,
    PILLOW_BICUBIC,
    PILLOW_LANCZOS,
    OPENCV_NEAREST,
    OPENCV_BILINEAR,
    OPENCV_BICUBIC,
    FILTER_COUNT
} Filter;

/* rgb = max(y - black, 0) * gain + (u - 128) * from_u + (v - 128) * from_v, in units of 2^-20. */
typedef struct {
    int64_t black, gain, red_from_v, green_from_u, green_from_v, blue_from_u;
} Matrix;

/* The integers begin with this. Then come the steps, and then the formulas. */
typedef struct {
    int64_t packing;
    int64_t depth;                /* The bytes that a frame has for each row and column. */
    int64_t planes;               /* The channels that go through the steps. */
    int64_t channels;             /* Those of the result. */
    int64_t order[MOST_CHANNELS]; /* The plane that each of them shows. */
    int64_t takes_planes, gives_planes, gives_bytes;
    int64_t height, width; /* Those of the result, or 0 if they depend on the frame. */
    int64_t gray[3];       /* The colours' shares in the one plane, in units of 2^-16, or zeros. */
    Matrix matrix;
    int64_t step_count;
} Header;

/* One axis of a step. A resize makes `target` pixels of every `source`. A crop starts at `source`
 * in its input, and a pad lays its input at `target`. */
typedef struct {
    int64_t size, source, target;
} Side;

/* In a plan, the sides hold the numbers of slots. In a layout, they hold those slots' values. */
typedef struct {
    int64_t action, filter;
    Side down, across;
} Step;

/* Slots 0 and 1 are the picture's height and width, and each formula fills the next from earlier
 * ones. A constant is its own `a`. */
typedef struct {
    int64_t arithmetic, a, b;
} Formula;

/* A level x becomes x * scale + shift, and is then held between low and high. */
typedef struct {
    float scale, shift, low, high;
} Finish;

typedef struct {
    const Header *header;
    const Step *steps;
    const Formula *formulas;
    size_t formula_count;
    /* The floats: one finish for each channel, and then MOST_CHANNELS values for each step. A pad
     * fills with these. They are levels before a resize, and finished values after the last. */
    const Finish *finishes;
    const float *fills;
} Plan;

/* The steps for one size of picture. */
typedef struct {
    Step steps[MOST_STEPS];
    int64_t height, width; /* Of the result. */
} Layout;

#define DAMAGED "the plan of the frame operator is damaged; bake the model again"
#define NO_MEMORY "there is not enough memory"

/* Both return NULL, or what is wrong. The plan points into the arrays. */
const char *read_plan(const int64_t *integers, size_t integer_count, const float *floats,
                      size_t float_count, Plan *plan);
const char *lay_out(const Plan *plan, int64_t height, int64_t width, Layout *layout);

static inline bool within(int64_t x, int64_t low, int64_t high) { return low <= x && x <= high; }
static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t clamped(int64_t x, int64_t low, int64_t high) {
    return smaller(larger(x, low), high);
}

#endif
