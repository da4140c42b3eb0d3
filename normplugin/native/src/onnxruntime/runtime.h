/* The part of ONNX Runtime's C interface that the operators use.
 *
 * The runtime's wheel has no headers. Its interface is a table of functions that only ever grows
 * at the end, so each function is declared here by its position in that table.
 */
#include <stddef.h>
#include <stdint.h>

#define API_VERSION 18

typedef struct Status Status; /* NULL means success. */
typedef struct Options Options;
typedef struct Domain Domain;
typedef struct Info Info;
typedef struct Context Context;
typedef struct Tensor Tensor;
typedef struct Shape Shape;
typedef struct Inference Inference;
typedef struct Attribute Attribute;
typedef struct Operator Operator;
typedef void (*Function)(void);

typedef struct {
    const Function *(*get_api)(uint32_t version);
    const char *(*get_version)(void);
} ApiBase;

enum { INVALID_ARGUMENT = 2 };
enum { FLOAT_TENSOR = 1, BYTE_TENSOR = 2 };
enum { INTEGERS_ATTRIBUTE = 2 };
enum { REQUIRED, OPTIONAL };

#define ENTRY(position, result, ...) ((result(*)(__VA_ARGS__))api[position])
#define CreateStatus ENTRY(0, Status *, int, const char *)
#define CreateCustomOpDomain ENTRY(26, Status *, const char *, Domain **)
#define CustomOpDomain_Add ENTRY(27, Status *, Domain *, const Operator *)
#define AddCustomOpDomain ENTRY(28, Status *, Options *, Domain *)
#define GetTensorMutableData ENTRY(51, Status *, const Tensor *, void **)
#define CreateTensorTypeAndShapeInfo ENTRY(57, Status *, Shape **)
#define SetTensorElementType ENTRY(58, Status *, Shape *, int)
#define SetDimensions ENTRY(59, Status *, Shape *, const int64_t *, size_t)
#define GetDimensionsCount ENTRY(61, Status *, const Shape *, size_t *)
#define GetDimensions ENTRY(62, Status *, const Shape *, int64_t *, size_t)
#define GetSymbolicDimensions ENTRY(63, Status *, const Shape *, const char **, size_t)
#define GetTensorTypeAndShape ENTRY(65, Status *, const Tensor *, Shape **)
#define KernelInfoGetAttribute_float ENTRY(85, Status *, const Info *, const char *, float *)
#define KernelInfoGetAttribute_int64 ENTRY(86, Status *, const Info *, const char *, int64_t *)
#define KernelInfoGetAttribute_string                                                             \
    ENTRY(87, Status *, const Info *, const char *, char *, size_t *)
#define KernelContext_GetInputCount ENTRY(88, Status *, const Context *, size_t *)
#define KernelContext_GetInput ENTRY(90, Status *, const Context *, size_t, const Tensor **)
#define KernelContext_GetOutput                                                                   \
    ENTRY(91, Status *, Context *, size_t, const int64_t *, size_t, Tensor **)
#define ReleaseStatus ENTRY(93, void, Status *)
#define ReleaseTensorTypeAndShapeInfo ENTRY(99, void, Shape *)
#define KernelInfoGetAttributeArray_float                                                         \
    ENTRY(162, Status *, const Info *, const char *, float *, size_t *)
#define KernelInfoGetAttributeArray_int64                                                         \
    ENTRY(163, Status *, const Info *, const char *, int64_t *, size_t *)
#define ShapeInferContext_GetInputTypeShape ENTRY(268, Status *, const Inference *, size_t, Shape **)
#define ShapeInferContext_GetAttribute                                                            \
    ENTRY(269, Status *, const Inference *, const char *, const Attribute **)
#define ShapeInferContext_SetOutputTypeShape                                                      \
    ENTRY(270, Status *, const Inference *, size_t, const Shape *)
#define SetSymbolicDimensions ENTRY(271, Status *, Shape *, const char **, size_t)
#define ReadOpAttr ENTRY(272, Status *, const Attribute *, int, void *, size_t, size_t *)
#define KernelContext_ParallelFor                                                                 \
    ENTRY(274, Status *, const Context *, void (*)(void *, size_t), size_t, size_t, void *)

/* OrtCustomOp. Members of type Function stay NULL. */
struct Operator {
    uint32_t version;
    Function create_without_status;
    const char *(*name)(const Operator *);
    const char *(*provider)(const Operator *);
    int (*input_type)(const Operator *, size_t);
    size_t (*input_count)(const Operator *);
    int (*output_type)(const Operator *, size_t);
    size_t (*output_count)(const Operator *);
    Function compute_without_status;
    void (*destroy)(void *kernel);
    int (*input_need)(const Operator *, size_t);
    int (*output_need)(const Operator *, size_t);
    int (*input_memory)(const Operator *, size_t);
    Function variadic[4];
    Status *(*create)(const Operator *, const Function *api, const Info *, void **kernel);
    Status *(*compute)(void *kernel, Context *);
    Status *(*infer_shape)(const Operator *, Inference *);
    int (*start_version)(const Operator *), (*end_version)(const Operator *);
    size_t (*may_work_in_place)(int **inputs, int **outputs);
    void (*release_in_place)(int *inputs, int *outputs);
    Function aliases, release_aliases;
};
