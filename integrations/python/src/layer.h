/* What the functions for PyTorch's layers share. */
#ifndef EXTENSION_LAYER_H
#define EXTENSION_LAYER_H

#include "dlpack.h"
#include "pool.h"

/* A converter for "O&", from None or (kind, alpha, beta). */
int read_activation(PyObject *tuple, void *activation);

/* halfk has no bf16 activations, so those are computed as fp32. */
static inline halfk_type computed_type(halfk_type type) { return type == HALFK_BF16 ? HALFK_F32 : type; }

/* Replaces `a` by a copy if it is bf16. */
void widen(struct call *call, struct array *a);

/* These copy `a` unless it has that form and is not bf16. The first returns the stride of its rows. */
size_t as_rows(struct call *call, struct array *a);
void as_contiguous(struct call *call, struct array *a);

/* Makes the result, and returns the array to compute it in, which finish_result() rounds if it is another. */
struct array start_result(struct call *call, struct array *result);
void finish_result(struct call *call, const struct array *result, const struct array *computed);

/* For a residual or a gate, which may be absent: whether it has the result's type, and broadcasts to it. */
bool fits_result(struct array *operand, const struct array *result);

#endif
