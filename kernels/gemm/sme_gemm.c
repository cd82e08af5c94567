/* GEMM on SME. NEON transposes a few rows of A into the workspace, and runs the epilogue, so the unit is held
 * only for the products. There are three methods, by what the operands must keep: outer_gemm         both are
 * halves, whose products are exact scaled_outer_gemm  B is halves, and each row of A is scaled by a power of
 * two to become halves too float_outer_gemm   both stay floats, for a B that has not been balanced and scaled
 * ahead of time */
#include "packed_a.h"
#include "packed_half_a.h"
#include "sme_products.h"
#include "squares.h"

#include <math.h>

enum operands { HALVES, SCALED_HALVES, FLOATS };

enum {
    SQUARE_ROWS = OUTER_SIDE,
    SQUARE_COLUMNS = MOST_SQUARE_COLUMNS,
    STRIP_COLUMNS = 4 * SQUARE_COLUMNS, /* that share one transposition of A */
    A_STEP_BYTES = SQUARE_ROWS * sizeof(uint32_t),
    B_STEP_BYTES = PANEL * sizeof(uint32_t),
    VECTOR_HALVES = 2 * LANES
};

/* Of one segment. An odd last half is paired with a zero. */
INLINE size_t steps_in(const enum operands operands, size_t depth) {
    return operands == FLOATS ? depth : (depth + 1) / 2;
}

/* ---- B as pairs of halves: [step][PANEL] ---- */

static size_t b_bytes(size_t depth) { return steps_in(HALVES, depth) * B_STEP_BYTES; }

static bool pack_b(struct b_block b, halfk_type type, size_t depth, size_t panels, char *packed,
                   size_t panel_stride) {
    (void)type;
    for (size_t i = 0; i < panels; i++) {
        const char *row = b.data + i * b.panel_stride;
        char *step = packed + i * panel_stride;
        for (size_t k = 0; k < depth; k += 2, row += 2 * b.k_stride, step += B_STEP_BYTES) {
            UNROLLED_BY (at, PANEL_ROW_BYTES, sizeof(vrows)) {
                const vrows even = (vrows)load_f32(row + at),
                            odd = k + 1 < depth ? (vrows)load_f32(row + b.k_stride + at) : (vrows){0};
                store_f32(step + 2 * at, (vfloat)zip_lower(even, odd));
                store_f32(step + 2 * at + sizeof(vrows), (vfloat)zip_upper(even, odd));
            }
        }
    }
    return true;
}

/* ---- Scaling A. A packed row is floats, in whole vectors of halves, and then their extremes. ---- */

/* The bits of magnitudes. The least is one less than its own, so that a zero wraps around and never counts.
 */
struct extremes {
    uint32_t largest, least;
};

INLINE size_t extremes_offset(size_t depth) {
    return round_up_to_power(depth, VECTOR_HALVES) * sizeof(float);
}
static size_t measured_a_bytes(size_t depth) { return extremes_offset(depth) + sizeof(struct extremes); }

INLINE void measure_rows(const halfk_type type, const struct a_rows a, const struct packed_rows packed) {
    for (size_t r = 0; r < a.rows; r++) {
        const void *row = element_at(a.data, type, r * a.ld);
        char *floats = packed.data + r * packed.stride;
        uint32x4_t largest = {0}, least = ~largest;
        for (size_t k = 0; k < round_up_to_power(a.depth, VECTOR_HALVES); k += LANES) {
            const vfloat x = k < a.depth ? load_words_of_a(type, &a, row, k, a.depth - k) : splat(0);
            store_f32(floats + k * sizeof(float), x);
            largest = vmaxq_u32(largest, (uint32x4_t)vabsq_f32(x));
            least = vminq_u32(least, (uint32x4_t)vabsq_f32(x) - 1);
        }
        memcpy(floats + extremes_offset(a.depth), &(struct extremes){vmaxvq_u32(largest), vminvq_u32(least)},
               sizeof(struct extremes));
    }
}

static void pack_measured_a(const struct a_rows *a, struct packed_rows *packed) {
    if (a->type == HALFK_F32)
        measure_rows(HALFK_F32, *a, *packed);
    else
        measure_rows(HALFK_F16, *a, *packed);
}

