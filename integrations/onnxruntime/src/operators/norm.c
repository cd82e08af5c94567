/* Layer, RMS, instance, group and batch normalisation. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "operators/operators.h"

/* ---- Over rows ---- */

/* The tensors' axes are in an order in which a row is made of the last ones. */
struct norm {
    struct tensor x, residual, gain, bias; /* those that exist have x's shape */
    size_t first_axis;
};

/* Whether a gain or a bias is absent, or is the same for each of x's rows. */
static bool is_per_column(const struct tensor *weights, const struct shape *x, size_t axis, size_t end) {
    if (!exists(weights)) return true;
    if (!broadcasts_to(&weights->shape, x)) return false;
    struct tensor spread = broadcast(weights, x);
    for (size_t i = 0; i < x->rank; i++)
        if ((i < axis || i >= end) && spread.strides[i] && x->dims[i] > 1) return false;
    return true;
}

static const void *column_values(struct run *run, const struct norm *norm, struct tensor weights,
                                 enum type type) {
    if (!exists(&weights)) return NULL;
    for (size_t axis = 0; axis < norm->first_axis; axis++) weights.shape.dims[axis] = 1;
    return dense(run, &weights, type).data;
}

/* y is contiguous. */
static void normalize(struct run *run, const struct norm *norm, const struct tensor *y) {
    const struct norm_parameters *p = &run->node->parameters.norm;
    bool gives_sum = output_of(run->node, 1);
    enum type type = norm->x.type,
              weight_type = norm->gain.type == TYPE_F32 || norm->bias.type == TYPE_F32 ? TYPE_F32 : TYPE_F16;
    if (norm->residual.type == TYPE_F32 || (gives_sum && result_type(run, 1, &y->shape) == TYPE_F32))
        type = TYPE_F32;
    struct tensor rows = as_rows(run, &norm->x, norm->first_axis, type), residual = {0}, sum = {0};
    if (exists(&norm->residual)) residual = as_rows(run, &norm->residual, norm->first_axis, type);
    if (gives_sum) sum = temporary(run, type, y->shape, NULL);
    halfk_norm_args args = {
        .rows = rows.shape.dims[0],
        .columns = rows.shape.dims[1],
        .input = rows.data,
        .input_ld = (size_t)rows.strides[0],
        .input_type = to_halfk(type),
        .residual = residual.data,
        .residual_ld = (size_t)residual.strides[0],
        .gain = column_values(run, norm, norm->gain, weight_type),
        .bias = column_values(run, norm, norm->bias, weight_type),
        .weight_type = to_halfk(weight_type),
        .epsilon = fmaxf(p->epsilon, FLT_MIN), /* 0 would ask for halfk's default */
        .output = y->data,
        .output_type = to_halfk(y->type),
        .sum = sum.data,
    };
    if (count_of(&y->shape))
        check_halfk((p->is_centered ? halfk_layer_norm : halfk_rms_norm)(&args, run->pool));
    if (gives_sum) give(run, 1, sum);
}

/* ONNX Runtime also takes a flat gain and bias for a row of several axes. */
static struct tensor weights_for_rows(struct run *run, size_t i, const struct shape *x, size_t axis) {
    const struct tensor *weights = input(run, i);
    if (!run->node->parameters.norm.spans_later_axes || !exists(weights) || broadcasts_to(&weights->shape, x))
        return *weights;
    struct shape row = {0};
    for (; axis < x->rank; axis++) append_dim(&row, x->dims[axis]);
    return reshaped(run, weights, row);
}

