/* What our operators in ONNX Runtime's CPU provider share. */
#include <stdbool.h>

#include "runtime.h"

/* Of the domain. Files hold the operators, so a change in what one computes needs a new version. */
#define VERSION 1
#define MAX_RANK 64
#define TRY(call)                                                                                 \
    do {                                                                                          \
        Status *failure = (call);                                                                 \
        if (failure) return failure;                                                              \
    } while (0)

extern const Function *_Atomic api;
extern const Operator norm_operator, frames_operator, byte_frames_operator;

static inline Status *refuse(const char *reason) { return CreateStatus(INVALID_ARGUMENT, reason); }

static inline bool succeeded(Status *status) {
    if (status) ReleaseStatus(status);
    return !status;
}

typedef struct {
    bool given;
    void *values;
    size_t rank;
    int64_t sizes[MAX_RANK];
} Input;

/* The runtime would run a later version of the domain as this one, so each node names its own. */
Status *check_version(const Info *info);
Status *read_input(const Context *context, size_t index, Input *input);

/* A shape as the graph declares it. A size that is not fixed is -1, and may have a name. */
typedef struct {
    size_t rank; /* 0 if it is unknown. */
    int64_t sizes[MAX_RANK];
    const char *names[MAX_RANK];
} Declared;

Status *first_inputs_shape(const Inference *inference, Declared *shape);
Status *declare_output(const Inference *inference, int type, Declared shape);

const char *provider(const Operator *self);
size_t one(const Operator *self);
int version(const Operator *self);
int in_default_memory(const Operator *self, size_t at);

#define SHARED_MEMBERS                                                                            \
    .version = API_VERSION, .provider = provider, .output_count = one,                            \
    .input_memory = in_default_memory, .start_version = version, .end_version = version
