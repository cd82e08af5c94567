/* ONNX Runtime's interface, and the provider's own errors, tensors and logs in its terms. */
#ifndef PROVIDER_ORT_H
#define PROVIDER_ORT_H

#include <onnxruntime_c_api.h>

#include "base/log.h"
#include "base/tensor.h"

#define PROVIDER_NAME "HalfkExecutionProvider"
enum { OLDEST_RUNTIME = 24 }; /* ONNX Runtime 1.24, whose interface the provider uses */

/* Set once, as the library is registered. */
extern const OrtApi *ort;

/* Fails if there is a status. */
void check_ort(OrtStatus *status);
/* Releases a status, and says whether there was none. */
bool succeeds(OrtStatus *status);
/* NULL for no message. */
OrtStatus *status_of(const char *failure);

enum type from_onnx(ONNXTensorElementDataType type);
struct tensor from_ort(const OrtValue *value);
struct logger logger_for(const OrtLogger *logger);

#endif
