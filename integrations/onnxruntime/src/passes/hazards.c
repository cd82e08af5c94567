/* What must be left for the answer to be the stock provider's. */
#include "passes/placement.h"

/* What flows through the graph is noted by value. These gather it from some values, and hand it on to others.
 */
static unsigned gather_notes(const unsigned *notes, struct value *const *values, size_t count) {
    unsigned all = 0;
    for (size_t i = 0; i < count; i++) all |= values[i] ? notes[values[i]->id] : 0;
    return all;
}

static void add_notes(unsigned *notes, struct value *const *values, size_t count, unsigned added) {
    for (size_t i = 0; i < count; i++)
        if (values[i]) notes[values[i]->id] |= added;
}

/* ---- Quantisation ---- */

/* A quantiser turns the least change into a whole step, so all before it is left. So is what the stock
 * provider fuses with a dequantiser: its reader, or the cast, scale and bias after an integer product. */
void leave_quantised_parts(const struct graph *graph, struct placement *placements) {
    unsigned *is_quantised = NEW(graph->arena, unsigned, graph->value_count);
    FOR_EACH_NODE_BACKWARD (node, graph) {
        if (!node->quantises && !gather_notes(is_quantised, node->outputs, node->output_count)) continue;
        leave(&placements[node->id], "its result is quantised later");
        if (node->op != OP_SHAPE) add_notes(is_quantised, node->inputs, node->input_count, true);
    }
    unsigned *steps_to_leave = NEW(graph->arena, unsigned, graph->value_count); /* a bit for each */
    FOR_EACH_NODE (node, graph) {
        unsigned steps = gather_notes(steps_to_leave, node->inputs, node->input_count);
        if (steps) leave(&placements[node->id], "it belongs to a quantised operator");
        if (!has_trait(node->op, MOVES)) steps >>= 1;
        add_notes(steps_to_leave, node->outputs, node->output_count,
                  steps | ((1U << node->dequantising_steps) - 1));
    }
}

/* ---- Readers that magnify a product's error ---- */

enum {
    BECOMES_ANGLE = 1,
    BECOMES_LOGARITHM = 2,
    BECOMES_LOGARITHM_LATER = 4, /* after a product, such as a bank of filters */
    BECOMES_DECIBELS = 8,        /* the logarithm of its square or its magnitude */
    /* These two pass only through nodes that move numbers. */
    IS_SQUARED = 16,
    IS_MADE_WHOLE = 32
};

static unsigned direct_fate(const struct node *node) {
    if (node->op == OP_CAST) return holds_floats(node->outputs[0]) ? 0 : IS_MADE_WHOLE;
    if (applies(node, HALFK_POWER) || (applies(node, HALFK_MULTIPLY) && node->inputs[0] == node->inputs[1]))
        return IS_SQUARED;
    bool meets_constant =
        applies(node, HALFK_EQUAL) && (is_constant(node->inputs[0]) || is_constant(node->inputs[1]));
    return meets_constant || applies(node, HALFK_FLOOR) || applies(node, HALFK_CEILING) ? IS_MADE_WHOLE : 0;
}

static unsigned fate_of_operands(const struct node *node, unsigned fate) {
    enum { LOGARITHMS = BECOMES_LOGARITHM | BECOMES_LOGARITHM_LATER };
    if (has_trait(node->op, MOVES) || node->op == OP_CAST) return fate;
    fate &= ~(unsigned)(IS_SQUARED | IS_MADE_WHOLE);
    if (is_outer_product(node)) return fate;
    if (has_trait(node->op, MULTIPLIES)) return fate & BECOMES_LOGARITHM ? BECOMES_LOGARITHM_LATER : 0;
    unsigned squared = fate & (LOGARITHMS | BECOMES_DECIBELS) ? BECOMES_DECIBELS : 0;
    if (node->op == OP_REDUCE)
        return node->parameters.reduce.reduction >= HALFK_REDUCE_L1 ? squared : fate & ~BECOMES_ANGLE;
    if (node->op != OP_ELEMENTWISE) return 0;
    switch (node->parameters.operation) {
    case HALFK_SIN:
    case HALFK_COS: return BECOMES_ANGLE;
    case HALFK_LOG: return BECOMES_LOGARITHM;
    case HALFK_POWER:
    case HALFK_ABSOLUTE: return squared;
    case HALFK_MULTIPLY: return node->inputs[0] == node->inputs[1] ? squared : fate;
    case HALFK_COPY:
        return node->activation.kind == HALFK_CLIP || node->activation.kind == HALFK_RELU ? fate : 0;
    case HALFK_ADD:
    case HALFK_SUBTRACT:
    case HALFK_DIVIDE:
    case HALFK_MAXIMUM:
    case HALFK_SQRT: return fate;
    default: return 0;
    }
}

