/* Matrix products of strided arrays. */
#ifndef EXTENSION_PRODUCT_H
#define EXTENSION_PRODUCT_H

#include "call.h"

/* What a capsule from pack_matrix() holds. */
struct packed_matrix {
    size_t k, n;
    halfk_type type; /* of its source */
    halfk_precision precision;
    _Alignas(64) char values[];
};

/* Ends the call, and returns a capsule. `b` is k x n. */
PyObject *pack_matrix(struct call *call, struct array b, halfk_precision precision);

/* NULL, with no exception, if the object is no such capsule. */
const struct packed_matrix *packed_matrix_in(PyObject *object);

/* Sets the rank, shape and strides of a * b, or returns false if they do not fit. Both have at least two
 * axes. */
bool shape_product(struct array *c, const struct array *a, const struct array *b);

/* c = a * b, with the leading axes broadcast. With `packed`, b gives only its shape. */
void multiply(struct call *call, const struct array *c, struct array *a, struct array *b,
              const struct packed_matrix *packed, halfk_precision precision);

#endif
