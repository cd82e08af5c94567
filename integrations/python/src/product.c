#include "product.h"

#include "memory.h"

static const char PACKED_MATRIX[] = "halfk.packed_matrix";

/* Describes the last two axes, or returns false if neither is contiguous. */
static bool describe(halfk_matrix *matrix, const struct array *a) {
    const size_t *shape = a->shape + a->rank - 2;
    const ptrdiff_t *strides = a->strides + a->rank - 2;
    for (size_t outer = 0; outer < 2; outer++) {
        size_t inner = 1 - outer;
        bool is_one_line = shape[outer] <= 1;
        if (shape[inner] > 1 && strides[inner] != 1) continue;
        if (!is_one_line && strides[outer] < (ptrdiff_t)shape[inner]) continue;
        *matrix = (halfk_matrix){a->data, is_one_line ? 0 : (size_t)strides[outer], a->type,
                                 inner == 1 ? HALFK_ROW_MAJOR : HALFK_TRANSPOSED};
        return true;
    }
    return false;
}

static halfk_matrix matrix_of(struct call *call, struct array *a) {
    halfk_matrix matrix = {0};
    if (describe(&matrix, a)) return matrix;
    replace_by_copy(call, a, a->type);
    return (halfk_matrix){.data = a->data, .type = a->type};
}

static void free_packed_matrix(PyObject *capsule) {
    free_memory(PyCapsule_GetPointer(capsule, PACKED_MATRIX));
}

PyObject *pack_matrix(struct call *call, struct array b, halfk_precision precision) {
    size_t k = b.shape[0], n = b.shape[1], bytes = halfk_packed_b_size_for(precision, n, k);
    struct packed_matrix *packed = bytes ? allocate_memory(sizeof *packed + bytes) : NULL;
    if (packed) {
        *packed = (struct packed_matrix){k, n, b.type, precision};
        halfk_matrix source = matrix_of(call, &b);
        STEP(call, halfk_pack_b_for(precision, n, k, source, packed->values));
    }
    STEP(call, packed ? HALFK_OK : HALFK_OUT_OF_MEMORY);
    PyObject *capsule = end_call(call) ? PyCapsule_New(packed, PACKED_MATRIX, free_packed_matrix) : NULL;
    if (!capsule) free_memory(packed);
    return capsule;
}

const struct packed_matrix *packed_matrix_in(PyObject *object) {
    return PyCapsule_IsValid(object, PACKED_MATRIX) ? PyCapsule_GetPointer(object, PACKED_MATRIX) : NULL;
}

bool shape_product(struct array *c, const struct array *a, const struct array *b) {
    c->rank = a->rank > b->rank ? a->rank : b->rank;
    c->shape[c->rank - 2] = a->shape[a->rank - 2];
    c->shape[c->rank - 1] = b->shape[b->rank - 1];
    for (size_t back = 3; back <= c->rank; back++) {
        size_t in_a = back <= a->rank ? a->shape[a->rank - back] : 1;
        size_t in_b = back <= b->rank ? b->shape[b->rank - back] : 1;
        if (in_a != in_b && in_a != 1 && in_b != 1) return false;
        c->shape[c->rank - back] = in_a == 1 ? in_b : in_a;
    }
    lay_out(c);
    return a->shape[a->rank - 1] == b->shape[b->rank - 2];
}

/* The start of the matrix of `a` that goes with c's matrix number `entry`. */
static char *matrix_at(const struct array *a, const struct array *c, size_t entry) {
    ptrdiff_t offset = 0;
    for (size_t back = 3; back <= a->rank; back++) {
        size_t size = c->shape[c->rank - back], axis = a->rank - back;
        if (a->shape[axis] > 1) offset += (ptrdiff_t)(entry % size) * a->strides[axis];
        entry /= size;
    }
    return a->data + offset * (ptrdiff_t)element_size(a->type);
}

static void multiply_each(struct call *call, const halfk_gemm_args *first, const struct array *c,
                          const struct array *a, const struct array *b) {
    enum { MOST_AT_ONCE = 256 };
    size_t entries = count_of(c, c->rank - 2), room = entries < MOST_AT_ONCE ? entries : MOST_AT_ONCE;
    halfk_gemm_args *batch = take_memory(room * sizeof *batch);
    STEP(call, batch ? HALFK_OK : HALFK_OUT_OF_MEMORY);
    for (size_t entry = 0, count = 0; batch && call->status == HALFK_OK && entry < entries; entry++) {
        halfk_gemm_args *args = &batch[count++];
        *args = *first;
        args->a.data = matrix_at(a, c, entry);
        args->b.data = matrix_at(b, c, entry);
        args->c = c->data + entry * first->m * first->n * element_size(c->type);
        if (count < room && entry + 1 < entries) continue;
        STEP(call, halfk_gemm_batch(batch, count, &call->pool));
        count = 0;
    }
    return_memory(batch);
}

void multiply(struct call *call, const struct array *c, struct array *a, struct array *b,
              const struct packed_matrix *packed, halfk_precision precision) {
    if (count_of(c, c->rank) == 0) return;
    halfk_gemm_args args = {.m = c->shape[c->rank - 2],
                            .n = c->shape[c->rank - 1],
                            .k = a->shape[a->rank - 1],
                            .a = matrix_of(call, a),
                            .b = packed ? (halfk_matrix){.data = packed->values, .layout = HALFK_PACKED}
                                        : matrix_of(call, b),
                            .c = c->data,
                            .c_type = c->type,
                            .precision = precision};
    if (packed) b->data = (char *)packed->values;
    if (count_of(c, c->rank - 2) > 1) {
        size_t stride = count_of(b, b->rank - 2) == 1 ? row_stride(a) : 0;
        if (stride == 0) {
            multiply_each(call, &args, c, a, b);
            return;
        }
        args.m = count_of(a, a->rank - 1); /* all of a's matrices are one tall one */
        args.a = (halfk_matrix){.data = a->data, .ld = stride, .type = a->type};
    }
    if (args.n == 1 && args.a.layout == HALFK_TRANSPOSED && !packed && is_contiguous(b)) {
        /* As a row times a matrix, which halfk streams faster. */
        halfk_matrix row = {.data = b->data, .type = b->type};
        args.b = (halfk_matrix){.data = a->data, .ld = args.a.ld, .type = a->type};
        args.a = row;
        args.n = args.m, args.m = 1;
    }
    STEP(call, halfk_gemm(&args, &call->pool));
}
