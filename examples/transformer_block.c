/* One decoder layer of a Llama-style model, with a KV cache. It takes a prompt all at once, and then more
 * tokens one at a time. Weights and the cache take 16 bits, but the residual stream is fp32: in real models a
 * few of its values are far past fp16's range. The results are checked against plain loops in double. */
#include <halfk/halfk.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { HEADS = 4, KV_HEADS = 2, HEAD_SIZE = 32, PAIRS = HEAD_SIZE / 2, HIDDEN = 256 };
enum { WIDTH = HEADS * HEAD_SIZE, KV_WIDTH = KV_HEADS * HEAD_SIZE, PROMPT = 20, TOKENS = PROMPT + 3 };

struct linear {
    size_t inputs, outputs;
    halfk_f16 *weights; /* [outputs][inputs], as PyTorch stores them */
    void *packed;
};

static struct linear to_q, to_k, to_v, from_heads, gate, up, down;
static halfk_f16 attention_gain[WIDTH], feed_forward_gain[WIDTH];
static float cosines[TOKENS][PAIRS], sines[TOKENS][PAIRS];
static halfk_f16 k_cache[TOKENS][KV_WIDTH], v_cache[TOKENS][KV_WIDTH];

static void check(halfk_status status) {
    if (status == HALFK_OK) return;
    fprintf(stderr, "%s\n", halfk_last_error());
    exit(EXIT_FAILURE);
}

/* ---- The layer ---- */

/* `args` has the options: y's type, and an activation, a residual or a gate. */
static void project(const struct linear *layer, const float *x, size_t tokens, void *y,
                    halfk_gemm_args args) {
    args.m = tokens;
    args.n = layer->outputs;
    args.k = layer->inputs;
    args.a = (halfk_matrix){.data = x, .type = HALFK_F32};
    args.b = (halfk_matrix){.data = layer->packed, .layout = HALFK_PACKED};
    args.c = y;
    args.precision = HALFK_NORMWISE;
    check(halfk_gemm(&args, NULL));
}

static void normalise(const float *x, size_t tokens, const halfk_f16 *gain, float *y) {
    halfk_norm_args args = {
        tokens, WIDTH, x, .gain = gain, .output = y, .input_type = HALFK_F32, .output_type = HALFK_F32};
    check(halfk_rms_norm(&args, NULL));
}

static void rotate(void *x, halfk_type type, size_t first, size_t tokens, size_t heads) {
    halfk_rope_args args = {tokens,
                            heads,
                            HEAD_SIZE,
                            .input = x,
                            .cosines = cosines[first],
                            .sines = sines[first],
                            .table_type = HALFK_F32,
                            .table_rows = tokens,
                            .output = x,
                            .input_type = type,
                            .output_type = type};
    check(halfk_rope(&args, NULL));
}

/* A token's heads lie side by side, which the strides say, so nothing is transposed. */
static void attend(const float *q, size_t first, size_t tokens, float *y) {
    const ptrdiff_t q_strides[] = {0, HEAD_SIZE, WIDTH, 1}, cache_strides[] = {0, HEAD_SIZE, KV_WIDTH, 1};
    halfk_attention_args args = {.batch = 1,
                                 .heads = HEADS,
                                 .kv_heads = KV_HEADS,
                                 .queries = tokens,
                                 .keys = first + tokens,
                                 .head_size = HEAD_SIZE,
                                 .q = {q, HALFK_F32, q_strides},
                                 .k = {k_cache, HALFK_F16, cache_strides},
                                 .v = {v_cache, HALFK_F16, cache_strides},
                                 .causal = true,
                                 .precision = HALFK_NORMWISE,
                                 .output = y,
                                 .output_strides = q_strides,
                                 .output_type = HALFK_F32};
    check(halfk_attention(&args, NULL));
}

