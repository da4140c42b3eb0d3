/* The operator normplugin.Norm, which ort_transforms/kernels/forms.py specifies. */
#include <stdlib.h>
#include <string.h>

#include "../common.h"
#include "../processor.h"
#include "../norm/norm.h"
#include "operators.h"

enum { X, SCALE, BIAS, SLOPE_BEFORE, SLOPE_AFTER, RESIDUAL, INPUT_COUNT };

/* The instruction sets of this processor, fastest first, and then NULL. */
static const Loops *usable(size_t index) {
#ifdef __x86_64__
    if (processor_has(AVX512F) && index-- == 0) return &avx512_loops;
    if (processor_has(AVX2) && index-- == 0)
        return &avx2_loops;
#endif
    return index == 0 ? &portable_loops : NULL;
}

EXPORTED const char *instruction_set(size_t index) {
    return usable(index) ? usable(index)->name : NULL;
}

/* Attributes */

typedef struct {
    Norm norm; /* Without what depends on the inputs. */
    bool channels_last;
} Kernel;

typedef struct {
    char text[16];
} Word;

static int64_t number_of(const Info *info, const char *name, int64_t otherwise) {
    int64_t value;
    return succeeded(KernelInfoGetAttribute_int64(info, name, &value)) ? value : otherwise;
}

static Word word_of(const Info *info, const char *name) {
    Word word;
    size_t size = sizeof word.text;
    if (succeeded(KernelInfoGetAttribute_string(info, name, word.text, &size))) return word;
    return size > sizeof word.text ? (Word){"too long"} : (Word){""};
}

/* The word's place among the choices, or their count. */
static unsigned choice_of(const Info *info, const char *name, const char *const *choices) {
    Word word = word_of(info, name);
    unsigned found = 0;
    while (choices[found] && strcmp(word.text, choices[found])) found++;
    return found;
}

static const char *const kinds[KIND_COUNT + 1] = {"", "response", "fixed"};
static const char *const activations[ACTIVATION_COUNT + 1] = {"",     "relu", "leaky_relu",
                                                              "silu", "gelu", "tanh_gelu"};

static const Loops *loops_of(const Info *info) {
    Word word = word_of(info, "instructions");
    size_t index = 0;
    while (*word.text && usable(index) && strcmp(word.text, usable(index)->name)) index++;
    return usable(index);
}

static Status *create(const Operator *self, const Function *table, const Info *info, void **made) {
    (void)self, (void)table;
    float epsilon;
    TRY(check_version(info));
    TRY(KernelInfoGetAttribute_float(info, "epsilon", &epsilon));
    int64_t groups = number_of(info, "groups", 0), block = number_of(info, "block", 1);
    int64_t channels = number_of(info, "channels", 0);
    Kernel kernel = {
        .norm = {.channels = (size_t)channels,
                 .block = (size_t)block,
                 .groups = (size_t)groups,
                 .kind = choice_of(info, "kind", kinds),
                 .epsilon = epsilon,
                 .before = choice_of(info, "before", activations),
                 .after = choice_of(info, "after", activations),
                 .loops = loops_of(info)},
        .channels_last = number_of(info, "channels_last", 0),
    };
    if (groups < 0 || channels < 0 || block < 1 || (kernel.channels_last && block > 1))
        return refuse("groups, channels or block is out of range");
    if (kernel.norm.before == ACTIVATION_COUNT || kernel.norm.after == ACTIVATION_COUNT)
        return refuse("the activation is unknown");
    if (kernel.norm.kind == KIND_COUNT || (kernel.norm.kind == FIXED && kernel.norm.before))
        return refuse("the kind is unknown, or takes no activation before it");
    if (!kernel.norm.loops) return refuse("this processor lacks the instruction set");
    if (!(*made = malloc(sizeof kernel))) return refuse("there is not enough memory");
    memcpy(*made, &kernel, sizeof kernel);
    return NULL;
}

/* Inputs */

static size_t product(const Input *input, size_t first, size_t end) {
    size_t count = 1;
    for (size_t axis = first; axis < end; axis++) count *= (size_t)input->sizes[axis];
    return count;
}

static bool same_shape(const Input *a, const Input *b) {
    return a->rank == b->rank && !memcmp(a->sizes, b->sizes, a->rank * sizeof *a->sizes);
}

