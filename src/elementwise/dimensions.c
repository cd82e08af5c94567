#include "elementwise.h"

/* Walks a dimension from its other end. */
static void reverse(struct elementwise_problem *p, struct dimension *dimension) {
    for (size_t t = 0; t < TENSORS; t++) {
        ptrdiff_t last = (ptrdiff_t)(dimension->length - 1) * dimension->strides[t];
        if (last != 0) p->data[t] = (const char *)p->data[t] + last * (ptrdiff_t)size_of_any(p->types[t]);
        dimension->strides[t] = -dimension->strides[t];
    }
}

/* Drops the dimensions of length 1, and sorts the rest by the output's strides, which become positive. */
static void sort_dimensions(struct elementwise_problem *p) {
    size_t kept = 0;
    for (size_t d = 0; d < p->rank; d++) {
        struct dimension next = p->dimensions[d];
        if (next.length == 1) continue;
        if (next.strides[TENSOR_OUTPUT] < 0) reverse(p, &next);
        size_t place = kept++;
        for (; place > 0 && p->dimensions[place - 1].strides[TENSOR_OUTPUT] < next.strides[TENSOR_OUTPUT];
             place--)
            p->dimensions[place] = p->dimensions[place - 1];
        p->dimensions[place] = next;
    }
    p->rank = kept;
}

static bool continues(const struct dimension *outer, const struct dimension *inner) {
    for (size_t t = 0; t < TENSORS; t++)
        if (outer->strides[t] != inner->strides[t] * (ptrdiff_t)inner->length) return false;
    return true;
}

void halfk_merge_dimensions(struct elementwise_problem *p) {
    sort_dimensions(p);
    size_t kept = 0;
    for (size_t d = 0; d < p->rank; d++) {
        struct dimension next = p->dimensions[d];
        if (kept > 0 && continues(&p->dimensions[kept - 1], &next))
            next.length *= p->dimensions[--kept].length;
        p->dimensions[kept++] = next;
    }
    if (kept < 2) {
        p->dimensions[1] = kept == 1 ? p->dimensions[0] : (struct dimension){1, {0, 0, 1}};
        p->dimensions[0] = (struct dimension){.length = 1};
    }
    p->rank = larger(kept, 2);
}