/* Updates x, which is the tokens from position `first` on, and adds them to the cache. */
static void run_layer(float *x, size_t first, size_t tokens) {
    static float normal[PROMPT * WIDTH], q[PROMPT * WIDTH], heads[PROMPT * WIDTH], hidden[PROMPT * HIDDEN];
    const halfk_gemm_args as_halves = {.c_type = HALFK_F16}, as_floats = {.c_type = HALFK_F32};
    const halfk_gemm_args added_to_x = {.c_type = HALFK_F32, .residual = x, .residual_type = HALFK_F32};
    const halfk_gemm_args gating_hidden = {
        .c_type = HALFK_F32, .activation.kind = HALFK_SILU, .gate = hidden, .gate_type = HALFK_F32};

    normalise(x, tokens, attention_gain, normal);
    project(&to_q, normal, tokens, q, as_floats);
    project(&to_k, normal, tokens, k_cache[first], as_halves);
    project(&to_v, normal, tokens, v_cache[first], as_halves);
    rotate(q, HALFK_F32, first, tokens, HEADS);
    rotate(k_cache[first], HALFK_F16, first, tokens, KV_HEADS);
    attend(q, first, tokens, heads);
    project(&from_heads, heads, tokens, x, added_to_x);

    normalise(x, tokens, feed_forward_gain, normal);
    project(&up, normal, tokens, hidden, as_floats);
    project(&gate, normal, tokens, hidden, gating_hidden);
    project(&down, hidden, tokens, x, added_to_x);
}

/* ---- A made-up model ---- */

static void fill(halfk_f16 *values, size_t count, float middle, float spread) {
    static uint32_t state = 1;
    for (size_t i = 0; i < count; i++) {
        state = state * 1664525 + 1013904223;
        values[i] = halfk_to_f16(middle + spread * ((float)(state >> 8) * 0x1p-23f - 1));
    }
}

/* An engine packs each weight once, as it loads the model. */
static struct linear make_linear(size_t inputs, size_t outputs) {
    struct linear layer = {inputs, outputs, malloc(inputs * outputs * sizeof(halfk_f16)),
                           malloc(halfk_packed_b_size_for(HALFK_NORMWISE, outputs, inputs))};
    if (!layer.weights) exit(EXIT_FAILURE);
    fill(layer.weights, inputs * outputs, 0, 2 / sqrtf((float)inputs));
    check(halfk_pack_b_for(HALFK_NORMWISE, outputs, inputs,
                           (halfk_matrix){layer.weights, .layout = HALFK_TRANSPOSED}, layer.packed));
    return layer;
}

static void make_model(void) {
    to_q = make_linear(WIDTH, WIDTH);
    to_k = make_linear(WIDTH, KV_WIDTH);
    to_v = make_linear(WIDTH, KV_WIDTH);
    from_heads = make_linear(WIDTH, WIDTH);
    gate = make_linear(WIDTH, HIDDEN);
    up = make_linear(WIDTH, HIDDEN);
    down = make_linear(HIDDEN, WIDTH);
    fill(attention_gain, WIDTH, 1, 0.2f);
    fill(feed_forward_gain, WIDTH, 1, 0.2f);
    for (size_t position = 0; position < TOKENS; position++) {
        for (size_t pair = 0; pair < PAIRS; pair++) {
            double angle = (double)position * pow(10000, -(double)pair / PAIRS);
            cosines[position][pair] = (float)cos(angle);
            sines[position][pair] = (float)sin(angle);
        }
    }
}

/* ---- The same layer in plain loops, for one token ---- */

static void plain_add_projection(const struct linear *layer, const double *x, double *y) {
    for (size_t i = 0; i < layer->outputs * layer->inputs; i++)
        y[i / layer->inputs] += halfk_to_f32(layer->weights[i]) * x[i % layer->inputs];
}

