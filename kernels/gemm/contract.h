/* The contracts of the GEMM kernels. docs/architecture.md has a picture, and defines the terms.
 * Every stride and offset here counts bytes, unless it is called `ld`. */
#ifndef HALFK_GEMM_CONTRACT_H
#define HALFK_GEMM_CONTRACT_H

#include "epilogue/contract.h"

/* A panel is this many columns of B. As halves it is [k][PANEL], and the last one is padded with zeros. */
enum { PANEL = 16, PANEL_ROW_BYTES = PANEL * sizeof(halfk_f16) };

/* What a method's `multiply` takes B to be. */
enum b_form {
    /* Element (k, n) is at data + k * k_stride + n / PANEL * panel_stride + n % PANEL * 2, which describes a
     * row-major B as well as panels. Whole panels must be readable. */
    B_HALVES,
    B_FLOATS, /* the same, with 4 bytes for each element */
    /* These two are a caller's matrix, of the block's b_type. Such a block has no offsets or segments. */
    B_COLUMNS, /* each column is contiguous, and panel_stride after the one before */
    B_ROWS,    /* each row is contiguous, and k_stride after the one before */
    /* These are panels from the method's own pack_b, with a k_stride of PANEL_ROW_BYTES. The first two hold
     * scaled integers, and every method of that form reads what any other packed. */
    B_INT16,
    B_DIGITS,
    B_PRIVATE
};

INLINE bool holds_integers(enum b_form form) { return form == B_INT16 || form == B_DIGITS; }

/* Rows of A, as a caller has them. They may overlap. */
struct a_rows {
    const void *data;
    halfk_type type; /* F16 or F32 */
    size_t ld, rows, depth;
    bool rounds;       /* to fp16, which a method with ROUNDS_A does anyway */
    const void *lifts; /* a float to multiply by for each value of k, at any address; or NULL */
};

/* Room for packed rows. A run that a few values dominate, which is called spiky, would lose the others as
 * integers. Those few, or all its values, are kept as floats instead, with more room `spill` bytes further
 * on. */
struct packed_rows {
    char *data;
    size_t stride;   /* a multiple of 4 */
    size_t spill;    /* 0: there is no such room, and so no guard */
    bool is_wary;    /* a later step will triple the errors, so a lesser spike counts */
    bool has_spikes; /* pack_a sets it, and never clears it */
};

struct b_block {
    const char *data; /* at any address */
    size_t k_stride, panel_stride;
};

/* One tile of C, over one range of k. That range is `segments` pieces of `depth` values each, which lets a
 * convolution pack each pixel once and use it for every tap. Piece s of row r is a row from pack_a, at
 *     a + (row_offsets ? row_offsets[r] : r * a_stride) + (segment_offsets ? segment_offsets[s] : 0).
 * In each panel of B the pieces follow one another, and each was packed by itself. */
struct gemm_block {
    const char *a;
    size_t a_stride; /* with row_offsets, the usual distance from one row to the next */
    const size_t *row_offsets, *segment_offsets;
    size_t segments, depth; /* both at least 1 */
    size_t spill;           /* that of the packed rows, if they have spikes; or else 0 */
    struct b_block b;
    halfk_type b_type;     /* this and the next are for B_COLUMNS and B_ROWS */
    bool rounds_b;         /* to fp16 */
    struct b_block next_b; /* what the caller will read next, to be prefetched; NULL data: nothing */
    bool b_is_far;         /* too large to be still in a cache */
    halfk_tile tile;       /* where the epilogue writes; A, B and `sums` start at its corner */
    /* The tile's sums between ranges of k; NULL will do if there is only one, with an epilogue. The stride
     * counts floats. Each row has room for the columns, rounded up to SUMS_STEP. */
    float *sums;
    size_t sums_stride;
    bool resumes;                    /* starts from `sums`, not from zero */
    const struct epilogue *epilogue; /* writes C through this; NULL: writes `sums` */
    void *workspace;                 /* of gemm_workspace_bytes, aligned to a cache line */
    const struct tuning *tuning;
};

/* What may rule a method out, beside its precisions. */
enum method_trait {
    ROUNDS_A = 1 << 0, /* it has only fp16's range and digits for that operand */
    ROUNDS_B = 1 << 1,
    INTEGERS = 1 << 2, /* it scales both operands to integers, which not every B suits */
    MATRIX_UNIT = 1 << 3
};

/* What the choice of a method depends on. */
struct gemm_shape {
    size_t m, n, k;
    halfk_precision precision;
    enum b_form
        b_form; /* as it lies; B_PRIVATE: it will be packed ahead of time, in the chosen method's form */
    unsigned unwanted; /* traits */
};

#define PRECISION_BIT(precision) (1u << (precision))
enum { ANY_PRECISION = PRECISION_BIT(HALFK_NORMWISE + 1) - 1 };

