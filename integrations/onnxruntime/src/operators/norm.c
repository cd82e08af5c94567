/* Layer, RMS, instance, group and batch normalisation. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "operators/operators.h"

struct norm {
    struct tensor x, residual, gain, bias; /* all but x may be absent, and are broadcast to it */
    size_t first_axis;                     /* a row is made of the axes from this one on */
    float epsilon;
    bool centered;
};

static float epsilon_of(const struct node *node) { return float_attribute(node, "epsilon", 1e-5F); }

static const char *accept_epsilon(struct node *node) {
    return epsilon_of(node) >= 0 && isfinite(epsilon_of(node)) ? NULL
                                                               : "its epsilon is negative or not finite";
}

static const char *accept_norm(struct node *node) {
    const char *reason = accept_epsilon(node);
    return reason ? reason : refuse_extra_outputs(node);
}

/* Whether a gain or a bias is absent, or the same for every row. */
static bool is_per_column(const struct norm *norm, const struct tensor *weights) {
    if (!exists(weights)) return true;
    struct tensor spread = broadcast(weights, &norm->x.shape);
    for (size_t axis = 0; axis < norm->first_axis; axis++)
        if (spread.strides[axis] && spread.shape.dims[axis] > 1) return false;
    return true;
}

static const void *column_values(struct run *run, const struct norm *norm, const struct tensor *weights,
                                 enum type type) {
    if (!exists(weights)) return NULL;
    struct tensor row = broadcast(weights, &norm->x.shape);
    for (size_t axis = 0; axis < norm->first_axis; axis++) row.shape.dims[axis] = 1;
    return dense(run, &row, type).data;
}

/* y and `sum`, which may be NULL, are contiguous fp16. */
static void normalize(struct run *run, const struct norm *norm, const struct tensor *y,
                      const struct tensor *sum) {
    if (count_of(&y->shape) == 0) return;
    struct tensor rows = as_rows(run, &norm->x, norm->first_axis), residual = {0};
    if (exists(&norm->residual)) {
        residual = broadcast(&norm->residual, &norm->x.shape);
        residual = as_rows(run, &residual, norm->first_axis);
    }
    bool per_column = is_per_column(norm, &norm->gain) && is_per_column(norm, &norm->bias);
    enum type type = norm->gain.type == TYPE_F32 || norm->bias.type == TYPE_F32 ? TYPE_F32 : TYPE_F16;
    halfk_norm_args args = {
        .rows = rows.shape.dims[0],
        .columns = rows.shape.dims[1],
        .input = rows.data,
        .input_ld = (size_t)rows.strides[0],
        .residual = residual.data,
        .residual_ld = (size_t)residual.strides[0],
        .gain = per_column ? column_values(run, norm, &norm->gain, type) : NULL,
        .bias = per_column ? column_values(run, norm, &norm->bias, type) : NULL,
        .weight_type = to_halfk(type),
        .epsilon = fmaxf(norm->epsilon, FLT_MIN), /* 0 would ask for halfk's default */
        .output = y->data,
        .sum = sum ? sum->data : NULL,
    };
    check_halfk((norm->centered ? halfk_layer_norm : halfk_rms_norm)(&args, &run->pool));
    if (!per_column && exists(&norm->gain)) combine(run, y, y, HALFK_MULTIPLY, &norm->gain, NO_ACTIVATION);
    if (!per_column && exists(&norm->bias)) combine(run, y, y, HALFK_ADD, &norm->bias, NO_ACTIVATION);
}

/* ---- Over the last axes ---- */

static bool is_centered(const struct node *node) {
    return !strstr(node->type, "RMS") && !strstr(node->type, "Simplified");
}

