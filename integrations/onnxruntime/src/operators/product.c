/* MatMul and Gemm. */
#include "operators/operators.h"

static bool transposes(const struct node *node, size_t operand) {
    return int_attribute(node, operand ? "transB" : "transA", 0);
}

/* A product with k = 1 needs no sums, and is exact as a broadcast. Rotary angles are made that way. */
static bool is_outer_product(size_t k) { return k == 1; }

void pack_weights(struct node *node, struct arena *arena, const struct options *options) {
    const struct tensor *b = &node->inputs[1]->constant;
    if (!exists(b) || b->shape.rank != 2 || count_of(&b->shape) == 0) return;
    bool transposed = transposes(node, 1);
    size_t k = b->shape.dims[transposed], n = b->shape.dims[!transposed];
    if (is_outer_product(k)) return;
    node->packed_inputs = 1 << 1;
    for (const struct reader *reader = node->inputs[1]->readers; reader && !node->state;
         reader = reader->next) {
        const struct node *other = reader->node;
        if (other->op && other->op->prepare == pack_weights && other->inputs[1] == node->inputs[1] &&
            transposes(other, 1) == transposed)
            node->state = other->state;
    }
    if (node->state) return;
    node->state = allocate_aligned(arena, halfk_packed_b_size_for(options->precision, n, k));
    halfk_matrix matrix = {b->data, 0, to_halfk(b->type), transposed ? HALFK_TRANSPOSED : HALFK_ROW_MAJOR};
    check_halfk(halfk_pack_b_for(options->precision, n, k, matrix, node->state));
}

/* y = activation(alpha * a * b + bias + residual), for stacks of matrices that broadcast to y's. */
struct product {
    struct tensor a, b;
    const void *packed_b;
    float alpha;
    struct shape shape; /* [...][m][n] */
    struct epilogue epilogue;
};

/* How halfk reads the last two axes of t, which is copied if it cannot. The data is left for the caller. */
static halfk_matrix describe_matrices(struct run *run, struct tensor *t) {
    size_t row = t->shape.rank - 2, column = row + 1, rows = t->shape.dims[row],
           columns = t->shape.dims[column];
    ptrdiff_t down = rows > 1 ? t->strides[row] : (ptrdiff_t)columns,
              across = columns > 1 ? t->strides[column] : 1;
    halfk_type type = to_halfk(t->type);
    if (across == 1 && down >= (ptrdiff_t)columns)
        return (halfk_matrix){NULL, (size_t)down, type, HALFK_ROW_MAJOR};
    if (down == 1 && across >= (ptrdiff_t)rows)
        return (halfk_matrix){NULL, (size_t)across, type, HALFK_TRANSPOSED};
    *t = dense(run, t, TYPE_F16);
    return (halfk_matrix){NULL, 0, HALFK_F16, HALFK_ROW_MAJOR};
}

/* The first element of each of t's matrices, in a stack of that shape. */
static struct tensor corners(const struct tensor *t, const struct shape *stack) {
    struct tensor view = *t;
    view.shape.rank -= 2;
    return broadcast(&view, stack);
}

static void multiply_stacks(struct run *run, struct product *p, const struct tensor *y) {
    struct shape stack = p->shape;
    stack.rank -= 2;
    if (p->b.shape.rank == 2) { /* one b serves all the rows of a */
        size_t rank = p->a.shape.rank;
        p->a = reshaped(run, &p->a, SHAPE(count_between(&p->a.shape, 0, rank - 1), last_dim(&p->a.shape)));
        stack.rank = 0;
    }
    const struct tensor *bias = &p->epilogue.bias;
    struct tensor residual = p->epilogue.residual;
    if (exists(&residual)) residual = dense(run, &residual, residual.type);
    halfk_gemm_args common = {
        .m = p->a.shape.dims[p->a.shape.rank - 2],
        .n = last_dim(&p->shape),
        .k = last_dim(&p->a.shape),
        .c_type = to_halfk(y->type),
        .alpha = p->alpha == 1 ? NULL : &p->alpha,
        .bias = bias->data,
        .bias_type = to_halfk(bias->type),
        .residual_type = to_halfk(residual.type),
        .activation = p->epilogue.activation,
        .precision = run->plan->options.precision,
    };
    common.a = describe_matrices(run, &p->a);
    common.b = p->packed_b ? (halfk_matrix){.data = p->packed_b, .layout = HALFK_PACKED}
                           : describe_matrices(run, &p->b);

    size_t count = count_of(&stack), size = common.m * common.n;
    struct tensor a = corners(&p->a, &stack), b = corners(&p->b, &stack);
    halfk_gemm_args *all = scratch(run, count, sizeof *all);
    for (size_t i = 0; i < count; i++) {
        all[i] = common;
        if (common.k) all[i].a.data = element_at(&a, i);
        if (common.k && !p->packed_b) all[i].b.data = element_at(&b, i);
        if (exists(&residual)) all[i].residual = element_at(&residual, i * size);
        all[i].c = element_at(y, i * size);
    }
    check_halfk(count == 1 ? halfk_gemm(all, &run->pool) : halfk_gemm_batch(all, count, &run->pool));
}

