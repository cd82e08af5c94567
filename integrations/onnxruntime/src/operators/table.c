#include <string.h>

#include "operators/operators.h"

/* A later version of an operator may mean something new. */
enum { NEWEST_OPSET = 28 };

const struct op *find_operator(const char *type) {
    static const struct op *const tables[] = {
        view_ops,      arithmetic_ops, movement_ops,  product_ops, activation_ops, window_ops,
        reduction_ops, norm_ops,       attention_ops, rotary_ops,  resample_ops,   conv_transpose_ops};
    for (size_t i = 0; i < LENGTH(tables); i++)
        for (const struct op *op = tables[i]; op->type; op++)
            if (strcmp(op->type, type) == 0) return op;
    return NULL;
}

static bool all_handled(struct value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i] && values[i]->type == TYPE_NONE) return false;
    return true;
}

const char *why_refused(const struct op *op, struct node *node) {
    if (!op) return "halfk has no such operator";
    if (node->version < op->since || node->version > NEWEST_OPSET)
        return "halfk does not have this version of it";
    if (!input_of(node, 0) || !output_of(node, 0)) return "its first input or output is left out";
    if (!all_handled(node->inputs, node->input_count) || !all_handled(node->outputs, node->output_count))
        return "halfk does not handle the type or the rank of one of its tensors";
    if (!op->any_type && !is_float(node->inputs[0]->type)) return "it works on integers or booleans";
    node->op = op;
    return op->accept ? op->accept(node) : NULL;
}

const char *refuse_extra_outputs(struct node *node) {
    for (size_t i = 1; i < node->output_count; i++)
        if (node->outputs[i]) return "halfk gives only its first output";
    return NULL;
}

const char *refuse_weights_out_of_range(struct node *node) {
    for (size_t i = 0; i < 2; i++)
        if (is_constant(node->inputs[i]) && !node->inputs[i]->constant.fits_f16)
            return "its weights are outside fp16's range";
    return NULL;
}
