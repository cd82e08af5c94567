#include "rows.h"

#include "runtime/scheduler.h"
#include "runtime/target.h"

halfk_status halfk_check_matrix_of_rows(const char *call, struct named_size rows, struct named_size columns,
                                        struct named_matrix matrix) {
    *matrix.ld = or_default(*matrix.ld, columns.value);
    TRY(check_pointer(call, matrix.name, matrix.data));
    TRY(check_float_type(call, matrix.type_name, matrix.type));
    return check_rows(call, rows, columns, (struct named_size){matrix.ld_name, *matrix.ld},
                      size_of(matrix.type));
}

halfk_status halfk_check_shared_rows(const char *call, size_t rows, struct named_matrix output,
                                     struct named_matrix input) {
    if (output.data != input.data) return HALFK_OK;
    if (output.type != input.type)
        return INVALID(call, "%s is %s, but %s (%d) is not %s (%d)", output.name, input.name,
                       output.type_name, (int)output.type, input.type_name, (int)input.type);
    if (*output.ld == *input.ld || rows == 1) return HALFK_OK;
    return INVALID(call, "%s is %s, but %s (%zu) is not %s (%zu)", output.name, input.name, output.ld_name,
                   *output.ld, input.ld_name, *input.ld);
}

/* Long tiles keep each thread's stream unbroken, and a few for each even out the ends. */
enum { TILES_PER_TASK = 4 };

struct tiled_rows {
    const struct row_job *job;
    const struct row_kernel *kernel;
};

static void run_tiles(const void *context, struct claims *claims, void *scratch) {
    const struct tiled_rows *tiled = context;
    for (size_t tile; claim_tile(claims, &tile);)
        tiled->kernel->run(tiled->job->problem, even_part(tiled->job->rows, 1, claims->tiles, tile), scratch);
}

halfk_status halfk_run_rows(const char *call, const struct row_job *job, const halfk_threadpool *threads) {
    struct tiled_rows tiled = {job, select_kernel(halfk_target(), job->choices)};
    size_t tasks = halfk_tasks_for(threads, (double)job->rows * job->cycles_per_row);
    size_t tiles = tasks == 1 ? 1 : smaller(job->rows, tasks * TILES_PER_TASK);
    return halfk_run_job(
        call, &(struct job){tiles, tasks, job->scratch_floats * sizeof(float), run_tiles, &tiled}, threads);
}
