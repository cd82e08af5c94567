#include "passes/passes.h"

/* Each is tried on every node before the next, so a later one sees the nodes that an earlier one made. */
static fusion *const fusions[] = {
    fuse_rms_norm, fuse_centering,  fuse_gain_and_bias, fuse_attention,
    fuse_rotary,   fuse_activation, fuse_epilogue,
};

void fuse(struct graph *graph) {
    for (size_t i = 0; i < LENGTH(fusions); i++) {
        mark_kept_values(graph);
        FOR_EACH_NODE (node, graph)
            if (node->op != OP_UNKNOWN && !node->gives_only_shape) fusions[i](graph, node);
        tidy(graph);
    }
    mark_kept_values(graph);
}

void mark_kept_values(struct graph *graph) {
    FOR_EACH_NODE (node, graph) {
        bool is_kept = node->op != OP_UNKNOWN;
        for (size_t i = 0; i < node->input_count && node->op != OP_SHAPE; i++)
            is_kept &= !node->inputs[i] || node->inputs[i]->constant || node->inputs[i]->is_kept;
        for (size_t i = 0; i < node->output_count; i++)
            if (node->outputs[i]) node->outputs[i]->is_kept = is_kept;
    }
}
