/* B in panels: the caller's packed copy, and the pieces that a product packs for itself. */
#ifndef HALFK_PACKED_B_H
#define HALFK_PACKED_B_H

#include "gemm.h"
#include "gemm/contract.h"

/* A packed B is a header, and then its panels. */
enum { PACKED_HEADER_BYTES = CACHE_LINE };

/* That args->b was packed for args' n and k, in the layout that these kernels read. */
halfk_status halfk_check_packed_b(const char *call, const struct gemm_names *names,
                                  const halfk_gemm_args *args);

/* Packs `part` of a B that is not packed, and whose ld is set. The part's rows are a range of k. */
void halfk_pack_panels(const struct kernels *kernels, halfk_matrix b, halfk_tile part, char *panels,
                       size_t panel_stride);

#endif
