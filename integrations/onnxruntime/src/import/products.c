/* Matrix products, convolutions and pools. */
#include "import/table.h"

static const char *parse_matmul(struct node *node, const struct description *onnx) {
    if (int_attribute(onnx, "transBatchA", 0) || int_attribute(onnx, "transBatchB", 0))
        return "it transposes its batch";
    node->parameters.matmul = (struct matmul_parameters){.alpha = float_attribute(onnx, "alpha", 1),
                                                         .beta = float_attribute(onnx, "beta", 1),
                                                         .transposes_a = int_attribute(onnx, "transA", 0),
                                                         .transposes_b = int_attribute(onnx, "transB", 0)};
    return NULL;
}

/* Whether the value is left out, or is a constant with that many elements. */
static bool is_optional_constant(const struct value *value, int64_t count) {
    return !value || (is_constant(value) && declared_count(value) == count);
}

static bool has_usual_activations(const struct description *onnx, halfk_rnn_kind kind) {
    const char *const *usual = kind == HALFK_LSTM
                                   ? CHOICES("Sigmoid,Tanh,Tanh", "Sigmoid,Tanh,Tanh,Sigmoid,Tanh,Tanh")
                                   : CHOICES("Sigmoid,Tanh", "Sigmoid,Tanh,Sigmoid,Tanh");
    return choice_attribute(onnx, "activations", usual) != UNKNOWN;
}

static const char *parse_recurrent(struct node *node, const struct description *onnx) {
    struct recurrent_parameters *p = &node->parameters.recurrent;
    const struct value *w = input_of(node, RECURRENT_W), *r = input_of(node, RECURRENT_R);
    int direction = choice_attribute(onnx, "direction", CHOICES("forward", "reverse", "bidirectional"));
    if (direction == UNKNOWN || int_attribute(onnx, "input_forget", 0) ||
        !has_usual_activations(onnx, p->kind))
        return "it has an option that halfk lacks";
    int64_t directions = direction == HALFK_BIDIRECTIONAL ? 2 : 1,
            size = int_attribute(onnx, "hidden_size", 0);
    int64_t rows = size < 1 || size > INT32_MAX ? 0 : directions * (p->kind == HALFK_LSTM ? 4 : 3) * size;
    if (!is_constant(w) || w->rank != 3 || w->dims[0] * w->dims[1] != rows || declared_count(w) == 0 || !r ||
        !is_optional_constant(r, rows * size) ||
        !is_optional_constant(input_of(node, RECURRENT_BIAS), 2 * rows) ||
        !is_optional_constant(input_of(node, RECURRENT_PEEPHOLES), directions * 3 * size))
        return "its weights are not constant, or do not fit together";
    *p = (struct recurrent_parameters){p->kind,
                                       (halfk_rnn_direction)direction,
                                       (size_t)w->dims[2],
                                       (size_t)size,
                                       float_attribute(onnx, "clip", 0),
                                       int_attribute(onnx, "linear_before_reset", 0),
                                       int_attribute(onnx, "layout", 0)};
    return p->clip >= 0 ? NULL : "its clip is negative";
}

const struct onnx_operator product_operators[] = {
    {"MatMul", OP_MATMUL, .parse = parse_matmul},
    {"Gemm", OP_MATMUL, parse_matmul, .since = 7},
    {"com.microsoft.FusedMatMul", OP_MATMUL, .parse = parse_matmul},
    {"LSTM", OP_RECURRENT, parse_recurrent, .since = 7, .parameters.recurrent.kind = HALFK_LSTM},
    {"GRU", OP_RECURRENT, parse_recurrent, .since = 7, .parameters.recurrent.kind = HALFK_GRU},
    {0},
};

/* ---- Windows ---- */

/* A list has `parts` numbers for each axis. The fields are those of the depth, the height and the width, for
 * each part. */
static bool read_list(const struct description *onnx, const char *name, size_t axes, int64_t least,
                      size_t *(*fields)[3], size_t parts) {
    enum { LARGEST = 1 << 13 }; /* so that a window's taps and extent are within halfk's limit */
    struct tensor list = tensor_attribute(onnx, name);
    if (length_of(&list) == 0) return true;
    if (length_of(&list) != parts * axes) return false;
    for (size_t part = 0; part < parts; part++)
        for (size_t axis = 0; axis < axes; axis++) {
            int64_t item = integer_at(&list, part * axes + axis);
            if (item < least || item > LARGEST) return false;
            *fields[part][3 - axes + axis] = (size_t)item;
        }
    return true;
}