/* From rank 2, a parameter's first axis is the batch. */
static Status *read_parameter(const Input *input, const Norm *norm, Parameter *parameter) {
    if (!input->given) return NULL;
    size_t samples = input->rank > 1 ? (size_t)input->sizes[0] : 1;
    size_t count = product(input, input->rank > 1, input->rank);
    if (!count || norm->channels % count || (samples != 1 && samples != norm->samples))
        return refuse("a scale, bias or slope does not fit the input's batch and channels");
    *parameter = (Parameter){input->values, count, samples == 1 ? 0 : count};
    return NULL;
}

static Status *read_layout(const Kernel *kernel, const Input *x, Norm *norm) {
    size_t stored = (size_t)x->sizes[kernel->channels_last ? x->rank - 1 : 1];
    norm->samples = (size_t)x->sizes[0];
    norm->positions = product(x, 1, x->rank) / stored;
    if (kernel->channels_last) norm->block = stored;
    if (!norm->channels) norm->channels = stored;
    if (!norm->groups) norm->groups = norm->channels;
    if (stored % norm->block || norm->channels > stored || stored - norm->channels >= norm->block)
        return refuse("the input does not have the norm's number of channels");
    if (norm->channels % norm->groups) return refuse("the groups do not divide the channels");
    return NULL;
}

/* Running */

static bool on_threads(void *context, Task *task, size_t count, void *data) {
    return succeeded(KernelContext_ParallelFor(context, task, count, 0, data));
}

static Status *compute(void *kernel, Context *context) {
    Input inputs[INPUT_COUNT], *x = &inputs[X];
    for (size_t at = 0; at < INPUT_COUNT; at++) TRY(read_input(context, at, &inputs[at]));
    if (!x->given || x->rank < 2) return refuse("the input needs a batch and a channel axis");
    Norm norm = ((const Kernel *)kernel)->norm;
    if (!inputs[SCALE].given || (norm.before == LEAKY_RELU && !inputs[SLOPE_BEFORE].given) ||
        (norm.after == LEAKY_RELU && !inputs[SLOPE_AFTER].given))
        return refuse("a scale or slope is missing");
    if (inputs[RESIDUAL].given) {
        if (!same_shape(x, &inputs[RESIDUAL])) return refuse("the residual has another shape");
        norm.residual = inputs[RESIDUAL].values;
    }

    Tensor *output;
    TRY(KernelContext_GetOutput(context, 0, x->sizes, x->rank, &output));
    if (!product(x, 0, x->rank)) return NULL;
    void *y;
    TRY(GetTensorMutableData(output, &y));
    norm.y = y;
    TRY(read_layout(kernel, x, &norm));
    TRY(read_parameter(&inputs[SCALE], &norm, &norm.scale));
    TRY(read_parameter(&inputs[BIAS], &norm, &norm.bias));
    TRY(read_parameter(&inputs[SLOPE_BEFORE], &norm, &norm.slope_before));
    TRY(read_parameter(&inputs[SLOPE_AFTER], &norm, &norm.slope_after));
    norm.x = x->values;
    const char *error = normalize(&norm, on_threads, context);
    return error ? refuse(error) : NULL;
}

static Status *infer_shape(const Operator *self, Inference *inference) {
    (void)self;
    Declared shape;
    TRY(first_inputs_shape(inference, &shape));
    return shape.rank ? declare_output(inference, FLOAT_TENSOR, shape) : NULL;
}

/* Registration */

static const char *name(const Operator *self) { return (void)self, "Norm"; }
static size_t input_count(const Operator *self) { return (void)self, INPUT_COUNT; }
static int type(const Operator *self, size_t at) { return (void)self, (void)at, FLOAT_TENSOR; }

static int need(const Operator *self, size_t at) {
    return (void)self, at <= SCALE ? REQUIRED : OPTIONAL;
}

/* The runtime may then give the output the buffer of an input that nothing else reads. */
static size_t may_work_in_place(int **inputs, int **outputs) {
    static int first = 0;
    *inputs = *outputs = &first;
    return 1;
}

static void release_in_place(int *inputs, int *outputs) { (void)inputs, (void)outputs; }

const Operator norm_operator = {
    SHARED_MEMBERS,
    .name = name,
    .input_type = type,
    .input_count = input_count,
    .output_type = type,
    .destroy = free,
    .input_need = need,
    .output_need = need,
    .create = create,
    .compute = compute,
    .infer_shape = infer_shape,
    .may_work_in_place = may_work_in_place,
    .release_in_place = release_in_place,
};
