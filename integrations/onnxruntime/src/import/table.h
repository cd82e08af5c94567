/* The table of ONNX's operators that the provider takes. */
#ifndef PROVIDER_TABLE_H
#define PROVIDER_TABLE_H

#include "import/attributes.h"

/* Reads a node's attributes into its parameters, and may rearrange its inputs and outputs. Returns NULL, or
 * why halfk cannot run it. */
typedef const char *parser(struct node *node, const struct description *onnx);

struct onnx_operator {
    const char *type;
    enum op op;
    parser *parse; /* or NULL */
    int since;     /* the oldest version that it follows */
    /* What the node starts with. */
    union parameters parameters;
    halfk_activation activation;
};

/* The operators end with one whose type is NULL. */
struct family {
    const char *name;
    const struct onnx_operator *operators;
};

extern const struct onnx_operator product_operators[], window_operators[], reduction_operators[],
    norm_operators[], attention_operators[], activation_operators[], arithmetic_operators[],
    logic_operators[], movement_operators[];

/* It ends with one whose name is NULL. */
extern const struct family families[];

const struct onnx_operator *find_operator(const char *type);

/* Gives a node, which has its inputs and outputs, either its operator and parameters or a refusal. */
void parse_node(struct node *node, const struct description *onnx);

/* ---- For parsers ---- */

/* If the attribute is given, it becomes a constant input. */
void attribute_to_input(struct node *node, const struct description *onnx, const char *name, size_t i);
bool has_any(struct value *const *values, size_t first, size_t count);
const char *refuse_extra_outputs(const struct node *node);

#endif
