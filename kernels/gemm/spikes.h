/* Multiplies by FMA what an integer method's own products leave out of the spiky runs of A. The method first
 * defines
 *   word_bytes(depth)       of a packed row, before its headers
 *   b_bytes(depth)          of a panel
 *   load_integers(b, k, x)  four values from k, in a run's words for a vector of columns, as floats
 *   INTEGER_UNIT            what one of those is worth, times its run's scale */
#ifndef HALFK_GEMM_SPIKES_H
#define HALFK_GEMM_SPIKES_H

#include "cursor.h"
#include "int16_layout.h"

#include <string.h>

enum { SPIKY_ROWS = IS_PORTABLE ? 1 : REGISTERS / 8 }; /* that share the conversion of B */

INLINE const char *packed_row(const struct gemm_block *block, size_t row, size_t segment) {
    return start_of_row(block, row) + segment_offset(block, segment);
}

INLINE bool has_spikes(const struct gemm_block *block, struct range rows) {
    const size_t first = word_bytes(block->depth),
                 end = first + int16_runs(block->depth) * sizeof(struct run_header);
    for (size_t segment = 0; segment < block->segments; segment++)
        for (size_t row = rows.first; row < rows.first + rows.count; row++)
            for (size_t header = first; header < end; header += sizeof(struct run_header))
                if (is_spiky(packed_row(block, row, segment) + header)) return true;
    return false;
}

/* Some rows whose runs, at the same place in k, are all floats. */
struct spiky_runs {
    size_t count, depth, spill;
    const char *floats[SPIKY_ROWS];
    float *sums[SPIKY_ROWS];
};

/* `b` is the run's header in a vector of columns. Rows past the count repeat the last. */
INLINE void add_spiky_vector(const size_t rows, const struct spiky_runs *runs, const char *b, size_t column) {
    vfloat sums[SPIKY_ROWS][STEP_DEPTH] = {0}, integers[STEP_DEPTH];
    ROLLED for (size_t k = 0; k < runs->depth; k += STEP_DEPTH) {
        size_t at =
            k / (2 * LANES) * sizeof(vfloat) + k % LANES * sizeof(float) + k / LANES % 2 * runs->spill;
        load_integers(b + B_HEADER_BYTES, k, integers);
        UNROLLED (r, rows) {
            const char *floats = runs->floats[smaller(r, runs->count - 1)] + at;
            UNROLLED (i, STEP_DEPTH)
                sums[r][i] =
                    multiply_add((vfloat)broadcast_word(floats + i * sizeof(float)), integers[i], sums[r][i]);
        }
    }
    const vfloat scales = load_f32(b) * INTEGER_UNIT;
    UNROLLED (r, rows) {
        if (r == runs->count) break;
        vfloat sum = (sums[r][0] + sums[r][1]) + (sums[r][2] + sums[r][3]);
        store_f32(runs->sums[r] + column, multiply_add(sum, scales, load_f32(runs->sums[r] + column)));
    }
}

INLINE const char *vector_of_b(struct b_block b, size_t column) {
    return b.data + column / PANEL * b.panel_stride + column % PANEL * sizeof(uint32_t);
}

/* The spill has the quads and their bits where the row has the words and the header. */
static void add_peeled_quads(const char *quads, const char *bits, struct b_block b, struct range columns,
                             float *sums) {
    uint64_t peeled;
    memcpy(&peeled, bits, sizeof peeled);
    for (size_t done = 0; done < columns.count; done += LANES) {
        const char *vector = vector_of_b(b, columns.first + done), *quad = quads;
        vfloat terms[QUAD] = {0}, integers[QUAD];
        for (uint64_t left = peeled; left; left &= left - 1, quad += QUAD * sizeof(float)) {
            load_integers(vector + B_HEADER_BYTES, QUAD * (size_t)__builtin_ctzll(left), integers);
            UNROLLED (i, QUAD)
                terms[i] =
                    multiply_add((vfloat)broadcast_word(quad + i * sizeof(float)), integers[i], terms[i]);
        }
        const vfloat sum = (terms[0] + terms[1]) + (terms[2] + terms[3]);
        store_f32(sums + done, multiply_add(sum, load_f32(vector) * INTEGER_UNIT, load_f32(sums + done)));
    }
}

static void add_spiky_runs(const struct spiky_runs *runs, struct b_block b, struct range columns) {
    for (size_t done = 0; done < columns.count; done += LANES) {
        const char *vector = vector_of_b(b, columns.first + done);
        if (runs->count == 1)
            add_spiky_vector(1, runs, vector, done);
        else
            add_spiky_vector(SPIKY_ROWS, runs, vector, done);
    }
}

/* `tile` lies within the block, and `sums` starts at its corner. A row's bits do not depend on the others. */
NOINLINE void add_spikes(const struct gemm_block *block, halfk_tile tile, struct saved_sums sums) {
    const struct range columns = {tile.column, smaller(tile.columns, block->tile.columns - tile.column)};
    struct b_block b = block->b;
    for (size_t segment = 0; segment < block->segments; segment++) {
        for (size_t k = 0; k < block->depth; k += INT16_RUN) {
            struct spiky_runs runs = {.depth = smaller(INT16_RUN, block->depth - k), .spill = block->spill};
            size_t header = word_bytes(block->depth) + k / INT16_RUN * sizeof(struct run_header);
            for (size_t r = 0; r < tile.rows; r++) {
                const char *row = packed_row(block, tile.row + r, segment);
                if (is_floats(row + header)) {
                    runs.floats[runs.count] = row + k * sizeof(int16_t);
                    runs.sums[runs.count++] = saved_at(sums, r, 0);
                } else if (is_spiky(row + header)) {
                    add_peeled_quads(row + k * sizeof(int16_t) + block->spill, row + header + block->spill, b,
                                     columns, saved_at(sums, r, 0));
                }
                if (runs.count == 0 || (runs.count < SPIKY_ROWS && r + 1 < tile.rows)) continue;
                add_spiky_runs(&runs, b, columns);
                runs.count = 0;
            }
            b.data += b_bytes(runs.depth);
        }
    }
}

#endif
