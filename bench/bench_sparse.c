#include "cases/gemm.h"
#include "cases/sparse.h"
#include "harness/options.h"
#include "harness/report.h"
#include "harness/yardsticks.h"
#include "peers/peers.h"

#include <halfk/lyra.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SPARSITIES = 32 };

static const char *const suite[] = {"3072x1024", "4096x4096", NULL};
static const halfk_type types[] = {HALFK_F32, HALFK_F16, HALFK_I16};
static const char *const type_names[] = {[HALFK_F32] = "f32", [HALFK_F16] = "fp16", [HALFK_I16] = "int16"};

static const char *block_flag = "4x4", *sparsity_flag, *file_flag;

static const flag flags[] = {
    {"block", "HxW", "the blocks' shape (4x4)", &block_flag},
    {"sparsity", "LIST", "percentages of empty blocks (90): 50,70,90 shows where dense is overtaken",
     &sparsity_flag},
    {"file", "FILE", "read the matrix from raw, dense, row-major float32; give its shape too", &file_flag},
    {0},
};

static const command accepted = {"bench_sparse",
                                 "Times block-sparse matvec with f32, fp16 and int16 weights, on even and on "
                                 "very uneven rows. Beside each\n"
                                 "stand the Lyra call (on one thread), the scalar kernel and a plain read of "
                                 "the weights; and last, the dense\n"
                                 "fp16 GEMM. A file's matrix is also compared with one as sparse whose rows "
                                 "are even. \"speed\" is in blocks\n"
                                 "a second, against the row's first line.",
                                 "ROWSxCOLUMNS", 2, flags};

/* ---- The contenders ---- */

static void run_matvec(void *args) { require_ok(halfk_sparse_matvec(args, &options.pool)); }
static void destroy_matrix(void *matrix) { halfk_sparse_destroy(matrix); }

static contender matvec_contender(const sparse_problem *p, const char *name, contender_role role) {
    halfk_sparse *matrix;
    require_ok(halfk_sparse_create(&p->matrix, &matrix));
    defer(destroy_matrix, matrix);
    halfk_sparse_matvec_args args = {.matrix = matrix, .x = p->x, .x_type = p->x_type, .y_type = p->y_type};
    contender entrant = sparse_contender(p, text("%s %s", name, type_names[p->matrix.type]), role, &args.y);
    entrant.run = run_matvec;
    entrant.context = duplicate(&args, sizeof args);
    entrant.memory = text("plain read %s", type_names[p->matrix.type]);
    return entrant;
}

typedef struct {
    sparse_problem problem;
    int32_t *row_lengths;
    int16_t *columns;
    void *y;
} lyra_call;

static void run_lyra(void *context) {
    const lyra_call *call = context;
    const sparse_problem *p = &call->problem;
    int rows = (int)p->block_rows, height = (int)p->matrix.block_height, width = (int)p->matrix.block_width;
    if (p->matrix.type == HALFK_F32)
        require_ok(halfk_lyra_matvec_float(p->matrix.values, p->x, NULL, call->row_lengths, call->columns, 0,
                                           rows, height, width, false, 1, 0, call->y));
    else
        require_ok(halfk_lyra_matvec_fixed(p->matrix.values, p->x, NULL, call->row_lengths, call->columns, 0,
                                           rows, height, width, false, sizeof(int32_t), 0, 1, 0, call->y));
}

static void enter_lyra(const sparse_problem *p, const char *plain_read) {
    const char *name = text("Lyra call %s", type_names[p->matrix.type]);
    if (p->block_columns - 1 > INT16_MAX) {
        enter_unable(name, VARIANT, "its indices have 16 bits");
        return;
    }
    lyra_call call = {*p, allocate(p->block_rows, sizeof(int32_t)), allocate(p->blocks, sizeof(int16_t)),
                      NULL};
    for (size_t row = 0; row < p->block_rows; row++)
        call.row_lengths[row] = p->matrix.row_starts[row + 1] - p->matrix.row_starts[row];
    for (size_t block = 0; block < p->blocks; block++)
        call.columns[block] = (int16_t)p->matrix.block_columns[block];
    contender entrant = sparse_contender(p, name, VARIANT, &call.y);
    entrant.run = run_lyra;
    entrant.context = duplicate(&call, sizeof call);
    entrant.memory = plain_read;
    enter(entrant);
}