/* A way to multiply. It owns the layouts of its packed operands. */
struct gemm_method {
    unsigned precisions; /* whose promises it keeps */
    unsigned traits;
    enum b_form b_form;
    /* Whether it beats the methods after it in the list. NULL: always. For strict precision and a B that is
     * packed, neither this nor a row's arithmetic may depend on m. */
    bool (*pays)(const struct gemm_shape *shape, const struct tuning *tuning);

    size_t row_step, column_step; /* a tile of C is best cut in these; the column step is one or two panels */
    size_t strip_columns;         /* that it multiplies at once */
    size_t spare_rows;            /* `multiply` may read this many a_strides past a row, and ignore them */
    size_t depth_step;            /* a range of k may start at any multiple of this, which divides 256 */
    size_t depth_factor;          /* a range of k suits it best at this many times the tuning's gemm_depth */
    size_t workspace_per_k;       /* only a MATRIX_UNIT uses it for a block of up to row_step rows */
    size_t products_in_cycle;     /* roughly, to weigh the work */

    /* Packs rows of A, each by itself, into a_bytes(depth) bytes. With ROUNDS_A it takes no lifts. */
    size_t (*a_bytes)(size_t depth);
    void (*pack_a)(const struct a_rows *a, struct packed_rows *packed);
    /* Packs `panels` whole panels into b_bytes(depth) bytes each. The source is B_HALVES, or without ROUNDS_B
     * it may be B_FLOATS. Returns false if the panels, as they are, do not suit INTEGERS. Both are NULL if
     * the method reads halves or floats. */
    size_t (*b_bytes)(size_t depth);
    bool (*pack_b)(struct b_block b, halfk_type type, size_t depth, size_t panels, char *packed,
                   size_t panel_stride);
    /* Packs from B_INT16 panels, as pack_b would from halves. NULL if the method cannot, or need not. */
    void (*recode_b)(struct b_block b, size_t depth, size_t panels, char *packed, size_t panel_stride);
    void (*multiply)(const struct gemm_block *block);
};

/* The bytes of one piece of one packed panel. */
INLINE size_t gemm_panel_bytes(const struct gemm_method *method, size_t depth) {
    if (method->b_bytes) return method->b_bytes(depth);
    return depth * (method->b_form == B_FLOATS ? 2 * PANEL_ROW_BYTES : PANEL_ROW_BYTES);
}

/* The spill for so many bytes of packed rows, which is also the room that it takes after them. */
INLINE size_t gemm_spill(const struct gemm_method *method, size_t packed_bytes) {
    return method->traits & INTEGERS ? packed_bytes : 0;
}

/* An odd number of cache lines, which keeps neighbouring rows out of each other's cache sets. */
INLINE size_t gemm_a_stride(const struct gemm_method *method, size_t depth) {
    return ((method->a_bytes(depth) + CACHE_LINE - 1) / CACHE_LINE | 1) * CACHE_LINE;
}

INLINE size_t gemm_workspace_bytes(const struct gemm_method *method, size_t segments, size_t depth) {
    return method->workspace_per_k * segments * round_up_to_power(depth, method->depth_step);
}

/* The longest range of k, over all segments, that suits a large product. Longer ones work, but leave the
 * caches. */
INLINE size_t gemm_best_depth(const struct gemm_method *method, const struct tuning *tuning) {
    return method->depth_factor * tuning->gemm_depth;
}

/* The forced method if it can take the shape, or else the first that can and pays. Its `kernel` is a
 * gemm_method. That reads B_COLUMNS or B_ROWS only if the shape has them, and always reads or recodes a form
 * that holds integers. */
const struct kernel_choice *halfk_choose_gemm(struct target target, const struct gemm_shape *shape);

INLINE const struct gemm_method *chosen_method(struct target target, const struct gemm_shape *shape) {
    return halfk_choose_gemm(target, shape)->kernel;
}

/* A product of row-major matrices. Its sums go to `c` with no gaps. */
struct small_product {
    size_t m, n, k, lda, ldb;
    const void *a, *b;
    void *c;
    halfk_type a_type, b_type, c_type;
    bool rounds; /* both operands, to fp16 */
};

/* For an n and a k that are both at most `extent`. The sums have the same bits as the FMA method's. */
struct small_gemm_kernel {
    size_t extent;
    void (*multiply)(const struct small_product *product);
};

/* One tile of a product whose n and k are shallow. A is row-major. B is laid out as B_HALVES is, but in
 * elements of b_type, and only its own columns are read. Both start at the whole product's corner. The sums
 * have the FMA method's bits. */
struct shallow_product {
    const void *a;
    size_t lda, k;
    struct b_block b;
    halfk_type a_type, b_type;
    bool rounds;                /* both operands, to fp16 */
    const void *lifts, *scales; /* floats that multiply B's rows and its columns, at any address; or NULL */
    const halfk_tile *tile;     /* its first column starts a panel */
    const struct epilogue *epilogue;
};

struct shallow_gemm_kernel {
    /* Whether it takes a product that is not shallow, and beats the FMA method at it. */
    bool (*beats_fma)(size_t m, size_t n, size_t k);
    void (*multiply)(const struct shallow_product *product);
};

