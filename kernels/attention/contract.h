/* The contracts of attention's kernels. Strides count elements.
 *
 * Keys come a block at a time. For each query, the `top` is its largest score so far, a key's weight is
 * e^(score - top), the `total` is the sum of the weights, and the `sums` are the weighted values. When the
 * top rises, the total and the sums are scaled down to match. */
#ifndef HALFK_ATTENTION_CONTRACT_H
#define HALFK_ATTENTION_CONTRACT_H

#include "gemm/contract.h"

/* Before the mask, a score is scale * product, or with a cap, softcap * tanh(scale * product). */
struct scoring {
    float scale, softcap;
};

/* ---- Many queries: each is a column, and the GEMM's kernels multiply ---- */

/* The stride of the matrices below, and the most queries in them. Unlike a power of two, it spreads a panel's
 * rows over the cache's sets. */
enum { STRIP_STRIDE = 6 * PANEL };

struct panel_state {
    float tops[PANEL], totals[PANEL];
};

/* One block of keys, for one panel of queries. */
struct panel_block {
    struct scoring scoring;
    size_t keys, value_size;
    float *products; /* [keys][STRIP_STRIDE], which may be overwritten */
    float *sums;     /* [value_size][STRIP_STRIDE]; not touched in the first block */
    bool is_first;
    const float *key_mask;  /* [keys], the same for every query; or NULL */
    const void *mask;       /* [keys][STRIP_STRIDE], or NULL */
    const int32_t *visible; /* how many of these keys each query sees; NULL: all */
    void *weights;          /* [keys][PANEL] */
    halfk_type mask_type, weight_type;
};

struct attention_panel_kernels {
    void (*weigh)(const struct panel_block *block, struct panel_state *state);
    /* Divides the sums by their totals, into halves of the same stride. It leaves each total finite only if
     * all that query's quotients are. */
    void (*divide)(struct panel_state *state, const float *sums, size_t value_size, halfk_f16 *results);
};

/* ---- The same, with both products and softmax in one kernel ---- */

/* It may read rows of K and V^T, and write rows and columns of the sums, up to a multiple of this. */
enum { FUSED_STEP = 2 * PANEL };

/* One block of keys, for several panels of queries. */
struct fused_block {
    struct panel_block softmax; /* with no products; `weights` is room for two panels of the method's B */
    size_t columns, head_size;
    const char *keys, *values, *queries; /* K and V^T as the method's A, and Q^T from pack_queries */
    size_t key_stride, value_stride;     /* in bytes */
};

struct fused_attention_kernel {
    const struct gemm_method *method; /* that packs K and V, and whose precisions and sizes it has */
    /* `turned` is Q^T: [head_size][STRIP_STRIDE]. The columns are whole panels. */
    void (*pack_queries)(const halfk_f16 *turned, size_t head_size, size_t columns, char *packed);
    void (*add_block)(const struct fused_block *block, struct panel_state *states);
};

/* ---- Few queries: K and V are read where they lie ---- */

enum { STREAM_KEYS = 128, STREAM_STEP = 16 /* a row of floats is padded to a multiple of this */ };

/* The tail of this is as long as value_size, once padded. */
struct stream_state {
    float top, total;
    _Alignas(CACHE_LINE) float sums[];
};

INLINE size_t stream_floats(size_t size) { return round_up_to_power(size, STREAM_STEP); }
INLINE size_t stream_state_bytes(size_t value_size) {
    return sizeof(struct stream_state) + stream_floats(value_size) * sizeof(float);
}

INLINE struct stream_state *stream_state_at(struct stream_state *states, size_t i, size_t value_size) {
    return (struct stream_state *)((char *)states + i * stream_state_bytes(value_size));
}

/* At most STREAM_KEYS rows of K or V. */
struct stream_rows {
    const halfk_f16 *data;
    ptrdiff_t stride;
    size_t count, size;
    size_t bytes_ahead; /* from each element, to one that is worth prefetching */
};

/* Each query has a row of STREAM_KEYS in `products`, `scores` and `weights`. */
struct attention_stream_kernels {
    /* Makes a padded row of floats. */
    void (*widen)(const void *source, halfk_type type, ptrdiff_t stride, size_t count, float *row);
    void (*multiply_keys)(const float *queries, size_t query_count, const struct stream_rows *k,
                          float *products);
    /* For one query, which sees `visible` of the keys. The products become scores, which are -infinity for
     * the keys that are hidden. `mask` is a padded row, or NULL. */
    void (*weigh)(struct scoring scoring, const float *mask, size_t visible, size_t keys, float *products,
                  float *weights, struct stream_state *state, size_t value_size);
    void (*add_values)(const float *weights, size_t query_count, const struct stream_rows *v,
                       struct stream_state *states);
    /* Adds the state of other keys. */
    void (*merge)(struct stream_state *state, const struct stream_state *other, size_t value_size);
    /* Returns whether the results are finite. */
    bool (*divide)(const struct stream_state *state, size_t value_size, halfk_f16 *results);
};

extern const struct attention_panel_kernels BASE_KERNELS(attention_panel);
extern const struct attention_stream_kernels BASE_KERNELS(attention_stream);
extern const struct fused_attention_kernel halfk_amx_fused_attention;
extern const struct kernel_choice halfk_attention_panel_choices[], halfk_attention_stream_choices[],
    halfk_fused_attention_choices[];

#endif