void run_norm(struct run *run) {
    const struct norm_parameters *p = &run->node->parameters.norm;
    struct tensor x = combined(run, input(run, NORM_X), HALFK_ADD, input(run, NORM_X_BIAS), NO_ACTIVATION);
    size_t rank = x.shape.rank, axis = resolve_axis(p->axis, rank),
           end = p->spans_later_axes ? rank : axis + 1;
    struct tensor gain = weights_for_rows(run, NORM_GAIN, &x.shape, axis),
                  bias = weights_for_rows(run, NORM_BIAS, &x.shape, axis);
    bool takes_weights =
        is_per_column(&gain, &x.shape, axis, end) && is_per_column(&bias, &x.shape, axis, end);

    struct norm norm = {x, *input(run, NORM_RESIDUAL), .first_axis = rank - (end - axis)};
    if (takes_weights) {
        norm.gain = gain;
        norm.bias = bias;
    }
    struct tensor *operands[] = {&norm.x, &norm.residual, &norm.gain, &norm.bias};
    for (size_t i = 0; i < LENGTH(operands); i++) {
        if (!exists(operands[i])) continue;
        struct tensor spread = broadcast(operands[i], &x.shape);
        *operands[i] = with_axis_moved(&spread, axis, norm.first_axis);
    }
    if (takes_weights && axis == norm.first_axis) {
        struct tensor y = new_result(run, 0, x.shape, NULL);
        normalize(run, &norm, &y);
        return;
    }
    struct tensor y =
        temporary(run, takes_weights ? result_type(run, 0, &x.shape) : TYPE_F32, norm.x.shape, NULL);
    normalize(run, &norm, &y);
    y = with_axis_moved(&y, norm.first_axis, axis);
    if (!takes_weights) {
        y = combined(run, &y, HALFK_MULTIPLY, &gain, NO_ACTIVATION);
        y = combined(run, &y, HALFK_ADD, &bias, NO_ACTIVATION);
    }
    give(run, 0, y);
}

/* ---- With a gain and a bias for each channel. These work in whatever order the axes have in memory. ---- */

static size_t channels_of(const struct tensor *x) { return x->shape.rank > 1 ? x->shape.dims[1] : 1; }

/* Input i, which has a number for each channel, in fp32 and shaped to broadcast to x. */
static struct tensor per_channel(struct run *run, size_t i, const struct tensor *x) {
    struct shape shape = SHAPE(channels_of(x));
    for (size_t axis = 2; axis < x->shape.rank; axis++) append_dim(&shape, 1);
    struct tensor values = dense(run, input(run, i), TYPE_F32);
    return reshaped(run, &values, shape);
}

/* gain / sqrt(variance + epsilon) */
static struct tensor scale_for(struct run *run, const struct tensor *gain, const struct tensor *variance) {
    struct tensor epsilon = scalar(&run->node->parameters.norm.epsilon);
    struct tensor deviation = combined(run, variance, HALFK_ADD, &epsilon, NO_ACTIVATION);
    combine(run, &deviation, &deviation, HALFK_SQRT, NULL, NO_ACTIVATION);
    return combined(run, gain, HALFK_DIVIDE, &deviation, NO_ACTIVATION);
}

/* bias - mean * scale */
static struct tensor shift_for(struct run *run, const struct tensor *bias, const struct tensor *mean,
                               const struct tensor *scale) {
    struct tensor shift = combined(run, mean, HALFK_MULTIPLY, scale, NO_ACTIVATION);
    combine(run, &shift, bias, HALFK_SUBTRACT, &shift, NO_ACTIVATION);
    return shift;
}

/* A depthwise convolution of one tap does it in one pass, if the channels are innermost. It rounds only once,
 * so a large shift would not cancel as it does in ONNX Runtime. */
static bool scale_and_shift_at_once(struct run *run, const struct tensor *x, const struct tensor *scale,
                                    const struct tensor *shift) {
    static const float LARGEST_SHIFT = 1024;
    size_t channels = channels_of(x), count = count_of(&x->shape);
    if (x->shape.rank < 3 || count == 0 || channels < 8 || count / channels > HALFK_MAX_WINDOW_EXTENT ||
        length_of(scale) != channels)
        return false;
    struct tensor pixels = with_axis_moved(x, 1, x->shape.rank - 1);
    if (!is_contiguous(&pixels) || !(largest_magnitude(shift) <= LARGEST_SHIFT)) return false;
    struct tensor y = new_result(run, 0, x->shape, x);
    size_t width = last_dim(&x->shape);
    halfk_depthwise_args args = {.input = x->data,
                                 .shape = {1, count / channels / width, width, channels},
                                 .window = {.height = 1, .width = 1},
                                 .filter = scale->data,
                                 .filter_type = HALFK_F32,
                                 .bias = shift->data,
                                 .bias_type = HALFK_F32,
                                 .activation = run->node->activation,
                                 .precision = HALFK_STRICT,
                                 .output = y.data,
                                 .input_type = to_halfk(x->type),
                                 .output_type = to_halfk(y.type)};
    check_halfk(halfk_depthwise(&args, run->pool));
    return true;
}

