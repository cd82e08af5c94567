/* ONNX Runtime's interface, and the provider's own errors, tensors and logs in its terms. */
#ifndef PROVIDER_ORT_H
#define PROVIDER_ORT_H

#include <onnxruntime_c_api.h>

#include "base/arena.h"
#include "base/log.h"
#include "base/tensor.h"

#define PROVIDER_NAME "HalfkExecutionProvider"
enum { OLDEST_RUNTIME = 24 }; /* ONNX Runtime 1.24, whose interface the provider uses */

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

/* Set once, as the library is registered. */
extern const OrtApi *ort;

/* Fails if there is a status. */
void check_ort(OrtStatus *status);
/* Releases a status, and says whether there was none. */
bool succeeds(OrtStatus *status);
/* NULL for no message. */
OrtStatus *status_of(const char *failure);

/* In the form that open_regular_file takes, with slashes between its parts. */
const char *path_from_ort(struct arena *arena, const ORTCHAR_T *path);

enum type from_onnx(ONNXTensorElementDataType type);
struct tensor from_ort(const OrtValue *value);
struct logger logger_for(const OrtLogger *logger);

#endif
