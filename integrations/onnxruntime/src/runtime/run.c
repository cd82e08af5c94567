#include "runtime/run.h"

#include <string.h>
#include <time.h>

#include "operators/operators.h"

/* ---- Tensors ---- */

const struct tensor *tensor_of(const struct run *run, const struct value *value) {
    static const struct tensor absent;
    if (!value) return &absent;
    return is_constant(value) ? &value->constant : &run->tensors[value->id];
}

const struct tensor *input(const struct run *run, const struct node *node, size_t i) {
    return tensor_of(run, input_of(node, i));
}

void *scratch(struct run *run, size_t count, size_t size) {
    if (count > PTRDIFF_MAX / size) fail("out of memory, for %zu items of %zu bytes", count, size);
    return buffer_data(take_buffer(run->workspace, count * size));
}

struct tensor temporary(struct run *run, enum type type, struct shape shape) {
    struct buffer *buffer = take_buffer(run->workspace, count_of(&shape) * element_size(type));
    struct tensor t = contiguous(buffer_data(buffer), type, shape);
    t.buffer = buffer;
    return t;
}

void set_value(struct run *run, const struct value *value, const struct tensor *t) {
    if (!value) return;
    hold_buffer(t->buffer);
    release_buffer(run->workspace, run->held[value->id]);
    run->held[value->id] = t->buffer;
    run->tensors[value->id] = *t;
}

/* ONNX Runtime allocates it on the first call, and gives the same one on the next. */
static struct tensor ort_output(const struct run *run, const struct value *value, struct shape shape) {
    int64_t dims[MAX_RANK];
    for (size_t axis = 0; axis < shape.rank; axis++) dims[axis] = (int64_t)shape.dims[axis];
    OrtValue *output;
    void *data;
    check_ort(ort->KernelContext_GetOutput(run->context, value->output_index, dims, shape.rank, &output));
    check_ort(ort->GetTensorMutableData(output, &data));
    return contiguous(data, value->type, shape);
}

struct tensor new_result(struct run *run, const struct value *value, enum type type, struct shape shape,
                         const struct tensor *like) {
    bool in_order = !like || is_contiguous(like);
    bool direct = value && value->is_output && type == value->type && in_order;
    struct tensor t = direct ? ort_output(run, value, shape) : temporary(run, type, shape);
    if (!in_order) lay_out_like(&t, like);
    set_value(run, value, &t);
    return t;
}

/* ---- Steps ---- */

static void run_node(struct run *run, const struct node *node) {
    blame(node->type, node->name);
    if (node->op->run(run, node)) return;
    log_line(run->logger, ORT_LOGGING_LEVEL_VERBOSE, "halfk ran %s \"%.200s\" unfused", node->type,
             node->name);
    for (size_t i = 0; i < node->part_count; i++) run_node(run, node->parts[i]);
}

/* Memory that lasts for the run. */
static void *lasting(struct run *run, size_t count, size_t size) {
    struct buffer *buffer = take_buffer(run->workspace, count * size);
    hold_buffer(buffer);
    return buffer_data(buffer);
}

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* After the run, so that writing the log does not disturb it. */
static void log_times(const struct run *run, const double *starts) {
    for (size_t i = 0; i < run->plan->step_count; i++) {
        const struct node *node = run->plan->steps[i].node;
        log_line(run->logger, ORT_LOGGING_LEVEL_VERBOSE, "halfk spent %.2f us on %s \"%.200s\"",
                 starts[i + 1] - starts[i], label_of(node).text, node->name);
    }
}

static void run_steps(struct run *run) {
    const struct plan *plan = run->plan;
    bool is_timed = is_logged(run->logger, ORT_LOGGING_LEVEL_VERBOSE);
    double *starts = is_timed ? lasting(run, plan->step_count + 1, sizeof *starts) : NULL;
    if (is_timed) starts[0] = microseconds();
    for (size_t i = 0; i < plan->step_count; i++) {
        run_node(run, plan->steps[i].node);
        end_step(run->workspace);
        for (const struct expiry *expiry = plan->steps[i].expiries; expiry; expiry = expiry->next)
            release_buffer(run->workspace, run->held[expiry->value]);
        if (is_timed) starts[i + 1] = microseconds();
    }
    if (is_timed) log_times(run, starts);
}

static void run_partition(void *argument) {
    struct run *run = argument;
    const struct plan *plan = run->plan;
    check_ort(ort->KernelContext_GetLogger(run->context, &run->logger));
    run->tensors = lasting(run, plan->graph.value_count, sizeof(struct tensor));
    run->held = lasting(run, plan->graph.value_count, sizeof(struct buffer *));
    memset(run->held, 0, plan->graph.value_count * sizeof(struct buffer *));

    for (size_t i = 0; i < plan->inputs.count; i++) {
        const OrtValue *value;
        check_ort(ort->KernelContext_GetInput(run->context, i, &value));
        run->tensors[plan->inputs.values[i]->id] = from_ort(value);
    }
    run_steps(run);
    for (size_t i = 0; i < plan->outputs.count; i++) {
        const struct tensor *result = tensor_of(run, plan->outputs.values[i]);
        struct tensor output = ort_output(run, plan->outputs.values[i], result->shape);
        if (output.data != result->data) copy(run, &output, result);
    }
}

static void parallel_for(const halfk_threadpool *pool, size_t count, void (*task)(void *, size_t),
                         void *argument) {
    /* Its only errors are exceptions that a task throws. */
    ort->ReleaseStatus(ort->KernelContext_ParallelFor(pool->context, task, count, 0, argument));
}

OrtStatus *run_plan(const struct plan *plan, struct workspaces *workspaces, OrtKernelContext *context) {
    struct run run = {
        .plan = plan,
        .context = context,
        .pool = {.threads = plan->options.threads, .parallel_for = parallel_for, .context = context},
        .workspace = borrow_workspace(workspaces),
    };
    if (!run.workspace) return ort->CreateStatus(ORT_FAIL, "halfk: out of memory");
    OrtStatus *status = guard(run_partition, &run);
    return_workspace(workspaces, run.workspace);
    return status;
}
