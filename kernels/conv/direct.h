/* The register tile of a direct convolution. The includer defines METHOD, and
 *   vsum            a vector of running sums
 *   LOADS           in a step
 *   add_step        adds a step of one pixel's words to its sums
 *   add_sums        adds two vectors of them
 *   add_run         adds a run's finished sums to the floats before it */
#ifndef HALFK_CONV_DIRECT_H
#define HALFK_CONV_DIRECT_H

#include "direct_tile.h"

INLINE vint load_words_of_step(const size_t lanes_per_output, const char *words) {
    if (lanes_per_output == 1) return broadcast_word(words);
    typedef int64_t vlong __attribute__((vector_size(sizeof(vint))));
    int64_t pair;
    __builtin_memcpy(&pair, words, sizeof pair);
    return (vint)((vlong){0} + pair);
}

INLINE vsum add_neighbours(vsum first, vsum second) {
    return add_sums((vsum)even_lanes((vfloat)first, (vfloat)second),
                    (vsum)odd_lanes((vfloat)first, (vfloat)second));
}

/* One flat loop takes every tap and channel, so that no shape of window has a tail. */
INLINE void add_steps(const struct strip_shape shape, const struct direct_tile *tile, size_t run,
                      vsum sums[PIXELS][DIRECT_VECTORS]) {
    const struct direct_block *block = tile->block;
    const size_t step_bytes = LOADS * shape.vectors * sizeof(vfloat);
    const struct range steps = !HAS_RUNS && block->steps_of_tiles
                                   ? block->steps_of_tiles[tile->pixel / PIXELS]
                                   : (struct range){run * block->run_steps, block->run_steps};
    const struct window_load *step = block->steps + steps.first, *end = step + steps.count;
    const char *weights = tile->weights + steps.first * step_bytes, *windows[PIXELS];
    UNROLLED (p, PIXELS) {
        windows[p] = block->band + block->window_starts[tile->pixel + p];
        OPAQUE(windows[p]);
        UNROLLED (v, shape.vectors) sums[p][v] = (vsum){0};
    }
    ROLLED do {
        vfloat rows[DIRECT_VECTORS][LOADS];
        UNROLLED (i, LOADS * shape.vectors)
            rows[i % shape.vectors][i / shape.vectors] = load_f32(weights + i * sizeof(vfloat));
        UNROLLED (p, PIXELS) {
            vint words[LOADS];
            UNROLLED (i, LOADS)
                words[i] = load_words_of_step(shape.lanes_per_output,
                                              windows[p] + step->offset + i * shape.lanes_per_output * WORD);
            UNROLLED (v, shape.vectors)
                sums[p][v] = add_step(shape, p, sums[p][v], words, rows[v], step->lanes);
        }
        weights += step_bytes;
    }
    while (++step != end);

    if (shape.lanes_per_output == 2)
        UNROLLED (p, PIXELS) sums[p][0] = add_neighbours(sums[p][0], sums[p][shape.vectors - 1]);
}

INLINE void store_pixels(const halfk_type type, const struct strip_shape shape,
                         const struct direct_tile *tile, vfloat x[PIXELS][DIRECT_VECTORS]) {
    const struct direct_block *block = tile->block;
    const size_t vectors = vectors_of_outputs(shape);
    const size_t lanes =
        HAS_MASKS ? smaller(block->columns - tile->column, columns_of(shape)) - (vectors - 1) * LANES : LANES;
    const size_t *places = block->places + tile->pixel;
    char *output = output_at(block->output, type, tile->column);
    UNROLLED (p, PIXELS) {
        char *row = output + places[p];
        UNROLLED (v, vectors) {
            void *part = output_at(row, type, v * LANES);
            if (v + 1 < vectors || !HAS_MASKS)
                store_as(type, part, 0, x[p][v], v + 1 < vectors ? LANES : lanes);
            else
                type == HALFK_F16 ? store_f16_part(part, x[p][v], lanes)
                                  : store_f32_part(part, x[p][v], lanes);
        }
    }
}

