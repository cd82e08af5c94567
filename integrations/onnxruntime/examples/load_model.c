/* Loads a model with the provider, from C. Usage: load_model libhalfk_provider.so MODEL.onnx */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtApi *ort;

static void check(OrtStatus *status) {
    if (!status) return;
    fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
    exit(1);
}

static void add_halfk(OrtEnv *env, const char *library, OrtSessionOptions *options) {
    const char *names[] = {"fp32_as_fp16", "threads"}, *values[] = {"1", "2"};
    const OrtEpDevice *const *devices;
    size_t count;
    check(ort->RegisterExecutionProviderLibrary(env, "halfk", library));
    check(ort->GetEpDevices(env, &devices, &count));
    for (size_t i = 0; i < count; i++)
        if (strcmp(ort->EpDevice_EpName(devices[i]), "HalfkExecutionProvider") == 0)
            check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1, names, values,
                                                                2));
}

int main(int argc, char **argv) {
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    if (argc != 3 || !ort) {
        fprintf(stderr,
                "Usage: load_model libhalfk_provider.so MODEL.onnx, with ONNX Runtime 1.24 or later\n");
        return 2;
    }
    OrtEnv *env;
    OrtSessionOptions *options;
    OrtSession *session;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "example", &env));
    check(ort->CreateSessionOptions(&options));
    check(ort->SetIntraOpNumThreads(options, 2));
    add_halfk(env, argv[1], options);
    check(ort->CreateSession(env, argv[2], options, &session));
    printf("Loaded %s, which ort->Run now runs with halfk\n", argv[2]);

    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(env);
    return 0;
}
