/* Attention's operands for the matrix unit: two planes of bf16, in the layouts of the split GEMM.
 *
 * K and V^T are that method's A, with the planes a0 and a1 = a - 7/8 a0. The queries and the weights are B,
 * but are split another way: b0 is within 2^-8 of 7/8 b, and b1 = 8 (b - b0). Then a0 b0 + a1 b1 is within
 * 2^-13 of a b, so both planes add to one sum. An infinity gives NaN, which leaves its query to the careful
 * method.
 */
#ifndef HALFK_ATTENTION_AMX_OPERANDS_H
#define HALFK_ATTENTION_AMX_OPERANDS_H

#include "gemm/amx_split.h"
#include "gemm/amx_tiles.h"
#include "operands.h"
#include "shuffles.h"

enum {
    CHUNK = 2 * LANES, /* the depth of one tile product, and the side of a square of four tiles */
    BLOCK_KEYS = 256
};

/* A step is one plane of a chunk of k. */
INLINE size_t steps_in(size_t depth) { return (depth + CHUNK - 1) / CHUNK * PLANES; }

/* Of a row of K or V^T: an odd number of cache lines. */
INLINE size_t row_bytes(size_t depth) { return (steps_in(depth) | 1) * TILE_ROW_BYTES; }

/* The planes of x / 8. The second is exact for a half, and otherwise rounds as fp16 would. */
INLINE struct planes split_eighth(vfloat x) {
    vfloat b0 = (vfloat)((vint)(x * (7.0f / 64 * (1 + 0x1p-8f))) & -0x10000);
    return (struct planes){{(__m512i)b0, (__m512i)((vint)multiply_add(b0, splat(-8), x) + 0x8000)}};
}

/* A tile's words pair two values of k that are TILE_ROWS apart. */
INLINE vfloat to_words(struct planes low, struct planes high, const size_t plane) {
    const __m512i upper_halves = _mm512_set4_epi32(0x0F0E, 0x0B0A, 0x0706, 0x0302);
    return (vfloat)_mm512_mask_shuffle_epi8(high.plane[plane], 0x3333333333333333, low.plane[plane],
                                            upper_halves);
}

/* Writes one row of both of a chunk's tiles. */
INLINE void store_eighths(vfloat first, vfloat second, char *row) {
    struct planes low = split_eighth(first), high = split_eighth(second);
    UNROLLED (i, PLANES) store_f32(row + i * TILE_BYTES, to_words(low, high, i));
}

static size_t query_bytes(size_t head_size) {
    return STRIP_STRIDE / LANES * steps_in(head_size) * TILE_BYTES;
}

static void pack_queries(const strip_row *columns, size_t head_size, size_t queries, char *packed) {
    for (size_t lane = 0; lane < queries; lane += LANES) {
        for (size_t chunk = 0; chunk < head_size; chunk += CHUNK, packed += PLANES * TILE_BYTES) {
            for (size_t r = 0; r < TILE_ROWS; r++) {
                vfloat x[2];
                UNROLLED (i, 2) {
                    size_t k = chunk + r + i * TILE_ROWS;
                    x[i] = k < head_size ? load_f32(columns[k] + lane) * 8 : splat(0);
                }
                store_eighths(x[0], x[1], packed + r * TILE_ROW_BYTES);
            }
        }
    }
}

/* A packed block is K and then V^T, each with room for whole squares. */
INLINE size_t packed_keys_bytes(size_t head_size) { return BLOCK_KEYS * row_bytes(head_size); }

static size_t block_bytes(size_t head_size, size_t value_size) {
    return packed_keys_bytes(head_size) + round_up_to_power(value_size, CHUNK) * row_bytes(BLOCK_KEYS);
}

/* LANES elements of a row, with zeros past the end of it or of the rows. */
INLINE struct planes split_elements(const struct rows *rows, size_t row, size_t first) {
    if (row >= rows->count || first >= rows->size) return (struct planes){0};
    const __mmask16 lanes = (__mmask16)first_lanes(smaller(rows->size - first, LANES));
    const char *source = row_at(rows, row) + first * element_bytes(rows->reading);
    return to_planes(rows->reading == AS_HALVES ? _mm256_maskz_loadu_epi16(lanes, source)
                                                : to_halves(_mm512_maskz_loadu_ps(lanes, source)));
}

INLINE void pack_keys(const struct rows k, char *packed) {
    for (size_t key = 0; key < k.count; key++) {
        char *chunk = packed + key * row_bytes(k.size);
        for (size_t i = 0; i < k.size; i += CHUNK, chunk += PLANES * TILE_ROW_BYTES) {
            struct planes low = split_elements(&k, key, i), high = split_elements(&k, key, i + LANES);
            UNROLLED (p, PLANES) store_f32(chunk + p * TILE_ROW_BYTES, to_words(low, high, p));
        }
    }
}

INLINE void pack_values(const struct rows v, char *packed) {
    for (size_t key = 0; key < v.count; key += CHUNK, packed += PLANES * TILE_ROW_BYTES) {
        for (size_t i = 0; i < v.size; i += LANES) {
            vfloat words[PLANES][LANES], square[LANES];
            ROLLED for (size_t r = 0; r < LANES; r++) {
                struct planes low = split_elements(&v, key + r, i),
                              high = split_elements(&v, key + r + LANES, i);
                UNROLLED (p, PLANES) words[p][r] = to_words(low, high, p);
            }
            ROLLED for (size_t p = 0; p < PLANES; p++) {
                UNROLLED (r, LANES) square[r] = words[p][r];
                transpose_square(square);
                UNROLLED (r, LANES)
                    store_f32(packed + (i + r) * row_bytes(BLOCK_KEYS) + p * TILE_ROW_BYTES, square[r]);
            }
        }
    }
}

static void pack_block(const struct rows *k, const struct rows *v, char *packed) {
    pack_keys(*k, packed);
    pack_values(*v, packed + packed_keys_bytes(k->size));
}

#endif
