/* Matrix products, with what follows them. */
#include "operators/operators.h"

/* A product with k = 1 is exact as a broadcast. Rotary angles are made that way. */
static bool needs_no_sums(size_t k) { return k == 1; }

/* ---- Packing ---- */

static bool transposes_b(const struct node *node) {
    return node->op == OP_MATMUL && node->parameters.matmul.transposes_b;
}

struct weight_matrix {
    size_t n, k;
    halfk_matrix b;
};

static struct weight_matrix weight_matrix_of(const struct node *node, const struct tensor *b) {
    bool is_transposed = transposes_b(node);
    return (struct weight_matrix){
        b->shape.dims[!is_transposed],
        b->shape.dims[is_transposed],
        {b->data, 0, to_halfk(b->type), is_transposed ? HALFK_TRANSPOSED : HALFK_ROW_MAJOR}};
}

static void pack_matrix(struct packed *packed, halfk_precision precision) {
    struct weight_matrix w = weight_matrix_of(packed->node, &packed->source.tensor);
    check_halfk(halfk_pack_b_for(precision, w.n, w.k, w.b, packed->data));
}

unsigned prepare_matmul(struct node *node, struct weights *weights) {
    const struct constant *b = weights_of(node->inputs[MATMUL_B]);
    if (!b || b->tensor.shape.rank != 2 || count_of(&b->tensor.shape) == 0) return 0;
    struct weight_matrix w = weight_matrix_of(node, &b->tensor);
    if (needs_no_sums(w.k)) return 0;
    const char *key = format_string(&weights->arena, "matrix %d %s", w.b.layout,
                                    identity_of(weights, node->inputs[MATMUL_B]));
    node->packed = request_form(weights, key, halfk_packed_b_size_for(weights->precision, w.n, w.k),
                                pack_matrix, node, b);
    return 1 << MATMUL_B;
}

/* ---- Multiplying ---- */

/* activation(alpha * a * b + bias + residual) * gate, for stacks of matrices that broadcast to the result's.
 */
struct product {
    struct tensor a, b;
    const void *packed_b;
    float alpha;
    struct shape stacked; /* [...][m][n] */
    struct shape shape;   /* the same, less the axes that vectors lack */
    /* If they exist, the bias has n elements and the others have as many as the result. All are contiguous.
     */
    struct tensor bias, residual, gate;
    halfk_activation activation;
};

static struct tensor swapped_if(bool condition, const struct tensor *t) {
    return condition ? with_axis_moved(t, t->shape.rank - 1, t->shape.rank - 2) : *t;
}

/* As in NumPy, a vector is a row on the left and a column on the right, and the result lacks that axis. */
static struct product describe_product(struct run *run, const struct tensor *a, const struct tensor *b,
                                       const struct matmul_parameters *parameters) {
    size_t a_rank = a->shape.rank, b_rank = b->shape.rank;
    if (a_rank == 0 || b_rank == 0) fail("an input has no dimension");
    bool is_packed = run->node->packed && b == input(run, MATMUL_B) && is_as_packed(run, MATMUL_B);
    struct product p = {
        .a = a_rank == 1 ? reshaped(run, a, SHAPE(1, a->shape.dims[0]))
                         : swapped_if(parameters->transposes_a, a),
        .b = b_rank == 1 ? reshaped(run, b, SHAPE(b->shape.dims[0], 1))
                         : swapped_if(parameters->transposes_b, b),
        .packed_b = is_packed ? run->node->packed->data : NULL,
        .alpha = parameters->alpha,
    };
    struct shape left = p.a.shape, right = p.b.shape;
    size_t *a_depth = &left.dims[left.rank - 1], *b_depth = &right.dims[right.rank - 2];
    if (*a_depth != *b_depth) fail("A has %zu columns, but B has %zu rows", *a_depth, *b_depth);
    *a_depth = *b_depth = 1;
    p.stacked = p.shape = common_shape(&left, &right);
    p.shape.rank -= 2;
    if (a_rank > 1) append_dim(&p.shape, p.stacked.dims[p.stacked.rank - 2]);
    if (b_rank > 1) append_dim(&p.shape, last_dim(&p.stacked));
    return p;
}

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
    *t = dense(run, t, t->type);
    return (halfk_matrix){NULL, 0, type, HALFK_ROW_MAJOR};
}

/* The first element of each of t's matrices, in a stack of that shape. */
static struct tensor corners(const struct tensor *t, const struct shape *stack) {
    struct tensor view = *t;
    view.shape.rank -= 2;
    return broadcast(&view, stack);
}

/* y is contiguous. */
static void multiply(struct run *run, struct product *p, const struct tensor *y) {
    struct shape stack = p->stacked;
    stack.rank -= 2;
    if (p->b.shape.rank == 2) { /* one b serves all the rows of a */
        p->a = reshaped(run, &p->a,
                        SHAPE(count_between(&p->a.shape, 0, p->a.shape.rank - 1), last_dim(&p->a.shape)));
        stack.rank = 0;
    }
    halfk_gemm_args common = {
        .m = p->a.shape.dims[p->a.shape.rank - 2],
        .n = last_dim(&p->stacked),
        .k = last_dim(&p->a.shape),
        .c_type = to_halfk(y->type),
        .alpha = p->alpha == 1 ? NULL : &p->alpha,
        .bias = p->bias.data,
        .bias_type = to_halfk(p->bias.type),
        .residual_type = to_halfk(p->residual.type),
        .gate_type = to_halfk(p->gate.type),
        .activation = p->activation,
        .precision = run->precision,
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
        if (exists(&p->residual)) all[i].residual = element_at(&p->residual, i * size);
        if (exists(&p->gate)) all[i].gate = element_at(&p->gate, i * size);
        all[i].c = element_at(y, i * size);
    }
    check_halfk(count == 1 ? halfk_gemm(all, run->pool) : halfk_gemm_batch(all, count, run->pool));
}

