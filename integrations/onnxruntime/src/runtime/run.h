/* One run of a plan. Steps work out their shapes as they go, so any of them may differ from the last run's.
 */
#ifndef PROVIDER_RUN_H
#define PROVIDER_RUN_H

#include "runtime/plan.h"
#include "runtime/workspace.h"

struct run {
    const struct plan *plan;
    OrtKernelContext *context;
    const OrtLogger *logger;
    halfk_threadpool pool;
    struct workspace *workspace;
    struct tensor *tensors; /* by value */
    struct buffer **held;   /* by value */
};

OrtStatus *run_plan(const struct plan *plan, struct workspaces *workspaces, OrtKernelContext *context);

/* ---- For operators ---- */

/* For a NULL value, or an input that is left out, these give a tensor that does not exist(). */
const struct tensor *tensor_of(const struct run *run, const struct value *value);
const struct tensor *input(const struct run *run, const struct node *node, size_t i);

/* Memory and a contiguous tensor that last for the step, or as long as a value has them. */
void *scratch(struct run *run, size_t count, size_t size);
struct tensor temporary(struct run *run, enum type type, struct shape shape);

/* Makes a tensor the value's. A NULL value is allowed. */
void set_value(struct run *run, const struct value *value, const struct tensor *t);

/* A new tensor for the value. Its axes lie in memory as those of `like` do, or in order if that is NULL.
 * Where it can, it is ONNX Runtime's own output, which saves a copy. */
struct tensor new_result(struct run *run, const struct value *value, enum type type, struct shape shape,
                         const struct tensor *like);

#endif
