/* The contracts of attention's kernels.
 *
 * Keys come a block at a time. For each query, the `maximum` is its largest score so far, a key's weight is
 * e^(score - maximum), the `total` is the sum of the weights, and the `sums` are the weighted values. When
 * the maximum rises, the total and the sums are scaled down to match. */
#ifndef HALFK_ATTENTION_CONTRACT_H
#define HALFK_ATTENTION_CONTRACT_H

#include "selection.h"

/* Before the mask, a score is scale * product, or with a cap, softcap * tanh(scale * product). */
struct scoring {
    float scale, softcap;
};

/* How an operand is read. The last rounds each float to fp16. */
enum reading { AS_HALVES, AS_FLOATS, AS_ROUNDED_FLOATS };

INLINE size_t element_bytes(enum reading reading) {
    return reading == AS_HALVES ? sizeof(halfk_f16) : sizeof(float);
}

struct rows {
    const char *data;
    enum reading reading;
    ptrdiff_t stride; /* in bytes */
    size_t count, size;
    size_t bytes_ahead; /* from each element, to one that is worth prefetching */
};

INLINE const char *row_at(const struct rows *rows, size_t row) {
    return rows->data + (ptrdiff_t)row * rows->stride;
}

INLINE bool has_no_gaps(const struct rows *rows) {
    return rows->stride == (ptrdiff_t)(rows->size * element_bytes(rows->reading));
}

enum { LINE_FLOATS = CACHE_LINE / sizeof(float) };

/* A row of floats is padded with zeros to whole cache lines. */
INLINE size_t padded_size(size_t size) { return round_up_to_power(size, LINE_FLOATS); }

enum { MOST_BLOCKED_SIZE = 640, MOST_STREAMED_SIZE = 8192 }; /* of a head, so that scratch stays in bounds */

/* What the choice between streaming and the blocked methods depends on. */
struct attention_shape {
    size_t queries; /* that share K and V */
    size_t keys, head_size, value_size;
    halfk_precision precision;
    bool is_wide; /* an operand must not pass through fp16 */
};

/* ---- Many queries: a strip of them at a time, each in a column of its own ---- */

/* The most queries in a strip. Unlike a power of two, this stride spreads rows over the cache's sets. */
enum { STRIP_STRIDE = 6 * LINE_FLOATS };

typedef float strip_row[STRIP_STRIDE];

struct strip_state {
    strip_row maxima, totals;
    strip_row sums[];
};

/* Kernels may use the rows of any matrix of strip_rows up to a multiple of this. */
enum { STRIP_ROW_STEP = 32 };

INLINE size_t strip_rows_bytes(size_t rows) {
    return round_up_to_power(rows, STRIP_ROW_STEP) * sizeof(strip_row);
}

/* A row for each query, wherever it lies. The last pointer is repeated up to a multiple of LINE_FLOATS. */
struct query_rows {
    const char *const *starts;
    size_t count;
    enum reading reading;
    ptrdiff_t element_stride; /* in bytes */
};

/* A mask is surveyed in cells of this many keys. */
enum { CELL_KEYS = 64, MOST_CELLS = 32 };

/* A cell with no value above this may give its keys no weight at all. */
#define DEEP_MASK (-1000.0f)

struct attention_strip_kernels {
    /* Makes padded rows of floats, `stride` floats apart. */
    void (*widen)(const struct rows *rows, float *floats, size_t stride);
    /* Makes a column of some elements of each row. Zeros follow them, up to a multiple of 4. Unless
     * `bytes_ahead` is 0, it prefetches that far after each element. */
    void (*transpose)(const struct query_rows *rows, struct range elements, size_t bytes_ahead,
                      strip_row *columns);
    /* Gives each cell's ceiling: 0 if it is all zeros, its largest value if that is at most DEEP_MASK, and
     * otherwise NaN. The elements of a row are contiguous. */
    void (*survey)(const struct query_rows *mask, struct range keys, float *ceilings);
    /* It is not finite unless they all are. */
    float (*largest_magnitude)(const struct rows *rows);
    /* Adds the state of other keys. */
    void (*merge)(struct strip_state *state, const struct strip_state *other, size_t queries,
                  size_t value_size);
    /* Writes each query's sums over its total, within ±limit. It leaves the total finite only if they are,
     * and returns true only if all are. */
    bool (*divide)(struct strip_state *state, size_t queries, size_t value_size, float limit, halfk_type type,
                   char *const *outputs);
};

/* Rows that will soon be read or written. A method may prefetch them while it multiplies. */
struct upcoming {
    size_t count;
    struct rows rows[4];
};