static const char *parse_window(struct node *node, const struct description *onnx, int axes) {
    struct window_parameters *p = &node->parameters.window;
    int auto_pad = choice_attribute(onnx, "auto_pad", CHOICES("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"));
    if (axes != 1 && axes != 2 && !(axes == 3 && node->op == OP_CONV && auto_pad <= VALID))
        return "it is not known to be 1-D or 2-D";
    halfk_window *w = &p->window;
    halfk_depth_window *d = &p->depth;
    *w = (halfk_window){1, 1, 1, 1, 1, 1, .ceil_mode = int_attribute(onnx, "ceil_mode", 0)};
    *d = (halfk_depth_window){.taps = 1, .stride = 1, .dilation = 1};
    p->axes = (size_t)axes;
    p->auto_pad = auto_pad;
    size_t unused, *taps[] = {&d->taps, &w->height, &w->width},
                   *strides[] = {&d->stride, &w->stride_h, &w->stride_w},
                   *dilations[] = {&d->dilation, &w->dilation_h, &w->dilation_w},
                   *extras[] = {&unused, &p->extra_rows, &p->extra_columns},
                   *pads[][3] = {{&d->pad_front, &w->pad_top, &w->pad_left},
                                 {&d->pad_back, &w->pad_bottom, &w->pad_right}};
    bool fits = auto_pad != UNKNOWN && read_list(onnx, "kernel_shape", p->axes, 1, &taps, 1) &&
                read_list(onnx, "strides", p->axes, 1, &strides, 1) &&
                read_list(onnx, "dilations", p->axes, 1, &dilations, 1) &&
                read_list(onnx, "output_padding", p->axes, 0, &extras, 1) &&
                (auto_pad != EXPLICIT_PADS || read_list(onnx, "pads", p->axes, 0, pads, 2));
    return fits ? NULL : "its window is outside halfk's limits";
}

static const char *parse_conv(struct node *node, const struct description *onnx) {
    const struct value *filter = node->inputs[CONV_FILTER], *bias = input_of(node, CONV_BIAS);
    const char *reason = parse_window(node, onnx, filter->rank - 2);
    if (reason) return reason;
    int64_t groups = int_attribute(onnx, "group", 1);
    node->parameters.window.groups = (size_t)groups;
    if (groups < 1 || groups > INT32_MAX) return "it has no groups";
    if (!weights_of(filter)) return NULL;
    const struct shape *shape = &weights_of(filter)->tensor.shape;
    size_t outputs = node->op == OP_CONV ? shape->dims[0] : shape->dims[1] * (size_t)groups;
    bool fit = count_of(shape) && shape->dims[0] % (size_t)groups == 0 &&
               (!weights_of(bias) || length_of(&weights_of(bias)->tensor) == outputs);
    return fit ? NULL : "its weights are empty, or do not fit together";
}

static const char *parse_conv_transpose(struct node *node, const struct description *onnx) {
    const char *reason = parse_conv(node, onnx);
    if (reason) return reason;
    const struct window_parameters *p = &node->parameters.window;
    const struct value *filter = node->inputs[CONV_FILTER];
    struct tensor output_shape = tensor_attribute(onnx, "output_shape");
    if (exists(&output_shape) || p->auto_pad > VALID || p->window.dilation_h > 1 || p->window.dilation_w > 1)
        return "it has an output_shape, auto_pad or a dilation";
    if ((int64_t)p->window.stride_w > filter->dims[filter->rank - 1] ||
        (p->axes == 2 && (int64_t)p->window.stride_h > filter->dims[2]))
        return "its window is not known to be as long as its stride";
    return NULL;
}

static const char *parse_pool(struct node *node, const struct description *onnx) {
    struct window_parameters *p = &node->parameters.window;
    struct tensor kernel = tensor_attribute(onnx, "kernel_shape");
    const char *reason = parse_window(node, onnx, (int)length_of(&kernel));
    if (reason) return reason;
    p->counts_padding = int_attribute(onnx, "count_include_pad", 0);
    p->counts_overhang = onnx->version < 19 && !p->window.ceil_mode; /* as in ONNX Runtime */
    if (p->window.ceil_mode && p->auto_pad != EXPLICIT_PADS) return "it has both ceil_mode and auto_pad";
    return refuse_extra_outputs(node);
}

const struct onnx_operator window_operators[] = {
    {"Conv", OP_CONV, .parse = parse_conv},
    {"ConvTranspose", OP_CONV_TRANSPOSE, .parse = parse_conv_transpose},
    {"MaxPool", OP_POOL, parse_pool, .parameters.window.is_max = true},
    {"AveragePool", OP_POOL, .parse = parse_pool},
    {"GlobalMaxPool", OP_REDUCE, .parameters.reduce = {HALFK_REDUCE_MAX, SPATIAL_AXES, .keeps_axes = true}},
    {"GlobalAveragePool", OP_REDUCE,
     .parameters.reduce = {HALFK_REDUCE_MEAN, SPATIAL_AXES, .keeps_axes = true}},
    {0},
};
