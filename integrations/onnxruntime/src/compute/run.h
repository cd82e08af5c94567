/* What an operator sees of a run. Shapes are worked out as it goes, so any may differ from the last run's. */
#ifndef PROVIDER_RUN_H
#define PROVIDER_RUN_H

#include "base/log.h"
#include "compute/workspace.h"
#include "graph/graph.h"

/* Whoever asks for a run. */
struct caller {
    void *context;
    struct tensor (*input)(void *context, size_t i);
    /* Contiguous memory of the declared type. It may be asked for again, and may overlap an input. */
    void *(*output)(void *context, size_t i, const struct shape *shape);
    const volatile bool *is_cancelled; /* or NULL */
    halfk_threadpool pool;
    struct logger logger;
};

/* A value's tensor. It holds the tensor's buffer. */
struct slot {
    struct tensor tensor;
    bool has_changed; /* of a kept value: since the last run */
};

struct run {
    const struct caller *caller;
    const halfk_threadpool *pool;
    halfk_precision precision;
    const struct graph *graph;
    struct workspace *workspace;
    struct slot *slots;
    bool avoids_f16; /* since a value did not fit */

    const struct node *node;
    unsigned dying_inputs; /* a bit for each that nothing else will read */
};

/* ---- Inputs ---- */

/* For a NULL value, or an input that is left out, these give a tensor that does not exist(). */
const struct tensor *tensor_of(const struct run *run, const struct value *value);
static inline const struct tensor *input(const struct run *run, size_t i) {
    return tensor_of(run, input_of(run->node, i));
}

/* Whether input i is what the node's weights were packed from, and not a tensor that the caller has fed. */
bool is_as_packed(const struct run *run, size_t i);
/* So many bytes of an initial tensor are kept, to recognise it by. */
size_t bytes_to_compare(const struct tensor *initial);

/* ---- Memory that lasts for the step, or for as long as a value has it ---- */

void *scratch(struct run *run, size_t count, size_t size);
/* Its axes lie in memory as those of `like` do, or in order if that is NULL. */
struct tensor temporary(struct run *run, enum type type, struct shape shape, const struct tensor *like);
/* Its channels, which are axis 1, are innermost. */
struct tensor temporary_image(struct run *run, enum type type, struct shape shape);

/* ---- Results ---- */

/* The type in which output i is held, if it has that shape. */
enum type result_type(const struct run *run, size_t i, const struct shape *shape);

/* A tensor for output i, laid out as a temporary is. Where it can be, it is the caller's own memory. */
struct tensor new_result(struct run *run, size_t i, struct shape shape, const struct tensor *like);
/* The same for a contiguous result that the caller may have bound to `past`, to be updated in place. */
struct tensor updated_result(struct run *run, size_t i, struct shape shape, const struct tensor *past);

/* If output 0 is an image that has a place in a Concat's result, with its channels innermost, this gives it.
 * Otherwise the tensor does not exist(). */
struct tensor place_in_whole(struct run *run, enum type type, struct shape shape);

/* Whether output 0 may be written over `t`, which is input i or a view of all of it. If so, set_result() it.
 */
bool may_overwrite(const struct run *run, size_t i, const struct tensor *t);
/* Output 0, over input i if it may be, and else laid out like it. */
struct tensor result_over(struct run *run, size_t i);

/* The output may be left out. */
void set_result(struct run *run, size_t i, const struct tensor *t);
void set_slot(struct run *run, struct slot *slot, const struct tensor *t);

/* If only a result's shape is wanted, it has no memory. */
static inline bool needs_computing(const struct run *run, const struct tensor *result) {
    return !run->node->gives_only_shape && count_of(&result->shape);
}

struct tensor callers_output(const struct run *run, const struct value *value, struct shape shape);
/* The first of the graph's inputs that shares memory with a contiguous tensor, or NULL. */
const struct tensor *overlapped_input(const struct run *run, const struct tensor *t);

/* Shares the items from 0 to count among as many threads as their bytes pay for. `work` must not fail. */
void share_out(const struct run *run, size_t count, size_t bytes,
               void (*work)(const void *argument, size_t first, size_t end), const void *argument);

/* Says that a fused node's shapes did not suit its kernel. */
void log_unfused(const struct run *run);

#endif
