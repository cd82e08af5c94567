/* Chooses how every value of floats is held. There is one choice for a value, so all its readers see one
 * number.
 *
 * By default a value is fp32, whatever the model declares, unless
 *   - it leaves the graph as fp16, or the model casts it to fp16;
 *   - its elements are those of fp16 inputs, so that nothing is rounded; or
 *   - it lies between convolutions, no reader magnifies its rounding, and the run sees that it fits. */
#include <math.h>

#include "passes/match.h"

/* ---- What a value's readers bear ---- */

enum tolerance {
    EXACT,
    FINE,  /* 15 bits of the largest in its row, as in a product's operand */
    COARSE /* fp16's 11 bits */
};

static enum tolerance least(enum tolerance a, enum tolerance b) { return a < b ? a : b; }

/* Whether the operation passes an operand's relative error on without magnifying it. */
static bool is_gentle(halfk_operation operation) {
    switch (operation) {
    case HALFK_COPY:
    case HALFK_ADD:
    case HALFK_MULTIPLY:
    case HALFK_DIVIDE:
    case HALFK_MINIMUM:
    case HALFK_MAXIMUM:
    case HALFK_PRELU:
    case HALFK_ELU:
    case HALFK_NEGATE:
    case HALFK_ABSOLUTE:
    case HALFK_SOFTPLUS:
    case HALFK_MISH: return true;
    default: return false;
    }
}

/* Whether a batch norm's mean may be many deviations, so that what is left of a value is mostly its error. */
static bool subtracts_large_mean(const struct node *node) {
    enum { MEAN = 3, VARIANCE = 4, MOST_DEVIATIONS = 4 };
    if (!is_constant(input_of(node, MEAN)) || !is_constant(input_of(node, VARIANCE))) return true;
    const struct tensor *means = &node->inputs[MEAN]->constant->tensor,
                        *variances = &node->inputs[VARIANCE]->constant->tensor;
    for (size_t c = 0; c < length_of(means) && c < length_of(variances); c++)
        if (!(fabsf(float_at(means, c)) <=
              MOST_DEVIATIONS * sqrtf(float_at(variances, c) + node->parameters.norm.epsilon)))
            return true;
    return false;
}

/* What the node bears in input i, if its results' readers bear `later`. Norms and softmax take differences.
 */
static enum tolerance tolerance_in(const struct node *node, size_t i, enum tolerance later) {
    switch (node->op) {
    case OP_MATMUL:
        return i == MATMUL_A && sums_weighted_terms(node) ? COARSE
               : i <= MATMUL_B                            ? least(later, FINE)
                                                          : later;
    case OP_CONV:
    case OP_CONV_TRANSPOSE: return i == CONV_X ? COARSE : later;
    case OP_NORM:
    case OP_GROUP_NORM: return output_of(node, 1) ? least(later, FINE) : FINE;
    case OP_BATCH_NORM: return subtracts_large_mean(node) ? least(later, FINE) : later;
    case OP_ELEMENTWISE: return is_gentle(node->parameters.operation) ? later : EXACT;
    case OP_RESIZE: return i == 0 ? later : EXACT;
    case OP_CAST:
    case OP_CLIP:
    case OP_SWISH:
    case OP_POOL:
    case OP_REDUCE: return later;
    default: return has_trait(node->op, MOVES) ? later : has_trait(node->op, MULTIPLIES) ? FINE : EXACT;
    }
}

/* By a value's id. */
static enum tolerance *find_tolerances(const struct graph *graph) {
    enum tolerance *tolerances = NEW(graph->arena, enum tolerance, graph->value_count);
    for (size_t i = 0; i < graph->value_count; i++) tolerances[i] = COARSE;
    FOR_EACH_NODE_BACKWARD (node, graph) {
        enum tolerance later = COARSE;
        for (size_t i = 0; i < node->output_count; i++) {
            const struct value *value = node->outputs[i];
            if (!value) continue;
            if (value->is_output || !holds_floats(value)) tolerances[value->id] = EXACT;
            if (node->op != OP_NORM || i > 0) later = least(later, tolerances[value->id]);
        }
        for (size_t i = 0; i < node->input_count; i++) {
            if (!reads_elements(node, i)) continue;
            enum tolerance *tolerance = &tolerances[node->inputs[i]->id];
            *tolerance = least(*tolerance, tolerance_in(node, i, later));
        }
    }
    return tolerances;
}

bool *find_compact_tables(const struct graph *graph) {
    enum { LEAST_COLUMNS = 32, LEAST_COUNT = 1 << 16 };
    const enum tolerance *tolerances = find_tolerances(graph);
    bool *is_compact = NEW(graph->arena, bool, graph->value_count);
    FOR_EACH_NODE (node, graph) {
        const struct value *table = node->op == OP_GATHER ? node->inputs[0] : NULL;
        if (is_constant(table))
            is_compact[table->id] = table->type == TYPE_F32 && table->rank == 2 &&
                                    table->dims[1] >= LEAST_COLUMNS && declared_count(table) >= LEAST_COUNT &&
                                    tolerances[table->id] != EXACT;
    }
    return is_compact;
}

/* ---- Storage ---- */