/* It brings the largest value of a row, over all its segments, to between 2^14 and 2^15. */
struct row_scale {
    float forward, inverse;
    bool underflows; /* some value becomes a subnormal half, or zero */
};

INLINE float power_of_two(int exponent) { return ((vfloat)vdupq_n_s32((exponent + 127) << 23))[0]; }

static struct row_scale scale_for(const struct gemm_block *block, const char *row) {
    struct extremes whole = {0, UINT32_MAX}, part;
    for (size_t segment = 0; segment < block->segments; segment++) {
        memcpy(&part, row + segment_offset(block, segment) + extremes_offset(block->depth), sizeof part);
        whole.largest = part.largest > whole.largest ? part.largest : whole.largest;
        whole.least = part.least < whole.least ? part.least : whole.least;
    }
    const int shift = 14 + 127 - (int)larger(whole.largest >> 23, 15); /* both powers stay normal floats */
    const int least_exponent = (int)(whole.least >> 23) - 127;
    return (struct row_scale){power_of_two(shift), power_of_two(-shift), least_exponent + shift < -14};
}

/* ---- Transposing A ---- */

/* A few rows of a block. The last is repeated up to a multiple of LANES. */
struct square_rows {
    size_t first, count;
    const char *starts[SQUARE_ROWS];
    struct row_scale scales[SQUARE_ROWS]; /* for SCALED_HALVES */
};

/* LANES steps of a row, from this one. */
INLINE vfloat load_steps(const enum operands operands, const char *row, size_t step, float scale) {
    if (operands != SCALED_HALVES) return load_f32(row + step * sizeof(uint32_t));
    const char *floats = row + 2 * step * sizeof(float);
    return (vfloat)vcvt_high_f16_f32(vcvt_f16_f32(load_f32(floats) * scale),
                                     load_f32(floats + sizeof(vfloat)) * scale);
}

/* Each segment overwrites the padding of the one before. */
INLINE void transpose_rows(const enum operands operands, const struct gemm_block *block,
                           const struct square_rows *rows) {
    const size_t steps = steps_in(operands, block->depth);
    for (size_t segment = 0; segment < block->segments; segment++) {
        for (size_t first = 0; first < rows->count; first += LANES) {
            char *words =
                (char *)block->workspace + segment * steps * A_STEP_BYTES + first * sizeof(uint32_t);
            const char *starts[LANES];
            float scales[LANES];
            UNROLLED (r, LANES) {
                starts[r] = rows->starts[first + r] + segment_offset(block, segment);
                scales[r] = operands == SCALED_HALVES ? rows->scales[first + r].forward : 1;
            }
            for (size_t step = 0; step < steps; step += LANES) {
                vfloat x[LANES];
                UNROLLED (r, LANES) x[r] = load_steps(operands, starts[r], step, scales[r]);
                const vfloat halfway[] = {even_lanes(x[0], x[1]), even_lanes(x[2], x[3]),
                                          odd_lanes(x[0], x[1]), odd_lanes(x[2], x[3])};
                UNROLLED (i, 2) {
                    store_f32(words + (step + i) * A_STEP_BYTES,
                              even_lanes(halfway[2 * i], halfway[2 * i + 1]));
                    store_f32(words + (step + i + 2) * A_STEP_BYTES,
                              odd_lanes(halfway[2 * i], halfway[2 * i + 1]));
                }
            }
        }
    }
}

/* ---- The guard for a row that underflows ---- */

/* The least magnitude, for each column of a strip, that a sum of scaled products needs to be trusted. */
struct trust {
    bool is_known;
    float least_sums[STRIP_COLUMNS];
};

/* A value that underflows errs by at most 2^-25, so a sum by at most that, times the terms, times the
 * column's largest weight. It is trusted if that is under 2^-14 of itself. */
static void find_trust(const struct gemm_block *block, struct range strip, struct trust *trust) {
    const size_t steps = block->segments * steps_in(HALVES, block->depth);
    for (size_t column = 0; column < strip.count; column += PANEL) {
        const char *step = block->b.data + (strip.first + column) / PANEL * block->b.panel_stride;
        vushort largest[PANEL / LANES] = {0};
        for (size_t i = 0; i < steps; i++, step += B_STEP_BYTES)
            UNROLLED (v, PANEL / LANES)
                largest[v] = vmaxq_u16(largest[v], (vushort)load_f32(step + v * sizeof(vfloat)) & 0x7FFF);
        UNROLLED (v, PANEL / LANES) {
            const vfloat weights = vcvt_high_f32_f16((float16x8_t)vpmaxq_u16(largest[v], largest[v]));
            store_f32(trust->least_sums + column + v * LANES, weights * (0x1p-11f * (float)(2 * steps)));
        }
    }
    trust->is_known = true;
}

