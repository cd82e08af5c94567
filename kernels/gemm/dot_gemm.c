/* GEMM as dot products, which streams a transposed B in place. It suits a few rows, where turning B into
 * panels would cost as much as the product. */
#include "cursor.h"
#include "packed_a.h"

enum {
    COLUMNS = 4,
    ROWS = IS_PORTABLE ? 1 : (REGISTERS - 1 - COLUMNS) / COLUMNS,
    LEAST_STRIP = 16,
    WIDEST_STRIP = 128,
    STRIP_VALUES = 8192 /* of B, which stay in L1 while the rows pass */
};

/* A few rows against a strip of columns. */
struct dots {
    const char *a, *b;
    size_t a_stride, b_stride, columns, depth;
    size_t ahead; /* how far on to prefetch */
    halfk_type type;
    bool rounds;
    struct saved_sums results;
};

INLINE void load_columns(const halfk_type type, const char *const *columns, size_t k, size_t count,
                         vfloat *b) {
    UNROLLED (c, COLUMNS) b[c] = load_weights(type, columns[c], k, count);
}

/* Adds up to a vector of values, from k on. */
INLINE void add_dots(const size_t rows, vfloat *sums, const vfloat *b, const char *a, size_t a_stride) {
    UNROLLED (r, rows) {
        const vfloat row = load_f32(a + r * a_stride);
        UNROLLED (c, COLUMNS)
            sums[r * COLUMNS + c] =
                rows == 1 ? multiply_add(row, b[c], sums[c]) : accumulate(sums[r * COLUMNS + c], row, b[c]);
    }
}

/* Adds whole cache lines of the columns, and returns how many values those are. */
INLINE size_t add_lines(const size_t rows, const halfk_type type, vfloat *sums, const struct dots *d,
                        const char *const *columns) {
    const size_t line_depth = CACHE_LINE / size_of(type), ahead = d->ahead;
    size_t k = 0;
    ROLLED for (const char *a = d->a; k + line_depth <= d->depth;
                k += line_depth, a += line_depth * sizeof(float)) {
        if (ahead)
            UNROLLED (c, COLUMNS) prefetch_to_l2(columns[c], ahead + k * size_of(type));
        UNROLLED_BY (i, line_depth, LANES) {
            vfloat b[COLUMNS];
            load_columns(type, columns, k + i, LANES, b);
            add_dots(rows, sums, b, a + i * sizeof(float), d->a_stride);
        }
    }
    return k;
}

/* Any other vector: of BF16, to be rounded, or in the last line. */
INLINE void add_vector(const size_t rows, vfloat *sums, const struct dots *d, const char *const *columns,
                       size_t k) {
    const struct swath swath = {1, smaller(LANES, d->depth - k)};
    vfloat b[COLUMNS];
    if (d->type == HALFK_F16) {
        UNROLLED (c, COLUMNS) b[c] = load_of_swath(HALFK_F16, element_at(columns[c], HALFK_F16, k), swath, 0);
    } else {
        UNROLLED (c, COLUMNS) prefetch_to_l2(columns[c], d->ahead + k * size_of(d->type));
        if (d->type == HALFK_F32)
            UNROLLED (c, COLUMNS)
                b[c] = load_of_swath(HALFK_F32, element_at(columns[c], HALFK_F32, k), swath, 0);
        else
            UNROLLED (c, COLUMNS)
                b[c] = load_of_swath(HALFK_BF16, element_at(columns[c], HALFK_BF16, k), swath, 0);
        if (d->rounds)
            UNROLLED (c, COLUMNS) b[c] = rounded_to_half(b[c]);
    }
    add_dots(rows, sums, b, d->a + k * sizeof(float), d->a_stride);
}

INLINE void run_tiles(const size_t rows, const struct dots *d) {
    for (size_t column = 0; column < d->columns; column += COLUMNS) {
        OPAQUE(d); /* or what is hoisted out of this loop crowds the ones inside */
        const char *columns[COLUMNS] = {d->b + column * d->b_stride};
        UNROLLED_FROM (c, 1, COLUMNS) /* the last column stands in for those past it */
            columns[c] = columns[c - 1] + (column + c < d->columns ? d->b_stride : 0);
        vfloat sums[ROWS * COLUMNS];
        UNROLLED (i, rows * COLUMNS) sums[i] = splat(0);
        size_t k = IS_PORTABLE                          ? 0
                   : d->type == HALFK_F16               ? add_lines(rows, HALFK_F16, sums, d, columns)
                   : d->type == HALFK_F32 && !d->rounds ? add_lines(rows, HALFK_F32, sums, d, columns)
                                                        : 0;
        ROLLED for (; k < d->depth; k += LANES) add_vector(rows, sums, d, columns, k);
        const struct saved_sums results = d->results;
        UNROLLED (r, rows) store_four_sums(saved_at(results, r, 0) + column, sums + r * COLUMNS);
    }
}

