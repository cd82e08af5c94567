/* Normwise GEMM on the matrix unit, which multiplies int8 at twice the rate of bf16. Each run is scaled to
 * int16, and each value is then two signed digits, 256 high + low. Of their four products, low x low is left
 * out wherever the bound has room for it, which is nearly everywhere. docs/numerics.md has the argument.
 *
 * The layouts are those of int16_layout.h, with k padded to whole chunks, and each two vectors of words
 * rewritten as one of high digits and one of low ones. In place of a correction, a run of A has its
 * `roughness`, the norm of its low digits over its own, and a run of B has the roughness that it can
 * `tolerate`. */
#define METHOD digit_gemm

#include "amx_tiles.h"
#include "cursor.h"
#include "int16_scaling.h"

#define ADD_DIGIT_PRODUCT(sums, a, b) __asm__ volatile("tdpbssd %%tmm" #b ", %%tmm" #a ", %%tmm" #sums ::)

enum {
    SQUARE_ROWS = TILE_ROWS,
    CHUNK = TILE_ROW_BYTES,
    LOW_DIGITS = TILE_ROW_BYTES, /* how far they lie after the high ones */
    DIGIT_ROW_BYTES = 2 * TILE_ROW_BYTES,
    LARGEST_VALUE = 127 * 256 + 127,
    ROUGHNESS = offsetof(struct run_header, correction),
    B_TOLERANCES = B_CORRECTIONS
};

/* ---- Digits ---- */

/* In each lane, the sums of the digits' squares. */
struct digit_squares {
    __m512i high, negated_low;
};

/* `first` and `second` have the same lanes' next four values of k. */
INLINE void store_digits(__m512i first, __m512i second, char *digits, struct digit_squares *squares) {
    const __mmask64 odd_bytes = 0xAAAAAAAAAAAAAAAA;
    const __m512i half_digit = _mm512_set1_epi16(128), zeros = {0};
    __m512i high =
        _mm512_mask_blend_epi8(odd_bytes, _mm512_srli_epi16(_mm512_add_epi16(first, half_digit), 8),
                               _mm512_add_epi16(second, half_digit));
    __m512i low = _mm512_mask_blend_epi8(odd_bytes, first, _mm512_slli_epi16(second, 8));
    _mm512_storeu_si512(digits, high);
    _mm512_storeu_si512(digits + LOW_DIGITS, low);
    /* The second factor is signed, and a low digit's magnitude can be 128. */
    high = _mm512_abs_epi8(high), low = _mm512_abs_epi8(low);
    squares->high = _mm512_dpbusd_epi32(squares->high, high, high);
    squares->negated_low = _mm512_dpbusd_epi32(squares->negated_low, low, _mm512_sub_epi8(zeros, low));
}

struct run_norms {
    vfloat low, whole; /* the second is a lower limit, unless the run is all zeros */
};

INLINE struct run_norms norms_of(struct digit_squares squares) {
    vfloat low = square_root(_mm512_cvtepi32_ps((__m512i) - (vint)squares.negated_low));
    vfloat high = square_root(_mm512_cvtepi32_ps(squares.high));
    return (struct run_norms){low, at_least(splat(LARGEST_VALUE - 1), 256 * high - low)};
}

/* ---- A ---- */

INLINE size_t word_bytes(size_t depth) { return divide_up(depth, CHUNK) * DIGIT_ROW_BYTES; }

static size_t a_bytes(size_t depth) {
    return word_bytes(depth) + int16_runs(depth) * sizeof(struct run_header);
}

/* One run of up to LANES rows. */
static void recode_rows(size_t rows, size_t depth, char *words, char *headers, size_t a_stride) {
    vfloat high[LANES], low[LANES];
    ROLLED for (size_t r = 0; r < rows; r++) {
        struct digit_squares squares = {0};
        char *chunk = words + r * a_stride;
        size_t end = is_spiky(headers + r * a_stride) ? 0 : depth;
        ROLLED for (size_t k = 0; k < end; k += CHUNK, chunk += DIGIT_ROW_BYTES) {
            vfloat x = load_f32(chunk), y = k + CHUNK / 2 < depth ? load_f32(chunk + sizeof x) : splat(0);
            store_digits((__m512i)even_lanes(x, y), (__m512i)odd_lanes(x, y), chunk, &squares);
        }
        high[r] = (vfloat)squares.high, low[r] = (vfloat)squares.negated_low;
    }
    ROLLED for (size_t r = rows; r < LANES; r++) high[r] = low[r] = splat(0);
    struct run_norms norms = norms_of(
        (struct digit_squares){(__m512i)fold_each(ADD_WORDS, high), (__m512i)fold_each(ADD_WORDS, low)});
    vfloat roughness = norms.low / norms.whole;
    ROLLED for (size_t r = 0; r < rows; r++)
        memcpy(headers + r * a_stride + ROUGHNESS, &(float){roughness[r]}, sizeof(float));
}

