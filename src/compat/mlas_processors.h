/* MLAS's output processors, as the MLAS calls need them. */
#ifndef HALFK_MLAS_PROCESSORS_H
#define HALFK_MLAS_PROCESSORS_H

#include "selection.h"

#include <halfk/mlas.h>

/* For a processor, which may be NULL, of an output that is not empty. */
halfk_status halfk_check_processor(const char *call, const MLAS_HALF_GEMM_POSTPROCESSOR *processor,
                                   size_t rows, size_t columns);

/* What an epilogue can do in a processor's place, and what then remains. */
struct fused_processor {
    halfk_activation activation;
    const halfk_f16 *residual;
    const MLAS_HALF_GEMM_POSTPROCESSOR *remaining; /* or NULL */
};

struct fused_processor halfk_fuse_processor(const MLAS_HALF_GEMM_POSTPROCESSOR *processor);

/* Runs a processor that remains. A built-in one uses the call's own kernels, whatever the cap is by now. */
void halfk_process_tile(struct target target, const MLAS_HALF_GEMM_POSTPROCESSOR *processor, MLAS_FP16 *c,
                        size_t ldc, halfk_tile tile);

#endif