NOINLINE void sum_strip(size_t rows, const struct dots *d) {
    UNROLLED_FROM (height, 1, ROWS + 1)
        if (rows == height) run_tiles(height, d);
}

/* `tile` lies within the block. */
static void run_strip(const struct gemm_block *block, struct dots *d, halfk_tile tile, float *room) {
    const bool has_sums = block->resumes || !block->epilogue;
    const struct saved_sums saved = {
        has_sums ? block->sums + tile.row * block->sums_stride + tile.column : NULL, block->sums_stride};
    d->results = block->resumes || block->epilogue ? (struct saved_sums){room, WIDEST_STRIP} : saved;
    for (size_t r = 0; r < tile.rows; r++)
        store_f32(saved_at(d->results, r, (tile.columns - 1) / LANES), splat(0));
    sum_strip(tile.rows, d);
    for (size_t r = 0; block->resumes && r < tile.rows; r++) {
        for (size_t v = 0; v * LANES < tile.columns; v++) {
            float *own = saved_at(d->results, r, v), *before = saved_at(saved, r, v);
            store_f32(block->epilogue ? own : before, load_f32(own) + load_f32(before));
        }
    }
    tile.row += block->tile.row;
    tile.column += block->tile.column;
    if (block->epilogue) KERNEL(finish_at)(block->epilogue, room, WIDEST_STRIP, &tile);
}

static void multiply(const struct gemm_block *block) {
    NOTE_RUN(dot_gemm);
    const size_t rows = block->tile.rows, stride = block->b.panel_stride;
    const size_t height = rows <= ROWS ? rows : divide_up(rows, divide_up(rows, ROWS));
    size_t strip = WIDEST_STRIP;
    while (rows > ROWS && strip > LEAST_STRIP && strip * block->depth > STRIP_VALUES) strip /= 2;
    /* The CPU's own prefetcher does better with a few columns, and with long ones of floats for one row. */
    const bool needs_help =
        block->tile.columns > 4 * PANEL &&
        (block->b_type != HALFK_F32 || rows > 1 || (block->depth < 768 && !block->tuning->streams_unaided));
    _Alignas(vfloat) float room[ROWS * WIDEST_STRIP];
    struct dots d;
    d.a_stride = block->a_stride;
    d.b_stride = stride;
    d.depth = block->depth;
    d.type = block->b_type;
    d.rounds = block->rounds_b;
    for (size_t column = 0; column < block->tile.columns; column += strip) {
        d.b = block->b.data + column * stride;
        d.columns = smaller(strip, block->tile.columns - column);
        for (size_t row = 0; row < rows; row += height) {
            d.a = block->a + row * block->a_stride;
            /* The first rows fetch for their own next tile, and the second for the next strip. */
            const bool fetches =
                needs_help && (row == 0 || (row == height && column + strip < block->tile.columns));
            d.ahead = !fetches ? 0 : larger((row == 0 ? COLUMNS : strip) * stride, 4096);
            run_strip(block, &d, (halfk_tile){row, column, smaller(height, rows - row), d.columns}, room);
        }
    }
}

/* It spares each column a transposition. But each output ends with a sum across a vector, and its loop is a
 * twelfth slower than the FMA method's. A narrow product has the same bits either way round only if both are
 * dots. */
static bool pays(const struct gemm_shape *shape, const struct tuning *tuning) {
    if (shape->precision == HALFK_STRICT &&
        (is_narrow(shape->m, shape->k) || (shape->m <= shape->n && is_narrow(shape->n, shape->k))))
        return true;
    const struct gemm_costs costs = tuning->gemm_costs;
    const float vectors = (float)shape->k / LANES;
    return (shape->m <= 4 && shape->k > 8) ||
           (float)shape->m * (costs.adding_lanes + vectors / 12) < costs.transposing * vectors;
}

const struct gemm_method KERNEL(dot_gemm) = {
    .precisions = ANY_PRECISION,
    .b_form = B_COLUMNS,
    .pays = pays,
    .row_step = ROWS,
    .column_step = LEAST_STRIP,
    .strip_columns = LEAST_STRIP,
    .depth_step = 16,
    .depth_factor = 2,
    .products_in_cycle = 3 * LANES / 2,
    .a_bytes = a_bytes,
    .pack_a = pack_a,
    .multiply = multiply,
};
