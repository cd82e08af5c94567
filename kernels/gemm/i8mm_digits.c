/* The digits of digits.h by I8MM, whose smmla multiplies two rows by two columns. A panel of B is in the
 * steps of simd/digit_lines.h. A's rows are packed one by one, so each square pairs its own, once for all its
 * panels.
 *
 * A register tile goes through a run three times, for high x high and then for each mixed product. So it
 * needs only one set of sums, which it shifts in between, and is twice as large as it could be otherwise. */
#include "int16_layout.h"
#include "simd/digit_lines.h"

enum { B_STEP = LINE_DEPTH };

static size_t b_bytes(size_t depth) { return digit_panel_bytes(depth); }

INLINE void store_b_step(const struct digits *digits, char *step) {
    store_step(digits, step, WORD_ROW_BYTES);
}

INLINE struct digits load_b_digits(const char *words, size_t k) {
    const char *step = words + k / B_STEP * B_STEP * PANEL_ROW_BYTES;
    vfloat planes[2];
    UNROLLED (plane, 2) {
        const vfloat first = (vfloat)load_lines(step, WORD_ROW_BYTES, plane, 0),
                     second = (vfloat)load_lines(step, WORD_ROW_BYTES, plane, 1);
        planes[plane] = k % B_STEP ? odd_lanes(first, second) : even_lanes(first, second);
    }
    return (struct digits){(vpairs)planes[HIGH_PLANE], (vpairs)planes[LOW_PLANE]};
}

#include "digits.h"

#include "squares.h"

enum {
    TILE_ROWS = IS_PORTABLE ? 2 : 6, /* by one panel */
    COLUMN_PAIRS = PANEL / 2,
    TILE_SUMS = TILE_ROWS / 2 * COLUMN_PAIRS,
    SQUARE_ROWS = 4 * TILE_ROWS,
    SQUARE_COLUMNS = MOST_SQUARE_COLUMNS
};

/* One run of two rows: [step][plane]. */
typedef vpairs paired_rows[INT16_RUN / LINE_DEPTH][2];

/* A few rows by a panel, over one run. */
struct register_tile {
    const vpairs *a; /* paired_rows */
    const char *const *a_headers;
    const char *b; /* its header */
    size_t rows, depth;
    size_t b_ahead; /* from each step of B, to one that the next panel's tiles will read */
    struct saved_sums before, sums;
};

static void pair_rows(const char *first, const char *second, size_t depth, paired_rows paired) {
    ROLLED for (size_t k = 0; k < depth; k += CHUNK, first += CHUNK_BYTES, second += CHUNK_BYTES) {
        UNROLLED (plane, 2) {
            const vpairs x = (vpairs)load_f32(first + plane * LOW_DIGITS),
                         y = (vpairs)load_f32(second + plane * LOW_DIGITS);
            UNROLLED (half, 2) paired[k / LINE_DEPTH + half][plane] = zip_lines(x, y, half);
        }
    }
}

INLINE void add_planes(const size_t row_pairs, const struct register_tile *tile, const enum plane a_plane,
                       const enum plane b_plane, vpairs *sums) {
    const vpairs *a = tile->a + a_plane;
    const char *b = tile->b + B_HEADER_BYTES, *end = b + tile->depth * PANEL_ROW_BYTES;
    ROLLED do {
        vpairs rows[TILE_ROWS / 2];
        UNROLLED (i, row_pairs) rows[i] = a[i * sizeof(paired_rows) / sizeof *a];
        UNROLLED (j, COLUMN_PAIRS) {
            const vpairs columns = load_lines(b, WORD_ROW_BYTES, b_plane, j);
            UNROLLED (i, row_pairs)
                sums[i * COLUMN_PAIRS + j] = add_line_products(sums[i * COLUMN_PAIRS + j], rows[i], columns);
        }
        if (a_plane != b_plane)
            UNROLLED (line, 2) prefetch_to_l2(b, tile->b_ahead + (2 * b_plane + line) * CACHE_LINE);
        a += 2, b += LINE_DEPTH * PANEL_ROW_BYTES;
        OPAQUE(b);
    }
    while (b < end);
}

/* The last pair may lack its second row. */
INLINE void add_three_products(const size_t row_pairs, const struct register_tile *shared) {
    vpairs sums[TILE_SUMS];
    UNROLLED (i, row_pairs * COLUMN_PAIRS) sums[i] = (vpairs){0};
    add_planes(row_pairs, shared, HIGH_PLANE, HIGH_PLANE, sums);
    UNROLLED (i, row_pairs * COLUMN_PAIRS) sums[i] <<= 8;
    add_planes(row_pairs, shared, LOW_PLANE, HIGH_PLANE, sums);
    add_planes(row_pairs, shared, HIGH_PLANE, LOW_PLANE, sums);

    const struct register_tile tile = *shared; /* a copy, which the stores cannot alias */
    vfloat b_scales[PANEL / LANES];
    UNROLLED (v, PANEL / LANES) b_scales[v] = load_f32(tile.b + v * sizeof(vfloat));
    UNROLLED (r, 2 * row_pairs) {
        if (r == 2 * row_pairs - 1 && r == tile.rows) break;
        const vfloat a_scale = scale_of_row(tile.a_headers[r]);
        UNROLLED (v, PANEL / LANES)
            store_f32(saved_at(tile.sums, r, v),
                      add_scaled(load_f32(saved_at(tile.before, r, v)), row_of_sums(sums, COLUMN_PAIRS, r, v),
                                 a_scale, b_scales[v]));
    }
}