/* The result is activation(x * scale + shift). The scale and the shift are contiguous fp32. */
static void scale_and_shift(struct run *run, const struct tensor *x, const struct tensor *scale,
                            const struct tensor *shift) {
    if (scale_and_shift_at_once(run, x, scale, shift)) return;
    struct tensor y = new_result(run, 0, x->shape, x),
                  scaled = y.type == TYPE_F32 ? y : temporary(run, TYPE_F32, x->shape, x);
    combine(run, &scaled, x, HALFK_MULTIPLY, scale, NO_ACTIVATION);
    combine(run, &y, &scaled, HALFK_ADD, shift, run->node->activation);
}

/* Reduces each channel of each image, and then gives every channel the mean of those in its group. */
static struct tensor group_statistic(struct run *run, const struct tensor *x, size_t groups,
                                     halfk_reduction reduction) {
    struct tensor each = reduced(run, x, ((1U << x->shape.rank) - 1) & ~3U,
                                 &(struct reduce_parameters){.reduction = reduction});
    struct tensor grouped = reshaped(run, &each, SHAPE(x->shape.dims[0], groups, channels_of(x) / groups));
    struct tensor means =
        reduced(run, &grouped, 1U << 2, &(struct reduce_parameters){.reduction = HALFK_REDUCE_MEAN});
    means = broadcast(&means, &grouped.shape);
    return reshaped(run, &means, each.shape);
}

/* Of each channel's group. */
static struct tensor mean_square(struct run *run, const struct tensor *x, size_t groups) {
    struct tensor squares = group_statistic(run, x, groups, HALFK_REDUCE_SUM_OF_SQUARES);
    struct tensor pixels = scalar(&(float){(float)count_between(&x->shape, 2, x->shape.rank)});
    return combined(run, &squares, HALFK_DIVIDE, &pixels, NO_ACTIVATION);
}

/* Turns mean squares into variances. Returns false if that has cancelled more than two bits of any. */
static bool subtract_squared_means(const struct tensor *squares, const struct tensor *means) {
    for (size_t i = 0, count = count_of(&means->shape); i < count; i++) {
        float mean = float_at(means, i), *square = element_at(squares, i);
        if (!(mean * mean <= 0.75F * *square) || isinf(*square)) return false;
        *square -= mean * mean;
    }
    return true;
}

void run_group_norm(struct run *run) {
    struct tensor x = *input(run, 0);
    if (x.shape.rank < 2) fail("the input has no channels");
    if (count_of(&x.shape) == 0) {
        new_result(run, 0, x.shape, NULL);
        return;
    }
    int64_t channels = (int64_t)channels_of(&x), groups = run->node->parameters.norm.groups;
    if (groups == 0) groups = channels;
    if (groups < 1 || channels % groups) fail("%" PRId64 " groups do not divide its channels", groups);
    struct tensor gain = per_channel(run, 1, &x), shift = per_channel(run, 2, &x);
    struct tensor mean = group_statistic(run, &x, (size_t)groups, HALFK_REDUCE_MEAN),
                  variance = mean_square(run, &x, (size_t)groups);
    bool is_centered_first = !subtract_squared_means(&variance, &mean);
    if (is_centered_first) {
        x = combined(run, &x, HALFK_SUBTRACT, &mean, NO_ACTIVATION);
        variance = mean_square(run, &x, (size_t)groups);
    }
    struct tensor scale = scale_for(run, &gain, &variance);
    if (!is_centered_first) shift = shift_for(run, &shift, &mean, &scale);
    scale_and_shift(run, &x, &scale, &shift);
}

void run_batch_norm(struct run *run) {
    const struct tensor *x = input(run, 0);
    struct tensor gain = per_channel(run, 1, x), bias = per_channel(run, 2, x), mean = per_channel(run, 3, x),
                  variance = per_channel(run, 4, x);
    struct tensor scale = scale_for(run, &gain, &variance), shift = shift_for(run, &bias, &mean, &scale);
    scale_and_shift(run, x, &scale, &shift);
}
