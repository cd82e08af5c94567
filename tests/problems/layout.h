/* Tensors that have a stride for each dimension. Each lies in a buffer of one row, from its lowest element
 * to its highest. */
#ifndef HALFK_TESTS_LAYOUT_H
#define HALFK_TESTS_LAYOUT_H

#include "problem.h"

struct shape {
    size_t rank, sizes[HALFK_MAX_RANK];
};

/* How a tensor departs from being contiguous. Each mask has a bit for each dimension. */
struct arrangement {
    unsigned broadcast, reversed;
    unsigned spaced; /* a gap follows each step along these */
    /* The dimensions from the outermost in memory to the innermost, as digits: "0213". Empty: in order. */
    char order[HALFK_MAX_RANK + 1];
};

struct layout {
    struct shape shape;
    ptrdiff_t strides[HALFK_MAX_RANK];
    bool contiguous;
    size_t origin, span; /* in the buffer */
};

size_t elements_of(const struct shape *shape);

/* A dimension of length 1 gets an absurd stride, which must have no effect. */
struct layout lay_out(struct shape shape, struct arrangement how);

/* Only the first `free_dimensions` depart, and only those of an input broadcast. */
struct arrangement draw_arrangement(struct source *source, size_t rank, size_t free_dimensions,
                                    bool is_input);

void describe_layout(struct problem *problem, const char *name, const struct layout *layout);

/* Where in the buffer an element is, given its place in row-major order. */
size_t place_of(const struct layout *layout, size_t element);

halfk_view view_of(const struct layout *layout, const struct tensor *buffer);

/* No element of the buffer that lies between the tensor's own was written. */
void expect_gaps_intact(const struct layout *layout, const struct tensor *buffer);

/* Strides that overflow, and for an output, that overlap. Nothing if the layout is contiguous. */
void offer_wrong_layout(struct problem *problem, const char *argument, struct layout *layout, bool is_output);

#endif
