/* Arrays to and from DLPack's capsules. */
#ifndef EXTENSION_DLPACK_H
#define EXTENSION_DLPACK_H

#include "call.h"

/* Converters for PyArg_ParseTuple's "O&". They borrow the capsule's memory, and leave it unconsumed. */
int read_floats(PyObject *capsule, void *array);
int read_optional_floats(PyObject *capsule, void *array); /* None gives NULL data, and a rank of 0 */
int read_optional_mask(PyObject *capsule, void *array);   /* it may be BOOL too */

/* Gives `a`, whose strides leave no gaps, memory that export_result() must be given in turn. */
void make_result(struct call *call, struct array *a);

/* Ends the call, and returns a capsule that owns `a`. Its axes may have moved since it was made. */
PyObject *export_result(struct call *call, const struct array *a);

#endif
