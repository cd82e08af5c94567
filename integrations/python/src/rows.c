/* Norms, activations, arithmetic and copies. */
#include "functions.h"
#include "layer.h"

static bool fits_rows(const struct array *weight, const struct array *x) {
    return !weight->data || (weight->rank == 1 && weight->shape[0] == x->shape[x->rank - 1] &&
                             weight->type == x->type && is_contiguous(weight));
}

PyObject *py_norm(PyObject *module, PyObject *arguments) {
    (void)module;
    struct array x, gain, bias;
    float epsilon;
    int is_rms;
    Py_ssize_t threads;
    if (!PyArg_ParseTuple(arguments, "O&O&O&fpn", read_floats, &x, read_optional_floats, &gain,
                          read_optional_floats, &bias, &epsilon, &is_rms, &threads))
        return NULL;
    if (x.rank == 0 || !fits_rows(&gain, &x) || !fits_rows(&bias, &x) || epsilon <= 0)
        return refuse("the gain, the bias or epsilon does not suit x");
    struct array y = x;
    lay_out(&y);

    struct call call = begin_call(host_pool((size_t)threads));
    size_t input_ld = as_rows(&call, &x);
    struct array output = start_result(&call, &y);
    halfk_norm_args args = {.rows = count_of(&x, x.rank - 1),
                            .columns = x.shape[x.rank - 1],
                            .input = x.data,
                            .input_ld = input_ld,
                            .gain = gain.data,
                            .bias = bias.data,
                            .weight_type = y.type,
                            .epsilon = epsilon,
                            .output = output.data,
                            .input_type = x.type,
                            .output_type = output.type};
    STEP(&call, (is_rms ? halfk_rms_norm : halfk_layer_norm)(&args, &call.pool));
    finish_result(&call, &y, &output);
    return export_result(&call, &y);
}

PyObject *py_elementwise(PyObject *module, PyObject *arguments) {
    (void)module;
    int operation;
    struct array a, b;
    halfk_activation activation;
    Py_ssize_t threads;
    if (!PyArg_ParseTuple(arguments, "iO&O&O&n", &operation, read_floats, &a, read_optional_floats, &b,
                          read_activation, &activation, &threads))
        return NULL;
    const struct array larger = b.data && count_of(&b, b.rank) > count_of(&a, a.rank) ? b : a;
    if (!fits_result(&a, &larger) || !fits_result(&b, &larger))
        return refuse("the operands do not fit each other");
    struct array y = larger;
    lay_out_like(&y, &larger);

    struct call call = begin_call(host_pool((size_t)threads));
    make_result(&call, &y);
    halfk_elementwise_args args = {.operation = (halfk_operation)operation,
                                   .rank = y.rank,
                                   .shape = y.shape,
                                   .a = view_of(&a),
                                   .b = view_of(&b),
                                   .activation = activation,
                                   .output = y.data,
                                   .output_type = y.type,
                                   .output_strides = y.strides};
    STEP(&call, halfk_elementwise(&args, &call.pool));
    return export_result(&call, &y);
}

PyObject *py_contiguous(PyObject *module, PyObject *arguments) {
    (void)module;
    struct array x;
    Py_ssize_t threads;
    if (!PyArg_ParseTuple(arguments, "O&n", read_floats, &x, &threads)) return NULL;
    struct array y = x;
    lay_out(&y);
    struct call call = begin_call(host_pool((size_t)threads));
    make_result(&call, &y);
    copy_array(&call, &y, &x);
    return export_result(&call, &y);
}
