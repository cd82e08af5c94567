/* The provider's own operators. Several of ONNX's may become one of these, and so may a fusion. A list that
 * is an attribute in older opsets is always an input here. */
#ifndef PROVIDER_OPS_H
#define PROVIDER_OPS_H

#include "base/tensor.h"

enum op {
    OP_UNKNOWN, /* one that halfk cannot run */

    OP_IDENTITY,
    OP_RESHAPE,
    OP_FLATTEN,
    OP_SQUEEZE,
    OP_UNSQUEEZE,
    OP_TRANSPOSE,
    OP_EXPAND,
    OP_SLICE,
    OP_SPLIT,

    OP_SHAPE,
    OP_RANGE,

    OP_CAST,
    OP_CONCAT,
    OP_GATHER,
    OP_GATHER_ELEMENTS,
    OP_GATHER_ND,
    OP_SCATTER_ND,
    OP_TRIANGLE,
    OP_TILE,
    OP_DEPTH_TO_SPACE,
    OP_PAD,
    OP_RESIZE,

    OP_ELEMENTWISE,
    OP_WHERE,
    OP_CLIP, /* with bounds that are computed */
    OP_SWISH,
    OP_MOD,

    OP_MATMUL,
    OP_CONV,
    OP_CONV_TRANSPOSE,
    OP_RECURRENT,
    OP_POOL,
    OP_REDUCE,
    OP_CUMULATIVE_SUM,
    OP_SOFTMAX,
    OP_NORM,
    OP_GROUP_NORM,
    OP_BATCH_NORM,

    OP_ROTARY,
    OP_FUSED_ROTARY,
    OP_FUSED_ATTENTION,
    OP_ONNX_ATTENTION,
    OP_PROJECTING_ATTENTION,
    OP_MULTI_HEAD_ATTENTION,
    OP_GROUP_QUERY_ATTENTION,

    OP_COUNT
};

enum trait {
    MOVES = 1,        /* each element of its results is one of its floats' elements */
    MULTIPLIES = 2,   /* it sums products, in the session's precision */
    HAS_WEIGHTS = 4,  /* input 1 is packed, if it is known when the model is loaded */
    GIVES_SHAPE = 8,  /* it can give its result's shape alone, without reading any float */
    ANY_TYPE = 16,    /* it takes integers and booleans too */
    ROUNDS_WELL = 32, /* with fp32_as_fp16 it gives fp16, whatever it reads */
    ATTENDS = 64,     /* it is attention, on queries, keys and values that are made before it */
};

bool has_trait(enum op op, enum trait trait);

/* ---- Inputs ---- */

/* activation(reshape(alpha * a * b + beta * c, shape) + residual) * gate, where c and the last two broadcast.
 */
enum { MATMUL_A, MATMUL_B, MATMUL_C, MATMUL_SHAPE, MATMUL_RESIDUAL, MATMUL_GATE, MATMUL_INPUTS };

/* activation(convolution + residual) */
enum { CONV_X, CONV_FILTER, CONV_BIAS, CONV_RESIDUAL, CONV_INPUTS };

/* norm(x + x_bias + residual) * gain + bias. A second output is the sum. */
enum { NORM_X, NORM_GAIN, NORM_BIAS, NORM_RESIDUAL, NORM_X_BIAS, NORM_INPUTS };

enum {
    RECURRENT_X,
    RECURRENT_W,
    RECURRENT_R,
    RECURRENT_BIAS,
    RECURRENT_LENGTHS,
    RECURRENT_HIDDEN,
    RECURRENT_CELL,
    RECURRENT_PEEPHOLES
};

enum { ROTARY_X, ROTARY_COSINES, ROTARY_SINES, ROTARY_POSITIONS };

/* x * cosines + concat(-high, low) * sines, where low and high are usually x's halves. */
enum { FUSED_ROTARY_LOW = ROTARY_SINES + 1, FUSED_ROTARY_HIGH, FUSED_ROTARY_INPUTS };

/* softmax(q * transpose(k) * scale + mask) * v. The shapes are optional. K and V are first reshaped to their
 * HEADS, which is how a model repeats shared heads. K may be transposed as a FLAT stack of matrices, and then
 * be reshaped to be WHOLE again. */
