#include "layout.h"

#include "flaw.h"

#include <stdlib.h>

size_t elements_of(const struct shape *shape) {
    size_t elements = 1;
    for (size_t d = 0; d < shape->rank; d++) elements *= shape->sizes[d];
    return elements;
}

struct layout lay_out(struct shape shape, struct arrangement how) {
    struct layout layout = {shape,
                            .contiguous = !how.broadcast && !how.reversed && !how.spaced && !how.order[0]};
    if (elements_of(&shape) == 0) return layout;
    size_t step = 1;
    layout.span = 1;
    for (size_t place = shape.rank; place-- > 0;) {
        size_t d = how.order[0] ? (size_t)(how.order[place] - '0') : place, length = shape.sizes[d];
        if (length == 1) layout.strides[d] = d % 2 ? PTRDIFF_MIN : 12345;
        if (length == 1 || how.broadcast >> d & 1) continue;
        step += how.spaced >> d & 1;
        layout.strides[d] = how.reversed >> d & 1 ? -(ptrdiff_t)step : (ptrdiff_t)step;
        if (layout.strides[d] < 0) layout.origin += (length - 1) * step;
        layout.span += (length - 1) * step;
        step *= length;
    }
    return layout;
}

struct arrangement draw_arrangement(struct source *source, size_t rank, size_t free_dimensions,
                                    bool is_input) {
    struct arrangement how = {0};
    size_t masks = (size_t)1 << free_dimensions;
    if (is_input && one_in(source, 3)) how.broadcast = (unsigned)draw_below(source, masks);
    if (one_in(source, 8)) how.reversed = (unsigned)draw_below(source, masks);
    if (one_in(source, 5)) how.spaced = (unsigned)draw_below(source, masks);
    if (!one_in(source, 3)) return how;
    for (size_t d = 0; d < rank && d < HALFK_MAX_RANK; d++) {
        size_t place = d < free_dimensions ? draw_below(source, d + 1) : d;
        how.order[d] = how.order[place];
        how.order[place] = (char)('0' + d);
    }
    return how;
}

void describe_layout(struct problem *problem, const char *name, const struct layout *layout) {
    if (layout->contiguous) return;
    problem_describe(problem, ", %s strides", name);
    for (size_t d = 0; d < layout->shape.rank; d++)
        problem_describe(problem, " %td", layout->shape.sizes[d] > 1 ? layout->strides[d] : 0);
}

size_t place_of(const struct layout *layout, size_t element) {
    size_t place = layout->origin;
    for (size_t d = layout->shape.rank; d-- > 0;) {
        place += element % layout->shape.sizes[d] * (size_t)layout->strides[d];
        element /= layout->shape.sizes[d];
    }
    return place;
}

halfk_view view_of(const struct layout *layout, const struct tensor *buffer) {
    const char *data = buffer->data ? (char *)buffer->data + layout->origin * buffer->element_size : NULL;
    return (halfk_view){data, buffer->type, layout->contiguous ? NULL : layout->strides};
}

void expect_gaps_intact(const struct layout *layout, const struct tensor *buffer) {
    size_t elements = elements_of(&layout->shape);
    if (elements == layout->span) return;
    bool *belongs = allocate(layout->span, sizeof *belongs);
    for (size_t i = 0; i < elements; i++) belongs[place_of(layout, i)] = true;
    const uint64_t poison = UINT64_MAX;
    size_t size = buffer->element_size;
    for (size_t i = 0; i < layout->span; i++)
        expect(belongs[i] || memcmp((char *)buffer->data + i * size, &poison, size) == 0,
               "the gap at %s[%zu] was written", buffer->name, i);
    free(belongs);
}

void offer_wrong_layout(struct problem *problem, const char *argument, struct layout *layout,
                        bool is_output) {
    if (layout->contiguous || layout->span == 0) return;
    for (size_t d = 0; d < layout->shape.rank; d++) {
        if (layout->shape.sizes[d] == 1) continue;
        offer_size(problem, argument, (size_t *)&layout->strides[d], PTRDIFF_MAX);
        if (is_output) offer_size(problem, argument, (size_t *)&layout->strides[d], 0);
    }
}
