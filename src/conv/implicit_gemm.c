/* Gives the tiles of an implicit GEMM to the tasks. */
#include "implicit_tile.h"
#include "runtime/scheduler.h"

struct implicit_job {
    struct implicit_schedule schedule;
    /* If the tasks share the bands: those of each box and group, and then each tile's flag of spikes. */
    char *shared;
    size_t box_bytes, flags;
};

static struct implicit_tile tile_at(const struct implicit_job *job, size_t index) {
    const struct implicit_schedule *s = &job->schedule;
    const halfk_conv *conv = s->call.conv;
    const size_t rows = index / s->column_parts;
    return (struct implicit_tile){box_at(&s->pixels, rows / conv->groups), rows % conv->groups,
                                  even_part(conv->outputs, conv->implicit.method->column_step,
                                            s->column_parts, index % s->column_parts),
                                  job->shared ? job->shared + rows * job->box_bytes : NULL,
                                  job->shared ? (bool *)(job->shared + job->flags) + rows * s->column_parts
                                              : NULL};
}

static void pack_bands(const void *context, struct claims *claims, void *scratch) {
    const struct implicit_job *job = context;
    for (size_t tile; claim_tile(claims, &tile);)
        halfk_pack_shared_bands(&job->schedule, tile_at(job, tile), tile % job->schedule.column_parts,
                                scratch);
}

static void run_tiles(const void *context, struct claims *claims, void *scratch) {
    const struct implicit_job *job = context;
    for (size_t tile; claim_tile(claims, &tile);)
        halfk_run_implicit_tile(&job->schedule, tile_at(job, tile), scratch);
}

static halfk_status run(const struct conv_call *call, const halfk_threadpool *threads) {
    struct implicit_job job;
    const struct implicit_schedule *s = &job.schedule;
    halfk_schedule_implicit_gemm(call, threads, &job.schedule);
    job.shared = NULL;
    const size_t boxes = box_count(&s->pixels) * call->conv->groups, tiles = boxes * s->column_parts;
    const struct job jobs[] = {{tiles, s->tasks, s->scratch_bytes, pack_bands, &job},
                               {tiles, s->tasks, s->scratch_bytes, run_tiles, &job}};
    if (!s->shares_bands) return halfk_run_job_in_shares(call->name, &jobs[1], threads);
    job.box_bytes = slice_count(&call->conv->implicit) * s->band_bytes;
    job.flags = boxes * job.box_bytes;
    return halfk_run_two_jobs(call->name, jobs, job.flags + tiles, &job.shared, threads);
}

static struct product_plan product(const halfk_conv *conv) {
    return (struct product_plan){conv->implicit.method->traits & INTEGERS, conv->implicit.depth,
                                 .transforms = false};
}

const struct conv_algorithm halfk_conv_implicit_gemm = {halfk_plan_implicit_gemm, product,
                                                        halfk_pack_implicit_gemm, run};
