/* The kernels of max and average pooling. */
#include "pool_scanning.h"
#include "pool_sliding.h"

/* ---- Pointer tables ---- */

INLINE void pool_listed(const struct operation op, const halfk_f16 *const *list, size_t taps, size_t channel,
                        float scale, halfk_f16 *output, const struct slice slice) {
    struct pooled results[WIDEST_SLICE];
    struct long_sums sums = {0};
    vfloat x[WIDEST_SLICE];
    UNROLLED (v, slice.vectors) results[v] = no_taps(op);
    ROLLED for (size_t t = 0; t < taps; t++) {
        if (list[t]) take_tap(op, results, &sums, (const char *)(list[t] + channel), slice);
    }
    add_runs(op, results, &sums, slice);
    UNROLLED (v, slice.vectors) x[v] = averages(op) ? results[v].floats * scale : result_of(op, results[v]);
    store_slice(op, HALFK_F16, (char *)(output + channel), x, slice);
}

/* The last vector overlaps the one before. */
INLINE void pool_table(const struct operation op, const struct window_table *table, halfk_f16 *output,
                       size_t channels) {
    const size_t lanes = lanes_of(op), taps = table->taps;
    for (size_t pixel = 0; pixel < table->pixels; pixel++, output += channels) {
        const halfk_f16 *const *list = taps ? table->pointers + pixel * taps : NULL;
        size_t present = 0, c = 0;
        for (size_t t = 0; averages(op) && t < taps; t++) present += list[t] != NULL;
        const float scale = average_scale(present);
        for (; !PLAIN_LOOPS && c + SLICE * lanes <= channels; c += SLICE * lanes)
            pool_listed(op, list, taps, c, scale, output, neighbours(op, SLICE));
        for (; channels >= lanes && c < channels; c += lanes)
            pool_listed(op, list, taps, smaller(c, channels - lanes), scale, output, neighbours(op, 1));
        if (channels < lanes)
            pool_listed(op, list, taps, 0, scale, output, (struct slice){1, 0, 0, channels, channels});
    }
}

/* ---- The kernels ---- */

static void fill(void *destination, uint32_t bits, size_t bytes, size_t rows, size_t row_bytes) {
    const vfloat x = (vfloat)((vint){0} + (int32_t)bits);
    for (char *row = destination; rows > 0; rows--, row += row_bytes)
        ROLLED for (size_t i = 0; i < bytes; i += sizeof x) store_f32(row + i, x);
}

POOL_KERNEL(max_of_halves, max_pool, MAX_OF_HALVES, HALFK_F16)
POOL_KERNEL(max_of_f16, max_pool, MAX_OF_FLOATS, HALFK_F16)
POOL_KERNEL(max_of_f32, max_pool, MAX_OF_FLOATS, HALFK_F32)
SLIDING_KERNEL(sliding_max_of_f32, MAX_OF_FLOATS, HALFK_F32)
SCANNING_KERNEL(scanning_max_of_f16, MAX_OF_FLOATS, HALFK_F16)
SCANNING_KERNEL(scanning_max_of_f32, MAX_OF_FLOATS, HALFK_F32)

static void max_of_table(const struct window_table *table, halfk_f16 *output, size_t channels) {
    pool_table((struct operation){MAX_OF_HALVES, HALFK_F16}, table, output, channels);
}

/* Vectors of half the width are as good for pixels that they hold whole, and that cannot be joined. */
static bool suits_maximum(const struct pool_problem *p) {
    if (LANES < 16) return true;
    const size_t channels = p->geometry.input.channels, stride = (size_t)p->geometry.across.stride;
    return 2 * channels > LANES || pixels_in_a_vector(stride * channels, channels, LANES) > 1 ||
           p->geometry.across.taps > 2 * p->geometry.across.stride;
}

static float maximum_tap_cycles(const struct pool_problem *p) {
    (void)p;
    return 1;
}

const struct pool_kernels KERNEL(max_pool) = {false,
                                              LANES,
                                              {max_of_f16, max_of_f32},
                                              max_of_halves,
                                              {NULL, sliding_max_of_f32},
                                              SLIDING_CHANNELS,
                                              {scanning_max_of_f16, scanning_max_of_f32},
                                              fill,
                                              max_of_table,
                                              suits_maximum,
                                              maximum_tap_cycles};

#if !defined(HALF_ARITHMETIC)

POOL_KERNEL(short_average_of_f16, avg_pool, SUM, HALFK_F16)
POOL_KERNEL(short_average_of_f32, avg_pool, SUM, HALFK_F32)
POOL_KERNEL(long_average_of_f16, avg_pool, LONG_SUM, HALFK_F16)
POOL_KERNEL(long_average_of_f32, avg_pool, LONG_SUM, HALFK_F32)
SLIDING_KERNEL(sliding_average_of_f16, SUM, HALFK_F16)
SLIDING_KERNEL(sliding_average_of_f32, SUM, HALFK_F32)
SCANNING_KERNEL(scanning_average_of_f16, SUM, HALFK_F16)
SCANNING_KERNEL(scanning_average_of_f32, SUM, HALFK_F32)

INLINE bool is_long(const struct pool_block *b) { return b->own[0].rows * b->own[0].columns > POOL_RUN; }

static void average_of_f16(const struct pool_block *b) {
    (is_long(b) ? long_average_of_f16 : short_average_of_f16)(b);
}

static void average_of_f32(const struct pool_block *b) {
    (is_long(b) ? long_average_of_f32 : short_average_of_f32)(b);
}

static void average_of_table(const struct window_table *table, halfk_f16 *output, size_t channels) {
    NOTE_RUN(avg_pool);
    if (table->taps > POOL_RUN)
        pool_table((struct operation){LONG_SUM, HALFK_F16}, table, output, channels);
    else
        pool_table((struct operation){SUM, HALFK_F16}, table, output, channels);
}

/* Some CPUs convert narrow vectors faster, and windows that share little are all conversions. */
static bool suits_average(const struct pool_problem *p) {
    const bool converts_slowly = LANES == 16 && p->input_type == HALFK_F16 && p->tuning->narrow_conversions;
    return converts_slowly ? p->geometry.across.stride == 1 && p->geometry.output.width > 1
                           : suits_maximum(p);
}

static float average_tap_cycles(const struct pool_problem *p) {
    return p->input_type == HALFK_F16 && p->tuning->costly_conversions ? 1.5f : 1;
}

const struct pool_kernels KERNEL(avg_pool) = {true,
                                              LANES,
                                              {average_of_f16, average_of_f32},
                                              NULL,
                                              {sliding_average_of_f16, sliding_average_of_f32},
                                              SLIDING_CHANNELS,
                                              {scanning_average_of_f16, scanning_average_of_f32},
                                              fill,
                                              average_of_table,
                                              suits_average,
                                              average_tap_cycles};

#endif
