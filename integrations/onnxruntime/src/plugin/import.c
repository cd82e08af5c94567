#include "plugin/import.h"

#include <string.h>

#include "import/table.h"

static const char *copy_name(const struct import *import, const char *name) {
    return duplicate(import->graph->arena, name, strlen(name) + 1);
}

/* ---- Values ---- */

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
        check_ort(ort->GetDimensionsCount(tensor, &rank));
        if (rank > MAX_RANK) return;
        check_ort(ort->GetDimensions(tensor, value->dims, rank));
        value->rank = (int)rank;
    }
    check_ort(ort->GetTensorElementType(tensor, &element));
    value->type = from_onnx(element);
}

/* NULL unless the model keeps the tensor in another file. */
static const struct file_place *external_place(const struct import *import, const OrtValueInfo *info) {
    OrtExternalInitializerInfo *external;
    check_ort(ort->ValueInfo_GetExternalInitializerInfo(info, &external));
    if (!external) return NULL;
    struct arena *arena = import->graph->arena;
    const char *slash = strrchr(import->model_path, '/');
    struct file_place place = {
        format_string(arena, "%.*s%s", slash ? (int)(slash + 1 - import->model_path) : 0, import->model_path,
                      path_from_ort(import->scratch, ort->ExternalInitializerInfo_GetFilePath(external))),
        (uint64_t)ort->ExternalInitializerInfo_GetFileOffset(external)};
    ort->ReleaseExternalInitializerInfo(external);
    return duplicate(arena, &place, sizeof place);
}

static void import_initializer(const struct import *import, struct value *value, const OrtValueInfo *info) {
    bool is_fixed, may_be_fed;
    check_ort(ort->ValueInfo_IsConstantInitializer(info, &is_fixed));
    check_ort(ort->ValueInfo_IsOptionalGraphInput(info, &may_be_fed));
    if (value->type == TYPE_NONE || (!is_fixed && !may_be_fed)) return;
    const struct file_place *place = external_place(import, info);
    if (place && !is_fixed)
        return; /* ONNX Runtime maps it anew for each use, so a run could not recognise it */
    const OrtValue *initializer;
    check_ort(ort->ValueInfo_GetInitializerValue(info, &initializer));
    struct tensor tensor = from_ort(initializer);
    if (is_fixed) {
        make_constant(import->graph, value, tensor, value->name);
        value->constant->place = place;
        value->constant->is_external = place;
    } else {
        value->initial = NEW(import->graph->arena, struct constant, 1);
        *value->initial = (struct constant){tensor, value->name, .address = (uintptr_t)tensor.data};
    }
}

static struct value *import_value(struct import *import, const OrtValueInfo *info) {
    if (!info) return NULL;
    const char *name;
    check_ort(ort->GetValueInfoName(info, &name));
    struct entry *entry = entry_for(&import->values, import->scratch, name);
    if (entry->item) return entry->item;
    struct value *value = entry->item = add_value(import->graph, copy_name(import, name), TYPE_NONE);
    import_type(value, info);
    import_initializer(import, value, info);
    return value;
}

struct value_list {
    struct value **values;
    size_t count;
};

static struct value_list import_list(struct import *import, const OrtValueInfo **infos, size_t count) {
    struct value **values = NEW(import->scratch, struct value *, count);
    for (size_t i = 0; i < count; i++) values[i] = import_value(import, infos[i]);
    return (struct value_list){values, count};
}

enum side { INPUTS, SUBGRAPH_INPUTS, OUTPUTS };

static struct value_list import_side(struct import *import, const OrtNode *node, enum side side) {
    OrtStatus *(*const counters[])(const OrtNode *, size_t *) = {
        ort->Node_GetNumInputs, ort->Node_GetNumImplicitInputs, ort->Node_GetNumOutputs};
    OrtStatus *(*const getters[])(const OrtNode *, const OrtValueInfo **, size_t) = {
        ort->Node_GetInputs, ort->Node_GetImplicitInputs, ort->Node_GetOutputs};
    size_t count;
    check_ort(counters[side](node, &count));
    const OrtValueInfo **infos = NEW(import->scratch, const OrtValueInfo *, count);
    check_ort(getters[side](node, infos, count));
    return import_list(import, infos, count);
}

/* ---- Attributes ---- */

static void *read_bytes(struct arena *arena, const OrtOpAttr *source, OrtOpAttrType type, size_t *bytes) {
    *bytes = 0;
    ort->ReleaseStatus(ort->ReadOpAttr(source, type, NULL, 0, bytes)); /* fails, but gives the size */
    void *data = allocate(arena, *bytes + 1, 1);
    if (*bytes) check_ort(ort->ReadOpAttr(source, type, data, *bytes, bytes));
    return data;
}

static struct tensor read_list(struct arena *arena, const OrtOpAttr *source, OrtOpAttrType type,
                               enum type element) {
    size_t bytes;
    void *data = read_bytes(arena, source, type, &bytes);
    return contiguous(data, element, SHAPE(bytes / element_size(element)));
}

static const char *read_text(struct arena *arena, const OrtOpAttr *source, OrtOpAttrType type) {
    size_t bytes;
    char *text = read_bytes(arena, source, type, &bytes);
    for (size_t i = 0; i + 1 < bytes; i++)
        if (!text[i]) text[i] = ',';
    return text;
}

