/* Copies an OrtGraph, and gives each node its operator or the reason why it has none. */
#include <stdio.h>
#include <string.h>

#include "operators/operators.h"

/* ---- Values ---- */

static struct value **slot_for(const struct graph *graph, const char *name) {
    size_t hash = 0;
    for (const char *c = name; *c; c++) hash = hash * 1000003 + (unsigned char)*c;
    size_t slot = hash % graph->slot_count;
    while (graph->by_name[slot] && strcmp(graph->by_name[slot]->name, name) != 0)
        slot = (slot + 1) % graph->slot_count;
    return &graph->by_name[slot];
}

/* Keeps the table at most half full. */
static void make_room_for_value(struct graph *graph) {
    if (2 * graph->value_count < graph->slot_count) return;
    struct value **old = graph->values;
    graph->slot_count = 4 * graph->slot_count + 61;
    graph->by_name = NEW(&graph->arena, struct value *, graph->slot_count);
    graph->values = NEW(&graph->arena, struct value *, graph->slot_count / 2 + 1);
    for (size_t i = 0; i < graph->value_count; i++)
        graph->values[i] = *slot_for(graph, old[i]->name) = old[i];
}

/* Leaves TYPE_NONE on what is not a tensor of a handled type and rank. */
static void import_type(struct value *value, const OrtValueInfo *info) {
    const OrtTypeInfo *type = NULL;
    const OrtTensorTypeAndShapeInfo *tensor;
    ONNXTensorElementDataType element;
    enum ONNXType kind = ONNX_TYPE_UNKNOWN;
    ort->ReleaseStatus(ort->GetValueInfoTypeInfo(info, &type)); /* an error means that there is none */
    if (type) check_ort(ort->GetOnnxTypeFromTypeInfo(type, &kind));
    if (kind != ONNX_TYPE_TENSOR) return;
    check_ort(ort->CastTypeInfoToTensorInfo(type, &tensor));
    if (ort->TensorTypeAndShape_HasShape(tensor)) {
        size_t rank;
        int64_t dims[MAX_RANK];
        check_ort(ort->GetDimensionsCount(tensor, &rank));
        if (rank > MAX_RANK) return;
        check_ort(ort->GetDimensions(tensor, dims, rank));
        value->rank = (int)rank;
        value->count = 1;
        for (size_t axis = 0; axis < rank && value->count != UNKNOWN; axis++)
            if (dims[axis] < 0 || __builtin_mul_overflow(value->count, dims[axis], &value->count))
                value->count = UNKNOWN;
    }
    check_ort(ort->GetTensorElementType(tensor, &element));
    value->type = from_onnx(element);
}

static void import_constant(struct value *value, const OrtValueInfo *info) {
    bool constant;
    const OrtValue *initializer = NULL;
    check_ort(ort->ValueInfo_IsConstantInitializer(info, &constant));
    if (!constant || value->type == TYPE_NONE) return;
    check_ort(ort->ValueInfo_GetInitializerValue(info, &initializer));
    value->constant = from_ort(initializer);
    value->constant.fits_f16 = is_in_f16_range(&value->constant);
    value->rank = (int)value->constant.shape.rank;
    value->count = (int64_t)count_of(&value->constant.shape);
}

static struct value *import_value(struct graph *graph, const OrtValueInfo *info) {
    if (!info) return NULL;
    const char *name;
    check_ort(ort->GetValueInfoName(info, &name));
    make_room_for_value(graph);
    struct value **slot = slot_for(graph, name);
    if (*slot) return *slot;
    struct value *value = NEW(&graph->arena, struct value, 1);
    *value = (struct value){.name = copy_string(&graph->arena, name),
                            .id = graph->value_count,
                            .rank = UNKNOWN,
                            .count = UNKNOWN};
    import_type(value, info);
    import_constant(value, info);
    return graph->values[graph->value_count++] = *slot = value;
}

struct value_list import_values(struct graph *graph, const OrtNode *node, enum side side) {
    OrtStatus *(*const counters[])(const OrtNode *, size_t *) = {
        ort->Node_GetNumInputs, ort->Node_GetNumImplicitInputs, ort->Node_GetNumOutputs};
    OrtStatus *(*const getters[])(const OrtNode *, const OrtValueInfo **, size_t) = {
        ort->Node_GetInputs, ort->Node_GetImplicitInputs, ort->Node_GetOutputs};
    size_t count;
    check_ort(counters[side](node, &count));
    const OrtValueInfo **infos = NEW(&graph->arena, const OrtValueInfo *, count);
    check_ort(getters[side](node, infos, count));
    struct value **values = NEW(&graph->arena, struct value *, count);
    for (size_t i = 0; i < count; i++) values[i] = import_value(graph, infos[i]);
    return (struct value_list){values, count};
}

/* ---- Attributes ---- */

static void *read_attribute(struct arena *arena, const OrtOpAttr *source, OrtOpAttrType type, size_t *bytes) {
    *bytes = 0;
    ort->ReleaseStatus(ort->ReadOpAttr(source, type, NULL, 0, bytes)); /* fails, but gives the size */
    void *data = allocate(arena, *bytes + 1, 1);
    if (*bytes) check_ort(ort->ReadOpAttr(source, type, data, *bytes, bytes));
    return data;
}

