/* ONNX Runtime's pool of threads, whose size a provider cannot ask. */
#ifndef PROVIDER_POOL_H
#define PROVIDER_POOL_H

#include <stdatomic.h>

#include "plugin/ort.h"

/* What a session has learnt of its pool. It starts zeroed. */
struct census {
    atomic_size_t threads;
    _Atomic int64_t first, next; /* times, in microseconds */
};

/* It has as many threads as the session's pool is known to have, up to a limit. */
halfk_threadpool pool_for(const OrtKernelContext *context, struct census *census, size_t limit);

#endif
