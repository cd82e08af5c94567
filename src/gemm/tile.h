/* The work of one tile of C: packing, and the calls of the kernels. */
#ifndef HALFK_GEMM_TILE_DRIVER_H
#define HALFK_GEMM_TILE_DRIVER_H

#include "plan.h"

void halfk_compute_tile(const struct kernels *kernels, const halfk_gemm_args *args,
                        const struct gemm_plan *plan, halfk_tile tile, void *scratch);

#endif
