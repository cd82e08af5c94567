#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "import/table.h"

struct model *new_model(void) {
    struct model *model = test_calloc(1, sizeof *model);
    open_session(&model->session, default_options());
    model->graph.arena = &model->session.arena;
    model->graph.inputs = NEW(model->graph.arena, struct value *, MOST_TENSORS);
    model->floats = TYPE_F32;
    return model;
}

void free_model(struct model *model) {
    close_session(&model->session);
    test_free(model);
}

/* ---- Values ---- */

static struct value *declare(struct model *model, const char *name, enum type type) {
    struct entry *entry = entry_for(&model->values, model->graph.arena, name);
    return entry->item = add_value(&model->graph, entry->key, type);
}

struct value *value_named(const struct model *model, const char *name) {
    struct value *value = find_item(&model->values, name);
    assert_non_null(value);
    return value;
}

static struct tensor new_floats(struct model *model, struct shape shape) {
    return contiguous(allocate(model->graph.arena, count_of(&shape), sizeof(float)), model->floats, shape);
}

static void set_float(const struct tensor *t, size_t i, float number) {
    if (t->type == TYPE_F16)
        ((halfk_f16 *)t->data)[i] = halfk_to_f16(number);
    else
        ((float *)t->data)[i] = number;
}

static struct tensor random_floats(struct model *model, struct shape shape, float size) {
    struct tensor t = new_floats(model, shape);
    uint64_t state = model->graph.value_count;
    for (size_t i = 0, count = count_of(&shape); i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        set_float(&t, i, size * ((float)(state >> 40) * 0x1p-23F - 1));
    }
    return t;
}

struct tensor *given(struct model *model, const char *name, struct shape shape, float size) {
    size_t i = model->graph.input_count++;
    model->graph.inputs[i] = declare(model, name, model->floats);
    model->inputs[i] = random_floats(model, shape, size);
    return &model->inputs[i];
}

static void declare_constant(struct model *model, const char *name, struct tensor t) {
    struct value *value = declare(model, name, t.type);
    make_constant(&model->graph, value, t, value->name);
}

float *weights(struct model *model, const char *name, struct shape shape, float size) {
    struct tensor t = random_floats(model, shape, size);
    declare_constant(model, name, t);
    return t.data;
}

void number(struct model *model, const char *name, float number) {
    struct tensor t = new_floats(model, (struct shape){0});
    set_float(&t, 0, number);
    declare_constant(model, name, t);
}

void integers(struct model *model, const char *name, const int64_t *integers, size_t count) {
    declare_constant(model, name,
                     contiguous(duplicate(model->graph.arena, integers, count * sizeof *integers), TYPE_I64,
                                SHAPE(count)));
}

/* ---- Nodes ---- */

static char *read_word(struct model *model, const char **text) {
    *text += strspn(*text, " =,(<");
    size_t length = strcspn(*text, " =,()<>");
    *text += length;
    return format_string(model->graph.arena, "%.*s", (int)length, *text - length);
}

static struct attribute read_attribute(struct model *model, const char **text) {
    const char *name = read_word(model, text);
    int64_t *list = NEW(model->graph.arena, int64_t, MAX_RANK);
    size_t count = 0;
    while (**text == ' ') list[count++] = strtoll(*text, (char **)text, 10);
    return (struct attribute){name, .tensor = contiguous(list, TYPE_I64, SHAPE(count))};
}

static enum type infer_type(const struct description *onnx, struct value *const *inputs) {
    enum { ONNX_FLOAT16 = 10 };
    if (strcmp(onnx->type, "Cast") == 0)
        return int_attribute(onnx, "to", 0) == ONNX_FLOAT16 ? TYPE_F16 : TYPE_F32;
    if (strcmp(onnx->type, "Shape") == 0 || strcmp(onnx->type, "ArgMax") == 0) return TYPE_I64;
    if (strcmp(onnx->type, "Equal") == 0 || strcmp(onnx->type, "IsNaN") == 0) return TYPE_BOOL;
    const struct value *operand = inputs[strcmp(onnx->type, "Where") == 0];
    return operand ? operand->type : TYPE_NONE;
}

static struct value *read_node(struct model *model, const char **text) {
    struct attribute attributes[4];
    struct value *inputs[MOST_TENSORS] = {0};
    size_t input_count = 0;
    const char *name = read_word(model, text);
    struct description onnx = {&model->graph, read_word(model, text), 21, attributes, 0};
    while (**text == '<' || **text == ',') attributes[onnx.attribute_count++] = read_attribute(model, text);
    *text += **text == '>';
    do inputs[input_count++] = value_named(model, read_word(model, text));
    while (**text != ')');
    *text += strspn(*text, ") ");

    struct node *node = add_node(&model->graph, NULL, name, onnx.type);
    struct value *output = declare(model, name, infer_type(&onnx, inputs));
    set_inputs(&model->graph, node, inputs, input_count);
    set_outputs(&model->graph, node, &output, 1);
    parse_node(node, &onnx);
    return output;
}

void write_nodes(struct model *model, const char *text) {
    struct value **outputs = NEW(model->graph.arena, struct value *, MOST_TENSORS);
    size_t count = 0;
    while (*text) {
        struct value *value = read_node(model, &text);
        if (value->name[0] == 'y') outputs[count++] = value;
    }
    set_graph_outputs(&model->graph, outputs, count);
}

const char *labels(struct model *model) {
    const char *all = "";
    FOR_EACH_NODE (node, &model->graph)
        if (!node->gives_only_shape)
            all = format_string(model->graph.arena, "%s%s%s", all, *all ? " " : "", node->label);
    return all;
}

/* ---- Runs ---- */

static struct tensor get_input(void *model, size_t i) { return ((struct model *)model)->inputs[i]; }

static void *get_output(void *context, size_t i, const struct shape *shape) {
    struct model *model = context;
    if (!exists(&model->outputs[i])) {
        void *bound = model->bound_outputs[i];
        void *data = bound ? bound : NEW(model->graph.arena, int64_t, count_of(shape));
        model->outputs[i] = contiguous(data, model->graph.outputs[i]->type, *shape);
    }
    return model->outputs[i].data;
}

static void write_log(const void *context, enum log_level level, const char *line) {
    (void)level;
    struct model *model = (struct model *)context;
    size_t used = strlen(model->log);
    snprintf(model->log + used, sizeof model->log - used, "%s\n", line);
}

static void plan_model(void *argument) {
    struct model *model = argument;
    model->plan = make_plans(&model->session, &model->graph, 1);
}

const char *run_model(struct model *model) {
    const char *failure = model->plan ? NULL : guard(plan_model, model);
    if (failure) return failure;
    memset(model->outputs, 0, sizeof model->outputs);
    model->log[0] = 0;
    struct caller caller = {model, get_input, get_output, &model->is_cancelled,
                            .logger = {LOG_VERBOSE, write_log, model}};
    return run_plan(model->plan, &caller);
}
