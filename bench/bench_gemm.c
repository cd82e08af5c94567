#include "cases/gemm.h"
#include "harness/options.h"
#include "harness/survey.h"
#include "harness/sweep.h"
#include "harness/yardsticks.h"

/* ONNX Runtime's convolution makes this call, with a B that it has not packed. */
static const char convolution_shape[] = "6x64x576";

static const char *const suite[] = {"1024x1024x1024", "128x768x768", "128x3072x768",    "384x768x3072",
                                    "3136x128x64",    "64x64x64",    "32x4096x4096",    "8x4096x4096",
                                    "1x4096x4096",    "1x768x768",   convolution_shape, NULL};

static const char *const layout_names[] = {"row-major", "transposed", "packed", NULL};
static const char *const activation_names[] = {"identity", "relu", "leaky-relu",   "tanh",
                                               "sigmoid",  "clip", "hard-sigmoid", "hard-swish",
                                               "gelu",     "silu", "gelu-tanh",    NULL};

static const char *mode_flag = "suite", *activation_flag = "identity", *weights_flag = "f16";
static const char *layout_flag, *bias_flag, *a_flag, *b_flag;

static const flag flags[] = {
    {"layout", "NAME", "of B: packed (the default), row-major or transposed", &layout_flag},
    {"weights", "TYPE", "of B: f16 (the default) or f32", &weights_flag},
    {"bias", NULL, "fuse a bias", &bias_flag},
    {"activation", "NAME", "fuse an activation, such as relu, gelu or silu", &activation_flag},
    {"a", "FILE", "read A from raw row-major fp16, M x K", &a_flag},
    {"b", "FILE", "read B likewise, K x N: transpose a PyTorch Linear weight first", &b_flag},
    {"mode", "NAME", "one of the modes above (suite)", &mode_flag},
    {0},
};

static const command accepted = {
    "bench_gemm",
    "Times C = A * B, where A is M x K and B is K x N, beside the FMA peak and, for M = 1, a plain read of "
    "B.\n"
    "Without shapes, each mode runs its own. \"halfk is\" gives the first line's speed over each other's. "
    "The modes:\n"
    "  suite        layers of transformers and convolutional networks\n"
    "  tiny         the cost of a call, at 4x4x4\n"
    "  precisions   the other precisions\n"
    "  types        the other type of A and C\n"
    "  layouts      the other two layouts of B\n"
    "  epilogue     a fused bias and GELU\n"
    "  threads      --threads, or all of them, against one\n"
    "  scaling      ten times the M, N or K: a ratio of 1 is ten times the time\n"
    "  sweep        finds each M, N and K that takes over 1.15 times as long as a larger one\n"
    "  survey       random shapes against the peers",
    "MxNxK", 3, flags};

static const char plain_read[] = "plain read of B";

static halfk_activation chosen_activation(void) {
    halfk_activation_kind kind =
        (halfk_activation_kind)parse_choice("--activation", activation_flag, activation_names);
    if (kind == HALFK_CLIP) return (halfk_activation){kind, 0, 6};
    return (halfk_activation){kind, 0.2F, 0.5F};
}

/* A problem of that shape, with the files and the epilogue that the flags ask for. */
static gemm_problem make_problem(size_t m, size_t n, size_t k) {
    return complete_gemm((gemm_problem){.m = m,
                                        .n = n,
                                        .k = k,
                                        .activation = chosen_activation(),
                                        .a = a_flag ? read_matrix(a_flag, m, k, HALFK_F16) : NULL,
                                        .b = b_flag ? read_matrix(b_flag, k, n, HALFK_F16) : NULL,
                                        .bias = bias_flag ? random_halves(n, 1) : NULL});
}

static size_t bytes_of_b(const gemm_problem *problem, gemm_setup setup) {
    return problem->k * problem->n * type_size(setup.layout == HALFK_PACKED ? HALFK_F16 : setup.weight_type);
}

