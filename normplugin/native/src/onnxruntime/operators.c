/* Registers the operators, and holds what they share. */
#include "operators.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../common.h"

const Function *_Atomic api;

Status *check_version(const Info *info) {
    int64_t given;
    if (!succeeded(KernelInfoGetAttribute_int64(info, "version", &given)) || given == VERSION)
        return NULL;
    return refuse("a later normplugin wrote this model; register the library of that version");
}

Status *read_input(const Context *context, size_t index, Input *input) {
    size_t count;
    const Tensor *tensor = NULL;
    TRY(KernelContext_GetInputCount(context, &count));
    if (index < count) TRY(KernelContext_GetInput(context, index, &tensor));
    if (!(input->given = tensor)) return NULL;
    TRY(GetTensorMutableData(tensor, &input->values));
    Shape *shape;
    TRY(GetTensorTypeAndShape(tensor, &shape));
    Status *status = GetDimensionsCount(shape, &input->rank);
    if (!status && input->rank > MAX_RANK) status = refuse("an input has more than 64 axes");
    if (!status) status = GetDimensions(shape, input->sizes, input->rank);
    ReleaseTensorTypeAndShapeInfo(shape);
    return status;
}

Status *first_inputs_shape(const Inference *inference, Declared *shape) {
    Shape *given = NULL; /* The runtime keeps it. */
    *shape = (Declared){0};
    TRY(ShapeInferContext_GetInputTypeShape(inference, 0, &given));
    size_t rank = 0;
    if (given) TRY(GetDimensionsCount(given, &rank));
    if (!rank || rank > MAX_RANK) return NULL;
    TRY(GetDimensions(given, shape->sizes, shape->rank = rank));
    return GetSymbolicDimensions(given, shape->names, rank);
}

/* The runtime would take a size without a name for -1, and sizes of one name for equal. */
Status *declare_output(const Inference *inference, int type, Declared shape) {
    static atomic_uint unnamed;
    char made[MAX_RANK][32];
    for (size_t axis = 0; axis < shape.rank; axis++) {
        if (shape.sizes[axis] >= 0) {
            shape.names[axis] = "";
        } else if (!shape.names[axis] || !*shape.names[axis]) {
            snprintf(made[axis], sizeof *made, "normplugin_%u", unnamed++);
            shape.names[axis] = made[axis];
        }
    }
    Shape *result;
    TRY(CreateTensorTypeAndShapeInfo(&result));
    Status *status = SetTensorElementType(result, type);
    if (!status) status = SetDimensions(result, shape.sizes, shape.rank);
    if (!status) status = SetSymbolicDimensions(result, shape.names, shape.rank);
    if (!status) status = ShapeInferContext_SetOutputTypeShape(inference, 0, result);
    ReleaseTensorTypeAndShapeInfo(result);
    return status;
}

const char *provider(const Operator *self) { return (void)self, "CPUExecutionProvider"; }
size_t one(const Operator *self) { return (void)self, 1; }
int version(const Operator *self) { return (void)self, VERSION; }
int in_default_memory(const Operator *self, size_t at) { return (void)self, (void)at, 0; }

/* Before 1.24 the runtime crashes as it infers the shape of a node that leaves an input out. */
static const Operator *norm_for(const char *release) {
    static Operator plain;
    if (strncmp(release, "1.", 2) || atoi(release + 2) >= 24) return &norm_operator;
    Operator copy = norm_operator;
    copy.infer_shape = NULL;
    return plain = copy, &plain;
}

static Status *make_domain(Domain **domain, const char *release) {
    TRY(CreateCustomOpDomain("normplugin", domain));
    TRY(CustomOpDomain_Add(*domain, norm_for(release)));
    TRY(CustomOpDomain_Add(*domain, &frames_operator));
    return CustomOpDomain_Add(*domain, &byte_frames_operator);
}

/* The runtime calls this for each SessionOptions. They share one domain, which outlives them.
 * Threads that come first at once each make one. */
EXPORTED Status *RegisterCustomOps(Options *options, const ApiBase *base) {
    static Domain *_Atomic shared;
    const Function *table = base->get_api(API_VERSION);
    if (!table) {
        /* Every version has the first one's functions, with which to say so. */
        Function create_status = *base->get_api(1);
        return ((Status * (*)(int, const char *)) create_status)(
            INVALID_ARGUMENT, "the normplugin library needs ONNX Runtime 1.18 or later");
    }
    api = table;
    Domain *domain = shared;
    if (!domain) TRY(make_domain(&domain, base->get_version()));
    shared = domain;
    return AddCustomOpDomain(options, domain);
}
