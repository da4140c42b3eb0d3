/* The operators normplugin.Frames, which gives floats, and normplugin.ByteFrames. */
#include <stdlib.h>

#include "../frames/frames.h"
#include "operators.h"

/* The runtime does not tell how many threads it has. Each band repeats a little of the work. */
enum { ASSUMED_THREADS = 2 };

typedef struct {
    Plan plan;
    int64_t *integers;
    float *floats;
} Kernel;

static bool gives_bytes(const Operator *self) { return self == &byte_frames_operator; }

static int output_type(const Operator *self, size_t at) {
    return (void)at, gives_bytes(self) ? BYTE_TENSOR : FLOAT_TENSOR;
}

static void destroy(void *data) {
    Kernel *kernel = data;
    if (kernel) free(kernel->integers), free(kernel->floats);
    free(kernel);
}

static Status *read_kernel(const Operator *self, const Info *info, Kernel *kernel) {
    size_t integers, floats;
    TRY(check_version(info));
    TRY(KernelInfoGetAttributeArray_int64(info, "integers", NULL, &integers));
    TRY(KernelInfoGetAttributeArray_float(info, "floats", NULL, &floats));
    kernel->integers = calloc(integers + 1, sizeof(int64_t));
    kernel->floats = calloc(floats + 1, sizeof(float));
    if (!kernel->integers || !kernel->floats) return refuse(NO_MEMORY);
    TRY(KernelInfoGetAttributeArray_int64(info, "integers", kernel->integers, &integers));
    TRY(KernelInfoGetAttributeArray_float(info, "floats", kernel->floats, &floats));
    const char *error =
        read_plan(kernel->integers, integers, kernel->floats, floats, &kernel->plan);
    if (!error && kernel->plan.header->gives_bytes != gives_bytes(self)) error = DAMAGED;
    return error ? refuse(error) : NULL;
}

static Status *create(const Operator *self, const Function *table, const Info *info, void **made) {
    (void)table;
    Kernel *kernel = calloc(1, sizeof *kernel);
    Status *status = kernel ? read_kernel(self, info, kernel) : refuse(NO_MEMORY);
    if (status) destroy(kernel);
    *made = status ? NULL : kernel;
    return status;
}

static Status *compute(void *kernel, Context *context) {
    Input x;
    TRY(read_input(context, 0, &x));
    if (!x.given) return refuse("the frames are missing");
    Picture first;
    Batch batch = {.plan = &((const Kernel *)kernel)->plan, .loops = usable_rows(0)};
    int64_t shape[4];
    const char *error = of_tensor(&batch, x.values, x.sizes, x.rank, &first, shape);
    if (error) return refuse(error);
    Tensor *output;
    TRY(KernelContext_GetOutput(context, 0, shape, x.rank, &output));
    TRY(GetTensorMutableData(output, &batch.images));
    TRY(KernelContext_ParallelFor(context, run_task, share_out(&batch, ASSUMED_THREADS), 0,
                                  &batch));
    return batch.error ? refuse(batch.error) : NULL;
}

static Status *read_header(const Inference *inference, Header *header) {
    const Attribute *attribute = NULL;
    TRY(ShapeInferContext_GetAttribute(inference, "integers", &attribute));
    size_t room = sizeof(Header) + MOST_STEPS * sizeof(Step) + MOST_FORMULAS * sizeof(Formula),
           used;
    Header *all = attribute ? calloc(room, 1) : NULL;
    if (!all) return refuse(attribute ? NO_MEMORY : DAMAGED);
    Status *status = ReadOpAttr(attribute, INTEGERS_ATTRIBUTE, all, room, &used);
    *header = *all;
    free(all);
    return status;
}

static Status *infer_shape(const Operator *self, Inference *inference) {
    Declared shape;
    Header header;
    TRY(first_inputs_shape(inference, &shape));
    TRY(read_header(inference, &header));
    if (!within((int64_t)shape.rank, 3, 4)) return NULL;
    int64_t height = header.height > 0 ? header.height : -1,
            width = header.width > 0 ? header.width : -1;
    image_shape(&header, height, width, shape.sizes + shape.rank - 3);
    for (size_t axis = shape.rank - 3; axis < shape.rank; axis++) shape.names[axis] = NULL;
    return declare_output(inference, output_type(self, 0), shape);
}

static const char *name(const Operator *self) {
    return gives_bytes(self) ? "ByteFrames" : "Frames";
}
static int input_type(const Operator *self, size_t at) { return (void)self, (void)at, BYTE_TENSOR; }
static int need(const Operator *self, size_t at) { return (void)self, (void)at, REQUIRED; }

#define MEMBERS                                                                                    \
    SHARED_MEMBERS, .name = name, .input_type = input_type, .input_count = one,                    \
        .output_type = output_type, .destroy = destroy, .input_need = need, .output_need = need,   \
        .create = create, .compute = compute, .infer_shape = infer_shape

const Operator frames_operator = {MEMBERS}, byte_frames_operator = {MEMBERS};
