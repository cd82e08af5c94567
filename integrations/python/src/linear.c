/* Linear layers, and batches of products. */
#include "functions.h"
#include "layer.h"
#include "product.h"

PyObject *py_pack_linear(PyObject *module, PyObject *arguments) {
    (void)module;
    struct array b;
    if (!PyArg_ParseTuple(arguments, "O&", read_floats, &b)) return NULL;
    if (b.rank != 2) return refuse("the weight is not a matrix");
    struct call call = begin_call(host_pool(1));
    flush_subnormals(&call);
    return pack_matrix(&call, b, HALFK_NORMWISE);
}

PyObject *py_linear(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *capsule;
    struct array x, bias, residual, gate;
    halfk_activation activation;
    Py_ssize_t threads;
    if (!PyArg_ParseTuple(arguments, "OO&O&O&O&O&n", &capsule, read_floats, &x, read_optional_floats, &bias,
                          read_optional_floats, &residual, read_activation, &activation, read_optional_floats,
                          &gate, &threads))
        return NULL;
    const struct packed_matrix *weight = packed_matrix_in(capsule);
    if (!weight || x.rank == 0 || x.shape[x.rank - 1] != weight->k)
        return refuse("x does not fit the weight");
    if (bias.data &&
        (bias.rank != 1 || bias.shape[0] != weight->n || !is_contiguous(&bias) || bias.type != x.type))
        return refuse("the bias does not fit the weight");
    struct array y = x;
    y.shape[y.rank - 1] = weight->n;
    lay_out(&y);
    if (!fits_result(&residual, &y) || !fits_result(&gate, &y))
        return refuse("an operand does not fit the result");

    struct call call = begin_call(host_pool((size_t)threads));
    size_t lda = as_rows(&call, &x), ldr = as_rows(&call, &residual), ldg = as_rows(&call, &gate);
    struct array c = start_result(&call, &y);
    halfk_gemm_args args = {.m = count_of(&x, x.rank - 1),
                            .n = weight->n,
                            .k = weight->k,
                            .a = {.data = x.data, .ld = lda, .type = x.type},
                            .b = {.data = weight->values, .layout = HALFK_PACKED},
                            .c = c.data,
                            .c_type = c.type,
                            .bias = bias.data,
                            .bias_type = bias.type,
                            .residual = residual.data,
                            .ldr = ldr,
                            .residual_type = residual.type,
                            .activation = activation,
                            .precision = HALFK_NORMWISE,
                            .gate = gate.data,
                            .ldg = ldg,
                            .gate_type = gate.type};
    flush_subnormals(&call);
    STEP(&call, halfk_gemm(&args, &call.pool));
    finish_result(&call, &y, &c);
    return export_result(&call, &y);
}

PyObject *py_bmm(PyObject *module, PyObject *arguments) {
    (void)module;
    struct array a, b;
    Py_ssize_t threads;
    if (!PyArg_ParseTuple(arguments, "O&O&n", read_floats, &a, read_floats, &b, &threads)) return NULL;
    struct array y = {.type = a.type};
    if (a.rank != 3 || b.rank != 3 || a.shape[0] != b.shape[0] || a.type != b.type ||
        !shape_product(&y, &a, &b))
        return refuse("the operands do not fit each other");

    struct call call = begin_call(host_pool((size_t)threads));
    widen(&call, &a);
    struct array c = start_result(&call, &y);
    flush_subnormals(&call);
    multiply(&call, &c, &a, &b, NULL, HALFK_NORMWISE);
    finish_result(&call, &y, &c);
    return export_result(&call, &y);
}
