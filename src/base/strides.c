#include "strides.h"

halfk_status halfk_resolve_strides(const char *call, const char *name, struct extents shape,
                                   const ptrdiff_t *given, halfk_type type, ptrdiff_t *resolved) {
    size_t span = 1; /* the elements from the lowest address to the highest */
    for (size_t d = shape.rank; d-- > 0;) {
        size_t length = shape.sizes[d], reach;
        resolved[d] = length == 1 ? 0 : given ? given[d] : (ptrdiff_t)span;
        if (__builtin_mul_overflow(length - 1, distance_of(resolved[d]), &reach) ||
            __builtin_add_overflow(span, reach, &span) || !fits_in_memory(span, size_of_any(type), 1))
            return INVALID(call, "the size overflows: dimension %zu has length %zu, and %s[%zu] is %td", d,
                           length, name, d, resolved[d]);
    }
    return HALFK_OK;
}

halfk_status halfk_resolve_output_strides(const char *call, const char *name, struct extents shape,
                                          const ptrdiff_t *given, halfk_type type, ptrdiff_t *resolved) {
    TRY(halfk_resolve_strides(call, name, shape, given, type, resolved));
    if (!given) return HALFK_OK;
    for (size_t d = 0; d < shape.rank; d++)
        if (shape.sizes[d] > 1 && given[d] == 0)
            return INVALID(call, "%s[%zu] is 0, on a dimension of length %zu", name, d, shape.sizes[d]);
    /* The dimensions whose strides are at most any one's must fit in the span that they cover. */
    for (size_t d = 0; d < shape.rank; d++) {
        size_t elements = 1, span = 1;
        bool overflows = false;
        for (size_t inner = 0; inner < shape.rank; inner++) {
            if (distance_of(resolved[inner]) > distance_of(resolved[d])) continue;
            overflows |= __builtin_mul_overflow(elements, shape.sizes[inner], &elements);
            span += (shape.sizes[inner] - 1) * distance_of(resolved[inner]);
        }
        if (overflows || elements > span)
            return INVALID(call, "%s[%zu] (%td) makes elements of the output overlap", name, d, resolved[d]);
    }
    return HALFK_OK;
}
