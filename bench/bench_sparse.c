#include "cases/gemm.h"
#include "cases/sparse.h"
#include "harness/cold.h"
#include "harness/options.h"
#include "harness/survey.h"
#include "harness/sweep.h"
#include "harness/yardsticks.h"

#include <halfk/lyra.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SPARSITIES = 32 };

static const char *const suite[] = {"3072x1024", "4096x4096", NULL};
static const char *const swept[] = {"256x512", NULL};
static const halfk_type types[] = {HALFK_F32, HALFK_F16, HALFK_I16};
static const char *const type_names[] = {[HALFK_F32] = "f32", [HALFK_F16] = "fp16", [HALFK_I16] = "int16"};

static const char *block_flag, *sparsity_flag, *file_flag, *half_x_flag, *mode_flag = "suite";

static const flag flags[] = {
    {"block", "HxW", "the blocks' shape (4x4)", &block_flag},
    {"sparsity", "LIST", "percentages of empty blocks (90): 50,70,90 shows where dense is overtaken",
     &sparsity_flag},
    {"half-x", NULL, "give floating matrices an fp16 x, not an f32 one", &half_x_flag},
    {"file", "FILE", "read the matrix from raw, dense, row-major float32; give its shape too", &file_flag},
    {"mode", "NAME", "suite (the default); blocks: other shapes of block, and a long x; survey; or sweep",
     &mode_flag},
    {0},
};

static const command accepted = {
    "bench_sparse",
    "Times block-sparse matvec with f32, fp16 and int16 weights, on even and on very uneven rows. Beside it\n"
    "stand a plain C loop, a plain read of the weights, the Lyra call (on one thread) and the dense fp16 "
    "GEMM.\n"
    "A file's matrix is also compared with one as sparse whose rows are even.",
    "ROWSxCOLUMNS", 2, flags};

/* ---- The contenders ---- */

static const char plain_read[] = "plain read";

typedef struct {
    halfk_sparse_matvec_args args;
    rotation matrices;
} matvec_call;

static void run_matvec(void *context) {
    matvec_call *call = context;
    call->args.matrix = *(halfk_sparse *const *)next_copy(&call->matrices);
    require_ok(halfk_sparse_matvec(&call->args, &options.pool));
}

static void destroy_matrix(void *matrix) { halfk_sparse_destroy(matrix); }

static halfk_sparse *create_matrix(const sparse_problem *p) {
    halfk_sparse *matrix;
    require_ok(halfk_sparse_create(&p->matrix, &matrix));
    defer(destroy_matrix, matrix);
    return matrix;
}

static contender matvec_contender(const sparse_problem *p, const char *name, contender_role role) {
    halfk_sparse *first = create_matrix(p);
    size_t count = cold_copies(halfk_sparse_stored_size(first).bytes);
    halfk_sparse **copies = (halfk_sparse **)allocate(count, sizeof(halfk_sparse *));
    for (size_t i = 0; i < count; i++) copies[i] = i ? create_matrix(p) : first;
    matvec_call call = {
        .args = {.x = p->x, .x_type = p->x_type, .y_type = p->y_type},
        .matrices = {.first = (const char *)copies, .stride = sizeof(halfk_sparse *), .count = count}};
    contender entrant = sparse_contender(p, name, role, &call.args.y);
    entrant.run = run_matvec;
    entrant.context = duplicate(&call, sizeof call);
    entrant.memory = plain_read;
    return entrant;
}

typedef struct {
    sparse_problem problem;
    rotation weights;
    int32_t *row_lengths;
    int16_t *columns;
    void *y;
} lyra_call;

static void run_lyra(void *context) {
    lyra_call *call = context;
    const sparse_problem *p = &call->problem;
    const void *weights = next_copy(&call->weights);
    int rows = (int)p->block_rows, height = (int)p->matrix.block_height, width = (int)p->matrix.block_width;
    if (p->matrix.type == HALFK_F32)
        require_ok(halfk_lyra_matvec_float(weights, p->x, NULL, call->row_lengths, call->columns, 0, rows,
                                           height, width, false, 1, 0, call->y));
    else
        require_ok(halfk_lyra_matvec_fixed(weights, p->x, NULL, call->row_lengths, call->columns, 0, rows,
                                           height, width, false, sizeof(int32_t), 0, 1, 0, call->y));
}

