/* Computes one tile of C, by the plan's route. */
#ifndef HALFK_GEMM_TILE_DRIVER_H
#define HALFK_GEMM_TILE_DRIVER_H

#include "plan.h"

/* `args` is like the product that was planned. `packed_a` is as in gemm_data. */
void halfk_compute_tile(const struct gemm_plan *plan, const halfk_gemm_args *args, size_t index,
                        const struct packed_rows *packed_a, void *scratch);

#endif
