#include "fusions/fusions.h"

/* Each is tried on every step before the next, so a later one sees an earlier one's groups. */
static fusion *const fusions[] = {
    fuse_rms_norm,  fuse_centering,  fuse_gain_and_bias, fuse_swap,
    fuse_attention, fuse_narrowing,  fuse_gain_and_bias, /* again, as a gain may follow the cast */
    fuse_rotary,    fuse_activation, fuse_followers,
};

void fuse(struct graph *graph) {
    for (size_t i = 0; i < LENGTH(fusions); i++)
        for (size_t position = 0; position < graph->node_count; position++) {
            struct node *step = step_at(graph, position);
            if (step && step->op) fusions[i](graph, step);
        }
}

struct node *made_by(const struct value *value, const char *type) {
    struct node *step = maker(value);
    return is(step, type) ? step : NULL;
}

bool is_scalar(const struct value *value, const struct value *beside) {
    return is_constant(value) && value->count == 1 &&
           value->rank <= (beside->rank == UNKNOWN ? 1 : beside->rank);
}

bool is_number(const struct value *value, float number, const struct value *beside) {
    return is_scalar(value, beside) && float_at(&value->constant, 0) == number;
}

bool single_integer(const struct node *node, const char *attribute, size_t i, int64_t *integer) {
    const struct attribute *list = find_attribute(node, attribute);
    const struct value *given = input_of(node, i);
    if (list ? list->count != 1 : !is_constant(given) || given->count != 1) return false;
    *integer = list ? list->integers[0] : integer_at(&given->constant, 0);
    return true;
}
