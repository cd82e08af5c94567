/* x * cos + concat(-second half of x, first half of x) * sin. */
#include "fusions/fusions.h"

static bool match_rotary(struct graph *graph, struct node *add, struct node *straight, struct node *crossed) {
    if (!straight || !crossed) return false;
    for (size_t i = 0; i < 2; i++) {
        struct node *concat = made_by(crossed->inputs[i], "Concat");
        struct node *negate = concat && concat->input_count == 2 ? made_by(concat->inputs[0], "Neg") : NULL;
        const struct node *slice = negate ? maker(negate->inputs[0]) : NULL;
        if (!is(slice, "Slice") && !is(slice, "Split")) continue;
        int64_t axis = int_attribute(concat, "axis", 0);
        struct value *x = slice->inputs[0];
        if ((axis != -1 && axis != 3) || (straight->inputs[0] != x && straight->inputs[1] != x)) continue;

        struct value *inputs[] = {x, other_input(straight, x), crossed->inputs[!i], concat->inputs[1],
                                  negate->inputs[0]};
        struct node *nodes[] = {straight, negate, concat, crossed, add};
        struct parts parts = {0};
        for (size_t j = 0; j < LENGTH(nodes); j++) add_part(&parts, nodes[j]);
        for (size_t j = 0; j < LENGTH(inputs); j++)
            if (has_part(&parts, maker(inputs[j]))) return false;
        if (!are_private(&parts)) return false;
        make_group(graph, &parts, &fused_rotary, inputs, LENGTH(inputs));
        return true;
    }
    return false;
}

void fuse_rotary(struct graph *graph, struct node *step) {
    if (!is(step, "Add") || !is_float(step->outputs[0]->type)) return;
    struct node *left = made_by(step->inputs[0], "Mul"), *right = made_by(step->inputs[1], "Mul");
    if (!match_rotary(graph, step, left, right)) match_rotary(graph, step, right, left);
}
