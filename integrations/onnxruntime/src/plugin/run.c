/* Runs a partition for ONNX Runtime. */
#include "base/system.h"
#include "plugin/provider.h"
#include "program/plan.h"

/* Those of the run that this thread has started. Its partitions run on it, unless the session is in parallel
 * mode. */
static _Thread_local const OrtRunOptions *run_options;

OrtStatus *start_run(OrtEp *ep, const OrtRunOptions *options) {
    (void)ep;
    run_options = options;
    return NULL;
}

OrtStatus *end_run(OrtEp *ep, const OrtRunOptions *options, bool synchronizes) {
    (void)synchronizes;
    run_options = NULL;
    const char *arenas = ort->GetRunConfigEntry(options, "memory.enable_memory_arena_shrinkage");
    if (arenas && *arenas) free_idle_frames(&((struct provider *)ep)->session);
    return NULL;
}

static struct tensor get_input(void *context, size_t i) {
    const OrtValue *value;
    check_ort(ort->KernelContext_GetInput(context, i, &value));
    return from_ort(value);
}

static void *get_output(void *context, size_t i, const struct shape *shape) {
    int64_t dims[MAX_RANK];
    for (size_t axis = 0; axis < shape->rank; axis++) dims[axis] = (int64_t)shape->dims[axis];
    OrtValue *output;
    void *data;
    check_ort(ort->KernelContext_GetOutput(context, i, dims, shape->rank, &output));
    check_ort(ort->GetTensorMutableData(output, &data));
    return data;
}

OrtStatus *run_partition(OrtNodeComputeInfo *info, void *state, OrtKernelContext *context) {
    (void)state;
    const struct compiled_partition *partition = (struct compiled_partition *)info;
    struct provider *provider = partition->provider;
    int64_t start = provider->timer ? nanoseconds() : 0;
    const OrtLogger *logger;
    OrtStatus *status = ort->KernelContext_GetLogger(context, &logger);
    if (status) return status;
    struct caller caller = {context, get_input, get_output,
                            .pool = pool_for(context, &provider->census, provider->session.options.threads),
                            .logger = logger_for(logger)};
    if (run_options && provider->terminate_offset != SIZE_MAX)
        caller.is_cancelled = (const bool *)run_options + provider->terminate_offset;
    const char *failure = run_plan(partition->plan, &caller);
    if (provider->timer) *provider->timer += nanoseconds() - start;
    return status_of(failure);
}