static bool run_layer_norm(struct run *run, const struct node *node) {
    struct norm norm = {.x = *input(run, node, 0),
                        .gain = *input(run, node, 1),
                        .bias = *input(run, node, 2),
                        .epsilon = epsilon_of(node),
                        .centered = is_centered(node)};
    norm.first_axis = resolve_axis(int_attribute(node, "axis", -1), norm.x.shape.rank);
    /* ONNX Runtime also takes a flat gain and bias for a row of several axes. */
    struct shape row = {0};
    for (size_t axis = norm.first_axis; axis < norm.x.shape.rank; axis++)
        append_dim(&row, norm.x.shape.dims[axis]);
    struct tensor *weights[] = {&norm.gain, &norm.bias};
    for (size_t i = 0; i < LENGTH(weights); i++)
        if (exists(weights[i]) && !broadcasts_to(&weights[i]->shape, &norm.x.shape))
            *weights[i] = reshaped(run, weights[i], row);
    struct tensor y = new_result(run, node->outputs[0], TYPE_F16, norm.x.shape, NULL);
    normalize(run, &norm, &y, NULL);
    return true;
}

static const char *accept_skip_norm(struct node *node) {
    return output_of(node, 1) || output_of(node, 2) ? "halfk does not give its statistics"
                                                    : accept_epsilon(node);
}

static bool run_skip_norm(struct run *run, const struct node *node) {
    bool centered = is_centered(node);
    struct norm norm = {.x = *input(run, node, 0),
                        .residual = *input(run, node, 1),
                        .gain = *input(run, node, 2),
                        .bias = *tensor_of(run, centered ? input_of(node, 3) : NULL),
                        .epsilon = epsilon_of(node),
                        .centered = centered};
    norm.first_axis = resolve_axis(-1, norm.x.shape.rank);
    const struct tensor *input_bias = input(run, node, centered ? 4 : 3);
    if (exists(input_bias)) {
        norm.x = temporary(run, TYPE_F16, norm.x.shape);
        combine(run, &norm.x, input(run, node, 0), HALFK_ADD, input_bias, NO_ACTIVATION);
    }
    struct tensor y = new_result(run, node->outputs[0], TYPE_F16, norm.x.shape, NULL), sum;
    if (output_of(node, 3)) sum = new_result(run, node->outputs[3], TYPE_F16, norm.x.shape, NULL);
    normalize(run, &norm, &y, output_of(node, 3) ? &sum : NULL);
    return true;
}

/* ---- Over any one axis, as a group ---- */

static bool run_fused_norm(struct run *run, const struct node *node) {
    struct norm norm = {.x = *input(run, node, 0),
                        .gain = *input(run, node, 1),
                        .bias = *input(run, node, 2),
                        .epsilon = epsilon_of(node),
                        .centered = node->op == &fused_layer_norm};
    struct shape shape = norm.x.shape;
    size_t axis = resolve_axis(int_attribute(node, "axis", -1), shape.rank), last = shape.rank - 1;
    struct tensor *operands[] = {&norm.x, &norm.gain, &norm.bias};
    for (size_t i = 0; i < LENGTH(operands); i++) {
        if (!exists(operands[i])) continue;
        if (!broadcasts_to(&operands[i]->shape, &shape)) return false;
        struct tensor spread = broadcast(operands[i], &shape);
        *operands[i] = with_axis_moved(&spread, axis, last);
    }
    norm.first_axis = last;
    struct tensor y = new_result(run, axis == last ? node->outputs[0] : NULL, TYPE_F16, norm.x.shape, NULL);
    normalize(run, &norm, &y, NULL);
    y = with_axis_moved(&y, last, axis);
    set_value(run, node->outputs[0], &y);
    return true;
}

/* Inputs: x, and an optional gain and bias. Attributes: axis and epsilon. */
const struct op fused_layer_norm = {"halfk.LayerNorm", .run = run_fused_norm};
const struct op fused_rms_norm = {"halfk.RMSNorm", .run = run_fused_norm};

/* ---- With a gain and a bias for each channel ---- */

static size_t channels_of(const struct tensor *x) { return x->shape.rank > 1 ? x->shape.dims[1] : 1; }

