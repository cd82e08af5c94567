/* Computes one tile of C, by the plan's route. */
#ifndef HALFK_GEMM_TILE_DRIVER_H
#define HALFK_GEMM_TILE_DRIVER_H

#include "plan.h"

/* `args` is like the product that was planned. */
void halfk_compute_tile(const struct gemm_plan *plan, const halfk_gemm_args *args, size_t index,
                        void *scratch);

#endif
