/* A product, a convolution or the like, with the bias, residual and activation that follow it. */
#include "fusions/fusions.h"

void fuse_followers(struct graph *graph, struct node *step) {
    unsigned takes = step->parts || !is_float(step->outputs[0]->type) ? 0 : step->op->takes;
    int addends =
        !!(takes & TAKES_BIAS) + !!(takes & TAKES_RESIDUAL) - (is(step, "Gemm") && input_of(step, 2));
    bool may_reshape = takes & TAKES_RESHAPE;
    struct parts parts = {0};
    for (struct node *last = step; takes && last;) {
        add_part(&parts, last);
        const struct value *result = last->outputs[0];
        struct node *next = last->is_activation ? NULL : sole_reader(result);
        last = NULL;
        if (!next || !next->op) break;
        if (next->is_activation) {
            last = next;
        } else if (is(next, "Add") && !next->parts && addends > 0 && next->inputs[0] != next->inputs[1]) {
            last = next;
            addends--;
        } else if (is(next, "Reshape") && may_reshape) {
            last = next;
            may_reshape = false;
        }
    }
    if (parts.count > 1) make_group(graph, &parts, step->op, NULL, 0);
}