/* One row by one panel, by FMA from the row's floats. */
NOINLINE void multiply_floats(const struct gemm_block *block, const char *row, const char *panel,
                              vfloat *products) {
    vfloat sums[PANEL / LANES][2] = {0}; /* as B's words are: the even and the odd k of each column */
    for (size_t segment = 0; segment < block->segments; segment++) {
        const float *floats = (const float *)(row + segment_offset(block, segment));
        for (size_t k = 0; k < block->depth; k += 2, panel += B_STEP_BYTES) {
            const vfloat pair = {floats[k], floats[k + 1], floats[k], floats[k + 1]};
            UNROLLED (v, PANEL / LANES)
                UNROLLED (i, 2)
                    sums[v][i] =
                        multiply_add(pair, load_f16(panel + (2 * v + i) * sizeof(vfloat) / 2), sums[v][i]);
        }
    }
    UNROLLED (v, PANEL / LANES) products[v] = vpaddq_f32(sums[v][0], sums[v][1]);
}

/* Undoes the scale of one row's products in a panel. Only those that are not trusted are computed again, so
 * that none depends on its neighbours. `least_sums` is NULL unless the row underflows. */
INLINE void unscale(const struct gemm_block *block, const char *row, const char *panel, float inverse,
                    const float *least_sums, vfloat *products) {
    vint doubts[PANEL / LANES] = {0}, any = {0};
    UNROLLED (v, PANEL / LANES) {
        if (least_sums) doubts[v] = (vint)vcaltq_f32(products[v], load_f32(least_sums + v * LANES));
        any |= doubts[v];
        products[v] *= inverse;
    }
    if (!least_sums || vminvq_s32(any) == 0) return;
    vfloat again[PANEL / LANES];
    multiply_floats(block, row, panel, again);
    UNROLLED (v, PANEL / LANES) products[v] = where(doubts[v], again[v], products[v]);
}

/* ---- Squares ---- */

/* `least_sums` starts at the square's first column. */
INLINE void run_square(const enum operands operands, const struct gemm_block *block,
                       const struct square_rows *rows, struct range columns, const float *least_sums) {
    _Alignas(CACHE_LINE) float room[SQUARE_ROWS][SQUARE_COLUMNS];
    const halfk_tile square = {rows->first, columns.first, rows->count, columns.count};
    const struct b_block b = {block->b.data + columns.first / PANEL * block->b.panel_stride,
                              operands == FLOATS ? block->b.k_stride : B_STEP_BYTES, block->b.panel_stride};
    halfk_sme_sum_outer_products(
        &(struct outer_product){operands == FLOATS ? HALFK_F32 : HALFK_F16, square.rows, square.columns,
                                block->segments * steps_in(operands, block->depth), block->workspace,
                                A_STEP_BYTES, b, room[0], sizeof room[0]});

    const struct square_sums sums =
        sums_of_square(block, square, (struct saved_sums){room[0], SQUARE_COLUMNS});
    const bool are_ready = operands != SCALED_HALVES && !block->resumes && block->epilogue;
    for (size_t r = 0; !are_ready && r < square.rows; r++) {
        for (size_t column = 0; column < square.columns; column += PANEL) {
            vfloat products[PANEL / LANES];
            UNROLLED (v, PANEL / LANES) products[v] = load_f32(&room[r][column + v * LANES]);
            if (operands == SCALED_HALVES)
                unscale(block, rows->starts[r], b.data + column / PANEL * b.panel_stride,
                        rows->scales[r].inverse, rows->scales[r].underflows ? least_sums + column : NULL,
                        products);
            UNROLLED (v, PANEL / LANES)
                store_f32(saved_at(sums.after, r, v) + column,
                          load_f32(saved_at(sums.before, r, v) + column) + products[v]);
        }
    }
    finish_square(block, square, sums.after);
}

