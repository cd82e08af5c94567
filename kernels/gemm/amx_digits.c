/* The digits of digits.h on AMX, which multiplies int8 at twice the rate of bf16. In a panel of B as in a row
 * of A, each two vectors of words become one of high digits and one of low ones, and k is padded to whole
 * chunks. */
#define METHOD digit_gemm

#include "amx_tiles.h"
#include "int16_layout.h"
#include "simd/digits.h"

#define ADD_DIGIT_PRODUCT(sums, a, b) __asm__ volatile("tdpbssd %%tmm" #b ", %%tmm" #a ", %%tmm" #sums ::)

enum { SQUARE_ROWS = TILE_ROWS, B_STEP = 4 };

/* The magnitude of -128 fits only the unsigned factor. */
INLINE vpairs subtract_squares(vpairs sums, vpairs bytes) {
    const __m512i magnitudes = _mm512_abs_epi8((__m512i)bytes);
    return (vpairs)_mm512_dpbusd_epi32((__m512i)sums, magnitudes, _mm512_sub_epi8((__m512i){0}, magnitudes));
}

/* The padding is never written, since A's zeros cancel it. */
static size_t b_bytes(size_t depth) { return int16_panel_bytes(round_up_to_power(depth, TILE_ROW_BYTES)); }

INLINE void store_b_step(const struct digits *digits, char *step) {
    store_f32(step, (vfloat)digits->high);
    store_f32(step + WORD_ROW_BYTES, (vfloat)digits->low);
}

INLINE struct digits load_b_digits(const char *words, size_t k) {
    const char *step = words + k * PANEL_ROW_BYTES;
    return (struct digits){(vpairs)load_f32(step), (vpairs)load_f32(step + WORD_ROW_BYTES)};
}

#include "digits.h"

#include "amx_squares.h"

typedef int32_t digit_sums[TILE_ROWS][SQUARE_COLUMNS];

INLINE const char *chunk_of_a(const struct square *square, struct run run, size_t k) {
    return square->a[0] + run.a + k * sizeof(int16_t);
}

INLINE const char *header_of_a(const struct square *square, struct run run, size_t slot) {
    return square->a[0] + run.a_header + slot * square->block->a_stride;
}

/* A square of one panel takes it for its second too. */
INLINE const char *header_of_b(const struct square *square, struct run run, size_t panel) {
    return square->b + run.b + (square->columns > PANEL ? panel * square->block->b.panel_stride : 0);
}

INLINE const char *chunk_of_b(const struct square *square, struct run run, size_t panel, size_t k) {
    return header_of_b(square, run, panel) + B_HEADER_BYTES + k * PANEL_ROW_BYTES;
}

/* Tiles 0 and 1 sum high x high for the two panels, and 2 and 3 the mixed products. 4 and 5 hold A's digits.
 */
INLINE void sum_digits(const struct square *square, struct run run, digit_sums highs, digit_sums mixed) {
    const size_t a_stride = square->block->a_stride, panel_stride = square->block->b.panel_stride;
    const bool is_wide = square->columns > PANEL;
    const char *a = chunk_of_a(square, run, 0), *b = chunk_of_b(square, run, 0, 0);
    zero_first_four_tiles();
    for (size_t k = 0; k < run.depth; k += CHUNK, a += CHUNK_BYTES, b += CHUNK * PANEL_ROW_BYTES) {
        STREAM_TILE(4, a, a_stride);
        LOAD_TILE(6, b, CHUNK_BYTES);
        ADD_DIGIT_PRODUCT(0, 4, 6);
        STREAM_TILE(5, a + LOW_DIGITS, a_stride);
        LOAD_TILE(7, b + LOW_DIGITS, CHUNK_BYTES);
        ADD_DIGIT_PRODUCT(2, 5, 6);
        ADD_DIGIT_PRODUCT(2, 4, 7);
        if (is_wide) {
            LOAD_TILE(6, b + panel_stride, CHUNK_BYTES);
            ADD_DIGIT_PRODUCT(1, 4, 6);
            LOAD_TILE(7, b + panel_stride + LOW_DIGITS, CHUNK_BYTES);
            ADD_DIGIT_PRODUCT(3, 4, 7);
            ADD_DIGIT_PRODUCT(3, 5, 6);
        }
        prefetch_turns(square->ahead, CHUNK / PREFETCH_DEPTH);
    }
    STORE_TILE(0, &highs[0][0], sizeof highs[0]);
    STORE_TILE(2, &mixed[0][0], sizeof mixed[0]);
    STORE_TILE(1, &highs[0][PANEL], sizeof highs[0]);
    STORE_TILE(3, &mixed[0][PANEL], sizeof mixed[0]);
}

