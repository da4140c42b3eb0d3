/* Checks a plan, which may come from any file, and computes its sizes. */
#include "plan.h"

#include <stdlib.h>

#define LARGEST_SIDE (1 << 24)
#define LENGTH(type) (sizeof(type) / sizeof(int64_t))

static bool is_sound(const Header *header) {
    const Matrix *m = &header->matrix;
    const int64_t *gray = header->gray, most = 5 << 19; /* So that no sum passes 32 bits. */
    const int64_t factors[] = {m->gain, m->red_from_v, -m->green_from_u, -m->green_from_v,
                               m->blue_from_u};
    for (size_t at = 0; at < 5; at++)
        if (factors[at] < 0 || factors[at] > most) return false;
    for (size_t at = 0; at < MOST_CHANNELS; at++)
        if (header->order[at] < 0 || header->order[at] >= header->planes) return false;
    for (size_t at = 0; at < 3; at++)
        if (!within(gray[at], 0, 1 << 16)) return false;
    int64_t shares = gray[0] + gray[1] + gray[2];
    int64_t decoded = header->packing == PIXELS ? header->depth : 3;
    return within(header->packing, 0, PACKING_COUNT - 1) && within(m->black, 0, 255) &&
           within(header->depth, 1, MOST_CHANNELS) && within(header->channels, 1, MOST_CHANNELS) &&
           within(header->step_count, 0, MOST_STEPS) &&
           (header->packing == PIXELS || header->depth == 1 + (header->packing == YUYV)) &&
           (shares ? shares == 1 << 16 && header->planes == 1 && decoded >= 3
                   : header->planes <= decoded);
}

static bool reads_slots(Side side, int64_t last) {
    return within(side.size, 0, last) && within(side.source, 0, last) &&
           within(side.target, 0, last);
}

const char *read_plan(const int64_t *integers, size_t integer_count, const float *floats,
                      size_t float_count, Plan *plan) {
    const Header *header = (const Header *)integers;
    if (integer_count < LENGTH(Header)) return DAMAGED;
    /* The negations in is_sound must not overflow. */
    for (size_t at = 0; at < integer_count; at++)
        if (!within(integers[at], INT32_MIN, INT32_MAX)) return DAMAGED;
    if (!is_sound(header)) return DAMAGED;
    size_t steps = (size_t)header->step_count, channels = (size_t)header->channels;
    size_t used = LENGTH(Header) + steps * LENGTH(Step);
    if (integer_count < used || (integer_count - used) % LENGTH(Formula) ||
        float_count != 4 * channels + MOST_CHANNELS * steps)
        return DAMAGED;
    *plan = (Plan){.header = header,
                   .steps = (const Step *)(header + 1),
                   .formulas = (const Formula *)(integers + used),
                   .formula_count = (integer_count - used) / LENGTH(Formula),
                   .finishes = (const Finish *)floats,
                   .fills = floats + 4 * channels};
    if (plan->formula_count > MOST_FORMULAS) return DAMAGED;

    int64_t last = 1;
    for (const Formula *each = plan->formulas; last <= (int64_t)plan->formula_count; each++, last++)
        if (each->arithmetic != CONSTANT && !(within(each->arithmetic, ADD, ABSOLUTE) &&
                                              within(each->a, 0, last) && within(each->b, 0, last)))
            return DAMAGED;
    for (const Step *step = plan->steps; step < plan->steps + steps; step++)
        if (!within(step->action, 0, ACTION_COUNT - 1) ||
            !within(step->filter, 0, FILTER_COUNT - 1) || !reads_slots(step->down, last) ||
            !reads_slots(step->across, last))
            return DAMAGED;
    return NULL;
}

/* As in Python, a division rounds down. */
static bool evaluate(Formula formula, const int64_t *slots, int64_t *result) {
    if (formula.arithmetic == CONSTANT) return *result = formula.a, true;
    int64_t a = slots[formula.a], b = slots[formula.b];
    switch (formula.arithmetic) {
    case ADD: return !__builtin_add_overflow(a, b, result);
    case SUBTRACT: return !__builtin_sub_overflow(a, b, result);
    case MULTIPLY: return !__builtin_mul_overflow(a, b, result);
    case DIVIDE: return b > 0 && (*result = a / b - (a % b < 0), true);
    default: return a != INT64_MIN && (*result = a < 0 ? -a : a, true);
    }
}

/* Fills in the side, and moves `size` on from the step's input to its result. */
static bool place(Action action, Side *side, const int64_t *slots, int64_t *size) {
    int64_t before = *size;
    *side = (Side){slots[side->size], slots[side->source], slots[side->target]};
    if (!within(*size = side->size, 1, LARGEST_SIDE)) return false;
    if (action == CROP) return within(side->source, 0, before - side->size);
    if (action == PAD) return within(side->target, 0, side->size - before);
    return within(side->source, 1, LARGEST_SIDE) && within(side->target, 1, LARGEST_SIDE);
}

const char *lay_out(const Plan *plan, int64_t height, int64_t width, Layout *layout) {
    int64_t *slots = malloc((2 + plan->formula_count) * sizeof *slots);
    if (!slots) return NO_MEMORY;
    slots[0] = layout->height = height, slots[1] = layout->width = width;
    bool fits = true;
    for (size_t at = 0; fits && at < plan->formula_count; at++)
        fits = evaluate(plan->formulas[at], slots, &slots[2 + at]);
    for (int64_t at = 0; fits && at < plan->header->step_count; at++) {
        Step *step = &layout->steps[at];
        *step = plan->steps[at];
        fits = place((Action)step->action, &step->down, slots, &layout->height) &&
               place((Action)step->action, &step->across, slots, &layout->width);
    }
    free(slots);
    return fits ? NULL : "the steps give no usable size for this frame; it is too long and thin";
}
