/* GEMM on the matrix unit in floating point, in squares of 2 x 2 tiles. A half is one plane of 16-bit values
 * where the unit multiplies fp16, and two planes of bf16 where it does not.
 *
 * Both operands are packed as [chunk of k][plane], padded with zeros to whole chunks. A chunk of one plane is
 * a tile's row in A, and a whole tile in a panel of B. Its word i holds the values i and i + 16 of k. */
#include "amx_tiles.h"
#include "cursor.h"

#if defined(HALFK_AMX_FP16)
#include "amx_fp16.h"
#define METHOD tile_gemm
#else
#include "amx_split.h"
#define METHOD split_gemm
#endif

enum { SQUARE_ROWS = 2 * TILE_ROWS, CHUNK = 2 * LANES };

static size_t a_bytes(size_t depth) { return divide_up(depth, CHUNK) * PLANES * TILE_ROW_BYTES; }
static size_t b_bytes(size_t depth) { return divide_up(depth, CHUNK) * PLANES * TILE_BYTES; }

/* Writes one row of each plane's tile, from the values that go in its words' low and high parts. */
INLINE void store_words(struct planes low, struct planes high, char *row, size_t plane_stride) {
    const __m512i down = _mm512_set4_epi32(0x0F0E, 0x0B0A, 0x0706, 0x0302);
    UNROLLED (p, PLANES)
        _mm512_storeu_si512(row + p * plane_stride,
                            _mm512_mask_shuffle_epi8(high.plane[p], 0x3333333333333333, low.plane[p], down));
}

INLINE struct planes load_halves(const void *halves) { return to_planes(_mm256_loadu_si256(halves)); }

/* Up to LANES values from k on, and then zeros. */
INLINE struct planes load_from_row(const struct a_rows *a, const void *row, size_t k) {
    if (k >= a->depth) return (struct planes){0};
    vfloat x = load_rounded(a->type, a->rounds, row, k, a->depth - k);
    return floats_to_planes(a->lifts ? x * load_as(HALFK_F32, a->lifts, k, a->depth - k) : x);
}

static void pack_a(const struct a_rows *shared, struct packed_rows *packed) {
    const struct a_rows a = *shared; /* a copy, which the stores cannot alias */
    for (size_t r = 0; r < a.rows; r++) {
        const void *row = element_at(a.data, a.type, r * a.ld);
        const halfk_f16 *halves = row;
        char *chunk = packed->data + r * packed->stride;
        size_t k = 0;
        for (; a.type == HALFK_F16 && !a.lifts && k + CHUNK <= a.depth;
             k += CHUNK, chunk += PLANES * TILE_ROW_BYTES)
            store_words(load_halves(halves + k), load_halves(halves + k + LANES), chunk, TILE_ROW_BYTES);
        for (; k < a.depth; k += CHUNK, chunk += PLANES * TILE_ROW_BYTES)
            store_words(load_from_row(&a, row, k), load_from_row(&a, row, k + LANES), chunk, TILE_ROW_BYTES);
    }
}

/* `depth` may end within the chunk. */
INLINE void pack_chunk_of_b(const char *b, size_t k_stride, size_t depth, char *tiles) {
    const struct planes zeros = {0};
    ROLLED for (size_t k = 0; k < TILE_ROWS; k++, b += k_stride, tiles += TILE_ROW_BYTES) store_words(
        depth == CHUNK || k < depth ? load_halves(b) : zeros,
        depth == CHUNK || k + LANES < depth ? load_halves(b + LANES * k_stride) : zeros, tiles, TILE_BYTES);
}

static bool pack_b(struct b_block b, halfk_type type, size_t depth, size_t panels, char *packed,
                   size_t panel_stride) {
    (void)type;
    for (size_t i = 0; i < panels; i++) {
        const char *panel = b.data + i * b.panel_stride;
        char *tiles = packed + i * panel_stride;
        size_t k = 0;
        for (; k + CHUNK <= depth; k += CHUNK, tiles += PLANES * TILE_BYTES)
            pack_chunk_of_b(panel + k * b.k_stride, b.k_stride, CHUNK, tiles);
        if (k < depth) pack_chunk_of_b(panel + k * b.k_stride, b.k_stride, depth - k, tiles);
    }
    return true;
}

#include "amx_squares.h"

