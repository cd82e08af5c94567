/* numpy.matmul, for the arrays that halfk can read as they are. Python converts or refuses the others. */
#include "functions.h"
#include "pool.h"
#include "product.h"

#include <string.h>

static PyObject *ndarray, *empty, *dtypes[HALFK_F32 + 1];

int import_numpy(PyObject *module) {
    (void)module;
    PyObject *numpy = PyImport_ImportModule("numpy");
    bool found = numpy && (ndarray = PyObject_GetAttrString(numpy, "ndarray")) &&
                 (empty = PyObject_GetAttrString(numpy, "empty")) &&
                 (dtypes[HALFK_F16] = PyObject_CallMethod(numpy, "dtype", "s", "float16")) &&
                 (dtypes[HALFK_F32] = PyObject_CallMethod(numpy, "dtype", "s", "float32"));
    Py_XDECREF(numpy);
    return found ? 0 : -1;
}

/* Either way `buffer`, which starts as zeros, must be released. NumPy names an unaligned type "=f". */
static bool read_ndarray(struct array *a, Py_buffer *buffer, PyObject *object) {
    if ((PyObject *)Py_TYPE(object) != ndarray) return false;
    if (PyObject_GetBuffer(object, buffer, PyBUF_RECORDS_RO) != 0) return PyErr_Clear(), false;
    bool is_half = strcmp(buffer->format, "e") == 0;
    if ((!is_half && strcmp(buffer->format, "f") != 0) || buffer->ndim < 1 || buffer->ndim > HALFK_MAX_RANK)
        return false;
    a->data = buffer->buf;
    a->type = is_half ? HALFK_F16 : HALFK_F32;
    a->rank = (size_t)buffer->ndim;
    for (size_t i = 0; i < a->rank; i++) {
        a->shape[i] = (size_t)buffer->shape[i];
        a->strides[i] = is_half ? buffer->strides[i] / 2 : buffer->strides[i] / 4;
    }
    return true;
}

static PyObject *new_ndarray(const struct array *a) {
    PyObject *shape = PyTuple_New((Py_ssize_t)a->rank);
    for (size_t i = 0; shape && i < a->rank; i++) {
        PyObject *size = PyLong_FromSize_t(a->shape[i]);
        if (!size || PyTuple_SetItem(shape, (Py_ssize_t)i, size) != 0) Py_CLEAR(shape);
    }
    PyObject *array = shape ? PyObject_CallFunctionObjArgs(empty, shape, dtypes[a->type], NULL) : NULL;
    Py_XDECREF(shape);
    return array;
}

static halfk_precision chosen_precision(long asked, halfk_type type) {
    if (asked >= 0) return (halfk_precision)asked;
    return type == HALFK_F32 ? HALFK_NORMWISE : HALFK_ACCURATE;
}

static PyObject *product_of(struct array *a, struct array *b, const struct packed_matrix *packed,
                            long precision, size_t threads) {
    bool a_is_vector = a->rank == 1, b_is_vector = b->rank == 1;
    if (a_is_vector) insert_axis(a, 0);
    if (b_is_vector) insert_axis(b, 1);
    struct array c = {.type = a->type == HALFK_F32 ? HALFK_F32 : b->type};
    if (!shape_product(&c, a, b)) Py_RETURN_NOTIMPLEMENTED;

    struct array seen = c;
    if (a_is_vector) remove_axis(&seen, seen.rank - 2);
    if (b_is_vector) remove_axis(&seen, seen.rank - 1);
    PyObject *result = new_ndarray(&seen);
    Py_buffer buffer;
    if (!result || PyObject_GetBuffer(result, &buffer, PyBUF_WRITABLE) != 0) return Py_XDECREF(result), NULL;
    c.data = buffer.buf;
    struct call call = begin_call(own_pool(threads));
    multiply(&call, &c, a, b, packed, chosen_precision(precision, c.type));
    bool succeeded = end_call(&call);
    PyBuffer_Release(&buffer);
    if (succeeded && seen.rank > 0) return result;

    PyObject *scalar = succeeded ? PyObject_CallMethod(result, "__getitem__", "(())") : NULL;
    Py_DECREF(result);
    return scalar;
}

PyObject *py_matmul(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (count != 4) return refuse("matmul takes a, b, precision and threads");
    long precision = PyLong_AsLong(arguments[2]);
    size_t threads = PyLong_AsSize_t(arguments[3]);
    if (PyErr_Occurred()) return NULL;

    struct array a, b;
    Py_buffer buffers[2] = {0};
    const struct packed_matrix *packed = packed_matrix_in(arguments[1]);
    if (packed) b = (struct array){.type = packed->type, .rank = 2, .shape = {packed->k, packed->n}};
    bool are_read = read_ndarray(&a, &buffers[0], arguments[0]) &&
                    (packed || read_ndarray(&b, &buffers[1], arguments[1]));
    PyObject *result =
        are_read ? product_of(&a, &b, packed, precision, threads) : Py_NewRef(Py_NotImplemented);
    PyBuffer_Release(&buffers[0]);
    PyBuffer_Release(&buffers[1]);
    return result;
}

PyObject *py_pack(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *object;
    long precision;
    if (!PyArg_ParseTuple(arguments, "Ol", &object, &precision)) return NULL;
    struct array b;
    Py_buffer buffer = {0};
    PyObject *capsule;
    if (read_ndarray(&b, &buffer, object) && b.rank == 2) {
        struct call call = begin_call(own_pool(1));
        capsule = pack_matrix(&call, b, chosen_precision(precision, b.type));
    } else {
        capsule = refuse("pack takes a matrix of float16 or float32");
    }
    PyBuffer_Release(&buffer);
    return capsule;
}