static void enter_halfk(const gemm_problem *problem, const char *name, contender_role role,
                        gemm_setup setup) {
    contender entrant = halfk_gemm_contender(problem, name, role, setup);
    entrant.peak = peak_name(setup.precision, setup.pool);
    if (problem->m == 1 && setup.pool == &options.pool) {
        entrant.bytes = (double)bytes_of_b(problem, setup);
        entrant.memory = plain_read;
    }
    enter(entrant);
}

/* ---- What each mode enters beside the subject ---- */

static void enter_precisions(const gemm_problem *problem, gemm_setup setup) {
    for (int i = 0; precision_names[i]; i++) {
        setup.precision = (halfk_precision)i;
        if (setup.precision == options.precision) continue;
        enter_halfk(problem, text("halfk %s", precision_names[i]), VARIANT, setup);
    }
    for (int i = 0; precision_names[i]; i++) enter_peak((halfk_precision)i, setup.pool);
}

static void enter_types(const gemm_problem *problem, gemm_setup setup) {
    setup.activation_type = setup.activation_type == HALFK_F16 ? HALFK_F32 : HALFK_F16;
    enter_halfk(problem, text("halfk %s", activation_type_names[setup.activation_type]), VARIANT, setup);
}

static void enter_layouts(const gemm_problem *problem, gemm_setup setup) {
    halfk_layout of_subject = setup.layout;
    for (int i = 0; layout_names[i]; i++) {
        setup.layout = (halfk_layout)i;
        if (setup.layout != of_subject) enter_halfk(problem, layout_names[i], VARIANT, setup);
    }
}

static void enter_epilogue(const gemm_problem *problem, gemm_setup setup) {
    gemm_problem fused = *problem;
    fused.bias = random_halves(fused.n, 1);
    fused.activation = (halfk_activation){.kind = HALFK_GELU};
    fused = complete_gemm(fused);
    enter_halfk(&fused, "bias + GELU", VARIANT, setup);
}

static void enter_threads(const gemm_problem *problem, gemm_setup setup) {
    static const halfk_threadpool one_thread = {.threads = 1};
    setup.pool = &one_thread;
    enter_halfk(problem, "one thread", VARIANT, setup);
    enter_peak(setup.precision, setup.pool);
}

static void enter_scaled(const gemm_problem *problem, gemm_setup setup) {
    for (int axis = 0; axis < 3; axis++) {
        size_t size[] = {problem->m, problem->n, problem->k};
        size[axis] = product(size[axis], 10);
        gemm_problem scaled = make_problem(size[0], size[1], size[2]);
        enter_halfk(&scaled, text("10 x %c", "MNK"[axis]), VARIANT, setup);
    }
}

/* ---- The modes ---- */

typedef enum { SUITE, TINY, PRECISIONS, TYPES, LAYOUTS, EPILOGUE, THREADS, SCALING, SWEEP, SURVEY } mode;

static const char *const mode_names[] = {"suite",   "tiny",    "precisions", "types",  "layouts", "epilogue",
                                         "threads", "scaling", "sweep",      "survey", NULL};

#define SHAPES(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct {
    const char *const *shapes;
    void (*enter_variants)(const gemm_problem *problem, gemm_setup setup);
} modes[] = {
    [SUITE] = {suite, NULL},
    [TINY] = {SHAPES("4x4x4"), NULL},
    [PRECISIONS] = {suite, enter_precisions},
    [TYPES] = {SHAPES("1024x1024x1024", "128x768x768", "128x3072x768", "384x768x3072", "1500x1536x384",
                      "196x256x1024", "8x768x768", "784x128x64", "784x240x40", "196x384x64", "784x96x16",
                      "3136x24x64"),
               enter_types},
    [LAYOUTS] = {SHAPES("1024x1024x1024", "128x768x768", "128x3072x768", "384x768x3072", "3136x128x64"),
                 enter_layouts},
    [EPILOGUE] = {SHAPES("128x3072x768"), enter_epilogue},
    [THREADS] = {SHAPES("1024x1024x1024", "128x768x768", "1x4096x4096", "1x768x768", "128x128x128",
                        "64x64x64", "6x64x576", "16x16x16", "4x4x4"),
                 enter_threads},
    [SCALING] = {SHAPES("256x512x512"), enter_scaled},
    [SWEEP] = {SHAPES("64x512x512", "32x576x1536", "1x768x768", "784x48x48", "8x8x2048"), NULL},
};

