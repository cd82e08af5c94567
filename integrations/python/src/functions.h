/* The module's functions, which halfk/_halfk.pyi describes. */
#ifndef EXTENSION_FUNCTIONS_H
#define EXTENSION_FUNCTIONS_H

#include <Python.h>

/* For NumPy's arrays, by the buffer protocol. */
int import_numpy(PyObject *module);
PyObject *py_matmul(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *py_pack(PyObject *module, PyObject *arguments);

/* For PyTorch's tensors, by DLPack. */
PyObject *py_pack_linear(PyObject *module, PyObject *arguments);
PyObject *py_linear(PyObject *module, PyObject *arguments);
PyObject *py_bmm(PyObject *module, PyObject *arguments);
PyObject *py_pack_conv(PyObject *module, PyObject *arguments);
PyObject *py_convolve(PyObject *module, PyObject *arguments);
PyObject *py_pool(PyObject *module, PyObject *arguments);
PyObject *py_attention(PyObject *module, PyObject *arguments);
PyObject *py_norm(PyObject *module, PyObject *arguments);
PyObject *py_elementwise(PyObject *module, PyObject *arguments);
PyObject *py_contiguous(PyObject *module, PyObject *arguments);

#endif