/* alpha * a * b alone, in fp32. */
static struct tensor bare_product(struct run *run, struct product *p) {
    if (needs_no_sums(last_dim(&p->a.shape))) {
        struct tensor y = combined(run, &p->a, HALFK_MULTIPLY, &p->b, NO_ACTIVATION),
                      alpha = scalar(&p->alpha);
        if (p->alpha != 1) combine(run, &y, &y, HALFK_MULTIPLY, &alpha, NO_ACTIVATION);
        return reshaped(run, &y, p->shape);
    }
    struct tensor y = temporary(run, TYPE_F32, p->shape, NULL);
    if (count_of(&y.shape)) multiply(run, p, &y);
    return y;
}

/* ---- What follows ---- */

static bool is_bias(const struct tensor *t, const struct shape *shape, size_t n) {
    return t->shape.rank <= shape->rank && last_dim(shape) == n && last_dim(&t->shape) == n &&
           count_of(&t->shape) == n;
}

static bool covers(const struct tensor *t, const struct shape *shape) {
    return broadcasts_to(&t->shape, shape) && count_of(&t->shape) == count_of(shape);
}

/* Finds a place in the epilogue for what is added to the product while it has that shape. */
static bool place_addend(struct run *run, struct product *p, const struct tensor *addend,
                         const struct shape *shape) {
    if (!exists(addend)) return true;
    struct tensor *place = &p->residual;
    if (!exists(&p->bias) && is_bias(addend, shape, last_dim(&p->stacked)))
        place = &p->bias;
    else if (exists(&p->residual) || !covers(addend, shape))
        return false;
    *place = dense(run, addend, addend->type);
    return true;
}

struct tensor multiplied(struct run *run, const struct tensor *a, const struct tensor *b,
                         const struct tensor *bias) {
    struct product p = describe_product(run, a, b, &(struct matmul_parameters){.alpha = 1});
    bool is_placed = !needs_no_sums(last_dim(&p.a.shape)) && place_addend(run, &p, bias, &p.shape);
    struct tensor y = bare_product(run, &p);
    return is_placed ? y : combined(run, &y, HALFK_ADD, bias, NO_ACTIVATION);
}

static struct tensor scaled_c(struct run *run) {
    const struct tensor *c = input(run, MATMUL_C);
    struct tensor beta = scalar(&run->node->parameters.matmul.beta);
    if (!exists(c) || float_at(&beta, 0) == 1 || run->node->gives_only_shape) return *c;
    return float_at(&beta, 0) == 0 ? (struct tensor){0}
                                   : combined(run, c, HALFK_MULTIPLY, &beta, NO_ACTIVATION);
}

/* The result is written over a residual or a gate that nothing else needs. */
static struct tensor product_result(struct run *run, const struct shape *shape) {
    static const size_t candidates[] = {MATMUL_GATE, MATMUL_RESIDUAL, MATMUL_C};
    for (size_t i = 0; i < LENGTH(candidates); i++) {
        const struct tensor *t = input(run, candidates[i]);
        if (same_shape(&t->shape, shape) && count_of(shape) > last_dim(shape) && is_contiguous(t) &&
            may_overwrite(run, candidates[i], t))
            return result_over(run, candidates[i]);
    }
    return new_result(run, 0, *shape, NULL);
}

void run_matmul(struct run *run) {
    const struct node *node = run->node;
    const struct tensor c = scaled_c(run), *residual = input(run, MATMUL_RESIDUAL),
                        *gate = input(run, MATMUL_GATE);
    struct product p =
        describe_product(run, input(run, MATMUL_A), input(run, MATMUL_B), &node->parameters.matmul);
    struct shape sum = common_shape(&p.shape, &c.shape), target = sum;
    if (input_of(node, MATMUL_SHAPE))
        target = reshape_target(input(run, MATMUL_SHAPE), node->parameters.matmul.reshape.allows_zero, &sum);
    struct shape shape = common_shape(&target, &residual->shape);
    shape = common_shape(&shape, &gate->shape);
    if (node->gives_only_shape || count_of(&shape) == 0) {
        new_result(run, 0, shape, NULL);
        return;
    }

    struct product fused = p;
    if (!needs_no_sums(last_dim(&p.a.shape)) && place_addend(run, &fused, &c, &p.shape) &&
        place_addend(run, &fused, residual, &target) && (!exists(gate) || covers(gate, &target))) {
        if (exists(gate)) fused.gate = dense(run, gate, gate->type);
        fused.activation = node->activation;
        struct tensor y = product_result(run, &shape);
        multiply(run, &fused, &y);
        return;
    }
    if (node->is_fused && !needs_no_sums(last_dim(&p.a.shape))) log_unfused(run);
    struct tensor y = bare_product(run, &p);
    y = combined(run, &y, HALFK_ADD, &c, NO_ACTIVATION);
    y = reshaped(run, &y, target);
    y = combined(run, &y, HALFK_ADD, residual, node->activation);
    give(run, 0, combined(run, &y, HALFK_MULTIPLY, gate, NO_ACTIVATION));
}