static void pack_a(const struct a_rows *a, struct packed_rows *packed) {
    for (size_t r = 0; r < a->rows; r += LANES) {
        KERNEL_OF(PAIRS_SET, scale_a)(
            &(struct row_format){{INFINITY, LARGEST_VALUE}, word_bytes(a->depth), false}, a, r, packed);
        char *row = packed->data + r * packed->stride, *headers = row + word_bytes(a->depth);
        for (size_t k = 0; k < a->depth; k += INT16_RUN, headers += sizeof(struct run_header))
            recode_rows(smaller(LANES, a->rows - r), smaller(INT16_RUN, a->depth - k),
                        row + k * sizeof(int16_t), headers, packed->stride);
    }
}

/* ---- B ---- */

/* The padding is never written, since A's zeros cancel it. */
static size_t b_bytes(size_t depth) { return int16_panel_bytes(round_up_to_power(depth, CHUNK)); }

/* One run of a panel, whose values are doubled to fill the digits. */
INLINE void recode_run(const char *run, size_t depth, char *recoded) {
    /* What the bound leaves after lifts and A's rounding, and the most that B's rounding can take from that.
     */
    const float allowance = 4.4e-4f, rounding = 16;
    struct digit_squares squares = {0};
    for (size_t at = B_HEADER_BYTES; at < int16_panel_bytes(depth); at += DIGIT_ROW_BYTES) {
        vushort first = (vushort)load_f32(run + at), second = (vushort)load_f32(run + at + WORD_ROW_BYTES);
        store_digits((__m512i)(first + first), (__m512i)(second + second), recoded + at, &squares);
    }
    struct run_norms norms = norms_of(squares);
    store_f32(recoded, load_f32(run) * (256.0f / 2)); /* the sums leave out a factor of 256 */
    store_f32(recoded + B_TOLERANCES, (allowance * norms.whole - rounding) / at_least(splat(1), norms.low));
}

static void recode_b(struct b_block b, size_t depth, size_t panels, char *packed, size_t panel_stride) {
    for (size_t i = 0; i < panels; i++) {
        for (size_t k = 0, at = 0; k < depth; k += INT16_RUN, at += int16_panel_bytes(INT16_RUN))
            recode_run(b.data + i * b.panel_stride + at, smaller(INT16_RUN, depth - k),
                       packed + i * panel_stride + at);
    }
}

static bool pack_b(struct b_block b, halfk_type type, size_t depth, size_t panels, char *packed,
                   size_t panel_stride) {
    bool suits = KERNEL_OF(PAIRS_SET, scale_b)((struct limits){INFINITY, INT16_LARGEST}, b, type, depth,
                                               panels, packed, panel_stride);
    recode_b((struct b_block){packed, PANEL_ROW_BYTES, panel_stride}, depth, panels, packed, panel_stride);
    return suits;
}

/* ---- Products ---- */

#define INTEGER_UNIT (1.0f / 256)

INLINE void load_integers(const char *b, vfloat *x) {
    const vpairs high = (vpairs)load_f32(b), low = (vpairs)load_f32(b + LOW_DIGITS);
    UNROLLED (i, 4) {
        const int shift = 24 - 8 * (int)(i % 2 * 2 + i / 2); /* the bytes hold values 0, 2, 1 and 3 */
        x[i] = __builtin_convertvector(((vint)(high << shift) >> 24) * 256 + ((vint)(low << shift) >> 24),
                                       vfloat);
    }
}

#include "spikes.h"

#include "amx_squares.h"

/* A run of a square's rows and of its first panel. */
struct run {
    const char *a, *a_header, *b;
    size_t depth;
};

typedef int32_t digit_sums[TILE_ROWS][SQUARE_COLUMNS];

INLINE const char *chunk_of_b(struct run run, size_t k) {
    return run.b + B_HEADER_BYTES + k * PANEL_ROW_BYTES;
}

/* Tiles 0 and 1 sum high x high for the two panels, and 2 and 3 the mixed products. 4 and 5 hold A's digits.
 */
