/* Operators that read or write by indices. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "operators/operators.h"

static size_t checked_index(int64_t index, size_t size) {
    if (index < -(int64_t)size || index >= (int64_t)size)
        fail("index %" PRId64 " is outside a dimension of %zu", index, size);
    return (size_t)(index < 0 ? index + (int64_t)size : index);
}

/* ---- Compact tables ----
 * Each row is a power of two and a list of int16 to multiply it by. That takes the room of fp16, has fp32's
 * range, and errs by at most 2^-15 of the row's largest number. */

struct compact_table {
    float *scales;
    int16_t *steps;
};

static struct compact_table parts_of(const struct packed *packed) {
    float *scales = packed->data;
    return (struct compact_table){scales, (int16_t *)(scales + packed->source.tensor.shape.dims[0])};
}

static void compact_table(struct packed *packed, halfk_precision precision) {
    (void)precision;
    const struct tensor *table = &packed->source.tensor;
    struct compact_table compact = parts_of(packed);
    size_t columns = table->shape.dims[1];
    for (size_t i = 0; i < table->shape.dims[0]; i++) {
        struct tensor row = sliced(table, 0, i, 1);
        int exponent;
        frexpf(fmaxf(largest_magnitude(&row) * (1 + 0x1p-15F), 0x1p-110F), &exponent);
        compact.scales[i] = ldexpf(1, exponent - 15);
        const float *numbers = row.data, inverse = 1 / compact.scales[i];
        int16_t *steps = compact.steps + i * columns;
        for (size_t j = 0; j < columns; j++)
            steps[j] = (int16_t)(numbers[j] * inverse + copysignf(0.5F, numbers[j]));
    }
}

/* A column far smaller than the others would lose its digits. */
static bool has_even_columns(const struct tensor *table, struct arena *arena) {
    static const float WIDEST_RATIO = 128;
    size_t columns = table->shape.dims[1];
    halfk_reduce_args args = {
        HALFK_REDUCE_L1, 1,         table->shape.dims[0],       columns,
        table->data,     HALFK_F32, NEW(arena, float, columns), .output_type = HALFK_F32};
    check_halfk(halfk_reduce(&args, NULL));
    const float *sums = args.output;
    float largest = largest_magnitude(&(struct tensor){args.output, TYPE_F32, .shape = SHAPE(columns)});
    for (size_t j = 0; j < columns; j++)
        if (sums[j] != 0 && sums[j] < largest / WIDEST_RATIO) return false;
    return largest < 0x1p126F;
}

unsigned prepare_gather(struct node *node, struct weights *weights) {
    const struct constant *table = node->inputs[0]->constant;
    if (!table || !table->is_compact || node->parameters.axis != 0) return 0;
    const size_t *dims = table->tensor.shape.dims;
    const char *key = format_string(&weights->arena, "table %s", identity_of(weights, node->inputs[0]));
    if (!find_item(&weights->forms, key) && !has_even_columns(&table->tensor, &weights->arena)) return 0;
    node->packed = request_form(weights, key, dims[0] * (sizeof(float) + dims[1] * sizeof(int16_t)),
                                compact_table, node, table);
    return 1;
}

static struct tensor expanded_rows(struct run *run, const size_t *indices, size_t count, size_t columns) {
    struct tensor y = temporary(run, TYPE_F32, SHAPE(count, columns), NULL);
    struct compact_table compact = parts_of(run->node->packed);
    for (size_t i = 0; i < count; i++) {
        const int16_t *steps = compact.steps + indices[i] * columns;
        float *numbers = (float *)y.data + i * columns, scale = compact.scales[indices[i]];
        for (size_t j = 0; j < columns; j++) numbers[j] = (float)steps[j] * scale;
    }
    return y;
}

/* ---- Gather ---- */

void run_gather(struct run *run) {
    const struct tensor *x = input(run, 0), *indices = input(run, 1);
    size_t axis = resolve_axis(run->node->parameters.axis, x->shape.rank), count = count_of(&indices->shape);
    struct shape shape = x->shape;
    shape.rank = axis;
    for (size_t i = 0; i < indices->shape.rank; i++) append_dim(&shape, indices->shape.dims[i]);
    for (size_t i = axis + 1; i < x->shape.rank; i++) append_dim(&shape, x->shape.dims[i]);

    const int64_t *given = dense(run, indices, TYPE_I64).data;
    size_t *rows = scratch(run, count, sizeof *rows);
    for (size_t i = 0; i < count; i++) rows[i] = checked_index(given[i], x->shape.dims[axis]);
    struct tensor y;
    if (run->node->packed)
        y = expanded_rows(run, rows, count, x->shape.dims[1]);
    else
        y = count == 1 ? sliced(x, axis, rows[0], 1) : gathered(run, x, axis, rows, count);
    give(run, 0, reshaped(run, &y, shape));
}

