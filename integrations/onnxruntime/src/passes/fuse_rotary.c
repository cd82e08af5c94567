/* x * cos + concat(-second half of x, first half of x) * sin. */
#include "passes/match.h"

static bool match_rotary(struct graph *graph, struct node *add, const struct node *straight,
                         const struct node *crossed) {
    for (size_t i = 0; i < 2; i++) {
        const struct node *concat = made_by(crossed->inputs[i], OP_CONCAT);
        const struct node *negate =
            concat && concat->input_count == 2 ? made_by_applying(concat->inputs[0], HALFK_NEGATE) : NULL;
        const struct node *slice = negate ? negate->inputs[0]->producer : NULL;
        if (!slice || (slice->op != OP_SLICE && slice->op != OP_SPLIT)) continue;
        int64_t axis = concat->parameters.axis;
        struct value *x = slice->inputs[0];
        if ((axis != -1 && axis != 3) || (straight->inputs[0] != x && straight->inputs[1] != x) ||
            !are_private(&(struct parts){4, {straight, negate, concat, crossed}}, add))
            continue;
        struct value *inputs[] = {[ROTARY_X] = x,
                                  [ROTARY_COSINES] = other_input(straight, x),
                                  [ROTARY_SINES] = crossed->inputs[!i],
                                  [FUSED_ROTARY_LOW] = concat->inputs[1],
                                  [FUSED_ROTARY_HIGH] = negate->inputs[0]};
        rewrite(graph, add, "halfk.Rotary", OP_FUSED_ROTARY, concat->parameters, inputs, LENGTH(inputs));
        return true;
    }
    return false;
}

void fuse_rotary(struct graph *graph, struct node *node) {
    if (!applies(node, HALFK_ADD) || !holds_floats(node->outputs[0])) return;
    const struct node *left = made_by_applying(node->inputs[0], HALFK_MULTIPLY),
                      *right = made_by_applying(node->inputs[1], HALFK_MULTIPLY);
    if (left && right && !match_rotary(graph, node, left, right)) match_rotary(graph, node, right, left);
}
