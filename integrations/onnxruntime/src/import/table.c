#include "import/table.h"

#include <string.h>

/* A later version of an operator may mean something new. */
enum { NEWEST_OPSET = 28 };

const struct family families[] = {
    {"Products", product_operators},      {"Windows", window_operators},
    {"Reductions", reduction_operators},  {"Norms", norm_operators},
    {"Attention", attention_operators},   {"Activations", activation_operators},
    {"Arithmetic", arithmetic_operators}, {"Logic", logic_operators},
    {"Movement", movement_operators},     {0},
};

const struct onnx_operator *find_operator(const char *type) {
    for (const struct family *family = families; family->name; family++)
        for (const struct onnx_operator *row = family->operators; row->type; row++)
            if (row->type[0] == type[0] && strcmp(row->type, type) == 0) return row;
    return NULL;
}

static bool are_handled(struct value *const *values, size_t count, bool takes_bytes) {
    for (size_t i = 0; i < count; i++)
        if (values[i] && (values[i]->type == TYPE_NONE || (values[i]->type == TYPE_U8 && !takes_bytes)))
            return false;
    return true;
}

static const char *why_refused(const struct onnx_operator *row, const struct node *node, int version) {
    if (!row) return "halfk has no such operator";
    if (version < row->since || version > NEWEST_OPSET) return "halfk does not have this version of it";
    if (!input_of(node, 0) || !output_of(node, 0)) return "its first input or output is left out";
    if (!are_handled(node->inputs, node->input_count, row->op == OP_CAST) ||
        !are_handled(node->outputs, node->output_count, false))
        return "halfk does not handle the type or the rank of one of its tensors";
    if (!has_trait(row->op, ANY_TYPE) && !holds_floats(node->inputs[0]))
        return "it works on integers or booleans";
    return NULL;
}

static void note_quantisation(struct node *node, const char *type) {
    static const struct {
        const char *type;
        bool quantises;
        unsigned dequantising_steps;
    } known[] = {
        {"QuantizeLinear", true, 0},
        {"DynamicQuantizeLinear", true, 1},
        {"DequantizeLinear", false, 1},
        {"MatMulInteger", false, 3},
        {"ConvInteger", false, 3},
        {"com.microsoft.QuantizeLinear", true, 0},
        {"com.microsoft.DequantizeLinear", false, 1},
        {"com.microsoft.DynamicQuantizeMatMul", true, 0},
        {"com.microsoft.DynamicQuantizeLSTM", true, 0},
        {"com.microsoft.MatMulNBits", true, 1},
    };
    for (size_t i = 0; i < LENGTH(known); i++) {
        if (strcmp(known[i].type, type) != 0) continue;
        node->quantises = known[i].quantises;
        node->dequantising_steps = known[i].dequantising_steps;
    }
}

void parse_node(struct node *node, const struct description *onnx) {
    const struct onnx_operator *row = find_operator(onnx->type);
    if (!row) note_quantisation(node, onnx->type);
    if (row && row->op == OP_RECURRENT && node->output_count &&
        !node->outputs[0]) { /* it may give only its states */
        node->outputs[0] = add_value(onnx->graph, "", TYPE_F32);
        node->outputs[0]->producer = node;
    }
    node->refusal = why_refused(row, node, onnx->version);
    if (!row || node->refusal) return;
    node->op = row->op;
    node->parameters = row->parameters;
    node->activation = row->activation;
    if (row->parse) node->refusal = row->parse(node, onnx);
    if (node->refusal) node->op = OP_UNKNOWN;
}

void attribute_to_input(struct node *node, const struct description *onnx, const char *name, size_t i) {
    struct tensor given = tensor_attribute(onnx, name);
    if (exists(&given)) set_input(onnx->graph, node, i, add_constant(onnx->graph, given));
}

bool has_any(struct value *const *values, size_t first, size_t count) {
    for (size_t i = first; i < count; i++)
        if (values[i]) return true;
    return false;
}

const char *refuse_extra_outputs(const struct node *node) {
    return has_any(node->outputs, 1, node->output_count) ? "halfk gives only its first output" : NULL;
}
