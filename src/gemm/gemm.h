/* The GEMM driver, as the public calls and the MLAS ones enter it. */
#ifndef HALFK_GEMM_H
#define HALFK_GEMM_H

#include "base/checks.h"
#include "gemm/contract.h"

struct matrix_names {
    const char *data, *ld, *type, *layout;
    bool is_weight; /* and so may be BF16 */
};

/* What a caller's interface calls things, for its error messages, and what it takes. */
struct gemm_names {
    const char *m, *n, *k, *c, *ldc, *precision, *packed;
    struct matrix_names a, b;
    bool packs_infinities; /* as MLAS does, for a finite weight that is too large for fp16 */
};

extern const struct gemm_names halfk_native_names;

/* Room for a translated entry. It lasts while that entry's tiles run, so on_tile_context may point to it. */
struct gemm_entry {
    halfk_gemm_args args;
    const void *extra;
    float alpha;
    struct target target; /* the driver sets this */
};

/* Products that are described one at a time, so that another interface needs no array of arguments. */
struct gemm_batch {
    const char *call;
    const struct gemm_names *names;
    size_t count;
    /* Returns entry i, for which it may use `room`. Any thread may ask, and more than once. NULL: `source`
     * is an array of arguments. */
    const halfk_gemm_args *(*entry)(const void *source, size_t i, struct gemm_entry *room);
    const void *source;
    const struct target *target; /* NULL: that of a call made now */
};

/* Checks every entry, and then runs them all. */
halfk_status halfk_run_gemm_batch(const struct gemm_batch *batch, const halfk_threadpool *threads);

/* Checks and packs. */
halfk_status halfk_run_pack_b(const char *call, const struct gemm_names *names, halfk_precision precision,
                              size_t n, size_t k, halfk_matrix b, void *packed);

#endif