/* ---- GatherND and ScatterND: each tuple of indices names a slice of x ---- */

struct named_slices {
    size_t *numbers, count; /* of the slices, which are counted in row-major order */
    size_t total, length;   /* x's slices, and the elements of each */
    struct shape shape;     /* of those that are named, together */
};

static struct named_slices name_slices(struct run *run, const struct shape *x, const struct tensor *indices) {
    size_t depth = last_dim(&indices->shape);
    if (indices->shape.rank == 0 || depth > x->rank) fail("its indices do not fit its input");
    struct named_slices named = {.total = count_between(x, 0, depth),
                                 .length = count_between(x, depth, x->rank),
                                 .shape = indices->shape};
    named.shape.rank--;
    named.count = count_of(&named.shape);
    named.numbers = scratch(run, named.count, sizeof(size_t));
    for (size_t axis = depth; axis < x->rank; axis++) append_dim(&named.shape, x->dims[axis]);
    const int64_t *given = dense(run, indices, TYPE_I64).data;
    for (size_t i = 0; i < named.count; i++) {
        named.numbers[i] = 0;
        for (size_t axis = 0; axis < depth; axis++)
            named.numbers[i] = named.numbers[i] * x->dims[axis] + checked_index(*given++, x->dims[axis]);
    }
    return named;
}

void run_gather_nd(struct run *run) {
    struct named_slices named = name_slices(run, &input(run, 0)->shape, input(run, 1));
    struct tensor slices = reshaped(run, input(run, 0), SHAPE(named.total, named.length));
    slices = gathered(run, &slices, 0, named.numbers, named.count);
    give(run, 0, reshaped(run, &slices, named.shape));
}

void run_scatter_nd(struct run *run) {
    const struct tensor *x = input(run, 0);
    struct named_slices named = name_slices(run, &x->shape, input(run, 1));
    if (!same_shape(&named.shape, &input(run, 2)->shape))
        fail("its updates do not have the shape of the slices");
    struct tensor y = is_contiguous(x) ? result_over(run, 0) : new_result(run, 0, x->shape, NULL);
    if (y.data != x->data) copy(run, &y, x);
    const char *updates = dense(run, input(run, 2), y.type).data;
    size_t bytes = named.length * element_size(y.type);
    for (size_t i = 0; bytes && i < named.count; i++)
        memcpy((char *)y.data + named.numbers[i] * bytes, updates + i * bytes, bytes);
}

/* ---- GatherElements ---- */

/* One row of the result. The steps are in bytes. */
struct picking {
    char *to;
    const char *from;
    const int64_t *indices;
    ptrdiff_t index_stride, row_step, axis_step;
    size_t length, axis_size;
};

static inline void pick_elements(struct picking p, size_t bytes) {
    for (ptrdiff_t i = 0; i < (ptrdiff_t)p.length; i++, p.to += bytes) {
        int64_t given = p.indices[i * p.index_stride];
        size_t index = (uint64_t)given < p.axis_size ? (size_t)given : checked_index(given, p.axis_size);
        memcpy(p.to, p.from + i * p.row_step + (ptrdiff_t)index * p.axis_step, bytes);
    }
}

void run_gather_elements(struct run *run) {
    const struct tensor *x = input(run, 0);
    struct tensor indices = with_type(run, input(run, 1), TYPE_I64), starts = *x;
    size_t rank = x->shape.rank, axis = resolve_axis(run->node->parameters.axis, rank),
           bytes = element_size(x->type);
    for (size_t i = 0; i < rank; i++)
        if (indices.shape.rank != rank || (i != axis && indices.shape.dims[i] > x->shape.dims[i]))
            fail("its indices do not fit its input");
    starts.shape = indices.shape;
    starts.strides[axis] = 0;
    struct tensor y = temporary(run, x->type, indices.shape, NULL);
    struct picking p = {.index_stride = indices.strides[rank - 1],
                        .row_step = starts.strides[rank - 1] * (ptrdiff_t)bytes,
                        .axis_step = x->strides[axis] * (ptrdiff_t)bytes,
                        .length = last_dim(&y.shape),
                        .axis_size = x->shape.dims[axis]};
    for (size_t first = 0, count = count_of(&y.shape); first < count; first += p.length) {
        p.to = (char *)y.data + first * bytes;
        p.from = element_at(&starts, first);
        p.indices = element_at(&indices, first);
        /* A constant size makes each copy one move. */
        if (bytes == 2)
            pick_elements(p, 2);
        else if (bytes == 4)
            pick_elements(p, 4);
        else
            pick_elements(p, bytes);
    }
    give(run, 0, y);
}
