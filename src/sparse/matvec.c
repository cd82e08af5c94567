/* halfk_sparse_matvec: its checks, the staging of x, and the shares of the rows. */
#include "base/checks.h"
#include "matrix.h"
#include "product.h"
#include "runtime/scheduler.h"
#include "runtime/target.h"
#include "vector/contract.h"

#include <string.h>

enum { BLOCKS_A_ROW_COSTS = 2 }; /* to end a block row, beyond its blocks */

struct matvec_job {
    const halfk_sparse *matrix;
    struct sparse_product product;
    size_t staged_bytes; /* 0: x is read in place */
    size_t shares;
};

static halfk_status check_fixed_point(const char *call, const halfk_sparse_matvec_args *args) {
    if (args->x_type != HALFK_I16)
        return INVALID(call, "x_type (%d) is not HALFK_I16, as the matrix is", (int)args->x_type);
    if (args->y_type != HALFK_I16 && args->y_type != HALFK_I32)
        return INVALID(call, "y_type (%d) is neither HALFK_I16 nor HALFK_I32, but the matrix is HALFK_I16",
                       (int)args->y_type);
    if (args->activation.kind != HALFK_IDENTITY && args->activation.kind != HALFK_RELU)
        return INVALID(
            call,
            "activation.kind (%d) is neither HALFK_IDENTITY nor HALFK_RELU, but the matrix is HALFK_I16",
            (int)args->activation.kind);
    return args->shift <= 31 ? HALFK_OK : INVALID(call, "shift (%u) is above 31", args->shift);
}

static halfk_status check_arguments(const char *call, const halfk_sparse_matvec_args *args) {
    const halfk_sparse *matrix = args->matrix;
    if (matrix->blocks.type == HALFK_I16) {
        TRY(check_fixed_point(call, args));
    } else {
        TRY(check_float_type(call, "x_type", args->x_type));
        TRY(check_float_type(call, "y_type", args->y_type));
        TRY(halfk_check_activation(call, args->activation));
    }
    if (matrix->size.blocks > 0) TRY(check_pointer(call, "x", args->x));
    TRY(check_pointer(call, "y", args->y));
    if (args->replicas <= 1) return HALFK_OK;
    return check_rows(call, (struct named_size){"replicas", args->replicas},
                      (struct named_size){"the rows", matrix->rows},
                      (struct named_size){"replica_stride", args->replica_stride}, size_of(args->y_type));
}

/* Unless the blocks are scattered, the kernels need x as fp32 or int16, and in whole blocks. Each task stages
 * such a copy if it must. */
static size_t staged_bytes_for(const halfk_sparse *matrix, halfk_type x_type) {
    size_t width = matrix->blocks.width;
    bool is_ragged = shape_of(&matrix->blocks) != BLOCK_OF_ANY_SHAPE && (matrix->columns & (width - 1)) != 0;
    if (matrix->blocks.scattered || (x_type != HALFK_F16 && !is_ragged)) return 0;
    return (matrix->columns + LONGEST_SIDE) * size_of(x_type == HALFK_F16 ? HALFK_F32 : x_type);
}

static void copy_edge(const struct sparse_blocks *blocks, struct sparse_x x, void *edge) {
    if (!blocks->scattered || !x.data || shape_of(blocks) == BLOCK_OF_ANY_SHAPE) return;
    size_t count = x.count & (blocks->width - 1); /* listed widths are powers of two */
    memcpy(edge, element_at(x.data, x.type, x.count - count), count * size_of(x.type));
}

static struct sparse_x stage_x(const struct matvec_job *job, void *scratch) {
    struct sparse_x x = job->product.x;
    if (x.type == HALFK_F16) {
        select_vectors(job->product.target)->widen(x.data, scratch, x.count);
        x.type = HALFK_F32;
    } else {
        memcpy(scratch, x.data, x.count * size_of(x.type));
    }
    memset(output_at(scratch, x.type, x.count), 0, job->staged_bytes - x.count * size_of(x.type));
    x.data = scratch;
    return x;
}

static uint64_t cost_before(const halfk_sparse *matrix, size_t block_row) {
    return matrix->blocks_before[block_row] + (uint64_t)block_row * BLOCKS_A_ROW_COSTS;
}

/* Shares have equal costs, as nearly as starting each at a cache line of y allows. */
static size_t first_row_of(const struct matvec_job *job, size_t share) {
    const halfk_sparse *matrix = job->matrix;
    if (share == 0 || share == job->shares) return share ? matrix->rows : 0;
    uint64_t goal = cost_before(matrix, matrix->block_rows) * share / job->shares;
    size_t low = 0, high = matrix->block_rows;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (cost_before(matrix, middle) < goal)
            low = middle + 1;
        else
            high = middle;
    }
    size_t size = size_of(job->product.y_type),
           row = rows_before(matrix->padding, low * matrix->blocks.height);
    size_t bytes_to_next_line = -((uintptr_t)job->product.y + row * size) % CACHE_LINE;
    return smaller(row + bytes_to_next_line / size, matrix->rows);
}

static void run_shares(const void *matvec_job, struct claims *claims, void *scratch) {
    const struct matvec_job *job = matvec_job;
    struct sparse_product product = job->product;
    if (job->staged_bytes) product.x = stage_x(job, scratch);
    for (size_t share; claim_tile(claims, &share);) {
        size_t first = first_row_of(job, share), end = first_row_of(job, share + 1);
        struct sparse_blocks blocks = job->matrix->blocks;
        if (first == end) continue;
        size_t block_row = first ? stored_row_of(product.padding, first) / blocks.height : 0;
        skip_blocks(&blocks, block_row, job->matrix->blocks_before[block_row]);
        halfk_multiply_sparse_rows(&product, blocks, (struct range){first, end - first});
    }
}

halfk_status halfk_sparse_matvec(const halfk_sparse_matvec_args *args, const halfk_threadpool *threads) {
    const char *call = __func__;
    TRY(check_pointer(call, "args", args));
    TRY(check_pointer(call, "matrix", args->matrix));
    TRY(halfk_check_pool(call, threads));
    const halfk_sparse *matrix = args->matrix;
    if (matrix->rows == 0) return HALFK_OK;
    TRY(check_arguments(call, args));

    float edge[LONGEST_SIDE] = {0};
    struct matvec_job job = {.matrix = matrix,
                             .staged_bytes = staged_bytes_for(matrix, args->x_type),
                             .product = {.target = halfk_target(),
                                         .x = {args->x, args->x_type, matrix->columns, edge},
                                         .padding = matrix->padding,
                                         .y = args->y,
                                         .y_type = args->y_type,
                                         .bias = args->bias,
                                         .activation = args->activation,
                                         .shift = args->shift,
                                         .rounds_and_saturates = true,
                                         .replicas = args->replicas,
                                         .replica_stride = args->replica_stride}};
    copy_edge(&matrix->blocks, job.product.x, edge);
    /* One share for each task, so that a thread meets the same weights at every call. */
    job.shares = halfk_tasks_for(threads, (double)cost_before(matrix, matrix->block_rows) *
                                              block_cycles(&matrix->blocks));
    return halfk_run_job(call, &(struct job){job.shares, job.shares, job.staged_bytes, run_shares, &job},
                         threads);
}