/* One block of keys, for one strip. */
struct block {
    struct scoring scoring;
    size_t queries, head_size, value_size;
    size_t keys; /* the first of those that were packed */
    const strip_row *query_columns;
    const char *packed_queries;
    char *packed_block; /* a method may finish packing it when it finds the need */
    struct strip_state *state;
    bool is_first;          /* the state holds nothing yet */
    const float *key_mask;  /* [keys], the same for every query; or NULL */
    const strip_row *mask;  /* [keys], or NULL */
    const int32_t *visible; /* how many of these keys each query sees; NULL: all */
    void *workspace;
    const struct upcoming *upcoming;
};

/* A way to compute both products and the softmax between them. It owns the layouts of what it packs. */
struct attention_method {
    bool (*keeps_promises)(const struct attention_shape *shape); /* NULL: always */
    /* Roughly, for one group. It is infinite on a CPU that the method does not suit. */
    float (*cycles)(const struct attention_shape *shape, const struct tuning *tuning);
    size_t lanes; /* the queries that it takes at once, at most LINE_FLOATS */
    size_t strip_queries;
    size_t block_keys; /* whole cells, and a divisor of MOST_CELLS of them */
    size_t workspace_bytes;

    /* Both are NULL if it reads only the columns. */
    size_t (*query_bytes)(size_t head_size);
    void (*pack_queries)(const strip_row *columns, size_t head_size, size_t queries, char *packed);
    size_t (*block_bytes)(size_t head_size, size_t value_size);
    void (*pack_block)(const struct rows *k, const struct rows *v, char *packed);
    void (*add_block)(const struct block *block);
};

/* How to compute a group. */
struct attention_choice {
    const struct attention_method *method; /* NULL if all the queries are streamed */
    size_t
        blocked_queries; /* the few others are streamed, if that beats a vector which they would not fill */
    float cycles;
};

/* The forced kernel if it keeps the shape's promises, or else the quickest way that does. */
struct attention_choice halfk_choose_attention(struct target target, const struct attention_shape *shape);

/* ---- Few queries: K and V are read where they lie ---- */

enum { STREAM_KEYS = 128, MOST_STREAMED_QUERIES = 32 }; /* at a time */

/* The tail of this is as long as value_size, once padded. */
struct stream_state {
    float maximum, total;
    _Alignas(CACHE_LINE) float sums[];
};

INLINE size_t stream_state_bytes(size_t value_size) {
    return sizeof(struct stream_state) + padded_size(value_size) * sizeof(float);
}

INLINE struct stream_state *stream_state_at(struct stream_state *states, size_t i, size_t value_size) {
    return (struct stream_state *)((char *)states + i * stream_state_bytes(value_size));
}

/* Each query has a row of STREAM_KEYS in `products` and `weights`. */
struct attention_stream_kernels {
    /* Makes a padded row of floats. The stride counts bytes. */
    void (*widen)(const char *source, enum reading reading, ptrdiff_t stride, size_t count, float *row);
    /* Packs each of `count` queries in turn. Together they take a padded row each, and one more. */
    void (*pack_query)(const char *query, enum reading reading, size_t size, size_t index, size_t count,
                       float *queries);
    void (*multiply_keys)(const float *queries, size_t query_count, const struct rows *k, float *products);
    /* Turns one query's products into scores, which are -infinity for the keys that are hidden from it. It
     * sees `visible` of them. `mask` is a padded row, or NULL. */
    void (*score)(struct scoring scoring, const float *mask, size_t visible, size_t keys, float *products);
    /* The scores still lack a positive factor, so plain products can stand for them. */
    void (*weigh)(float factor, size_t query_count, size_t keys, float *scores, float *weights,
                  struct stream_state *states, size_t value_size);
    void (*add_values)(const float *weights, size_t query_count, const struct rows *v,
                       struct stream_state *states);
    /* Adds the state of other keys. */
    void (*merge)(struct stream_state *state, const struct stream_state *other, size_t value_size);
    /* Returns whether the results are finite. */
    bool (*divide)(const struct stream_state *state, size_t value_size, halfk_type type, void *results);
    /* Roughly, for one group. */
    float (*cycles)(const struct attention_shape *shape, const struct tuning *tuning);
};

extern const struct attention_strip_kernels BASE_KERNELS(attention_strip);
extern const struct attention_stream_kernels BASE_KERNELS(attention_stream);
extern const struct attention_method BASE_KERNELS(float_attention), halfk_amx_split_attention,
    halfk_avx512fp16_half_attention, halfk_neon_fp16_half_attention, halfk_avx512_vnni_crossed_int16_attention
    ,
    halfk_avx512_vnni_int16_attention, halfk_avx_vnni_int16_attention, halfk_avx2_crossed_int16_attention,
    halfk_i8mm_digit_attention, halfk_sme_outer_attention;
extern const struct kernel_choice halfk_attention_choices[], halfk_attention_strip_choices[],
    halfk_attention_stream_choices[];

#endif
