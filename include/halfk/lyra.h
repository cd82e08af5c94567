/* Lyra's block-sparse matvec calls, on the caller's arrays: no copy, no allocation, and no check of the
 * indices.
 *
 * Both compute block rows start_row up to, but not including, end_row, on the calling thread.
 *   nnz_per_row   the blocks in each block row; the only array indexed by the absolute row
 *   weights       row-major blocks of block_height x block_width, from start_row's first
 *   rhs_indices   each block's column, counted in blocks, from start_row's first
 *   rhs           the whole input vector
 *   bias          a value for each row from start_row's first, or NULL
 *   output        likewise; copy r starts r * stride elements on
 *   replicas      the copies of the output; 0: 1. Several need a stride of at least the rows computed. */
#ifndef HALFK_LYRA_H
#define HALFK_LYRA_H

#include "halfk.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Sums in fp32. */
HALFK_API halfk_status halfk_lyra_matvec_float(const float *weights, const float *rhs, const float *bias,
                                               const int32_t *nnz_per_row, const int16_t *rhs_indices,
                                               int start_row, int end_row, int block_height, int block_width,
                                               bool relu, int replicas, int stride, float *output);

/* Bit-exact with Lyra's generic code: wrapping 32-bit sums, then ReLU, then an arithmetic shift by shift_out
 * (0 to 31) that does not round, then a wrapping store of bytes_out (2 or 4) bytes. */
HALFK_API halfk_status halfk_lyra_matvec_fixed(const int16_t *weights, const int16_t *rhs,
                                               const int32_t *bias, const int32_t *nnz_per_row,
                                               const int16_t *rhs_indices, int start_row, int end_row,
                                               int block_height, int block_width, bool relu, int bytes_out,
                                               int shift_out, int replicas, int stride, void *output);

#ifdef __cplusplus
}
#endif
#endif
