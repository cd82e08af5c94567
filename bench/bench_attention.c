#include "cases/attention.h"
#include "harness/cold.h"
#include "harness/survey.h"
#include "harness/sweep.h"
#include "harness/yardsticks.h"

#include <math.h>

/* A shape is heads x queries x keys x head size. */
typedef struct {
    const char *shape;
    size_t kv_heads;
    bool causal;
} attention_case;

static const attention_case swept[] = {
    {"4x64x128x64", 0, false}, {"2x12x1024x64", 0, false}, {"8x1x1024x64", 2, false}};

static const attention_case suite[] = {
    /* Text encoders, ViT and Swin's windows */
    {"12x16x16x64", 0, false},
    {"12x32x32x32", 0, false},
    {"12x128x128x32", 0, false},
    {"12x128x128x64", 0, false},
    {"12x384x384x32", 0, false},
    {"12x197x197x64", 0, false},
    {"192x49x49x32", 0, false},
    /* Prompts, and Whisper */
    {"8x512x512x64", 2, false},
    {"2x1024x1024x128", 0, false},
    {"1x2048x2048x64", 0, false},
    {"1x4096x4096x32", 0, false},
    {"4x1024x1024x64", 0, true},
    {"6x1500x1500x64", 0, false},
    /* Decoding */
    {"8x1x4096x64", 0, false},
    {"16x1x4096x128", 0, false},
    {"9x1x2048x64", 3, false},
    {"32x1x4096x128", 8, false},
    {"14x1x4096x64", 2, false},
};

enum { SAMPLES = 100 };

typedef struct {
    halfk_attention_args args;
    rotation keys, values;
} attention_call;

static void run(void *context) {
    attention_call *call = context;
    call->args.k.data = next_copy(&call->keys);
    call->args.v.data = next_copy(&call->values);
    require_ok(halfk_attention(&call->args, &options.pool));
}

static double exact_output(const void *attention_args, size_t index) {
    const halfk_attention_args *args = attention_args;
    size_t size = args->head_size, query = index / size;
    size_t first_key = query / args->queries / (args->heads / args->kv_heads) * args->keys;
    size_t hidden = args->causal ? args->queries - 1 - query % args->queries : 0;
    double total = 0, sum = 0;
    for (size_t key = first_key; key + hidden < first_key + args->keys; key++) {
        double score = 0;
        for (size_t i = 0; i < size; i++)
            score += element(args->q.data, args->q.type, query * size + i) *
                     element(args->k.data, args->k.type, key * size + i);
        double weight = exp(score / sqrt((double)size));
        total += weight;
        sum += weight * element(args->v.data, args->v.type, key * size + index % size);
    }
    return total == 0 ? 0 : sum / total;
}

/* A causal call is credited with all the products, so that speeds compare as times do. */
static contender contender_for(const halfk_attention_args *args) {
    size_t outputs = args->heads * args->queries * args->head_size;
    return (contender){.work = 4 * (double)outputs * (double)args->keys,
                       .expected = make_sampled_reference(outputs, SAMPLES, exact_output, args)};
}

static void enter_halfk(contender entrant, const char *name, contender_role role, halfk_attention_args args) {
    size_t cache_bytes = args.kv_heads * args.keys * args.head_size * type_size(args.k.type);
    args.output = allocate(args.heads * args.queries * args.head_size, type_size(args.output_type));
    attention_call call = {args, rotate(args.k.data, cache_bytes), rotate(args.v.data, cache_bytes)};
    /* Together they overflow the caches by as much as the plain read's copies do. */
    call.keys.count = call.values.count = cold_copies(2 * cache_bytes);
    entrant.name = name;
    entrant.role = role;
    entrant.run = run;
    entrant.context = duplicate(&call, sizeof call);
    entrant.result = args.output;
    entrant.result_type = args.output_type;
    if (args.queries == 1) {
        entrant.bytes = 2 * (double)cache_bytes;
        entrant.memory = "plain read";
    }
    enter(entrant);
    if (entrant.memory && role == SUBJECT && !options.survey)
        enter_plain_read(entrant.memory, 2 * cache_bytes);
}

/* One mask for all the heads, of the activations' type. */
static halfk_attention_args with_causal_mask(halfk_attention_args args, float hidden) {
    float *mask = allocate(product(args.queries, args.keys), sizeof(float));
    for (size_t i = 0; i < args.queries * args.keys; i++)
        mask[i] = i % args.keys + args.queries > i / args.keys + args.keys ? hidden : 0;
    const ptrdiff_t strides[] = {0, 0, (ptrdiff_t)args.keys, 1};
    args.mask = (halfk_view){mask, args.q.type, duplicate(strides, sizeof strides)};
    if (args.q.type == HALFK_F32) return args;
    halfk_f16 *halves = allocate(args.queries * args.keys, sizeof *halves);
    halfk_convert_f32_to_f16(mask, halves, args.queries * args.keys);
    args.mask.data = halves;
    return args;
}