/* Tiles 0 to 3 hold the sums, 4 and 5 A, and 6 and 7 B. */
INLINE void sum_plane(const struct square *square, size_t plane, float sums[SQUARE_ROWS][SQUARE_COLUMNS]) {
    const struct gemm_block *block = square->block;
    const bool is_tall = square->a[1], is_wide = square->columns > PANEL;
    const size_t a_stride = block->a_stride, panel_stride = block->b.panel_stride, depth = block->depth;
    const char *b = square->b + plane * TILE_BYTES;
    zero_first_four_tiles();
    for (size_t segment = 0; segment < block->segments; segment++) {
        size_t a = segment_offset(block, segment) + plane * TILE_ROW_BYTES;
        for (size_t k = 0; k < depth; k += CHUNK, a += PLANES * TILE_ROW_BYTES, b += PLANES * TILE_BYTES) {
            STREAM_TILE(4, square->a[0] + a, a_stride);
            LOAD_TILE(6, b, TILE_ROW_BYTES);
            ADD_TILE_PRODUCT(0, 4, 6);
            if (is_wide) {
                LOAD_TILE(7, b + panel_stride, TILE_ROW_BYTES);
                ADD_TILE_PRODUCT(1, 4, 7);
            }
            if (is_tall) {
                STREAM_TILE(5, square->a[1] + a, a_stride);
                ADD_TILE_PRODUCT(2, 5, 6);
                if (is_wide) ADD_TILE_PRODUCT(3, 5, 7);
            }
            prefetch_turns(square->ahead, CHUNK / PLANES / PREFETCH_DEPTH);
        }
    }
    STORE_TILE(0, &sums[0][0], sizeof sums[0]);
    STORE_TILE(1, &sums[0][PANEL], sizeof sums[0]);
    if (!is_tall) return;
    STORE_TILE(2, &sums[TILE_ROWS][0], sizeof sums[0]);
    STORE_TILE(3, &sums[TILE_ROWS][PANEL], sizeof sums[0]);
}

INLINE void sum_square(const struct square *square, struct saved_sums before, struct saved_sums sums) {
    _Alignas(CACHE_LINE) float planes[PLANES][SQUARE_ROWS][SQUARE_COLUMNS];
    ROLLED for (size_t p = 0; p < PLANES; p++) sum_plane(square, p, planes[p]);
    for (size_t r = 0; r < square->rows; r++) {
        size_t slot = square->slots[r];
        UNROLLED (v, SQUARE_COLUMNS / LANES) {
            vfloat sum =
                join(load_f32(&planes[0][slot][v * LANES]), load_f32(&planes[PLANES - 1][slot][v * LANES]));
            store_f32(saved_at(sums, r, v), load_f32(saved_at(before, r, v)) + sum);
        }
    }
}

/* Packing B takes many rows to pay for, and more where the vector units have a faster way than fp32. A strict
 * GEMM keeps to FMA, since its rows' bits must not depend on m; a strict convolution has no such promise. */
static bool pays(const struct gemm_shape *shape, const struct tuning *tuning) {
    (void)tuning;
    if (shape->precision == HALFK_STRICT && shape->b_form != B_PRIVATE) return false;
    size_t least_rows =
        shape->precision == HALFK_FAST || shape->precision == HALFK_NORMWISE ? PLANES * TILE_ROWS : TILE_ROWS;
    return shape->m >= least_rows && shape->n >= PANEL && has_products(shape, 1 << 17) &&
           is_mostly_filled(shape, CHUNK);
}

const struct gemm_method KERNEL(METHOD) = {
    .precisions = PLANES == 1 ? ANY_PRECISION : ANY_PRECISION & ~PRECISION_BIT(HALFK_STRICT),
    .traits = (PLANES == 1 ? ROUNDS_A : 0) | ROUNDS_B | MATRIX_UNIT,
    .b_form = B_PRIVATE,
    .pays = pays,
    .row_step = SQUARE_ROWS,
    .column_step = SQUARE_COLUMNS,
    .strip_columns = SQUARE_COLUMNS,
    .spare_rows = TILE_ROWS - 1,
    .depth_step = CHUNK,
    .depth_factor = 2 / PLANES,
    .products_in_cycle = 192 / PLANES,
    .a_bytes = a_bytes,
    .pack_a = pack_a,
    .b_bytes = b_bytes,
    .pack_b = pack_b,
    .multiply = multiply,
};
