/* The provider's name and options. */
#ifndef PROVIDER_OPTIONS_H
#define PROVIDER_OPTIONS_H

#include "support/failure.h"

#define PROVIDER_NAME "HalfkExecutionProvider"
enum { OLDEST_RUNTIME = 24 }; /* ONNX Runtime 1.24, whose interface the provider uses */

struct options {
    halfk_precision precision;
    bool fp32_as_fp16;
    size_t threads;
};

/* From a session's configuration entries. Fails on a wrong name or value. */
struct options read_options(const OrtKeyValuePairs *entries);

#endif