static void multiply_outer(struct run *run, struct product *p, const struct tensor *y) {
    struct tensor sum = temporary(run, TYPE_F32, p->shape), alpha = scalar(&p->alpha);
    combine(run, &sum, &p->a, HALFK_MULTIPLY, &p->b, NO_ACTIVATION);
    if (p->alpha != 1) combine(run, &sum, &sum, HALFK_MULTIPLY, &alpha, NO_ACTIVATION);
    if (exists(&p->epilogue.residual)) {
        struct tensor residual = reshaped(run, &p->epilogue.residual, p->shape);
        combine(run, &sum, &sum, HALFK_ADD, &residual, NO_ACTIVATION);
    }
    struct tensor output = reshaped(run, y, p->shape), bias = p->epilogue.bias;
    if (exists(&bias)) bias = reshaped(run, &bias, SHAPE(count_of(&bias.shape)));
    combine(run, &output, &sum, exists(&bias) ? HALFK_ADD : HALFK_COPY, exists(&bias) ? &bias : NULL,
            p->epilogue.activation);
}

static struct tensor swapped_if(bool condition, struct tensor t) {
    return condition ? with_axis_moved(&t, t.shape.rank - 1, t.shape.rank - 2) : t;
}

/* As in NumPy, a vector is a row on the left and a column on the right, and the result lacks that axis. */
static struct product describe_product(struct run *run, const struct node *node, const struct tensor *a) {
    const struct tensor *b = input(run, node, 1);
    size_t a_rank = a->shape.rank, b_rank = b->shape.rank;
    if (a_rank == 0 || b_rank == 0) fail("an input has no dimension");
    struct product p = {
        .a = a_rank == 1 ? reshaped(run, a, SHAPE(1, a->shape.dims[0])) : swapped_if(transposes(node, 0), *a),
        .b = b_rank == 1 ? reshaped(run, b, SHAPE(b->shape.dims[0], 1)) : swapped_if(transposes(node, 1), *b),
        .packed_b = node->state,
        .alpha = float_attribute(node, "alpha", 1),
    };
    struct shape left = p.a.shape, right = p.b.shape;
    size_t *a_depth = &left.dims[left.rank - 1], *b_depth = &right.dims[right.rank - 2];
    if (*a_depth != *b_depth) fail("A has %zu columns, but B has %zu rows", *a_depth, *b_depth);
    *a_depth = *b_depth = 1;
    p.shape = p.epilogue.shape = common_shape(&left, &right);
    p.epilogue.shape.rank -= 2;
    if (a_rank > 1) append_dim(&p.epilogue.shape, p.shape.dims[p.shape.rank - 2]);
    if (b_rank > 1) append_dim(&p.epilogue.shape, last_dim(&p.shape));
    return p;
}

/* Gemm's beta * C. */
static void add_c(struct run *run, const struct tensor *c, float beta, struct product *p) {
    if (!exists(c) || beta == 0) return;
    if (beta == 1 && c->shape.rank <= 2 && last_dim(&c->shape) == last_dim(&p->shape) &&
        count_of(&c->shape) == last_dim(&p->shape)) {
        p->epilogue.bias = dense(run, c, c->type);
        return;
    }
    struct tensor factor = scalar(&beta);
    p->epilogue.residual = temporary(run, TYPE_F32, p->epilogue.shape);
    combine(run, &p->epilogue.residual, c, HALFK_MULTIPLY, &factor, NO_ACTIVATION);
}

static struct tensor finish_product(struct run *run, struct product *p, const struct value *value,
                                    enum type type) {
    struct tensor y = new_result(run, value, type, p->epilogue.shape, NULL);
    if (count_of(&y.shape))
        (is_outer_product(last_dim(&p->a.shape)) ? multiply_outer : multiply_stacks)(run, p, &y);
    return y;
}

static bool run_product(struct run *run, const struct node *group) {
    const struct node *node = leader_of(group);
    const struct value *value = group->outputs[0];
    struct product p = describe_product(run, node, input(run, node, 0));
    add_c(run, input(run, node, 2), float_attribute(node, "beta", 1), &p);
    if (group->parts && input(run, node, 1)->shape.rank == 1) return false; /* its last axis is not n */
    if (!add_followers(run, group, &p.epilogue)) return false;
    /* What is added to a product of two computed values is often a mask, beyond fp16's range. */
    bool is_masked = !is_constant(node->inputs[1]) &&
                     (p.epilogue.residual.type == TYPE_F32 || p.epilogue.bias.type == TYPE_F32);
    bool keeps_type = is_masked || is_outer_product(last_dim(&p.a.shape));
    finish_product(run, &p, value, keeps_type ? value->type : narrowest_for(value));
    return true;
}

struct tensor multiply_by_weights(struct run *run, const struct node *node, const struct tensor *a,
                                  const struct tensor *bias) {
    struct product p = describe_product(run, node, a);
    add_c(run, bias, 1, &p);
    return finish_product(run, &p, NULL, TYPE_F16);
}

static const char *accept_product(struct node *node) {
    if (int_attribute(node, "transBatchA", 0) || int_attribute(node, "transBatchB", 0))
        return "it transposes its batch";
    return refuse_weights_out_of_range(node);
}

#define PRODUCT                                                                                              \
    .run = run_product, .accept = accept_product, .prepare = pack_weights,                                   \
    .takes = TAKES_BIAS | TAKES_RESIDUAL | TAKES_ACTIVATION | TAKES_RESHAPE

const struct op product_ops[] = {
    {"MatMul", PRODUCT},
    {"Gemm", PRODUCT, .since = 7},
    {"com.microsoft.FusedMatMul", PRODUCT},
    {0},
};
