/* Runs a file that was written with --native on a gray 1080p frame, and prints its first output.
 *
 *   normplugin bake model.onnx -o raw.onnx --native --preset imagenet --resize crop \
 *       --dtype u8 --layout nhwc --color bgr
 *   cc native.c -I onnxruntime/include -L onnxruntime/lib -lonnxruntime -o native
 *   ./native raw.onnx "$(normplugin library)" INPUT OUTPUT
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <onnxruntime_c_api.h>

static const OrtApi *ort;

static void check(OrtStatus *status) {
    if (!status) return;
    fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
    exit(1);
}

int main(int count, char **arguments) {
    if (count != 5) return fprintf(stderr, "usage: native MODEL LIBRARY INPUT OUTPUT\n"), 2;
    const char *input = arguments[3], *output = arguments[4];
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);

    OrtEnv *environment;
    OrtSessionOptions *options;
    OrtSession *session;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "native", &environment));
    check(ort->CreateSessionOptions(&options));
    /* This is the only line that a file with our operators adds to a program. */
    check(ort->RegisterCustomOpsLibrary_V2(options, arguments[2]));
    check(ort->CreateSession(environment, arguments[1], options, &session));

    static uint8_t pixels[1080][1920][3];
    memset(pixels, 128, sizeof pixels);
    const int64_t shape[] = {1, 1080, 1920, 3};
    OrtMemoryInfo *memory;
    OrtValue *frame, *result = NULL;
    check(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
    check(ort->CreateTensorWithDataAsOrtValue(memory, pixels, sizeof pixels, shape, 4,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, &frame));
    check(ort->Run(session, NULL, &input, (const OrtValue *const *)&frame, 1, &output, 1, &result));

    void *values;
    check(ort->GetTensorMutableData(result, &values));
    printf("%.7g\n", *(float *)values);

    ort->ReleaseValue(result), ort->ReleaseValue(frame), ort->ReleaseMemoryInfo(memory);
    ort->ReleaseSession(session), ort->ReleaseSessionOptions(options), ort->ReleaseEnv(environment);
    return 0;
}
