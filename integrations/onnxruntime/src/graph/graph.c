#include "graph/graph.h"

#include <stdio.h>
#include <string.h>

#include "operators/operators.h"

struct value *other_input(const struct node *node, const struct value *value) {
    return node->inputs[node->inputs[0] == value];
}

const struct attribute *find_attribute(const struct node *node, const char *name) {
    for (size_t i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) == 0) return &node->attributes[i];
    return NULL;
}

int64_t int_attribute(const struct node *node, const char *name, int64_t otherwise) {
    const struct attribute *attribute = find_attribute(node, name);
    return attribute && attribute->count ? attribute->integers[0] : otherwise;
}

float float_attribute(const struct node *node, const char *name, float otherwise) {
    const struct attribute *attribute = find_attribute(node, name);
    return attribute ? attribute->number : otherwise;
}

bool text_attribute_is(const struct node *node, const char *name, const char *text) {
    const struct attribute *attribute = find_attribute(node, name);
    return attribute && attribute->text && strcmp(attribute->text, text) == 0;
}

struct node *step_of(struct node *node) {
    while (node->group) node = node->group;
    return node;
}

struct node *step_at(const struct graph *graph, size_t position) {
    struct node *step = step_of(&graph->nodes[position]);
    return step->position == position ? step : NULL;
}

struct node *maker(const struct value *value) {
    return value && value->producer ? step_of(value->producer) : NULL;
}

struct node *sole_reader(const struct value *value) {
    if (value->is_output || !value->readers) return NULL;
    struct node *first = step_of(value->readers->node);
    for (const struct reader *reader = value->readers; reader; reader = reader->next)
        if (step_of(reader->node) != first) return NULL;
    return first;
}

struct label label_of(const struct node *step) {
    struct label label;
    size_t room = sizeof label.text, used = (size_t)snprintf(label.text, room, "%s", step->type);
    for (size_t i = 1; i < step->part_count && step->op->takes && used < room; i++)
        used += (size_t)snprintf(label.text + used, room - used, "+%s", step->parts[i]->type);
    return label;
}

bool has_part(const struct parts *parts, const struct node *node) {
    for (size_t i = 0; i < parts->count; i++)
        if (parts->nodes[i] == node) return true;
    return false;
}

void add_part(struct parts *parts, struct node *node) {
    if (has_part(parts, node)) return;
    if (parts->count == MAX_PARTS) fail("a fusion has more than %d parts", MAX_PARTS);
    size_t i = parts->count++;
    for (; i > 0 && parts->nodes[i - 1]->position > node->position; i--)
        parts->nodes[i] = parts->nodes[i - 1];
    parts->nodes[i] = node;
}

static bool stays_within(const struct value *value, const struct parts *parts) {
    for (const struct reader *reader = value->readers; reader; reader = reader->next)
        if (!has_part(parts, step_of(reader->node))) return false;
    return !value->is_output;
}

bool are_private(const struct parts *parts) {
    for (size_t i = 0; i + 1 < parts->count; i++) {
        const struct node *part = parts->nodes[i];
        for (size_t j = 0; j < part->output_count; j++)
            if (part->outputs[j] && !stays_within(part->outputs[j], parts)) return false;
    }
    return true;
}

struct node *make_group(struct graph *graph, const struct parts *parts, const struct op *op,
                        struct value *const *inputs, size_t input_count) {
    const struct node *last = parts->nodes[parts->count - 1];
    struct node *group = NEW(&graph->arena, struct node, 1);
    *group = (struct node){
        .name = last->name,
        .type = op->type,
        .position = last->position,
        .inputs = NEW(&graph->arena, struct value *, input_count),
        .input_count = input_count,
        .outputs = last->outputs,
        .output_count = last->output_count,
        .op = op,
        .parts = NEW(&graph->arena, struct node *, parts->count),
        .part_count = parts->count,
    };
    for (size_t i = 0; i < input_count; i++) group->inputs[i] = inputs[i];
    for (size_t i = 0; i < parts->count; i++) {
        group->parts[i] = parts->nodes[i];
        group->parts[i]->group = group;
    }
    return group;
}
