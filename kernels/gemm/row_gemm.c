/* GEMM for a very few rows against a row-major B of F32 or BF16, which it streams in place, several of its
 * rows abreast. The sums wait in L1, and have the FMA method's bits. */
#include "cursor.h"
#include "packed_a.h"

enum {
    MOST_A_ROWS = 3,
    STREAMS = IS_PORTABLE ? 1 : 8,
    ROOM = 4096 /* sums, which the rows share: the wider a strip, the longer each stream */
};

/* Some rows of B, and the values of A that multiply them. */
struct streams {
    const char *a, *b;
    size_t a_stride, k_stride, rows;
    bool rounds, prefetches;
    struct saved_sums sums;
};

INLINE void add_vector(const size_t count, const halfk_type type, const struct streams *s, size_t column,
                       size_t lanes) {
    vfloat b[STREAMS];
    UNROLLED (k, count) b[k] = load_rounded(type, s->rounds, s->b + k * s->k_stride, column, lanes);
    ROLLED for (size_t r = 0; r < s->rows; r++) {
        const char *a = s->a + r * s->a_stride;
        vfloat sum = load_f32(saved_at(s->sums, r, 0) + column);
        UNROLLED (k, count) sum = multiply_add((vfloat)broadcast_word(a + k * sizeof(float)), b[k], sum);
        store_f32(saved_at(s->sums, r, 0) + column, sum);
    }
}

/* A single row's factors stay in registers. The fewer the instructions, the more loads are in flight. */
INLINE size_t add_to_one_row(const halfk_type type, const struct streams s, size_t columns) {
    vfloat factors[STREAMS];
    UNROLLED (k, STREAMS) factors[k] = (vfloat)broadcast_word(s.a + k * sizeof(float));
    size_t c = 0;
    ROLLED for (; c + LANES <= columns; c += LANES) {
        vfloat sum = load_f32(s.sums.data + c);
        UNROLLED (k, STREAMS)
            sum = multiply_add(factors[k], load_weights(type, s.b + k * s.k_stride, c, LANES), sum);
        store_f32(s.sums.data + c, sum);
    }
    return c;
}

INLINE void add_streams(const size_t count, const halfk_type type, const struct streams s, size_t columns) {
    size_t c = count > 1 && s.rows == 1 && !s.rounds && !s.prefetches ? add_to_one_row(type, s, columns) : 0;
    ROLLED for (; c + LANES <= columns; c += LANES) {
        if (s.prefetches)
            UNROLLED (k, count) prefetch_to_l2(s.b + c * size_of(type), (count + k) * s.k_stride);
        add_vector(count, type, &s, c, LANES);
    }
    if (c < columns) add_vector(count, type, &s, c, columns - c);
}

static void sum_strip(const struct gemm_block *block, struct streams s, size_t columns) {
    for (size_t k = 0, count; k < block->depth;
         k += count, s.a += count * sizeof(float), s.b += count * s.k_stride) {
        count = block->depth - k >= STREAMS ? STREAMS : 1;
        if (count == 1)
            add_streams(1, block->b_type, s, columns);
        else if (block->b_type == HALFK_F32)
            add_streams(STREAMS, HALFK_F32, s, columns);
        else
            add_streams(STREAMS, HALFK_BF16, s, columns);
    }
}

static void run_tile(const struct gemm_block *block, halfk_tile tile) {
    _Alignas(CACHE_LINE) float room[ROOM];
    const struct saved_sums sums = {room, round_up_to_power(tile.columns, SUMS_STEP)};
    const struct saved_sums saved = {block->sums, block->sums_stride};
    const size_t first = tile.column / LANES, vectors = divide_up(tile.columns, LANES);
    for (size_t r = 0; r < tile.rows; r++)
        for (size_t v = 0; v < vectors; v++)
            store_f32(saved_at(sums, r, v),
                      block->resumes ? load_f32(saved_at(saved, tile.row + r, first + v)) : splat(0));
    sum_strip(block,
              (struct streams){block->a + tile.row * block->a_stride,
                               element_at(block->b.data, block->b_type, tile.column), block->a_stride,
                               block->b.k_stride, tile.rows, block->rounds_b,
                               block->b_is_far && !block->tuning->streams_unaided, sums},
              tile.columns);
    if (block->epilogue) {
        KERNEL(finish)(block->epilogue, room, sums.stride,
                       (halfk_tile){block->tile.row + tile.row, block->tile.column + tile.column, tile.rows,
                                    tile.columns});
        return;
    }
    for (size_t r = 0; r < tile.rows; r++)
        for (size_t v = 0; v < vectors; v++)
            store_f32(saved_at(saved, tile.row + r, first + v), load_f32(saved_at(sums, r, v)));
}

static void multiply(const struct gemm_block *block) {
    NOTE_RUN(row_gemm);
    const size_t strip = block->tile.rows == 1 ? ROOM : ROOM / 4;
    for (size_t column = 0; column < block->tile.columns; column += strip)
        for (size_t row = 0; row < block->tile.rows; row += MOST_A_ROWS)
            run_tile(block, (halfk_tile){row, column, smaller(MOST_A_ROWS, block->tile.rows - row),
                                         smaller(strip, block->tile.columns - column)});
}

/* Few columns leave each sum waiting for itself, which for one row is still quicker than packing B. */
static bool pays(const struct gemm_shape *shape, const struct tuning *tuning) {
    (void)tuning;
    return shape->m <= MOST_A_ROWS && shape->n >= (shape->m == 1 ? PANEL / 2 : 4 * PANEL);
}

const struct gemm_method KERNEL(row_gemm) = {
    .precisions = ANY_PRECISION,
    .b_form = B_ROWS,
    .pays = pays,
    .row_step = MOST_A_ROWS,
    .column_step = PANEL,
    .strip_columns = ROOM,
    .depth_step = 16,
    .depth_factor = 2,
    .products_in_cycle = LANES / 2,
    .a_bytes = a_bytes,
    .pack_a = pack_a,
    .multiply = multiply,
};
