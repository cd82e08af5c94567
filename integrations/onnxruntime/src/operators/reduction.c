/* Means, global pools and softmax. */
#include "operators/operators.h"

typedef halfk_status pool_function(const halfk_pool_args *args, const halfk_threadpool *threads);

/* The reduced axes of x moved together, after `leading` of the others, as [before][reduced][after]. */
struct arrangement {
    struct tensor x;
    size_t before, reduced, after;
};

static struct arrangement arrange(const struct tensor *x, unsigned axes, size_t leading) {
    size_t order[MAX_RANK] = {0}, count = 0, sizes[3] = {1, 1, 1};
    for (size_t section = 0; section < 3; section++)
        for (size_t axis = 0; axis < x->shape.rank; axis++) {
            size_t side = axis < leading ? 0 : 2;
            if ((axes >> axis & 1 ? 1 : side) != section) continue;
            order[count++] = axis;
            sizes[section] *= x->shape.dims[axis];
        }
    return (struct arrangement){permuted(x, order), sizes[0], sizes[1], sizes[2]};
}

static struct shape reduced_shape(const struct shape *from, unsigned axes, bool keep) {
    struct shape shape = {0};
    for (size_t axis = 0; axis < from->rank; axis++)
        if (keep || !(axes >> axis & 1)) append_dim(&shape, axes >> axis & 1 ? 1 : from->dims[axis]);
    return shape;
}

static void pool_middle(struct run *run, const struct arrangement *a, pool_function *pool,
                        const struct tensor *y) {
    halfk_pool_args args = {.input = dense(run, &a->x, TYPE_F16).data,
                            .shape = {a->before, 1, a->reduced, a->after},
                            .window = {.height = 1, .width = a->reduced},
                            .output = y->data};
    if (count_of(&y->shape)) check_halfk(pool(&args, &run->pool));
}

/* Each row's mean, as its dot product with ones. */
static void average_rows(struct run *run, const struct arrangement *a, const struct tensor *y) {
    struct tensor rows = dense(run, &a->x, a->x.type), ones = temporary(run, rows.type, SHAPE(a->reduced));
    struct tensor means = temporary(run, TYPE_F32, y->shape);
    fill(run, &ones, 1);
    for (size_t i = 0; i < a->before; i++) {
        float sum = 0;
        if (a->reduced && rows.type == TYPE_F16)
            sum = halfk_dot_f16((halfk_f16 *)rows.data + i * a->reduced, ones.data, a->reduced);
        if (a->reduced && rows.type == TYPE_F32)
            sum = halfk_dot_f32((float *)rows.data + i * a->reduced, ones.data, a->reduced);
        ((float *)means.data)[i] = a->reduced ? sum / (float)a->reduced : 0;
    }
    copy(run, y, &means);
}

static bool average(struct run *run, const struct node *node, unsigned axes, bool keep) {
    const struct tensor *x = input(run, node, 0);
    const struct value *value = node->outputs[0];
    struct shape shape = reduced_shape(&x->shape, axes, keep);
    for (size_t leading = 0; leading < x->shape.rank && x->type == TYPE_F16; leading++) {
        struct arrangement columns = arrange(x, axes, leading);
        if (columns.after == 1 || columns.reduced == 0 || !is_contiguous(&columns.x)) continue;
        struct tensor y = new_result(run, value, TYPE_F16, shape, NULL);
        pool_middle(run, &columns, halfk_avg_pool, &y);
        return true;
    }
    struct arrangement rows = arrange(x, axes, MAX_RANK);
    struct tensor y = new_result(run, value, value->type, shape, NULL);
    average_rows(run, &rows, &y);
    return true;
}

static unsigned all_axes(const struct tensor *x) { return (1U << x->shape.rank) - 1; }
static unsigned spatial_axes(const struct tensor *x) { return all_axes(x) & ~3U; }

static bool run_reduce_mean(struct run *run, const struct node *node) {
    const struct tensor *x = input(run, node, 0);
    struct tensor list = integer_list(run, node, "axes", 1);
    unsigned axes = axis_bits(&list, x->shape.rank);
    if (!axes && !int_attribute(node, "noop_with_empty_axes", 0)) axes = all_axes(x);
    return average(run, node, axes, int_attribute(node, "keepdims", 1));
}

static bool run_global_average(struct run *run, const struct node *node) {
    return average(run, node, spatial_axes(input(run, node, 0)), true);
}

static bool run_global_max(struct run *run, const struct node *node) {
    const struct tensor *x = input(run, node, 0);
    struct arrangement columns = arrange(x, spatial_axes(x), 1);
    struct tensor y =
        new_result(run, node->outputs[0], TYPE_F16, reduced_shape(&x->shape, spatial_axes(x), true), NULL);
    pool_middle(run, &columns, halfk_max_pool, &y);
    return true;
}

/* ---- Softmax ---- */

/* Takes each row's maximum out before rounding to fp16, so large scores and masks lose nothing. */
static struct tensor narrow_scores(struct run *run, const struct tensor *x, size_t first_axis) {
    size_t rows = count_between(&x->shape, 0, first_axis),
           columns = count_between(&x->shape, first_axis, x->shape.rank);
    struct tensor scores = contiguous(dense(run, x, TYPE_F32).data, TYPE_F32, SHAPE(rows, columns));
    struct tensor maxima = temporary(run, TYPE_F32, SHAPE(rows, 1)),
                  narrow = temporary(run, TYPE_F16, scores.shape);
    for (size_t i = 0; i < rows && columns; i++) {
        const float *row = (float *)scores.data + i * columns;
        float most = row[0];
        for (size_t j = 1; j < columns; j++) most = row[j] > most ? row[j] : most;
        ((float *)maxima.data)[i] = most;
    }
    combine(run, &narrow, &scores, HALFK_SUBTRACT, &maxima, NO_ACTIVATION);
    return narrow;
}

/* Before opset 13, a row is all the axes from `axis` on. */
static bool run_softmax(struct run *run, const struct node *node) {
    bool flattens = node->version < 13;
    struct tensor x = *input(run, node, 0);
    size_t axis = resolve_axis(int_attribute(node, "axis", flattens ? 1 : -1), x.shape.rank);
    size_t first = flattens ? axis : x.shape.rank - 1;
    x = with_axis_moved(&x, axis, first);
    struct tensor rows = x.type == TYPE_F32 ? narrow_scores(run, &x, first) : as_rows(run, &x, first);
    struct tensor y = new_result(run, axis == first ? node->outputs[0] : NULL, TYPE_F16, x.shape, NULL);
    halfk_softmax_args args = {.rows = rows.shape.dims[0],
                               .columns = rows.shape.dims[1],
                               .input = rows.data,
                               .input_ld = (size_t)rows.strides[0],
                               .log = is(node, "LogSoftmax"),
                               .output = y.data};
    check_halfk(halfk_softmax(&args, &run->pool));
    y = with_axis_moved(&y, first, axis);
    set_value(run, node->outputs[0], &y);
    return true;
}

const struct op reduction_ops[] = {
    {"ReduceMean", .run = run_reduce_mean},   {"GlobalAveragePool", .run = run_global_average},
    {"GlobalMaxPool", .run = run_global_max}, {"Softmax", .run = run_softmax},
    {"LogSoftmax", .run = run_softmax},       {0},
};