static void run_shape(mode chosen, const char *shape, gemm_setup setup) {
    if (shape == convolution_shape && !layout_flag) setup.layout = HALFK_ROW_MAJOR;
    if (!begin_row(setup.layout == HALFK_PACKED ? shape : text("%s %s", shape, layout_names[setup.layout])))
        return;
    extents parsed = parse_extents("shape", shape, 3);
    gemm_problem problem = make_problem(parsed.size[0], parsed.size[1], parsed.size[2]);
    enter_halfk(&problem, "halfk", SUBJECT, setup);
    if (modes[chosen].enter_variants) modes[chosen].enter_variants(&problem, setup);
    enter_gemm_peers(&problem);
    enter_peak(setup.precision, setup.pool);
    if (problem.m == 1) enter_plain_read(plain_read, bytes_of_b(&problem, setup));
    finish_row();
}

static void run_swept_shape(const char *shape, const void *setup) {
    run_shape(SWEEP, shape, *(const gemm_setup *)setup);
}

static gemm_setup chosen_setup(void) {
    size_t layout = parse_choice("--layout", layout_flag ? layout_flag : "packed", layout_names);
    return (gemm_setup){.layout = (halfk_layout)layout,
                        .precision = options.precision,
                        .pool = &options.pool,
                        .activation_type = options.activation_type,
                        .weight_type =
                            (halfk_type)parse_choice("--weights", weights_flag, activation_type_names)};
}

/* Any side may be long, but a product takes a few milliseconds and megabytes at most. */
static void run_drawn_shape(void) {
    enum { LONGEST = 100000, MOST_ELEMENTS = 1 << 20, MOST_PRODUCTS = 1 << 26 };
    uint64_t m, n, k;
    do {
        m = draw_extent(1, LONGEST);
        n = draw_extent(1, LONGEST);
        k = draw_extent(1, LONGEST);
    } while (m * n + m * k + n * k > MOST_ELEMENTS || m * n * k > MOST_PRODUCTS);
    run_shape(SUITE, text("%zux%zux%zu", (size_t)m, (size_t)n, (size_t)k), chosen_setup());
}

static void check_flags(mode chosen) {
    if ((a_flag || b_flag) && (!options.shapes[0] || options.shapes[1])) fail("--a and --b need one shape");
    if ((a_flag || b_flag) && (chosen == SCALING || chosen == SWEEP))
        fail("--mode %s changes the shape, so it cannot take --a or --b", mode_flag);
    if (options.peers && chosen == THREADS)
        fail("--mode %s compares halfk with itself, so it cannot take --peers", mode_flag);
}

int main(int argc, char **argv) {
    parse_options(&accepted, argc, argv);
    mode chosen = (mode)parse_choice("--mode", mode_flag, mode_names);
    check_flags(chosen);
    if (chosen == THREADS && options.pool.threads == 1) options.pool = halfk_openmp_threadpool(0);
    gemm_setup setup = chosen_setup();
    if (chosen == SURVEY) return run_survey("gemm", SHOW(GFLOPS), run_drawn_shape);

    unsigned shown = SHOW(GFLOPS) | SHOW(PEAK_SHARE) | SHOW(GBPS) | SHOW(MEMORY_SHARE);
    if (modes[chosen].enter_variants) shown |= SHOW(RELATIVE_SPEED);
    begin_report(chosen == SUITE || chosen == SWEEP ? "gemm" : text("gemm %s", mode_flag), shown);
    for (const char *const *shape = shapes_or(modes[chosen].shapes); *shape; shape++) {
        if (chosen == SWEEP)
            sweep(*shape, run_swept_shape, &setup);
        else
            run_shape(chosen, *shape, setup);
    }
    return finish_report();
}