static struct tensor read_tensor(struct arena *arena, const OrtOpAttr *source) {
    OrtValue *value;
    check_ort(ort->OpAttr_GetTensorAttributeAsOrtValue(source, &value));
    struct tensor t = from_ort(value);
    t.data = duplicate(arena, t.data, bytes_of(&t));
    ort->ReleaseValue(value);
    return t;
}

static struct attribute import_attribute(struct arena *arena, const OrtOpAttr *source) {
    struct attribute attribute = {0};
    OrtOpAttrType type;
    check_ort(ort->OpAttr_GetName(source, &attribute.name));
    check_ort(ort->OpAttr_GetType(source, &type));
    switch (type) {
    case ORT_OP_ATTR_INT:
    case ORT_OP_ATTR_INTS: attribute.tensor = read_list(arena, source, type, TYPE_I64); break;
    case ORT_OP_ATTR_FLOAT:
    case ORT_OP_ATTR_FLOATS: attribute.tensor = read_list(arena, source, type, TYPE_F32); break;
    case ORT_OP_ATTR_TENSOR: attribute.tensor = read_tensor(arena, source); break;
    case ORT_OP_ATTR_STRING:
    case ORT_OP_ATTR_STRINGS: attribute.text = read_text(arena, source, type); break;
    default: break;
    }
    return attribute;
}

static void import_attributes(struct arena *arena, struct description *onnx, const OrtNode *source) {
    check_ort(ort->Node_GetNumAttributes(source, &onnx->attribute_count));
    const OrtOpAttr **sources = NEW(arena, const OrtOpAttr *, onnx->attribute_count);
    check_ort(ort->Node_GetAttributes(source, sources, onnx->attribute_count));
    struct attribute *attributes = NEW(arena, struct attribute, onnx->attribute_count);
    for (size_t i = 0; i < onnx->attribute_count; i++) attributes[i] = import_attribute(arena, sources[i]);
    onnx->attributes = attributes;
}

/* ---- Nodes ---- */

static const char *qualified_type(const struct import *import, const OrtNode *source) {
    const char *domain, *type;
    check_ort(ort->Node_GetDomain(source, &domain));
    check_ort(ort->Node_GetOperatorType(source, &type));
    if (!*domain || strcmp(domain, "ai.onnx") == 0) return copy_name(import, type);
    return format_string(import->graph->arena, "%s.%s", domain, type);
}

static void import_node(struct import *import, const OrtNode *source) {
    struct graph *graph = import->graph;
    struct description onnx = {graph, .type = qualified_type(import, source)};
    const char *name;
    size_t subgraphs;
    check_ort(ort->Node_GetName(source, &name));
    check_ort(ort->Node_GetSinceVersion(source, &onnx.version));
    check_ort(ort->Node_GetNumSubgraphs(source, &subgraphs));
    struct node *node = add_node(graph, NULL, copy_name(import, name), onnx.type);
    node->has_subgraphs = subgraphs;

    struct value_list inputs = import_side(import, source, INPUTS),
                      outputs = import_side(import, source, OUTPUTS);
    set_inputs(graph, node, inputs.values, inputs.count);
    set_outputs(graph, node, outputs.values, outputs.count);
    struct value_list outer = import_side(import, source, SUBGRAPH_INPUTS);
    for (size_t i = outer.count; i-- > 0;) set_input(graph, node, inputs.count + i, outer.values[i]);
    if (import->why_unavailable) node->refusal = import->why_unavailable(import->context, node, source);
    if (node->refusal) return;
    if (find_operator(onnx.type)) import_attributes(import->scratch, &onnx, source);
    parse_node(node, &onnx);
}

void import_nodes(struct import *import, const OrtGraph *source) {
    const char *name;
    size_t count;
    check_ort(ort->Graph_GetName(source, &name));
    import->graph->name = copy_name(import, name);
    const ORTCHAR_T *path;
    check_ort(ort->Graph_GetModelPath(source, &path));
    import->model_path = path_from_ort(import->scratch, path);
    check_ort(ort->Graph_GetNumNodes(source, &count));
    import->sources = NEW(import->scratch, const OrtNode *, count);
    check_ort(ort->Graph_GetNodes(source, import->sources, count));
    for (size_t i = 0; i < count; i++) import_node(import, import->sources[i]);
}

static struct value **lasting(const struct import *import, struct value_list list) {
    return duplicate(import->graph->arena, list.values, list.count * sizeof(struct value *));
}

void import_outputs(struct import *import, const OrtGraph *source) {
    size_t count;
    check_ort(ort->Graph_GetNumOutputs(source, &count));
    const OrtValueInfo **infos = NEW(import->scratch, const OrtValueInfo *, count);
    check_ort(ort->Graph_GetOutputs(source, infos, count));
    set_graph_outputs(import->graph, lasting(import, import_list(import, infos, count)), count);
}

void import_interface(struct import *import, const OrtNode *fused) {
    struct value_list inputs = import_side(import, fused, INPUTS),
                      outputs = import_side(import, fused, OUTPUTS);
    import->graph->inputs = lasting(import, inputs);
    import->graph->input_count = inputs.count;
    set_graph_outputs(import->graph, lasting(import, outputs), outputs.count);
}