/* Whether no method is worth its start. Very few columns leave most lanes idle, which dot products soon make
 * up for. */
INLINE bool is_shallow(size_t n, size_t k) {
    return k <= (n <= PANEL ? smaller(n * n + 7, 128) : n <= 2 * PANEL ? 32 : 23);
}

/* Whether vectors are better filled along k than along n. That wastes no lane on a ragged panel, but each
 * output then ends with a sum across a vector, which costs as much as 64 of its products. */
INLINE bool is_narrow(size_t n, size_t k) {
    if (n <= PANEL / 2 || n > 3 * PANEL) return n <= PANEL / 2 && k > 8;
    const size_t panel_columns = round_up_to_power(n, PANEL) * 9 / 8;
    return k > (n <= PANEL ? 256 : 512) || k * (panel_columns - n) > 64 * n;
}

/* A copy of a matrix of any float type into another layout and type. */
struct conversion {
    halfk_matrix source; /* with its ld set, and not packed */
    size_t rows, columns;
    /* Floats, at any address; or NULL. With row factors, subnormals become zero, as they are in a peak. */
    const void *row_factors, *column_factors;
    /* The copy is laid out as B_HALVES is, but in elements of `type`: F16 or F32. */
    char *data;
    size_t row_stride, panel_stride;
    halfk_type type;
    bool fills_panels; /* with zeros, past the last column */
};

/* What these write may be at an odd address, and so may the halves that the first two read. */
struct packing_kernels {
    /* Copies a row-major matrix into panels. */
    void (*to_panels)(const char *source, size_t source_stride, size_t depth, size_t columns, char *panels,
                      size_t panel_stride);
    /* Turns `rows` rows of `columns` halves into `columns` rows of `rows` halves. */
    void (*transpose)(const char *source, size_t source_stride, size_t rows, size_t columns,
                      char *destination, size_t destination_stride);
    void (*convert)(const struct conversion *conversion);
};

/* What is known of a column of weights. */
struct column_sums {
    double *squares;
    float *magnitudes;
};

/* These measure weights of any float type, one contiguous line of the matrix at a time. A `peak` is the
 * largest ratio of a row's weight to its column's norm, as the difference of their bits: a logarithm, which
 * has room for any ratio. Zeros and subnormals give NO_PEAK. Arrays of sums, norms and peaks are padded to
 * whole panels. */
enum { NO_PEAK = INT32_MIN };
struct weight_kernels {
    /* Whether any finite weight's magnitude is at least the limit. */
    bool (*reaches)(const void *line, halfk_type type, size_t count, float limit);
    /* Each adds the weights, times their rows' factors, to the sums. `factors` may be NULL. */
    void (*sum_column)(const void *column, halfk_type type, size_t k, const float *factors,
                       struct column_sums sums);
    void (*sum_row)(const void *row, halfk_type type, size_t n, float factor, struct column_sums sums);
    /* Each raises the rows' peaks. */
    void (*peaks_of_column)(const void *column, halfk_type type, size_t k, float norm, int32_t *peaks);
    void (*peak_of_row)(const void *row, halfk_type type, size_t n, const float *norms, int32_t *peak);
};

/* A column of k weights is peaked, and does not suit INTEGERS, if fewer than this many of them matter: a
 * count that is the square of the sum of their magnitudes over the sum of their squares. That is 0.64 k for
 * Gaussian weights, and over 0.3 k in nearly every trained layer. */
INLINE float least_weights_that_matter(size_t k) { return 0.15f * (float)k + 6; }

/* No shorter a k tells a peaked column from an ordinary one. */
enum { LEAST_INTEGER_DEPTH = 24 };

extern const struct gemm_method BASE_KERNELS(fma_gemm), BASE_KERNELS(float_gemm), BASE_KERNELS(dot_gemm),
    BASE_KERNELS(row_gemm), halfk_avx512fp16_half_gemm, halfk_neon_fp16_half_gemm,
    halfk_avx512_vnni_crossed_int16_gemm, halfk_avx512_vnni_int16_gemm, halfk_avx_vnni_int16_gemm,
    halfk_avx2_crossed_int16_gemm, halfk_scalar_int16_gemm, halfk_amx_split_gemm, halfk_amx_fp16_tile_gemm,
    halfk_amx_int8_digit_gemm, halfk_fmlal_widening_gemm, halfk_i8mm_digit_gemm, halfk_scalar_digit_gemm,
    halfk_sme_outer_gemm, halfk_sme_scaled_outer_gemm, halfk_sme_float_outer_gemm;
extern const struct small_gemm_kernel BASE_KERNELS(small_gemm);
extern const struct shallow_gemm_kernel BASE_KERNELS(shallow_gemm);
extern const struct packing_kernels BASE_KERNELS(packing);
extern const struct weight_kernels BASE_KERNELS(weights);
extern const struct kernel_choice halfk_gemm_choices[], halfk_small_gemm_choices[],
    halfk_shallow_gemm_choices[], halfk_packing_choices[], halfk_weight_choices[];

#endif