NOINLINE void add_tile(const struct register_tile *tile) {
    UNROLLED_FROM (row_pairs, 1, TILE_ROWS / 2 + 1)
        if (row_pairs == (tile->rows + 1) / 2) add_three_products(row_pairs, tile);
}

/* For the pair that starts at this row of the tile. */
NOINLINE void add_low_products(struct register_tile tile, size_t row) {
    vpairs lows[COLUMN_PAIRS] = {0};
    tile.a += row / 2 * sizeof(paired_rows) / sizeof *tile.a;
    add_planes(1, &tile, LOW_PLANE, LOW_PLANE, lows);
    UNROLLED (r, 2)
        UNROLLED (v, PANEL / LANES)
            if (row + r < tile.rows)
                add_lows_where_needed(saved_at(tile.sums, row + r, v), row_of_sums(lows, COLUMN_PAIRS, r, v),
                                      tile.a_headers[row + r], tile.b + v * sizeof(vfloat));
}

INLINE float least_tolerance(const char *b) {
    vfloat least = splat(INFINITY);
    UNROLLED (v, PANEL / LANES) least = at_most(least, load_f32(b + B_TOLERANCES + v * sizeof(vfloat)));
    return -largest_lane(-least);
}

INLINE struct saved_sums from_corner(struct saved_sums sums, size_t row, size_t column) {
    return (struct saved_sums){saved_at(sums, row, column / LANES), sums.stride};
}

/* `b` is the square's first panel. */
NOINLINE void add_run(const struct gemm_block *block, halfk_tile square, const char *b, struct run run,
                      struct square_sums sums) {
    _Alignas(CACHE_LINE) paired_rows one_tile[TILE_ROWS / 2]; /* a block of one tile has no workspace */
    paired_rows *paired = square.rows > TILE_ROWS ? block->workspace : one_tile;
    const char *headers[SQUARE_ROWS];
    float roughness[SQUARE_ROWS / 2];
    for (size_t r = 0; r < square.rows; r += 2) {
        const char *first = start_of_row(block, square.row + r),
                   *second = start_of_row(block, square.row + smaller(r + 1, square.rows - 1));
        pair_rows(first + run.a, second + run.a, run.depth, paired[r / 2]);
        headers[r] = first + run.a_header, headers[r + 1] = second + run.a_header;
        roughness[r / 2] = at_least(roughness_of_row(headers[r]), roughness_of_row(headers[r + 1]))[0];
    }
    for (size_t column = 0; column < square.columns; column += PANEL) {
        const size_t panel = column / PANEL * block->b.panel_stride;
        struct register_tile tile = {.b = b + panel + run.b, .depth = run.depth};
        tile.b_ahead = column + PANEL < square.columns ? block->b.panel_stride : b_bytes(run.depth) - panel;
        const float tolerance = least_tolerance(tile.b);
        for (size_t row = 0; row < square.rows; row += TILE_ROWS) {
            tile.a = paired[row / 2][0];
            tile.a_headers = headers + row;
            tile.rows = smaller(TILE_ROWS, square.rows - row);
            tile.before = from_corner(sums.before, row, column);
            tile.sums = from_corner(sums.after, row, column);
            add_tile(&tile);
            for (size_t r = 0; r < tile.rows; r += 2)
                if (roughness[(row + r) / 2] > tolerance) add_low_products(tile, r);
        }
    }
}

static void run_square(const struct gemm_block *block, halfk_tile square) {
    _Alignas(CACHE_LINE) float room[SQUARE_ROWS * SQUARE_COLUMNS];
    struct square_sums sums = sums_of_square(block, square, (struct saved_sums){room, SQUARE_COLUMNS});
    const char *b = block->b.data + square.column / PANEL * block->b.panel_stride;
    for (size_t segment = 0; segment < block->segments; segment++)
        for (size_t k = 0; k < block->depth; k += INT16_RUN, sums.before = sums.after)
            add_run(block, square, b, run_at(block, segment, k), sums);
    if (block->spill) add_spikes(block, square, sums.after);
    finish_square(block, square, sums.after);
}

static void multiply(const struct gemm_block *block) {
    NOTE_RUN(digit_gemm);
    const size_t rows = block->tile.rows, columns = block->tile.columns;
    for (size_t column = 0; column < columns; column += SQUARE_COLUMNS)
        for (size_t row = 0; row < rows; row += SQUARE_ROWS)
            run_square(block, (halfk_tile){row, column, smaller(SQUARE_ROWS, rows - row),
                                           smaller(SQUARE_COLUMNS, columns - column)});
}

/* Scaling a value takes about as long as digits save on 32 of its products, and scaling a sum on 16. */
static bool pays(const struct gemm_shape *shape, const struct tuning *tuning) {
    if (IS_PORTABLE) return false;
    if (shape->b_form == B_DIGITS) return true;
    return !tuning->half_rate_i8mm && shape->k >= 32 && shape->n >= 48 &&
           (shape->b_form == B_PRIVATE || shape->m >= 64);
}

const struct gemm_method KERNEL(digit_gemm) = {
    .precisions = PRECISION_BIT(HALFK_NORMWISE),
    .traits = INTEGERS,
    .b_form = B_DIGITS,
    .pays = pays,
    .row_step = TILE_ROWS,
    .column_step = PANEL,
    .strip_columns = SQUARE_COLUMNS,
    .depth_step = INT16_RUN,
    .depth_factor = 2,
    .workspace_per_k = SQUARE_ROWS * sizeof(int16_t),
    .products_in_cycle = 5 * LANES,
    .a_bytes = a_bytes,
    .pack_a = pack_a,
    .b_bytes = b_bytes,
    .pack_b = pack_b,
    .multiply = multiply,
};