INLINE void run_strip(const enum operands operands, const struct gemm_block *block, struct range strip) {
    struct trust trust;
    struct square_rows rows = {0};
    trust.is_known = false;
    for (; rows.first < block->tile.rows; rows.first += rows.count) {
        rows.count = smaller(SQUARE_ROWS, block->tile.rows - rows.first);
        for (size_t r = 0; r < round_up_to_power(rows.count, LANES); r++) {
            rows.starts[r] = start_of_row(block, rows.first + smaller(r, rows.count - 1));
            if (operands != SCALED_HALVES) continue;
            rows.scales[r] = scale_for(block, rows.starts[r]);
            if (rows.scales[r].underflows && !trust.is_known) find_trust(block, strip, &trust);
        }
        transpose_rows(operands, block, &rows);
        for (size_t done = 0; done < strip.count; done += SQUARE_COLUMNS)
            run_square(operands, block, &rows,
                       (struct range){strip.first + done, smaller(SQUARE_COLUMNS, strip.count - done)},
                       trust.least_sums + done);
    }
}

INLINE void multiply(const enum operands operands, const struct gemm_block *block) {
    for (size_t column = 0; column < block->tile.columns; column += STRIP_COLUMNS)
        run_strip(operands, block,
                  (struct range){column, smaller(STRIP_COLUMNS, block->tile.columns - column)});
}

static void multiply_halves(const struct gemm_block *block) { NOTE_RUN(outer_gemm), multiply(HALVES, block); }
static void multiply_scaled(const struct gemm_block *block) {
    NOTE_RUN(scaled_outer_gemm), multiply(SCALED_HALVES, block);
}
static void multiply_unscaled(const struct gemm_block *block) {
    NOTE_RUN(float_outer_gemm), multiply(FLOATS, block);
}

/* A cluster of cores shares the unit, which is costly to start, and half a square is still four times one
 * core's NEON. A strict GEMM keeps to FMA, since its rows' bits must not depend on m; a convolution has no
 * such promise. */
static bool pays(const struct gemm_shape *shape, const struct tuning *tuning) {
    (void)tuning;
    if (shape->precision == HALFK_STRICT && shape->b_form != B_PRIVATE) return false;
    return shape->m >= OUTER_SIDE / 2 && shape->n >= PANEL && shape->k >= 16 && has_products(shape, 1 << 17);
}

#define OUTER_METHOD                                                                                         \
    .pays = pays, .row_step = SQUARE_ROWS, .column_step = OUTER_SIDE, .strip_columns = STRIP_COLUMNS,        \
    .depth_step = VECTOR_HALVES, .products_in_cycle = 128

const struct gemm_method KERNEL(outer_gemm) = {
    OUTER_METHOD,
    .precisions = ANY_PRECISION,
    .traits = ROUNDS_A | ROUNDS_B | MATRIX_UNIT,
    .b_form = B_PRIVATE,
    .depth_factor = 2,
    .workspace_per_k = A_STEP_BYTES / 2,
    .a_bytes = half_a_bytes,
    .pack_a = pack_half_a,
    .b_bytes = b_bytes,
    .pack_b = pack_b,
    .multiply = multiply_halves,
};

const struct gemm_method KERNEL(scaled_outer_gemm) = {
    OUTER_METHOD,
    .precisions = PRECISION_BIT(HALFK_NORMWISE),
    .traits = ROUNDS_B | MATRIX_UNIT,
    .b_form = B_PRIVATE,
    .depth_factor = 2,
    .workspace_per_k = A_STEP_BYTES / 2,
    .a_bytes = measured_a_bytes,
    .pack_a = pack_measured_a,
    .b_bytes = b_bytes,
    .pack_b = pack_b,
    .multiply = multiply_scaled,
};

const struct gemm_method KERNEL(float_outer_gemm) = {
    OUTER_METHOD,
    .precisions = PRECISION_BIT(HALFK_NORMWISE),
    .traits = MATRIX_UNIT,
    .b_form = B_FLOATS,
    .depth_factor = 1,
    .workspace_per_k = A_STEP_BYTES,
    .a_bytes = a_bytes,
    .pack_a = pack_a,
    .multiply = multiply_unscaled,
};