static void enter_lyra(const sparse_problem *p) {
    static const char name[] = "halfk_lyra_matvec";
    if (p->block_columns - 1 > INT16_MAX) {
        enter_unable(name, VARIANT, "its indices have 16 bits");
        return;
    }
    lyra_call call = {.problem = *p,
                      .row_lengths = allocate(p->block_rows, sizeof(int32_t)),
                      .columns = allocate(p->blocks, sizeof(int16_t))};
    for (size_t row = 0; row < p->block_rows; row++)
        call.row_lengths[row] = p->matrix.row_starts[row + 1] - p->matrix.row_starts[row];
    for (size_t block = 0; block < p->blocks; block++)
        call.columns[block] = (int16_t)p->matrix.block_columns[block];
    contender entrant = sparse_contender(p, name, VARIANT, &call.y);
    call.weights = rotate(p->matrix.values, (size_t)entrant.bytes);
    entrant.run = run_lyra;
    entrant.context = duplicate(&call, sizeof call);
    entrant.memory = plain_read;
    enter(entrant);
}

/* y = x * transpose(W), from a problem with f32 weights and x. */
static void enter_dense(const sparse_problem *p, const float *dense) {
    size_t n = p->matrix.rows, k = p->matrix.columns;
    halfk_f16 *a = allocate(k, sizeof *a), *b = allocate(k * n, sizeof *b), *row = allocate(k, sizeof *row);
    halfk_convert_f32_to_f16(p->x, a, k);
    for (size_t j = 0; j < n; j++) {
        halfk_convert_f32_to_f16(dense + j * k, row, k);
        for (size_t i = 0; i < k; i++) b[i * n + j] = row[i];
    }
    gemm_problem product = {.m = 1, .n = n, .k = k, .a = a, .b = b, .expected = p->expected};
    gemm_setup setup = {.layout = HALFK_PACKED, .precision = options.precision, .pool = &options.pool};
    contender entrant = halfk_gemm_contender(&product, "halfk_gemm, dense", VARIANT, setup);
    entrant.work = (double)p->blocks;
    entrant.bytes = (double)(k * n * sizeof *b);
    enter(entrant);
}

/* ---- The rows ---- */

typedef struct {
    sparse_shape shape;
    halfk_type type;
    bool half_x;
    double percent; /* of the blocks that are empty */
    bool even;
} sparse_case;

/* Gives the share of the matrix's blocks that are empty. */
static double enter_matrix(sparse_case c, const float *dense, bool races_dense) {
    sparse_problem problem = make_sparse_problem(c.shape, dense, c.type, c.half_x);
    contender subject = matvec_contender(&problem, "halfk", SUBJECT);
    enter(subject);
    const double sparsity = 1 - (double)problem.blocks / (double)(problem.block_rows * problem.block_columns);
    if (options.sweep) return sparsity;

    /* The others have no fp16. */
    bool has_halves = c.type == HALFK_F16 || problem.x_type == HALFK_F16;
    sparse_problem wide = has_halves ? make_sparse_problem(c.shape, dense, HALFK_F32, false) : problem;
    if (!has_halves && !options.survey) enter_lyra(&wide);
    if (c.type == HALFK_F16 && races_dense) enter_dense(&wide, dense);
    enter_sparse_peers(&wide);
    enter_plain_read(plain_read, (size_t)subject.bytes);
    return sparsity;
}

static bool begin_case(sparse_case c, const char *matrix) {
    sparse_shape s = c.shape;
    return begin_row(text("%zux%zu in %zux%zu, %s, %s%s", s.rows, s.columns, s.block_height, s.block_width,
                          matrix, type_names[c.type], c.half_x && c.type != HALFK_I16 ? ", fp16 x" : ""));
}

static void run_random(sparse_case c, bool races_dense) {
    if (!begin_case(c, text("%g%% %s", c.percent, c.even ? "even" : "uneven"))) return;
    enter_matrix(c, random_sparse_matrix(c.shape, c.percent / 100, c.even), races_dense);
    finish_row();
}

static void run_file(sparse_case c) {
    const char *slash = strrchr(file_flag, '/');
    if (!begin_case(c, slash ? slash + 1 : file_flag)) return;
    double sparsity = enter_matrix(c, read_matrix(file_flag, c.shape.rows, c.shape.columns, HALFK_F32), true);
    sparse_problem even =
        make_sparse_problem(c.shape, random_sparse_matrix(c.shape, sparsity, true), c.type, c.half_x);
    enter(matvec_contender(&even, "halfk, even rows", VARIANT));
    finish_row();
}

static size_t parse_percentages(const char *list, double *percentages) {
    size_t count = 0;
    for (const char *cursor = list; count < MOST_SPARSITIES;) {
        char *end;
        double percent = percentages[count++] = strtod(cursor, &end);
        if (end == cursor || !(percent >= 0 && percent < 100) || (*end && *end != ',')) break;
        if (!*end) return count;
        cursor = end + 1;
    }
    fail("bad --sparsity '%s': expected up to %d percentages below 100, joined by commas", list,
         MOST_SPARSITIES);
}

