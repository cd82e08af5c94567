#include "shared_a.h"

#include "blocks.h"
#include "runtime/scheduler.h"
#include "tile.h"

enum { ROW_STEP = 16 }; /* that are scaled at once */

struct shared_a {
    const struct gemm_plan *plan;
    const halfk_gemm_args *args;
    size_t row_parts;
    struct packed_rows packed;
    atomic_bool *has_spikes;
};

static void pack_parts(const void *context, struct claims *claims, void *scratch) {
    const struct shared_a *a = context;
    const struct gemm_problem *p = &a->plan->problem;
    const struct gemm_data data = {.a = a->args->a.data, .lifts = floats_of_b(a->args, p->lifts)};
    struct packed_rows packed = a->packed;
    for (size_t part; claim_tile(claims, &part);)
        halfk_pack_part_of_a(a->plan, &data, even_part(p->m, ROW_STEP, a->row_parts, part % a->row_parts),
                             part / a->row_parts, &packed, scratch);
    if (packed.has_spikes) *a->has_spikes = true;
}

static void compute_tiles(const void *context, struct claims *claims, void *scratch) {
    const struct shared_a *a = context;
    struct packed_rows packed = a->packed;
    packed.has_spikes = *a->has_spikes;
    for (size_t tile; claim_tile(claims, &tile);)
        halfk_compute_tile(a->plan, a->args, tile, &packed, scratch);
}

halfk_status halfk_run_with_shared_a(const char *call, const struct gemm_plan *plan,
                                     const halfk_gemm_args *args, size_t tasks,
                                     const halfk_threadpool *threads) {
    const size_t bytes = bytes_of_packed_a(plan), ranges = divide_up(plan->problem.k, plan->depth);
    atomic_bool has_spikes = false;
    struct shared_a a = {plan,
                         args,
                         smaller(divide_up(plan->problem.m, ROW_STEP), tasks),
                         {.stride = plan->a_stride, .spill = gemm_spill(method_of(plan), bytes)},
                         &has_spikes};
    const struct job jobs[] = {{a.row_parts * ranges, tasks, plan->scratch_bytes, pack_parts, &a},
                               {tiles_in(plan), tasks, plan->scratch_bytes, compute_tiles, &a}};
    return halfk_run_two_jobs(call, jobs, bytes + a.packed.spill, &a.packed.data, threads);
}
