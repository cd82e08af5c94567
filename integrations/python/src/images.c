/* Convolution and pooling. PyTorch's axes are NCHW or NCW. They may have any strides, and a result has its
 * channels innermost. */
#include "functions.h"
#include "layer.h"

#include <stdlib.h>

static const char PACKED_CONV[] = "halfk.packed_conv";

struct packed_conv {
    halfk_conv *conv;
    halfk_window window;
    size_t rank, out_channels;
};

static int read_window(PyObject *tuple, void *window) {
    Py_ssize_t n[10];
    int ceil_mode;
    if (!PyArg_ParseTuple(tuple, "nnnnnnnnnnp", n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7, n + 8,
                          n + 9, &ceil_mode))
        return false;
    for (size_t i = 0; i < 10; i++)
        if (n[i] < (i < 6)) return refuse("a window's size, stride, dilation or padding is too small"), false;
    *(halfk_window *)window =
        (halfk_window){n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7], n[8], n[9], ceil_mode};
    return true;
}

/* From PyTorch's axes to NHWC, and back. */
static void to_pixels(struct array *image) {
    if (image->rank == 3) insert_axis(image, 2);
    move_axis(image, 1, 3);
}

static void to_image(struct array *pixels, size_t rank) {
    move_axis(pixels, 3, 1);
    if (rank == 3) remove_axis(pixels, 2);
}

static halfk_shape shape_of(const struct array *pixels) {
    return (halfk_shape){pixels->shape[0], pixels->shape[1], pixels->shape[2], pixels->shape[3]};
}

static bool shape_output(struct array *y, const struct array *x, const halfk_window *window,
                         size_t channels) {
    halfk_shape shape;
    if (halfk_output_shape(shape_of(x), window, &shape) != HALFK_OK) return refuse(halfk_last_error()), false;
    *y = (struct array){
        .type = x->type, .rank = 4, .shape = {shape.batch, shape.height, shape.width, channels}};
    lay_out(y);
    return true;
}

static void free_conv(struct packed_conv *packed) {
    halfk_conv_destroy(packed->conv);
    free(packed);
}

static void free_conv_in(PyObject *capsule) { free_conv(PyCapsule_GetPointer(capsule, PACKED_CONV)); }

PyObject *py_pack_conv(PyObject *module, PyObject *arguments) {
    (void)module;
    struct array filter, bias;
    halfk_window window;
    Py_ssize_t groups;
    if (!PyArg_ParseTuple(arguments, "O&O&O&n", read_floats, &filter, read_optional_floats, &bias,
                          read_window, &window, &groups))
        return NULL;
    size_t rank = filter.rank;
    if (rank == 3) insert_axis(&filter, 2);
    if (filter.rank != 4 || filter.shape[2] != window.height || filter.shape[3] != window.width ||
        groups < 1 || (bias.data && (bias.rank != 1 || bias.shape[0] != filter.shape[0])))
        return refuse("the filter, its bias and its window do not fit each other");
    struct packed_conv *packed = malloc(sizeof *packed);
    if (!packed) return PyErr_NoMemory();
    *packed = (struct packed_conv){NULL, window, rank, filter.shape[0]};

    struct call call = begin_call(host_pool(1));
    as_contiguous(&call, &filter);
    as_contiguous(&call, &bias);
    halfk_conv_source source = {.in_channels = filter.shape[1] * (size_t)groups,
                                .out_channels = filter.shape[0],
                                .groups = (size_t)groups,
                                .window = window,
                                .filter = filter.data,
                                .filter_type = filter.type,
                                .bias = bias.data,
                                .bias_type = bias.type,
                                .precision = HALFK_NORMWISE};
    flush_subnormals(&call);
    STEP(&call, halfk_conv_create(&source, &packed->conv));
    PyObject *capsule = end_call(&call) ? PyCapsule_New(packed, PACKED_CONV, free_conv_in) : NULL;
    if (!capsule) free_conv(packed);
    return capsule;
}

PyObject *py_convolve(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *capsule;
    struct array x, residual, y;
    halfk_activation activation;
    Py_ssize_t threads;
    if (!PyArg_ParseTuple(arguments, "OO&O&O&n", &capsule, read_floats, &x, read_optional_floats, &residual,
                          read_activation, &activation, &threads))
        return NULL;
    const struct packed_conv *packed = PyCapsule_GetPointer(capsule, PACKED_CONV);
    if (!packed) return NULL;
    if (x.rank != packed->rank || (residual.data && residual.rank != x.rank))
        return refuse("x and the filter differ in rank");
    to_pixels(&x);
    if (residual.data) to_pixels(&residual);
    if (!shape_output(&y, &x, &packed->window, packed->out_channels)) return NULL;
    if (!fits_result(&residual, &y)) return refuse("the residual does not fit the result");

    struct call call = begin_call(host_pool((size_t)threads));
    size_t input_ld = as_rows(&call, &x), residual_ld = as_rows(&call, &residual);
    struct array output = start_result(&call, &y);
    halfk_conv_args args = {.conv = packed->conv,
                            .input = x.data,
                            .shape = shape_of(&x),
                            .residual = residual.data,
                            .activation = activation,
                            .output = output.data,
                            .input_ld = input_ld,
                            .residual_ld = residual_ld,
                            .input_type = x.type,
                            .output_type = output.type};
    flush_subnormals(&call);
    STEP(&call, halfk_convolve(&args, &call.pool));
    finish_result(&call, &y, &output);
    to_image(&y, packed->rank);
    return export_result(&call, &y);
}

PyObject *py_pool(PyObject *module, PyObject *arguments) {
    (void)module;
    struct array x, y;
    PyObject *tuple;
    int is_max, counts_padding;
    Py_ssize_t threads;
    if (!PyArg_ParseTuple(arguments, "O&Oppn", read_floats, &x, &tuple, &is_max, &counts_padding, &threads))
        return NULL;
    if (x.rank != 4) return refuse("x is not a batch of images");
    to_pixels(&x);
    halfk_window window = {.height = x.shape[1], .width = x.shape[2]};
    if ((tuple != Py_None && !read_window(tuple, &window)) || !shape_output(&y, &x, &window, x.shape[3]))
        return NULL;

    struct call call = begin_call(host_pool((size_t)threads));
    as_contiguous(&call, &x);
    struct array output = start_result(&call, &y);
    halfk_pool_args args = {x.data, shape_of(&x), window, counts_padding, output.data, x.type, output.type};
    STEP(&call, (is_max ? halfk_max_pool : halfk_avg_pool)(&args, &call.pool));
    finish_result(&call, &y, &output);
    to_image(&y, 4);
    return export_result(&call, &y);
}
