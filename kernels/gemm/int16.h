/* GEMM in scaled int16, whose multiplier does two products in each lane. The includer defines METHOD, and
 * CROSSES: whether it also trades multiplications for additions, by Winograd's identity for inner products,
 *     a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1.
 * The last two terms, the corrections, are summed once for each row and each column when it is packed.
 * Integers make the identity exact, even where the sums wrap around on the way. */
#ifndef HALFK_INT16_H
#define HALFK_INT16_H

#include "cursor.h"
#include "int16_scaling.h"

typedef vpairs vterm;

#define TERM_PARTS 1
#define RUN INT16_RUN
#define PADS_DEPTH

enum {
    TILE_ROWS = IS_PORTABLE                  ? 2
                : CROSSES && REGISTERS == 16 ? 4
                                             : 6,
    TILE_VECTORS = REGISTERS == 16 ? 2
                   : CROSSES       ? 3
                                   : 4,
    SPARE_REGISTERS = 2,
    STEP_BYTES = STEP_DEPTH * sizeof(int16_t),
    B_COLUMN_BYTES = sizeof(uint32_t),
    B_VALUE_BYTES = sizeof(int16_t),
    KEEPS_B = false
};

/* Crossing two sums in three keeps the adders and the multipliers equally busy, where a multiplication adds
 * to its sum as well. Where that takes an adder too, they all cross. */
INLINE bool is_crossed(const size_t sum) { return CROSSES && (REGISTERS == 16 || sum % 3 != 2); }

INLINE const char *b_vector(const char *panel, const struct tile_cursor *at, const size_t v) {
    return panel + v * LANES / PANEL * at->panel_stride + v * LANES % PANEL * B_COLUMN_BYTES;
}

INLINE vpairs a_word(const struct tile_cursor *at, const size_t r, size_t offset) {
    return (vpairs)broadcast_word(at->rows[r] + offset);
}

/* Both operands are two words: four values of k. */
INLINE void add_words(vpairs *sums, const size_t sum, const vpairs *a, const vpairs *b) {
    if (is_crossed(sum))
        sums[sum] = add_pair_products(sums[sum], (vpairs)((vushort)a[0] + (vushort)b[1]),
                                      (vpairs)((vushort)a[1] + (vushort)b[0]));
    else
        sums[sum] = add_pair_products(add_pair_products(sums[sum], a[0], b[0]), a[1], b[1]);
}

/* The shorter side of the tile waits in registers, while the longer passes. */
INLINE void add_word_rows(const struct tile_shape shape, vpairs *sums, const struct tile_cursor *at,
                          const size_t first, const size_t words) {
    vpairs a[TILE_ROWS][2], b[MOST_VECTORS][2];
    const bool by_rows = shape.rows >= shape.vectors;
    UNROLLED (i, shape.rows * shape.vectors) {
        const size_t r = by_rows ? i / shape.vectors : i % shape.rows,
                     v = by_rows ? i % shape.vectors : i / shape.rows;
        UNROLLED (w, words) {
            if (r == 0) b[v][w] = (vpairs)load_f32(b_vector(at->b, at, v) + (first + w) * WORD_ROW_BYTES);
            if (v == 0) a[r][w] = a_word(at, r, at->a + (first + w) * sizeof(uint32_t));
        }
        const size_t sum = r * shape.vectors + v;
        if (words == 2)
            add_words(sums, sum, a[r], b[v]);
        else
            sums[sum] = add_pair_products(sums[sum], a[r][0], b[v][0]);
    }
}

INLINE void add_step(const struct tile_shape shape, vpairs *sums, struct tile_cursor *at) {
    const size_t words = CROSSES ? 2 : 1;
    UNROLLED_BY (first, 2, words) add_word_rows(shape, sums, at, first, words);
    at->a += STEP_BYTES;
    at->b += 2 * WORD_ROW_BYTES;
    OPAQUE(at->b);
}

/* `index` counts the segment's runs, and the cursor is at the start of this one. */
INLINE void start_run(const struct tile_shape shape, vpairs *run, struct tile_cursor *at, size_t depth_left,
                      size_t index) {
    at->a_scale = at->a + int16_word_bytes(depth_left) + index * sizeof(struct run_header);
    at->b_scales = at->b;
    at->b += B_HEADER_BYTES;
    UNROLLED (i, shape.rows * shape.vectors) {
        const size_t r = i / shape.vectors, v = i % shape.vectors;
        run[i] = !is_crossed(i) ? (vpairs){0}
                                : a_word(at, r, at->a_scale + offsetof(struct run_header, correction)) +
                                      (vpairs)load_f32(b_vector(at->b_scales, at, v) + B_CORRECTIONS);
    }
}