/* Only a tensor of one element is kept, which is all that any operator here has. */
static struct tensor read_scalar(struct arena *arena, const OrtOpAttr *source) {
    void *copy = NEW(arena, int64_t, 1);
    OrtValue *value;
    check_ort(ort->OpAttr_GetTensorAttributeAsOrtValue(source, &value));
    struct tensor t = from_ort(value);
    bool kept = exists(&t) && count_of(&t.shape) == 1;
    if (kept) memcpy(copy, t.data, element_size(t.type));
    ort->ReleaseValue(value);
    return contiguous(copy, kept ? t.type : TYPE_NONE, (struct shape){0});
}

static struct attribute import_attribute(struct arena *arena, const OrtOpAttr *source) {
    const char *name;
    OrtOpAttrType type;
    size_t bytes;
    check_ort(ort->OpAttr_GetName(source, &name));
    check_ort(ort->OpAttr_GetType(source, &type));
    struct attribute attribute = {.name = copy_string(arena, name)};
    if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS) {
        attribute.integers = read_attribute(arena, source, type, &bytes);
        attribute.count = bytes / sizeof(int64_t);
    }
    if (type == ORT_OP_ATTR_FLOAT) attribute.number = *(float *)read_attribute(arena, source, type, &bytes);
    if (type == ORT_OP_ATTR_STRING) attribute.text = read_attribute(arena, source, type, &bytes);
    if (type == ORT_OP_ATTR_TENSOR) attribute.tensor = read_scalar(arena, source);
    return attribute;
}

static void import_attributes(struct arena *arena, struct node *node, const OrtNode *source) {
    check_ort(ort->Node_GetNumAttributes(source, &node->attribute_count));
    const OrtOpAttr **sources = NEW(arena, const OrtOpAttr *, node->attribute_count);
    check_ort(ort->Node_GetAttributes(source, sources, node->attribute_count));
    node->attributes = NEW(arena, struct attribute, node->attribute_count);
    for (size_t i = 0; i < node->attribute_count; i++)
        node->attributes[i] = import_attribute(arena, sources[i]);
}

/* ---- Nodes ---- */

static const char *qualified_type(struct arena *arena, const OrtNode *source) {
    const char *domain, *type;
    check_ort(ort->Node_GetDomain(source, &domain));
    check_ort(ort->Node_GetOperatorType(source, &type));
    if (!*domain || strcmp(domain, "ai.onnx") == 0) return copy_string(arena, type);
    size_t size = strlen(domain) + strlen(type) + 2;
    char *qualified = allocate(arena, size, 1);
    snprintf(qualified, size, "%s.%s", domain, type);
    return qualified;
}

static void add_reader(struct arena *arena, struct value_list list, struct node *node) {
    for (size_t i = 0; i < list.count; i++) {
        if (!list.values[i]) continue;
        struct reader *reader = NEW(arena, struct reader, 1);
        *reader = (struct reader){node, list.values[i]->readers};
        list.values[i]->readers = reader;
    }
}

static void import_node(struct graph *graph, struct node *node, const OrtNode *source) {
    const char *name;
    check_ort(ort->Node_GetName(source, &name));
    check_ort(ort->Node_GetSinceVersion(source, &node->version));
    node->name = copy_string(&graph->arena, name);
    node->type = qualified_type(&graph->arena, source);

    struct value_list inputs = import_values(graph, source, INPUTS),
                      outputs = import_values(graph, source, OUTPUTS);
    node->inputs = inputs.values;
    node->input_count = inputs.count;
    node->outputs = outputs.values;
    node->output_count = outputs.count;
    add_reader(&graph->arena, inputs, node);
    add_reader(&graph->arena, import_values(graph, source, SUBGRAPH_INPUTS), node);
    for (size_t i = 0; i < outputs.count; i++)
        if (outputs.values[i]) outputs.values[i]->producer = node;
}

static void choose_operator(struct arena *arena, struct node *node, const OrtNode *source) {
    const struct op *op = find_operator(node->type);
    if (op) import_attributes(arena, node, source);
    node->refusal = why_refused(op, node);
    node->op = node->refusal ? NULL : op;
}

void import_graph(struct graph *graph, const OrtGraph *source) {
    const char *name;
    check_ort(ort->Graph_GetName(source, &name));
    graph->name = copy_string(&graph->arena, name);

    check_ort(ort->Graph_GetNumNodes(source, &graph->node_count));
    graph->sources = NEW(&graph->arena, const OrtNode *, graph->node_count);
    check_ort(ort->Graph_GetNodes(source, graph->sources, graph->node_count));
    graph->nodes = NEW(&graph->arena, struct node, graph->node_count);
    for (size_t i = 0; i < graph->node_count; i++) {
        graph->nodes[i].position = i;
        import_node(graph, &graph->nodes[i], graph->sources[i]);
    }
    /* Backward, as the choice may depend on a node's readers. */
    for (size_t i = graph->node_count; i-- > 0;)
        choose_operator(&graph->arena, &graph->nodes[i], graph->sources[i]);

    size_t count;
    check_ort(ort->Graph_GetNumOutputs(source, &count));
    const OrtValueInfo **outputs = NEW(&graph->arena, const OrtValueInfo *, count);
    check_ort(ort->Graph_GetOutputs(source, outputs, count));
    for (size_t i = 0; i < count; i++)
        if (outputs[i]) import_value(graph, outputs[i])->is_output = true;
}
