/* Moving and combining whole tensors. A result may be the argument itself, or a temporary. */
#ifndef PROVIDER_COMPUTE_H
#define PROVIDER_COMPUTE_H

#include "runtime/run.h"

#define NO_ACTIVATION ((halfk_activation){.kind = HALFK_IDENTITY})

/* output = activation(a OPERATION b), on floats, which are broadcast to the output's shape. */
void combine(struct run *run, const struct tensor *output, const struct tensor *a, halfk_operation operation,
             const struct tensor *b, halfk_activation activation);

/* Broadcasts, and converts between any types but from floats to integers. */
void copy(struct run *run, const struct tensor *destination, const struct tensor *source);
void fill(struct run *run, const struct tensor *destination, float number);

struct tensor with_type(struct run *run, const struct tensor *t, enum type type);
struct tensor dense(struct run *run, const struct tensor *t, enum type type);
struct tensor reshaped(struct run *run, const struct tensor *t, struct shape shape);
/* t as an fp16 matrix with contiguous rows, each made of the axes from `first_column_axis` on. */
struct tensor as_rows(struct run *run, const struct tensor *t, size_t first_column_axis);

/* A new tensor of t's slices at those indices of an axis. Its axes lie in memory as t's do. */
struct tensor gathered(struct run *run, const struct tensor *t, size_t axis, const size_t *indices,
                       size_t count);

static inline struct tensor scalar(const float *number) {
    return (struct tensor){.data = (void *)number, .type = TYPE_F32};
}

/* How to store a value that is computed from a node's inputs. An fp32 value is held as fp16 only if it comes
 * from tensors that already are, so positions, masks and scales stay exact. */
enum type storage_for(const struct run *run, const struct node *node, const struct value *value);

/* For a kernel that gives fp16's accuracy, but can write either type. */
static inline enum type narrowest_for(const struct value *value) {
    return value->is_output ? value->type : TYPE_F16;
}

#endif