/* A vector with a value for each channel, shaped to broadcast to x. */
static struct tensor per_channel(struct run *run, const struct tensor *values, const struct tensor *x) {
    struct shape shape = SHAPE(channels_of(x));
    for (size_t axis = 2; axis < x->shape.rank; axis++) append_dim(&shape, 1);
    return reshaped(run, values, shape);
}

static void scale_and_shift(struct run *run, const struct node *group, const struct tensor *x,
                            const struct tensor *scale, const struct tensor *shift) {
    struct epilogue epilogue = {0};
    add_followers(run, group, &epilogue);
    struct tensor factor = per_channel(run, scale, x), offset = per_channel(run, shift, x);
    struct tensor y = new_result(run, group->outputs[0], x->type, x->shape, x);
    combine(run, &y, x, HALFK_MULTIPLY, &factor, NO_ACTIVATION);
    combine(run, &y, &y, HALFK_ADD, &offset, epilogue.activation);
}

static bool run_group_norm(struct run *run, const struct node *group) {
    const struct node *node = leader_of(group);
    const struct tensor *x = input(run, node, 0);
    if (x->shape.rank < 2) fail("the input has no channels");
    int64_t channels = (int64_t)channels_of(x), groups = int_attribute(node, "num_groups", channels);
    if (channels && (groups < 1 || channels % groups))
        fail("%" PRId64 " groups do not divide its channels", groups);
    struct tensor y = temporary(run, TYPE_F16, x->shape);
    if (count_of(&x->shape)) {
        size_t rows = x->shape.dims[0] * (size_t)groups;
        struct norm norm = {.x = reshaped(run, x, SHAPE(rows, count_of(&x->shape) / rows)),
                            .first_axis = 1,
                            .epsilon = epsilon_of(node),
                            .centered = true};
        normalize(run, &norm, &y, NULL);
    }
    scale_and_shift(run, group, &y, input(run, node, 1), input(run, node, 2));
    return true;
}

static const char *accept_batch_norm(struct node *node) {
    if (int_attribute(node, "training_mode", 0)) return "it is in training mode";
    return int_attribute(node, "spatial", 1) ? accept_norm(node) : "it is not spatial";
}

static bool run_batch_norm(struct run *run, const struct node *group) {
    const struct node *node = leader_of(group);
    const struct tensor *x = input(run, node, 0);
    struct shape vector = SHAPE(channels_of(x));
    const float *given[4]; /* scale, bias, mean and variance */
    for (size_t i = 0; i < LENGTH(given); i++) {
        struct tensor values = reshaped(run, input(run, node, i + 1), vector);
        given[i] = dense(run, &values, TYPE_F32).data;
    }
    struct tensor scale = temporary(run, TYPE_F32, vector), shift = temporary(run, TYPE_F32, vector);
    float *scales = scale.data, *shifts = shift.data, epsilon = epsilon_of(node);
    for (size_t c = 0; c < vector.dims[0]; c++) {
        scales[c] = given[0][c] / sqrtf(given[3][c] + epsilon);
        shifts[c] = given[1][c] - given[2][c] * scales[c];
    }
    scale_and_shift(run, group, x, &scale, &shift);
    return true;
}

const struct op norm_ops[] = {
    {"LayerNormalization", run_layer_norm, .accept = accept_norm},
    {"RMSNormalization", run_layer_norm, .accept = accept_norm},
    {"SimplifiedLayerNormalization", run_layer_norm, .accept = accept_norm},
    {"com.microsoft.SkipLayerNormalization", run_skip_norm, .accept = accept_skip_norm},
    {"com.microsoft.SkipSimplifiedLayerNormalization", run_skip_norm, .accept = accept_skip_norm},
    {"InstanceNormalization", run_group_norm, .takes = TAKES_ACTIVATION, .accept = accept_norm},
    {"GroupNormalization", run_group_norm, .since = 21, .takes = TAKES_ACTIVATION, .accept = accept_norm},
    {"BatchNormalization", run_batch_norm, .since = 7, .takes = TAKES_ACTIVATION,
     .accept = accept_batch_norm},
    {0},
};
