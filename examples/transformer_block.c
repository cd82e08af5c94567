/* One decoder layer of a Llama-style model, with a KV cache. It takes a prompt all at once, and then more
 * tokens one at a time. The results are checked against plain loops in double. */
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

/* `args` has the options: an activation, or a residual. */
static void project(const struct linear *layer, const halfk_f16 *x, size_t tokens, halfk_f16 *y,
                    halfk_gemm_args args) {
    args.m = tokens;
    args.n = layer->outputs;
    args.k = layer->inputs;
    args.a = (halfk_matrix){.data = x};
    args.b = (halfk_matrix){.data = layer->packed, .layout = HALFK_PACKED};
    args.c = y;
    check(halfk_gemm(&args, NULL));
}

static void normalise(const halfk_f16 *x, size_t tokens, const halfk_f16 *gain, halfk_f16 *y) {
    check(halfk_rms_norm(&(halfk_norm_args){tokens, WIDTH, x, .gain = gain, .output = y}, NULL));
}

static void rotate(halfk_f16 *x, size_t first, size_t tokens, size_t heads) {
    halfk_rope_args args = {tokens,
                            heads,
                            HEAD_SIZE,
                            .input = x,
                            .cosines = cosines[first],
                            .sines = sines[first],
                            .table_type = HALFK_F32,
                            .table_rows = tokens,
                            .output = x};
    check(halfk_rope(&args, NULL));
}

/* A token's heads lie side by side, which the strides say, so nothing is transposed. */
static void attend(const halfk_f16 *q, size_t first, size_t tokens, halfk_f16 *y) {
    const ptrdiff_t q_strides[] = {0, HEAD_SIZE, WIDTH, 1}, cache_strides[] = {0, HEAD_SIZE, KV_WIDTH, 1};
    halfk_attention_args args = {.batch = 1,
                                 .heads = HEADS,
                                 .kv_heads = KV_HEADS,
                                 .queries = tokens,
                                 .keys = first + tokens,
                                 .head_size = HEAD_SIZE,
                                 .q = {q, HALFK_F16, q_strides},
                                 .k = {k_cache, HALFK_F16, cache_strides},
                                 .v = {v_cache, HALFK_F16, cache_strides},
                                 .causal = true,
                                 .output = y,
                                 .output_strides = q_strides};
    check(halfk_attention(&args, NULL));
}

/* Updates x, which is the tokens from position `first` on, and adds them to the cache. */
static void run_layer(halfk_f16 *x, size_t first, size_t tokens) {
    static halfk_f16 normal[PROMPT * WIDTH], q[PROMPT * WIDTH], heads[PROMPT * WIDTH];
    static halfk_f16 gates[PROMPT * HIDDEN], hidden[PROMPT * HIDDEN];
    const halfk_gemm_args plain = {0}, added_to_x = {.residual = x},
                          with_silu = {.activation.kind = HALFK_SILU};

    normalise(x, tokens, attention_gain, normal);
    project(&to_q, normal, tokens, q, plain);
    project(&to_k, normal, tokens, k_cache[first], plain);
    project(&to_v, normal, tokens, v_cache[first], plain);
    rotate(q, first, tokens, HEADS);
    rotate(k_cache[first], first, tokens, KV_HEADS);
    attend(q, first, tokens, heads);
    project(&from_heads, heads, tokens, x, added_to_x);

    normalise(x, tokens, feed_forward_gain, normal);
    project(&gate, normal, tokens, gates, with_silu);
    project(&up, normal, tokens, hidden, plain);
    halfk_elementwise_args gating = {
        HALFK_MULTIPLY, 1, (size_t[]){tokens * HIDDEN}, .a.data = hidden, .b.data = gates, .output = hidden};
    check(halfk_elementwise(&gating, NULL));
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
                           malloc(halfk_packed_b_size(outputs, inputs))};
    if (!layer.weights) exit(EXIT_FAILURE);
    fill(layer.weights, inputs * outputs, 0, 2 / sqrtf((float)inputs));
    check(halfk_pack_b(outputs, inputs, (halfk_matrix){layer.weights, .layout = HALFK_TRANSPOSED},
                       layer.packed));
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
    static halfk_f16 x[TOKENS * WIDTH];
    static double expected[TOKENS * WIDTH];
    make_model();
    fill(x, TOKENS * WIDTH, 0, 1);
    for (size_t i = 0; i < TOKENS * WIDTH; i++) expected[i] = halfk_to_f32(x[i]);

    run_layer(x, 0, PROMPT);
    for (size_t position = PROMPT; position < TOKENS; position++)
        run_layer(x + position * WIDTH, position, 1);

    double errors = 0, squares = 0;
    for (size_t position = 0; position < TOKENS; position++)
        plain_layer(expected + position * WIDTH, position);
    for (size_t i = 0; i < TOKENS * WIDTH; i++) {
        errors += pow(halfk_to_f32(x[i]) - expected[i], 2);
        squares += pow(expected[i], 2);
    }
    double error = sqrt(errors / squares);
    printf("%d tokens on the %s kernels: relative RMS error %.1e\n", TOKENS, halfk_isa(), error);
    return error < 2e-3 ? EXIT_SUCCESS : EXIT_FAILURE;
}