INLINE void sum_digits(const struct square *square, struct run run, digit_sums highs, digit_sums mixed) {
    const size_t a_stride = square->block->a_stride, panel_stride = square->block->b.panel_stride;
    const bool is_wide = square->columns > PANEL;
    zero_first_four_tiles();
    for (size_t k = 0; k < run.depth; k += CHUNK) {
        const char *a = run.a + k * sizeof(int16_t), *b = chunk_of_b(run, k);
        STREAM_TILE(4, a, a_stride);
        LOAD_TILE(6, b, DIGIT_ROW_BYTES);
        ADD_DIGIT_PRODUCT(0, 4, 6);
        STREAM_TILE(5, a + LOW_DIGITS, a_stride);
        LOAD_TILE(7, b + LOW_DIGITS, DIGIT_ROW_BYTES);
        ADD_DIGIT_PRODUCT(2, 5, 6);
        ADD_DIGIT_PRODUCT(2, 4, 7);
        if (is_wide) {
            LOAD_TILE(6, b + panel_stride, DIGIT_ROW_BYTES);
            ADD_DIGIT_PRODUCT(1, 4, 6);
            LOAD_TILE(7, b + panel_stride + LOW_DIGITS, DIGIT_ROW_BYTES);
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

/* A square of one panel takes it for its second too. */
INLINE const char *in_panel(const struct square *square, const char *b, size_t panel) {
    return square->columns > PANEL ? b + panel * square->block->b.panel_stride : b;
}

INLINE vfloat header_of_row(const struct square *square, struct run run, size_t slot, size_t field) {
    return (vfloat)broadcast_word(run.a_header + slot * square->block->a_stride + field);
}

/* Only the outputs that need low x low get it, so that none depends on the others in its square. */
NOINLINE void add_low_products(const struct square *square, struct run run, struct saved_sums sums) {
    _Alignas(CACHE_LINE) digit_sums lows;
    zero_first_four_tiles();
    for (size_t k = 0; k < run.depth; k += CHUNK) {
        const char *b = chunk_of_b(run, k) + LOW_DIGITS;
        LOAD_TILE(4, run.a + k * sizeof(int16_t) + LOW_DIGITS, square->block->a_stride);
        LOAD_TILE(6, b, DIGIT_ROW_BYTES);
        ADD_DIGIT_PRODUCT(0, 4, 6);
        LOAD_TILE(7, in_panel(square, b, 1), DIGIT_ROW_BYTES);
        ADD_DIGIT_PRODUCT(1, 4, 7);
    }
    STORE_TILE(0, &lows[0][0], sizeof lows[0]);
    STORE_TILE(1, &lows[0][PANEL], sizeof lows[0]);
    ROLLED for (size_t r = 0; r < square->rows; r++) {
        size_t slot = square->slots[r];
        UNROLLED (v, SQUARE_COLUMNS / LANES) {
            const char *header = in_panel(square, run.b, v);
            vfloat sum = load_f32(saved_at(sums, r, v));
            vfloat low = __builtin_convertvector((vint)load_f32(&lows[slot][v * LANES]), vfloat) / 256;
            vint is_needed = header_of_row(square, run, slot, ROUGHNESS) > load_f32(header + B_TOLERANCES);
            vfloat mended = multiply_add(low * load_f32(header), header_of_row(square, run, slot, 0), sum);
            store_f32(saved_at(sums, r, v), where(is_needed, mended, sum));
        }
    }
}

/* 256 highs + mixed is under 2^31: a run has 256 products of 127 x 127, and 512 of 127 x 128. */
INLINE void add_run(const struct square *square, struct run run, struct saved_sums before,
                    struct saved_sums sums) {
    _Alignas(CACHE_LINE) digit_sums highs, mixed;
    sum_digits(square, run, highs, mixed);
    const char *headers[] = {run.b, in_panel(square, run.b, 1)};
    const vfloat scales[] = {load_f32(headers[0]), load_f32(headers[1])};
    vfloat roughest = splat(0);
    ROLLED for (size_t r = 0; r < square->rows; r++) {
        size_t slot = square->slots[r];
        vfloat scale = header_of_row(square, run, slot, 0);
        roughest = at_least(roughest, header_of_row(square, run, slot, ROUGHNESS));
        UNROLLED (v, SQUARE_COLUMNS / LANES) {
            vint sum =
                (vint)load_f32(&highs[slot][v * LANES]) * 256 + (vint)load_f32(&mixed[slot][v * LANES]);
            store_f32(saved_at(sums, r, v), multiply_add(__builtin_convertvector(sum, vfloat) * scales[v],
                                                         scale, load_f32(saved_at(before, r, v))));
        }
    }
    vfloat tolerance = at_most(load_f32(headers[0] + B_TOLERANCES), load_f32(headers[1] + B_TOLERANCES));
    if (_mm512_cmp_ps_mask(roughest, tolerance, _CMP_GT_OQ)) add_low_products(square, run, sums);
}

INLINE void sum_square(const struct square *square, struct saved_sums before, struct saved_sums sums) {
    const struct gemm_block *block = square->block;
    struct run run = {.b = square->b};
    for (size_t segment = 0; segment < block->segments; segment++) {
        run.a = square->a[0] + segment_offset(block, segment);
        run.a_header = run.a + word_bytes(block->depth);
        for (size_t k = 0; k < block->depth; k += INT16_RUN, before = sums) {
            run.depth = smaller(INT16_RUN, block->depth - k);
            add_run(square, run, before, sums);
            run.a += word_bytes(run.depth);
            run.a_header += sizeof(struct run_header);
            run.b += b_bytes(run.depth);
        }
    }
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