/* y = x * transpose(W), from a problem with f32 weights. */
static void enter_dense(const sparse_problem *p, const float *dense) {
    size_t n = p->matrix.rows, k = p->matrix.columns;
    halfk_f16 *a = allocate(k, sizeof *a), *b = allocate(k * n, sizeof *b);
    halfk_convert_f32_to_f16(p->x, a, k);
    for (size_t i = 0; i < n * k; i++) b[i % k * n + i / k] = halfk_to_f16(dense[i]);
    gemm_problem product = {.m = 1, .n = n, .k = k, .a = a, .b = b, .expected = p->expected};
    gemm_setup setup = {.layout = HALFK_PACKED, .precision = options.precision, .pool = &options.pool};
    contender entrant = halfk_gemm_contender(&product, "dense GEMM fp16", VARIANT, setup);
    entrant.work = (double)p->blocks;
    entrant.bytes = (double)(k * n * sizeof *b);
    enter(entrant);
}

/* ---- The rows ---- */

static void enter_type(const sparse_problem *p, contender_role role) {
    contender matvec = matvec_contender(p, "halfk", role), scalar = matvec_contender(p, "scalar", VARIANT);
    scalar.isa = "scalar";
    enter(matvec);
    if (p->matrix.type != HALFK_F16) enter_lyra(p, matvec.memory);
    enter(scalar);
    enter_plain_read(matvec.memory, (size_t)matvec.bytes);
}

/* Gives the share of the matrix's blocks that are empty. */
static double enter_matrix(sparse_shape shape, const float *dense) {
    sparse_problem problems[LENGTH(types)];
    for (size_t i = 0; i < LENGTH(types); i++) {
        problems[i] = make_sparse_problem(shape, dense, types[i]);
        enter_type(&problems[i], i == 0 ? SUBJECT : VARIANT);
    }
    const sparse_problem *f32 = &problems[0];
    enter_dense(f32, dense);
    enter_sparse_peers(f32);
    return 1 - (double)f32->blocks / (double)(f32->block_rows * f32->block_columns);
}

static void run_random(sparse_shape shape, double percent, bool even) {
    if (!begin_row(text("%zux%zu %g%% %s", shape.rows, shape.columns, percent, even ? "even" : "uneven")))
        return;
    enter_matrix(shape, random_sparse_matrix(shape, percent / 100, even));
    finish_row();
}

static void run_file(sparse_shape shape) {
    const char *slash = strrchr(file_flag, '/');
    if (!begin_row(text("%zux%zu %s", shape.rows, shape.columns, slash ? slash + 1 : file_flag))) return;
    double sparsity = enter_matrix(shape, read_matrix(file_flag, shape.rows, shape.columns, HALFK_F32));
    const float *even = random_sparse_matrix(shape, sparsity, true);
    for (size_t i = 0; i < LENGTH(types); i++) {
        sparse_problem problem = make_sparse_problem(shape, even, types[i]);
        enter(matvec_contender(&problem, "even rows", VARIANT));
    }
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

int main(int argc, char **argv) {
    parse_options(&accepted, argc, argv);
    extents block = parse_extents("--block", block_flag, 2);
    if (block.size[0] > HALFK_MAX_SPARSE_BLOCK_EXTENT || block.size[1] > HALFK_MAX_SPARSE_BLOCK_EXTENT)
        fail("bad --block '%s': a side is at most %zu", block_flag, HALFK_MAX_SPARSE_BLOCK_EXTENT);
    if (file_flag && (!options.shapes[0] || options.shapes[1] || sparsity_flag))
        fail("--file needs one shape, and no --sparsity");
    double percentages[MOST_SPARSITIES];
    size_t count = parse_percentages(sparsity_flag ? sparsity_flag : "90", percentages);

    begin_report(text("sparse %s", block_flag),
                 SHOW(NS_PER_BLOCK) | SHOW(GBPS) | SHOW(MEMORY_SHARE) | SHOW(RELATIVE_SPEED));
    for (const char *const *each = shapes_or(suite); *each; each++) {
        extents matrix = parse_extents("shape", *each, 2);
        sparse_shape shape = {matrix.size[0], matrix.size[1], block.size[0], block.size[1]};
        if (file_flag) run_file(shape);
        for (size_t i = 0; !file_flag && i < count; i++) {
            run_random(shape, percentages[i], true);
            run_random(shape, percentages[i], false);
        }
    }
    return finish_report();
}
