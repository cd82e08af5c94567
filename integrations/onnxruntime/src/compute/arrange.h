/* Combining, converting and laying out whole tensors. A result may be the argument itself, or a temporary. */
#ifndef PROVIDER_ARRANGE_H
#define PROVIDER_ARRANGE_H

#include "compute/run.h"

#define NO_ACTIVATION ((halfk_activation){.kind = HALFK_IDENTITY})

/* output = activation(a OPERATION b), which are broadcast to the output's shape. b may be NULL. */
void combine(struct run *run, const struct tensor *output, const struct tensor *a, halfk_operation operation,
             const struct tensor *b, halfk_activation activation);
/* The same, into a new tensor of fp32 that both are broadcast to. If b does not exist, that is activation(a).
 */
struct tensor combined(struct run *run, const struct tensor *a, halfk_operation operation,
                       const struct tensor *b, halfk_activation activation);
void select_elements(struct run *run, const struct tensor *output, const struct tensor *condition,
                     const struct tensor *if_true, const struct tensor *if_false);

/* Broadcasts, and converts between any types. */
void copy(struct run *run, const struct tensor *destination, const struct tensor *source);
void fill(struct run *run, const struct tensor *destination, float number);

struct tensor with_type(struct run *run, const struct tensor *t, enum type type);
struct tensor dense(struct run *run, const struct tensor *t, enum type type);
struct tensor without_gaps(struct run *run, const struct tensor *t, enum type type);
struct tensor reshaped(struct run *run, const struct tensor *t, struct shape shape);
/* t as a matrix with contiguous rows, each made of the axes from `first_column_axis` on. */
struct tensor as_rows(struct run *run, const struct tensor *t, size_t first_column_axis, enum type type);

/* A new tensor of t's slices at those indices of an axis. Its axes lie in memory as t's do. */
struct tensor gathered(struct run *run, const struct tensor *t, size_t axis, const size_t *indices,
                       size_t count);

/* Makes a tensor output i, after rounding it if that must be fp16. */
void give(struct run *run, size_t i, struct tensor t);

/* What a Reshape to those sizes makes of a shape. */
struct shape reshape_target(const struct tensor *sizes, bool allows_zero, const struct shape *from);

#endif
