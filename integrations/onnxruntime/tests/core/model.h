/* Small graphs, written as text, and runs of them without ONNX Runtime. */
#ifndef PROVIDER_TEST_MODEL_H
#define PROVIDER_TEST_MODEL_H

#include "passes/passes.h"
#include "program/plan.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>
#undef fail /* the provider has its own */

enum { MOST_TENSORS = 16 };

struct model {
    struct session session;
    struct graph graph;
    struct map values;
    enum type floats; /* of the inputs and constants that are declared from now on */
    const struct plan *plan;
    struct tensor inputs[MOST_TENSORS], outputs[MOST_TENSORS];
    void *bound_outputs[MOST_TENSORS]; /* NULL: new memory */
    bool is_cancelled;
    char log[1 << 14]; /* of the last run */
};

/* It has the default options, and fp32. */
struct model *new_model(void);
void free_model(struct model *model);

/* Floats are seeded, evenly spread, and within `size` of 0. An input's dimensions are not declared. */
struct tensor *given(struct model *model, const char *name, struct shape shape, float size);
float *weights(struct model *model, const char *name, struct shape shape, float size);
void number(struct model *model, const char *name, float number);
void integers(struct model *model, const char *name, const int64_t *integers, size_t count);
#define INTEGERS(model, name, ...)                                                                           \
    integers(model, name, (int64_t[]){__VA_ARGS__}, LENGTH(((int64_t[]){__VA_ARGS__})))

/* As in "p = MatMul(x, w)  y = Softmax<axis 1>(p)", with attributes that are lists of integers. The values
 * whose names start with y are the outputs. */
void write_nodes(struct model *model, const char *text);
struct value *value_named(const struct model *model, const char *name);

/* The labels of the nodes that compute, in order and with spaces between. */
const char *labels(struct model *model);

/* Makes the plan if there is none. Returns NULL, or the failure's message. */
const char *run_model(struct model *model);

#endif