static void plain_normalise(const double *x, const halfk_f16 *gain, double *y) {
    double squares = 0;
    for (size_t i = 0; i < WIDTH; i++) squares += x[i] * x[i];
    for (size_t i = 0; i < WIDTH; i++) y[i] = x[i] / sqrt(squares / WIDTH + 1e-5) * halfk_to_f32(gain[i]);
}

static void plain_rotate(double *x, size_t position, size_t heads) {
    for (size_t i = 0; i < heads * PAIRS; i++) {
        double *pair = x + i / PAIRS * HEAD_SIZE + i % PAIRS, first = pair[0];
        double cosine = cosines[position][i % PAIRS], sine = sines[position][i % PAIRS];
        pair[0] = first * cosine - pair[PAIRS] * sine;
        pair[PAIRS] = first * sine + pair[PAIRS] * cosine;
    }
}

static void plain_layer(double *x, size_t position) {
    static double k[TOKENS][KV_WIDTH], v[TOKENS][KV_WIDTH];
    double normal[WIDTH], q[WIDTH] = {0}, heads[WIDTH] = {0}, gates[HIDDEN] = {0}, hidden[HIDDEN] = {0};
    plain_normalise(x, attention_gain, normal);
    plain_add_projection(&to_q, normal, q);
    plain_add_projection(&to_k, normal, k[position]);
    plain_add_projection(&to_v, normal, v[position]);
    plain_rotate(q, position, HEADS);
    plain_rotate(k[position], position, KV_HEADS);
    for (size_t head = 0; head < HEADS; head++) {
        size_t own = head * HEAD_SIZE, shared = head / (HEADS / KV_HEADS) * HEAD_SIZE;
        double total = 0;
        for (size_t key = 0; key <= position; key++) {
            double score = 0;
            for (size_t i = 0; i < HEAD_SIZE; i++) score += q[own + i] * k[key][shared + i];
            double weight = exp(score / sqrt(HEAD_SIZE));
            for (size_t i = 0; i < HEAD_SIZE; i++) heads[own + i] += weight * v[key][shared + i];
            total += weight;
        }
        for (size_t i = 0; i < HEAD_SIZE; i++) heads[own + i] /= total;
    }
    plain_add_projection(&from_heads, heads, x);

    plain_normalise(x, feed_forward_gain, normal);
    plain_add_projection(&gate, normal, gates);
    plain_add_projection(&up, normal, hidden);
    for (size_t i = 0; i < HIDDEN; i++) hidden[i] *= gates[i] / (1 + exp(-gates[i]));
    plain_add_projection(&down, hidden, x);
}

int main(void) {
    static halfk_f16 embeddings[TOKENS * WIDTH];
    static float x[TOKENS * WIDTH];
    static double expected[TOKENS * WIDTH];
    make_model();
    fill(embeddings, TOKENS * WIDTH, 0, 1);
    for (size_t i = 0; i < TOKENS * WIDTH; i++)
        expected[i] = x[i] = i % (7 * WIDTH) == 5 ? 1e6f : halfk_to_f32(embeddings[i]);

    run_layer(x, 0, PROMPT);
    for (size_t position = PROMPT; position < TOKENS; position++)
        run_layer(x + position * WIDTH, position, 1);
    for (size_t position = 0; position < TOKENS; position++)
        plain_layer(expected + position * WIDTH, position);

    /* Each error counts against its own value, so that the huge ones cannot hide the others'. */
    double errors = 0, largest = 0;
    for (size_t i = 0; i < TOKENS * WIDTH; i++) {
        errors += pow((x[i] - expected[i]) / fmax(fabs(expected[i]), 1), 2);
        largest = fmax(largest, x[i]);
    }
    double error = sqrt(errors / (TOKENS * WIDTH));
    printf("%d tokens on the %s kernels, with values up to %.0e: relative RMS error %.1e\n", TOKENS,
           halfk_isa(), largest, error);
    return error < 1e-3 ? EXIT_SUCCESS : EXIT_FAILURE;
}