/* Whether each of the node's constant floats passes a test. Resize's are not among its operands. */
static bool all_constants(const struct node *node, bool (*test)(const struct tensor *)) {
    for (size_t i = 0; i < node->input_count && node->op != OP_RESIZE; i++)
        if (is_constant(node->inputs[i]) && holds_floats(node->inputs[i]) &&
            !test(&node->inputs[i]->constant->tensor))
            return false;
    return true;
}

static bool is_exact_in_f16(const struct tensor *t) {
    return t->type == TYPE_F16 ||
           (length_of(t) == 1 && halfk_to_f32(halfk_to_f16(float_at(t, 0))) == float_at(t, 0));
}

static bool only_selects(const struct node *node) {
    if (node->op == OP_POOL) return node->parameters.window.is_max;
    if (node->op == OP_RESIZE) return node->parameters.resize.mode == NEAREST;
    return has_trait(node->op, MOVES) || (is_activation(node) && node->activation.kind == HALFK_RELU);
}

static enum storage safe_storage(const struct node *node, bool may_be_rounded) {
    if (only_selects(node)) return all_constants(node, is_exact_in_f16) ? STORE_AS_INPUTS : STORE_F32;
    if (!may_be_rounded) return STORE_F32;
    switch (node->op) {
    case OP_POOL: return STORE_AS_INPUTS;
    case OP_CONV:
    case OP_CONV_TRANSPOSE:
    case OP_ELEMENTWISE:
    case OP_SWISH:
    case OP_BATCH_NORM: return STORE_F16_IF_IT_FITS;
    default: return STORE_F32;
    }
}

/* In an fp32 model, powers and quotients are where fp16's range is first exceeded. */
static bool may_grow(const struct node *node) {
    if (node->op == OP_REDUCE) return true;
    if (node->op != OP_ELEMENTWISE) return false;
    halfk_operation operation = node->parameters.operation;
    if (operation == HALFK_DIVIDE) return !is_constant(node->inputs[1]);
    if (operation == HALFK_MULTIPLY) return node->inputs[0] == node->inputs[1];
    return !is_gentle(operation) && operation != HALFK_SUBTRACT;
}

/* With fp32_as_fp16. Arithmetic gives fp16 only if it reads fp16, so positions, angles and masks stay exact.
 * What is added to a product of two activations is often a mask. */
static enum storage narrow_storage(const struct node *node, const struct value *value) {
    if (value->type == TYPE_F16) return STORE_F16;
    if (node->op == OP_MATMUL && !sums_weighted_terms(node)) return STORE_F32;
    if (has_trait(node->op, ROUNDS_WELL)) return STORE_F16;
    return !may_grow(node) && all_constants(node, is_in_f16_range) ? STORE_AS_INPUTS : STORE_F32;
}

/* Whether the node might multiply a value by a huge factor. */
static bool may_amplify(const struct node *node) {
    static const float LARGEST_FACTOR = 1024, LEAST_EPSILON = 1e-8F;
    if (node->op == OP_NORM || node->op == OP_GROUP_NORM || (node->op == OP_BATCH_NORM && !node->is_fused))
        return node->parameters.norm.epsilon < LEAST_EPSILON;
    halfk_operation operation = node->op == OP_ELEMENTWISE ? node->parameters.operation : HALFK_COPY;
    bool multiplies =
        has_trait(node->op, HAS_WEIGHTS) || node->op == OP_BATCH_NORM || operation == HALFK_MULTIPLY;
    for (size_t i = 0; i < 2 && holds_floats(input_of(node, i)); i++) {
        const struct constant *weights = weights_of(node->inputs[i]);
        if (weights && multiplies && !(largest_magnitude(&weights->tensor) <= LARGEST_FACTOR)) return true;
        for (size_t j = 0; weights && i == 1 && operation == HALFK_DIVIDE && j < length_of(&weights->tensor);
             j++)
            if (fabsf(float_at(&weights->tensor, j)) < 1 / LARGEST_FACTOR) return true;
    }
    return false;
}

/* A run sees whether a whole tensor fits fp16. A faint part of it may still not, and matters if it is
 * amplified later. Sound is not narrowed at all, as its phase magnifies any error. */
static bool may_look(const struct graph *graph) {
    bool has_images = false;
    FOR_EACH_NODE (node, graph) has_images |= node->op == OP_CONV && node->parameters.window.axes > 1;
    FOR_EACH_NODE (node, graph)
        if (has_images && !node->outputs[0]->is_kept && may_amplify(node)) return false;
    return has_images;
}

void choose_types(struct graph *graph, const struct options *options) {
    const enum tolerance *tolerances = find_tolerances(graph);
    bool looks = !options->fp32_as_fp16 && may_look(graph);
    FOR_EACH_NODE (node, graph)
        for (size_t i = 0; i < node->output_count; i++) {
            struct value *value = node->outputs[i];
            if (!holds_floats(value)) continue;
            bool is_cast = node->op == OP_CAST;
            if (value->is_output || is_cast)
                value->storage = value->type == TYPE_F16 ? STORE_F16 : STORE_F32;
            else if (options->fp32_as_fp16)
                value->storage = narrow_storage(node, value);
            else
                value->storage =
                    safe_storage(node, looks && !value->is_kept && tolerances[value->id] == COARSE);
            /* What only such a cast reads can be rounded as it is written. */
            if (is_cast && value->storage == STORE_F16 && sole_source(node->inputs[0]) &&
                holds_floats(node->inputs[0]))
                node->inputs[0]->storage = STORE_F16;
        }
}