static void run_swept_shape(const char *shape, const void *like) {
    sparse_case c = *(const sparse_case *)like;
    const extents matrix = parse_extents("shape", shape, 2);
    c.shape.rows = matrix.size[0];
    c.shape.columns = matrix.size[1];
    run_random(c, false);
}

static void run_suite(void) {
    extents block = parse_extents("--block", block_flag ? block_flag : "4x4", 2);
    if (block.size[0] > HALFK_MAX_SPARSE_BLOCK_EXTENT || block.size[1] > HALFK_MAX_SPARSE_BLOCK_EXTENT)
        fail("bad --block '%s': a side is at most %zu", block_flag, HALFK_MAX_SPARSE_BLOCK_EXTENT);
    if (file_flag && (!options.shapes[0] || options.shapes[1] || sparsity_flag))
        fail("--file needs one shape, and no --sparsity");
    if (file_flag && options.sweep) fail("--mode sweep changes the shape, so it cannot take --file");
    double percentages[MOST_SPARSITIES];
    size_t count = parse_percentages(sparsity_flag ? sparsity_flag : "90", percentages);

    for (const char *const *each = shapes_or(options.sweep ? swept : suite); *each; each++) {
        extents matrix = parse_extents("shape", *each, 2);
        sparse_case c = {.shape = {matrix.size[0], matrix.size[1], block.size[0], block.size[1]},
                         .half_x = half_x_flag != NULL};
        for (size_t t = 0; t < LENGTH(types); t++) {
            c.type = types[t];
            if (file_flag) run_file(c);
            for (size_t i = 0; !file_flag && i < 2 * count; i++) {
                c.percent = percentages[i / 2];
                c.even = i % 2 == 0;
                if (!options.sweep)
                    run_random(c, true);
                else if (c.even)
                    sweep(*each, run_swept_shape, &c);
            }
        }
    }
}

static void run_blocks(void) {
    static const size_t blocks[][2] = {{8, 4}, {16, 1}, {1, 16}, {8, 1}, {4, 1},
                                       {2, 2}, {1, 1},  {3, 3},  {1, 15}};
    for (size_t i = 0; i < LENGTH(blocks) * LENGTH(types); i++) {
        const size_t *block = blocks[i / LENGTH(types)];
        sparse_case c = {
            {1024, 1024, block[0], block[1]}, types[i % LENGTH(types)], half_x_flag != NULL, 90, false};
        run_random(c, false);
    }
    run_random((sparse_case){{16, 600000, 4, 4}, HALFK_F16, false, 90, true}, false);
    run_random((sparse_case){{16, 600000, 4, 4}, HALFK_F16, true, 90, true}, false);
}

static void run_drawn_case(void) {
    enum { MOST_ELEMENTS = 1 << 21 };
    sparse_case c;
    c.shape.block_height = draw_extent(1, 40);
    c.shape.block_width = draw_extent(1, 40);
    do {
        c.shape.rows = draw_extent(64, 8192);
        c.shape.columns = draw_extent(64, 32768);
    } while (c.shape.rows * c.shape.columns > MOST_ELEMENTS);
    c.type = types[draw_choice(LENGTH(types))];
    c.half_x = draw_choice(2);
    c.percent = (double)(100 - draw_extent(2, 50));
    c.even = draw_choice(2);
    run_random(c, false);
}

int main(int argc, char **argv) {
    enum { SUITE, BLOCKS, SURVEY, SWEEP };
    static const char *const mode_names[] = {"suite", "blocks", "survey", "sweep", NULL};
    parse_options(&accepted, argc, argv);
    size_t mode = parse_choice("--mode", mode_flag, mode_names);
    if ((mode == BLOCKS || mode == SURVEY) && (options.shapes[0] || block_flag || sparsity_flag || file_flag))
        fail("--mode %s has its own matrices, so it takes no shape, --block, --sparsity or --file",
             mode_flag);
    if (mode == SURVEY) return run_survey("sparse", SHOW(NS_PER_BLOCK), run_drawn_case);

    begin_report(mode == BLOCKS ? "sparse blocks" : "sparse", SHOW(NS_PER_BLOCK) | SHOW(GBPS) |
                                                                  SHOW(MEMORY_SHARE) | SHOW(RELATIVE_SPEED) |
                                                                  SHOW(HALFK_OVER_PEER));
    (mode == BLOCKS ? run_blocks : run_suite)();
    return finish_report();
}