static void run_case(const char *shape, size_t kv_heads, bool causal) {
    extents size = parse_extents("shape", shape, 4);
    size_t heads = size.size[0], queries = size.size[1], keys = size.size[2], head_size = size.size[3];
    if (kv_heads > 0 && heads % kv_heads != 0)
        fail("--kv-heads (%zu) does not divide %zu heads", kv_heads, heads);
    const char *sharing = kv_heads ? text(", %zu kv heads", kv_heads) : "";
    if (!begin_row(text("%s%s%s", shape, sharing, causal ? ", causal" : ""))) return;

    attention_problem problem = {.args = {1, heads, kv_heads ? kv_heads : heads, queries, keys, head_size,
                                          .precision = options.precision}};
    halfk_attention_args *args = &problem.args;
    halfk_type type = options.activation_type;
    args->q.type = args->k.type = args->v.type = args->output_type = type;
    args->q.data = random_values(product(product(heads, queries), head_size), 1, type);
    args->k.data = random_values(product(product(args->kv_heads, keys), head_size), 1, type);
    args->v.data = random_values(args->kv_heads * keys * head_size, 1, type);
    problem.shared = contender_for(args);
    if (causal) {
        halfk_attention_args hiding = *args;
        hiding.causal = true;
        contender causal_entrant = contender_for(&hiding);
        enter_halfk(causal_entrant, "halfk", SUBJECT, hiding);
        enter_halfk(causal_entrant, "halfk, a mask of -inf", VARIANT, with_causal_mask(*args, -INFINITY));
        if (queries <= keys)
            enter_halfk(causal_entrant, "halfk, a mask of -65504", VARIANT, with_causal_mask(*args, -65504));
        enter_halfk(problem.shared, "halfk, not causal", VARIANT, *args);
    } else {
        enter_halfk(problem.shared, "halfk", SUBJECT, *args);
        WITH_ONEDNN(enter_onednn_attention(&problem));
    }
    finish_row();
}

static void run_swept_shape(const char *shape, const void *kind) {
    const attention_case *like = kind;
    if (!like->kv_heads || parse_extents("shape", shape, 4).size[0] % like->kv_heads == 0)
        run_case(shape, like->kv_heads, like->causal);
}

static void run_or_sweep_case(attention_case c) {
    if (options.sweep)
        sweep(c.shape, run_swept_shape, &c);
    else
        run_case(c.shape, c.kv_heads, c.causal);
}

static void run_drawn_case(void) {
    static const size_t head_sizes[] = {16, 26, 32, 40, 64, 64, 80, 96, 128};
    size_t keys = draw_extent(16, 2048), queries = draw_choice(2) ? keys : draw_extent(1, keys);
    size_t head_size = head_sizes[draw_choice(LENGTH(head_sizes))];
    size_t most_heads = 1 + (1 << 26) / (keys * (queries + 32) * head_size);
    if (queries > 700) queries = 700;
    run_case(
        text("%zux%zux%zux%zu", draw_extent(1, most_heads < 32 ? most_heads : 32), queries, keys, head_size),
        0, false);
}

int main(int argc, char **argv) {
    const char *kv_heads = NULL, *causal = NULL;
    const flag flags[] = {
        {"kv-heads", "N", "the heads of K and V in the shapes (as many as Q has)", &kv_heads},
        {"causal", NULL, "make the shapes causal, and race them against masks and the full ones", &causal},
        {0},
    };
    const command accepted = {
        "bench_attention",
        "Times attention; with one query, beside a plain read of K and V. A peer runs a product,\n"
        "softmax and a product. Without shapes, it runs a suite.",
        "HEADSxQUERIESxKEYSxSIZE", 4, flags};
    parse_options(&accepted, argc, argv);
    if ((kv_heads || causal) && !options.shapes[0]) fail("--kv-heads and --causal need a shape");
    size_t shared_heads = kv_heads ? parse_number("--kv-heads", kv_heads, 1, 1 << 16) : 0;
    if (options.survey) return run_survey("attention", SHOW(GFLOPS), run_drawn_case);
    begin_report("attention", SHOW(GFLOPS) | SHOW(GBPS) | SHOW(MEMORY_SHARE) | SHOW(RELATIVE_SPEED));
    for (const char *const *shape = options.shapes; *shape; shape++)
        run_or_sweep_case((attention_case){*shape, shared_heads, causal});
    for (size_t i = 0; !options.shapes[0] && i < (options.sweep ? LENGTH(swept) : LENGTH(suite)); i++)
        run_or_sweep_case((options.sweep ? swept : suite)[i]);
    return finish_report();
}
