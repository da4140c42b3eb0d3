/* Stands in for the runtime's header, which its wheel lacks: what samples/native.c calls, each at
 * its place in the table of functions. */
#include <stddef.h>
#include <stdint.h>

enum { ORT_API_VERSION = 18, ORT_LOGGING_LEVEL_WARNING = 2 };
enum { OrtDeviceAllocator = 0, OrtMemTypeDefault = 0, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8 = 2 };
typedef struct OrtStatus OrtStatus;
typedef struct OrtEnv OrtEnv;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtSession OrtSession;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtValue OrtValue;

#define AT(place, result, name, ...)                                                              \
    struct {                                                                                      \
        void *before_##name[place];                                                               \
        result (*name)(__VA_ARGS__);                                                              \
    }

typedef union {
    AT(2, const char *, GetErrorMessage, const OrtStatus *);
    AT(3, OrtStatus *, CreateEnv, int, const char *, OrtEnv **);
    AT(7, OrtStatus *, CreateSession, OrtEnv *, const char *, OrtSessionOptions *, OrtSession **);
    AT(9, OrtStatus *, Run, OrtSession *, void *, const char *const *, const OrtValue *const *,
       size_t, const char *const *, size_t, OrtValue **);
    AT(10, OrtStatus *, CreateSessionOptions, OrtSessionOptions **);
    AT(49, OrtStatus *, CreateTensorWithDataAsOrtValue, OrtMemoryInfo *, void *, size_t,
       const int64_t *, size_t, int, OrtValue **);
    AT(51, OrtStatus *, GetTensorMutableData, OrtValue *, void **);
    AT(69, OrtStatus *, CreateCpuMemoryInfo, int, int, OrtMemoryInfo **);
    AT(92, void, ReleaseEnv, OrtEnv *);
    AT(94, void, ReleaseMemoryInfo, OrtMemoryInfo *);
    AT(95, void, ReleaseSession, OrtSession *);
    AT(96, void, ReleaseValue, OrtValue *);
    AT(100, void, ReleaseSessionOptions, OrtSessionOptions *);
    AT(228, OrtStatus *, RegisterCustomOpsLibrary_V2, OrtSessionOptions *, const char *);
} OrtApi;

typedef struct {
    const OrtApi *(*GetApi)(uint32_t version);
} OrtApiBase;

const OrtApiBase *OrtGetApiBase(void);