/* A Fourier transform, written as a convolution of one signal. */
static bool filters_one_signal(const struct node *node) {
    return node->op == OP_CONV && node->parameters.window.axes == 1 && node->parameters.window.groups == 1 &&
           node->inputs[CONV_FILTER]->dims[1] == 1;
}

/* A product errs by a share of its largest results. That is many turns of a large angle, all of a faint band
 * of a spectrum, and a whole step of a count that is then truncated. */
void leave_magnified_products(const struct graph *graph, struct placement *placements) {
    unsigned *fates = NEW(graph->arena, unsigned, graph->value_count);
    FOR_EACH_NODE_BACKWARD (node, graph) {
        unsigned fate = gather_notes(fates, node->outputs, node->output_count);
        struct placement *placement = &placements[node->id];
        if (node->op == OP_MATMUL && sums_weighted_terms(node) && fate & BECOMES_ANGLE)
            leave(placement, "its results are angles, which need fp32");
        if ((has_trait(node->op, HAS_WEIGHTS) && fate & BECOMES_DECIBELS) ||
            (filters_one_signal(node) && fate & IS_SQUARED))
            leave(placement, "its results are a spectrum, whose faint bands need fp32");
        if (has_trait(node->op, HAS_WEIGHTS) && !is_outer_product(node) && fate & IS_MADE_WHOLE)
            leave(placement, "its results are made whole numbers, which needs fp32");
        if (node->op != OP_SHAPE)
            add_notes(fates, node->inputs, node->input_count,
                      fate_of_operands(node, fate) | direct_fate(node));
    }
}

/* ---- The range of an fp16 model ----
 * The stock provider computes such a model in fp32, and rounds nothing between its nodes. But a value that
 * enters or leaves a partition has the type that the model declares. So nodes that are joined by values that
 * might overflow are all in one partition, or all left. */

enum { IS_ACTIVATION = 1, MAY_OVERFLOW = 2 };

static bool is_bounded(const struct node *node) {
    if (node->op != OP_ELEMENTWISE)
        return node->has_subgraphs || node->op == OP_CAST || node->op == OP_GROUP_NORM ||
               node->op == OP_RECURRENT || (node->op == OP_NORM && !output_of(node, 1)) ||
               (node->op == OP_SOFTMAX && !node->parameters.softmax.is_log);
    halfk_activation_kind kind = node->activation.kind;
    halfk_operation operation = node->parameters.operation;
    return kind == HALFK_TANH || kind == HALFK_SIGMOID || kind == HALFK_HARD_SIGMOID || kind == HALFK_CLIP ||
           operation == HALFK_SIN || operation == HALFK_COS || operation == HALFK_ERF ||
           operation == HALFK_LOG;
}

static bool never_grows(const struct node *node) {
    return has_trait(node->op, MOVES) || node->op == OP_POOL || node->op == OP_RESIZE ||
           is_activation(node) || applies(node, HALFK_NEGATE) || applies(node, HALFK_ABSOLUTE);
}

/* Masks and positions, which are made from integers and constants, are not activations. */
static const unsigned *find_overflows(const struct graph *graph) {
    unsigned *notes = NEW(graph->arena, unsigned, graph->value_count);
    FOR_EACH_NODE (node, graph) {
        unsigned note = node->op == OP_GATHER && weights_of(node->inputs[0]) ? IS_ACTIVATION : 0;
        for (size_t i = 0; i < node->input_count; i++) {
            const struct value *value = node->inputs[i];
            if (holds_floats(value) && !weights_of(value))
                note |= value->producer ? notes[value->id] : IS_ACTIVATION;
        }
        if (is_bounded(node))
            note &= IS_ACTIVATION;
        else if (note && !never_grows(node))
            note |= MAY_OVERFLOW;
        add_notes(notes, node->outputs, node->output_count, note);
    }
    return notes;
}

bool leave_overflowing_edges(const struct graph *graph, struct placement *placements) {
    const unsigned *notes = find_overflows(graph);
    size_t *links = NEW(graph->arena, size_t, graph->node_count);
    FOR_EACH_NODE (node, graph) {
        links[node->id] = node->id;
        for (size_t i = 0; i < node->input_count && !node->has_subgraphs; i++)
            if (reads_elements(node, i) && node->inputs[i]->type == TYPE_F16 &&
                notes[node->inputs[i]->id] & MAY_OVERFLOW)
                join_sets(links, node->inputs[i]->producer, node);
    }
    bool *is_split = NEW(graph->arena, bool, graph->node_count), has_left = false;
    FOR_EACH_NODE (node, graph) {
        size_t other = representative(links, node->id);
        is_split[other] |= placements[node->id].partition != placements[other].partition;
    }
    FOR_EACH_NODE (node, graph)
        if (is_split[representative(links, node->id)])
            has_left |= leave(&placements[node->id],
                              "a value might overflow fp16 at its partition's edge, and fp32_as_fp16 is off");
    return has_left;
}