INLINE void clamp_and_store(const struct strip_shape shape, const struct direct_tile *tile,
                            vfloat x[PIXELS][DIRECT_VECTORS]) {
    const struct direct_block *block = tile->block;
    const size_t vectors = vectors_of_outputs(shape);
    UNROLLED (i, PIXELS * vectors)
        x[i / vectors][i % vectors] = at_least(splat(block->low), x[i / vectors][i % vectors]);
    if (block->high < __builtin_inff())
        UNROLLED (i, PIXELS * vectors)
            x[i / vectors][i % vectors] = at_most(splat(block->high), x[i / vectors][i % vectors]);
    block->output_type == HALFK_F16 ? store_pixels(HALFK_F16, shape, tile, x)
                                    : store_pixels(HALFK_F32, shape, tile, x);
}

INLINE void run_tile(const struct strip_shape shape, const struct direct_tile *tile) {
    const size_t vectors = vectors_of_outputs(shape);
    vfloat x[PIXELS][DIRECT_VECTORS], earlier[PIXELS][DIRECT_VECTORS];
    for (size_t run = 0;;) {
        vsum sums[PIXELS][DIRECT_VECTORS];
        add_steps(shape, tile, run, sums);
        OPAQUE(tile); /* or what is needed only now would crowd the loop */
        UNROLLED (v, vectors) {
            const vfloat bias = run > 0 ? splat(0) : load_f32(tile->block->bias + tile->column + v * LANES);
            UNROLLED (p, PIXELS) x[p][v] = add_run(shape, tile, run, p, v, sums[p][v], bias);
        }
        if (!HAS_RUNS || __builtin_expect(tile->block->runs == 1, true)) break;
        if (run > 0)
            UNROLLED (i, PIXELS * vectors) x[i / vectors][i % vectors] += earlier[i / vectors][i % vectors];
        if (++run == tile->block->runs) break;
        UNROLLED (i, PIXELS * vectors) earlier[i / vectors][i % vectors] = x[i / vectors][i % vectors];
        __asm__("" : "+m"(earlier));
    }

    const struct direct_block *block = tile->block;
    if ((HAS_MASKS || columns_of(shape) >= LANES) && block->output) {
        clamp_and_store(shape, tile, x);
        return;
    }
    const size_t stride = block->sums_stride;
    float *saved = block->sums + tile->pixel * stride + tile->column;
    UNROLLED (p, PIXELS) {
        UNROLLED (v, vectors) store_first_lanes(saved + v * LANES, x[p][v], columns_of(shape));
        saved += stride;
        OPAQUE(saved);
    }
}

/* Apart, or what is hoisted out of the loops around them would crowd the one inside. */
#define DEFINE_TILE(lanes_per_output, vectors)                                                               \
    NOINLINE void run_tile_##lanes_per_output##_##vectors(const struct direct_tile *tile) {                  \
        run_tile((struct strip_shape){lanes_per_output, vectors}, tile);                                     \
    }

DEFINE_TILE(1, 1)
DEFINE_TILE(1, 2)
DEFINE_TILE(2, 1)
DEFINE_TILE(2, 2)

INLINE void run_strips(struct direct_tile tile) {
    const struct direct_block *block = tile.block;
    const bool in_pairs = block->lanes_per_output == 2;
    const size_t in_vector = in_pairs ? LANES / 2 : LANES;
    const size_t strip_bytes = block->runs * block->run_steps * LOADS * DIRECT_VECTORS * sizeof(vfloat);
    tile.weights = block->weights;
    for (; tile.column < block->columns; tile.column += DIRECT_VECTORS * in_vector) {
        const bool is_wide = block->columns - tile.column > in_vector;
        void (*run)(const struct direct_tile *) =
            in_pairs ? (is_wide ? run_tile_2_2 : run_tile_2_1) : (is_wide ? run_tile_1_2 : run_tile_1_1);
        for (tile.pixel = 0; tile.pixel < block->pixels; tile.pixel += PIXELS) run(&tile);
        tile.weights += strip_bytes;
    }
}

#endif
