/* Finds the images that can be written straight into the result of the Concat that joins their channels. */
#include "passes/match.h"

/* Whether it is as fast on an image whose pixels have gaps between them. */
static bool bears_gaps(const struct node *node) {
    return node->op == OP_CONV || node->op == OP_CONV_TRANSPOSE || node->op == OP_ELEMENTWISE ||
           node->op == OP_SPLIT || node->op == OP_SLICE;
}

/* The channels of a Concat of images along them, or else UNKNOWN. */
static int64_t joined_channels(const struct node *node) {
    const struct value *whole = node->outputs[0];
    if (node->op != OP_CONCAT || node->parameters.axis != 1 || node->gives_only_shape ||
        !holds_floats(whole) || whole->is_output || whole->is_kept)
        return UNKNOWN;
    int64_t channels = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const struct value *part = node->inputs[i];
        if (part->rank < 3 || part->dims[1] < 1 || part->dims[1] > INT32_MAX) return UNKNOWN;
        channels += part->dims[1];
    }
    return channels;
}

void place_parts_in_wholes(struct graph *graph) {
    size_t *other_reads = NEW(graph->arena, size_t, graph->value_count); /* by nodes that do not bear gaps */
    FOR_EACH_NODE (node, graph)
        for (size_t i = 0; i < node->input_count; i++)
            if (reads_elements(node, i) && !bears_gaps(node)) other_reads[node->inputs[i]->id]++;
    FOR_EACH_NODE (node, graph) {
        int64_t channels = joined_channels(node);
        if (channels == UNKNOWN) continue;
        struct value *whole = node->outputs[0];
        whole->dims[1] = channels;
        for (size_t i = 0, first = 0; i < node->input_count; first += (size_t)node->inputs[i++]->dims[1]) {
            struct value *part = node->inputs[i];
            if (!part->producer || !bears_gaps(part->producer) || part->is_output || part->is_kept ||
                other_reads[part->id] > 1)
                continue;
            part->whole = whole;
            part->first_channel = first;
            whole->has_parts = true;
        }
    }
}