INLINE void end_run(const struct tile_shape shape, const vpairs *run, const struct tile_cursor *at,
                    struct saved_sums before, vfloat *sums) {
    UNROLLED (i, shape.rows * shape.vectors) {
        const size_t r = i / shape.vectors, v = i % shape.vectors;
        vfloat scaled =
            __builtin_convertvector((vint)run[i], vfloat) * load_f32(b_vector(at->b_scales, at, v));
        sums[i] = multiply_add(scaled, (vfloat)a_word(at, r, at->a_scale), load_f32(saved_at(before, r, v)));
    }
}

INLINE size_t word_bytes(size_t depth) { return int16_word_bytes(depth); }
static size_t a_bytes(size_t depth) {
    return word_bytes(depth) + int16_runs(depth) * sizeof(struct run_header);
}
static size_t b_bytes(size_t depth) { return int16_panel_bytes(depth); }

#define INTEGER_UNIT 1.0f

INLINE void load_integers(const char *b, size_t k, vfloat *x) {
    UNROLLED (w, 2) {
        vpairs words = (vpairs)load_f32(b + k * PANEL_ROW_BYTES + w * WORD_ROW_BYTES);
        x[2 * w] = __builtin_convertvector((vint)(words << 16) >> 16, vfloat);
        x[2 * w + 1] = __builtin_convertvector((vint)words >> 16, vfloat);
    }
}

#include "spikes.h"

#include "strips.h"

static void pack_a(const struct a_rows *a, struct packed_rows *packed) {
    const struct row_format format = {{INT16_NORM, INT16_LARGEST}, word_bytes(a->depth), CROSSES};
    for (size_t r = 0; r < a->rows; r += LANES) KERNEL_OF(PAIRS_SET, scale_a)(&format, a, r, packed);
}

static bool pack_b(struct b_block b, halfk_type type, size_t depth, size_t panels, char *packed,
                   size_t panel_stride) {
    return KERNEL_OF(PAIRS_SET, scale_b)((struct limits){INT16_NORM, INT16_LARGEST}, b, type, depth, panels,
                                         packed, panel_stride);
}

/* Scaling an operand must be paid for by the products that each of its values is in. */
static bool pays(const struct gemm_shape *shape, const struct tuning *tuning) {
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
    const size_t least_depth = LEAST_INTEGER_DEPTH, least_columns = PANEL;
    const float saving = CROSSES ? 0.62f : 0.5f; /* of an FMA's time */
    bool is_faster = !CROSSES || tuning->spare_adders;
#else
    const size_t least_depth = 48, least_columns = 2 * PANEL;
    const float saving = 0.3f;
    bool is_faster = !IS_PORTABLE && tuning->int16_beats_fma;
#endif
    if (shape->b_form == B_INT16) return is_faster;
    if (!is_faster || shape->k < least_depth || shape->n < least_columns) return false;
    const float start_of_run = 35, k = (float)shape->k; /* as values of k */
    const float rivals_cost = shape->b_form == B_COLUMNS ? tuning->gemm_costs.transposing : 0;
    return shape->b_form == B_PRIVATE ||
           ((float)shape->m * saving + rivals_cost) * k >= tuning->gemm_costs.scaling * (k + start_of_run);
}

const struct gemm_method KERNEL(METHOD) = {
    .precisions = PRECISION_BIT(HALFK_NORMWISE),
    .traits = INTEGERS,
    .b_form = B_INT16,
    .pays = pays,
    .row_step = TILE_ROWS,
    .column_step = PANEL,
    .strip_columns = IS_PORTABLE ? PANEL : TILE_VECTORS * LANES,
    .depth_step = RUN,
    .depth_factor = 2,
    .products_in_cycle = 4 * LANES,
    .a_bytes = a_bytes,
    .pack_a = pack_a,
    .b_bytes = b_bytes,
    .pack_b = pack_b,
    .multiply = multiply,
};

#endif
