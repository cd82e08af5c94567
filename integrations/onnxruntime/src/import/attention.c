/* ONNX's and Microsoft's operators for attention and rotary embedding. */
#include <math.h>

#include "import/table.h"

static const char *parse_onnx_attention(struct node *node, const struct description *onnx) {
    const struct value *mask = input_of(node, 3);
    if (input_of(node, 6) || output_of(node, 3)) return "it has nonpad_kv_seqlen or qk_matmul_output";
    if (int_attribute(onnx, "left_window_size", -1) >= 0 || int_attribute(onnx, "right_window_size", -1) >= 0)
        return "it has a sliding window";
    if (mask && !holds_floats(mask) && mask->type != TYPE_BOOL) return "its mask holds integers";
    node->parameters.attention = (struct attention_parameters){
        .heads = int_attribute(onnx, "q_num_heads", 0),
        .kv_heads = int_attribute(onnx, "kv_num_heads", 0),
        .scale = float_attribute(onnx, "scale", NAN),
        .softcap = float_attribute(onnx, "softcap", 0),
        .is_causal = int_attribute(onnx, "is_causal", 0),
        .broadcasts_one_key = onnx->version <= 23,
    };
    return node->parameters.attention.softcap < 0 ? "its softcap is negative" : NULL;
}

static const char *parse_microsoft_attention(struct node *node, const struct description *onnx) {
    float scale = float_attribute(onnx, "scale", 0);
    struct attention_parameters *p = &node->parameters.attention;
    *p = (struct attention_parameters){
        .heads = int_attribute(onnx, "num_heads", 0),
        .kv_heads = int_attribute(onnx, "kv_num_heads", 1),
        .scale = scale == 0 ? NAN : scale,
        .softcap = float_attribute(onnx, "softcap", 0),
        .padding_penalty = float_attribute(onnx, "mask_filter_value", -10000),
        .is_causal = int_attribute(onnx, "unidirectional", 0),
        .rotates = int_attribute(onnx, "do_rotary", 0),
        .is_interleaved = int_attribute(onnx, "rotary_interleaved", 0),
    };
    return p->heads < 1 || p->kv_heads < 1 || p->softcap < 0 ? "it has no heads, or a negative softcap"
                                                             : NULL;
}

static const char *parse_projecting_attention(struct node *node, const struct description *onnx) {
    struct tensor widths = tensor_attribute(onnx, "qkv_hidden_sizes");
    if (input_of(node, 4) || output_of(node, 1) || int_attribute(onnx, "do_rotary", 0))
        return "it has a cache or a rotation";
    if (exists(&widths) && length_of(&widths) != 3) return "qkv_hidden_sizes is not three sizes";
    if (input_of(node, 3) && node->inputs[3]->rank > 3) return "its mask has rank 4";
    const char *reason = parse_microsoft_attention(node, onnx);
    for (size_t i = 0; i < length_of(&widths); i++)
        node->parameters.attention.widths[i] = (size_t)integer_at(&widths, i);
    return reason;
}

static const char *parse_multi_head(struct node *node, const struct description *onnx) {
    if (!input_of(node, 1) || !input_of(node, 2)) return "its queries, keys and values are packed together";
    if (has_any(node->inputs, 8, node->input_count) || output_of(node, 3))
        return "it shares its cache, or gives its scores";
    return parse_microsoft_attention(node, onnx);
}

static const char *parse_group_query(struct node *node, const struct description *onnx) {
    if (int_attribute(onnx, "local_window_size", -1) >= 0) return "it has a sliding window";
    if (int_attribute(onnx, "smooth_softmax", 0) > 0 || !int_attribute(onnx, "causal", 1) ||
        has_any(node->inputs, 9, node->input_count) || has_any(node->outputs, 3, node->output_count))
        return "it has an option that halfk lacks";
    if (!input_of(node, 5) || !input_of(node, 6)) return "its lengths are left out";
    if (int_attribute(onnx, "do_rotary", 0) && !(input_of(node, 7) && input_of(node, 8)))
        return "it has no rotary tables";
    return parse_microsoft_attention(node, onnx);
}

static const char *parse_rotary(struct node *node, const struct description *onnx) {
    node->parameters.rotary = (struct rotary_parameters){int_attribute(onnx, "num_heads", 0),
                                                         int_attribute(onnx, "rotary_embedding_dim", 0),
                                                         int_attribute(onnx, "interleaved", 0)};
    return NULL;
}

static const char *parse_microsoft_rotary(struct node *node, const struct description *onnx) {
    if (int_attribute(onnx, "is_packed_batching", 0) || float_attribute(onnx, "scale", 1) != 1)
        return "it has a scale, or packed batching";
    struct value *inputs[] = {[ROTARY_X] = node->inputs[0],
                              [ROTARY_POSITIONS] = input_of(node, 1),
                              [ROTARY_COSINES] = input_of(node, 2),
                              [ROTARY_SINES] = input_of(node, 3)};
    set_inputs(onnx->graph, node, inputs, LENGTH(inputs));
    return parse_rotary(node, onnx);
}

const struct onnx_operator attention_operators[] = {
    {"Attention", OP_ONNX_ATTENTION, .parse = parse_onnx_attention},
    {"com.microsoft.Attention", OP_PROJECTING_ATTENTION, .parse = parse_projecting_attention},
    {"com.microsoft.MultiHeadAttention", OP_MULTI_HEAD_ATTENTION, .parse = parse_multi_head},
    {"com.microsoft.GroupQueryAttention", OP_GROUP_QUERY_ATTENTION, .parse = parse_group_query},
    {"RotaryEmbedding", OP_ROTARY, .parse = parse_rotary},
    {"com.microsoft.RotaryEmbedding", OP_ROTARY, .parse = parse_microsoft_rotary},
    {0},
};