enum {
    ATTENTION_Q,
    ATTENTION_K,
    ATTENTION_V,
    ATTENTION_SCALE,
    ATTENTION_MASK,
    ATTENTION_K_HEADS,
    ATTENTION_V_HEADS,
    ATTENTION_K_FLAT,
    ATTENTION_K_WHOLE,
    ATTENTION_SCORES, /* a shape for the masked scores */
    ATTENTION_INPUTS
};

/* ---- Parameters ---- */

struct reshape_parameters {
    bool allows_zero; /* a size of 0 is 0, and not the input's */
};

struct shape_parameters {
    int64_t start, end;
};

struct depth_to_space_parameters {
    size_t block;
    bool is_channel_major; /* ONNX's CRD */
};

enum pad_mode { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP };

struct resize_parameters {
    enum { NEAREST, LINEAR, CUBIC } mode;
    enum { HALF_PIXEL, PYTORCH_HALF_PIXEL, ASYMMETRIC, ALIGN_CORNERS } mapping;
    enum { ROUND_PREFER_FLOOR, ROUND_PREFER_CEIL, ROUND_DOWN, ROUND_UP } rounding;
    float cubic_coefficient;
    bool antialiases, excludes_outside;
};

struct matmul_parameters {
    float alpha, beta;
    bool transposes_a, transposes_b;
    struct reshape_parameters reshape;
};

/* With one axis, the window is one row high. */
struct window_parameters {
    size_t axes;
    halfk_window window;
    halfk_depth_window depth; /* with three axes */
    enum { EXPLICIT_PADS, VALID, SAME_UPPER, SAME_LOWER } auto_pad;
    size_t groups;
    size_t extra_rows, extra_columns; /* ConvTranspose's output_padding */
    bool is_max, counts_padding;      /* of a pool */
    bool counts_overhang;             /* as padding, where the window is larger than the image */
};

struct recurrent_parameters {
    halfk_rnn_kind kind;
    halfk_rnn_direction direction;
    size_t input_size, hidden_size;
    float clip;
    bool linear_before_reset, is_batch_first;
};

struct reduce_parameters {
    halfk_reduction reduction;
    enum { ALL_AXES, NO_AXES, SPATIAL_AXES } unlisted; /* what it reduces if input 1 lists no axis */
    bool keeps_axes, takes_last_index;
};

struct cumulative_sum_parameters {
    bool is_exclusive, is_reversed;
};

struct softmax_parameters {
    int64_t axis;
    bool spans_later_axes, is_log;
    bool zeroes_masked_rows; /* a row that is all -infinity gives zeros, and not NaN */
};

struct norm_parameters {
    int64_t axis, groups; /* 0 groups: one for each channel */
    float epsilon;
    bool spans_later_axes, is_centered;
};

struct rotary_parameters {
    int64_t heads, rotated_size; /* 0: as the tensors have them */
    bool is_interleaved;
};

struct attention_parameters {
    int64_t heads, kv_heads;
    float scale; /* NaN: 1 / sqrt(head size) */
    float softcap;
    float padding_penalty;
    size_t widths[3]; /* of the projected queries, keys and values; 0: equal */
    bool is_causal, rotates, is_interleaved;
    bool broadcasts_one_key; /* a mask of one key is not one that hides all the others */
};

struct fused_attention_parameters {
    struct softmax_parameters softmax;
    float scale;
    bool is_k_transposed; /* already, as it is given */
    bool allows_zero[ATTENTION_INPUTS];
};

union parameters {
    int64_t axis; /* of Flatten, Split, Concat, the gathers and a fused rotation */
    struct reshape_parameters reshape;
    struct shape_parameters shape;
    struct depth_to_space_parameters depth_to_space;
    bool is_upper; /* of a triangle */
    enum pad_mode pad;
    struct resize_parameters resize;
    halfk_operation operation; /* of OP_ELEMENTWISE, which folds more than two inputs from the left */
    float swish_alpha;
    struct matmul_parameters matmul;
    struct window_parameters window;
    struct recurrent_parameters recurrent;
    struct reduce_parameters reduce;
    struct cumulative_sum_parameters cumulative_sum;
    struct softmax_parameters softmax;
    struct norm_parameters norm;
    struct rotary_parameters rotary;
    struct attention_parameters attention;
    struct fused_attention_parameters fused_attention;
};

/* As in ONNX, bounds that cross give the upper one. As in ONNX Runtime, a NaN bounds nothing. */
halfk_activation clip_between(float low, float high);

#endif