NOINLINE void add_low_products(const struct square *square, struct run run, struct saved_sums sums) {
    _Alignas(CACHE_LINE) digit_sums lows;
    zero_first_four_tiles();
    for (size_t k = 0; k < run.depth; k += CHUNK) {
        LOAD_TILE(4, chunk_of_a(square, run, k) + LOW_DIGITS, square->block->a_stride);
        LOAD_TILE(6, chunk_of_b(square, run, 0, k) + LOW_DIGITS, CHUNK_BYTES);
        ADD_DIGIT_PRODUCT(0, 4, 6);
        LOAD_TILE(7, chunk_of_b(square, run, 1, k) + LOW_DIGITS, CHUNK_BYTES);
        ADD_DIGIT_PRODUCT(1, 4, 7);
    }
    STORE_TILE(0, &lows[0][0], sizeof lows[0]);
    STORE_TILE(1, &lows[0][PANEL], sizeof lows[0]);
    ROLLED for (size_t r = 0; r < square->rows; r++) {
        size_t slot = square->slots[r];
        UNROLLED (v, SQUARE_COLUMNS / LANES)
            add_lows_where_needed(saved_at(sums, r, v), (vint)load_f32(&lows[slot][v * LANES]),
                                  header_of_a(square, run, slot), header_of_b(square, run, v));
    }
}

INLINE void add_run(const struct square *square, struct run run, struct saved_sums before,
                    struct saved_sums sums) {
    _Alignas(CACHE_LINE) digit_sums highs, mixed;
    sum_digits(square, run, highs, mixed);
    const char *headers[] = {header_of_b(square, run, 0), header_of_b(square, run, 1)};
    const vfloat scales[] = {load_f32(headers[0]), load_f32(headers[1])};
    vfloat roughest = splat(0);
    ROLLED for (size_t r = 0; r < square->rows; r++) {
        const size_t slot = square->slots[r];
        const vfloat scale = scale_of_row(header_of_a(square, run, slot));
        roughest = at_least(roughest, roughness_of_row(header_of_a(square, run, slot)));
        UNROLLED (v, SQUARE_COLUMNS / LANES) {
            vint products =
                (vint)load_f32(&highs[slot][v * LANES]) * 256 + (vint)load_f32(&mixed[slot][v * LANES]);
            store_f32(saved_at(sums, r, v),
                      add_scaled(load_f32(saved_at(before, r, v)), products, scale, scales[v]));
        }
    }
    vfloat tolerance = at_most(load_f32(headers[0] + B_TOLERANCES), load_f32(headers[1] + B_TOLERANCES));
    if (_mm512_cmp_ps_mask(roughest, tolerance, _CMP_GT_OQ)) add_low_products(square, run, sums);
}

INLINE void sum_square(const struct square *square, struct saved_sums before, struct saved_sums sums) {
    const struct gemm_block *block = square->block;
    for (size_t segment = 0; segment < block->segments; segment++)
        for (size_t k = 0; k < block->depth; k += INT16_RUN, before = sums)
            add_run(square, run_at(block, segment, k), before, sums);
    if (block->spill)
        add_spikes(block, (halfk_tile){square->row, square->column, square->rows, square->columns}, sums);
}

/* Scaling and recoding an operand must be paid for by the products that each of its values is in. */
static bool pays(const struct gemm_shape *shape, const struct tuning *tuning) {
    (void)tuning;
    size_t least_rows = shape->b_form == B_INT16 ? 48 : 96;
    return shape->m >= least_rows && shape->n >= 48 && has_products(shape, 1 << 20) &&
           is_mostly_filled(shape, CHUNK);
}

const struct gemm_method KERNEL(METHOD) = {
    .precisions = PRECISION_BIT(HALFK_NORMWISE),
    .traits = INTEGERS | MATRIX_UNIT,
    .b_form = B_PRIVATE,
    .pays = pays,
    .row_step = SQUARE_ROWS,
    .column_step = SQUARE_COLUMNS,
    .strip_columns = SQUARE_COLUMNS,
    .spare_rows = TILE_ROWS - 1,
    .depth_step = INT16_RUN,
    .depth_factor = 1,
    .products_in_cycle = 128,
    .a_bytes = a_bytes,
    .pack_a = pack_a,
    .b_bytes = b_bytes,
    .pack_b = pack_b,
    .recode_b = recode_b,
    .multiply = multiply,
};
