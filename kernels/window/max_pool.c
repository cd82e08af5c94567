/* Max pooling. From halves to halves, it converts nothing. */
#include "pool_scan.h"
#include "pool_slide.h"

/* ---- Halves ---- */

enum { HALVES = 2 * LANES, MINUS_INFINITY = 0xFC00 };

#if defined(HALF_ARITHMETIC)

typedef vterm running_max;

INLINE running_max no_taps(void) { return (vterm)((vushort){0} + MINUS_INFINITY); }
INLINE running_max with_tap(running_max max, vushort tap) { return larger_terms(max, (vterm)tap); }
INLINE vushort result_of(running_max max) { return (vushort)max; }

#else

/* As signed integers, the halves with no sign bit are in order, with their NaNs on top. Those with one are in
 * reverse order as unsigned integers, and adding NAN_COUNT wraps their NaNs round to the bottom. */
enum { NAN_COUNT = 0x3FF };

typedef struct {
    vshort positive;
    vushort negative;
} running_max;

INLINE running_max no_taps(void) { return (running_max){(vshort){0} - 1, (vushort){0} + 0xFFFF}; }

INLINE running_max with_tap(running_max max, vushort tap) {
    return (running_max){signed_max(max.positive, (vshort)tap), unsigned_min(max.negative, tap + NAN_COUNT)};
}

INLINE vushort result_of(running_max max) {
    vushort negative = max.negative - NAN_COUNT;
    /* Taking NAN_COUNT off again borrows only for a NaN, which is when the top bit turns on. */
    vshort takes_negative = (max.positive | (vshort)(negative & ~max.negative)) >> 15;
    return (vushort)where((vint)takes_negative, (vfloat)negative, (vfloat)max.positive);
}

#endif

INLINE void take_larger(void *results, size_t v, const void *vector, halfk_type type, size_t count) {
    running_max *max = results;
    (void)type;
    max[v] = with_tap(max[v], load_bits(vector, count));
}

INLINE void max_of_slice(const struct pass pass, const struct taps *taps, const struct slice slice) {
    running_max max[WIDE_SLICE];
    UNROLLED (v, slice.vectors) max[v] = no_taps();
    take_taps(take_larger, max, pass, taps, slice);
    UNROLLED (v, slice.vectors)
        store_bits((halfk_f16 *)slice.output + v * slice.output_step, result_of(max[v]), slice.count);
}

static void f16_to_f16(const struct pool_block *block) {
    NOTE_RUN(max_pool);
    pool_block(max_of_slice, HALVES, WIDE_SLICE, (struct pass){HALFK_F16, HALFK_F16, .reads_whole = false},
               block);
}

static void plain_f16(const struct pool_problem *p, const struct region *region) {
    pool_plainly(max_of_slice, HALVES, (struct pass){HALFK_F16, HALFK_F16, .reads_whole = false}, p, region);
}

static void max_of_table(const struct window_table *table, halfk_f16 *output, size_t channels) {
    for (size_t pixel = 0; pixel < table->pixels; pixel++)
        pool_listed_pixel(max_of_slice, HALVES, WIDE_SLICE, table, pixel, output, channels, 1);
}

/* ---- Every other mix of types, as floats ---- */

/* A NaN in either wins. x86's maximum alone would drop one in x. */
INLINE vfloat larger_or_nan(vfloat x, vfloat max) {
#if LANES == 16
    return _mm512_mask_max_ps(x, _mm512_cmp_ps_mask(x, x, _CMP_ORD_Q), x, max);
#else
    return (vfloat)((vint)at_least(x, max) | (vint)(x != x)); // NOLINT(misc-redundant-expression)
#endif
}

INLINE void take_larger_float(void *results, size_t v, const void *vector, halfk_type type, size_t count) {
    vfloat *max = results;
    max[v] = larger_or_nan(load_as(type, vector, 0, count), max[v]);
}

INLINE void max_of_floats(const struct pass pass, const struct taps *taps, const struct slice slice) {
    vfloat max[WIDEST_SLICE];
    UNROLLED (v, slice.vectors) max[v] = splat(-__builtin_inff());
    take_taps(take_larger_float, max, pass, taps, slice);
    UNROLLED (v, slice.vectors)
        store_as(pass.output_type, slice.output, v * slice.output_step, max[v], slice.count);
}

static void f32_to_f32(const struct pool_block *block) {
    pool_block(max_of_floats, LANES, WIDEST_SLICE, (struct pass){HALFK_F32, HALFK_F32, .reads_whole = false},
               block);
}

static void f16_to_f32(const struct pool_block *block) {
    pool_block(max_of_floats, LANES, WIDE_SLICE, (struct pass){HALFK_F16, HALFK_F32, .is_rare = true}, block);
}

static void f32_to_f16(const struct pool_block *block) {
    pool_block(max_of_floats, LANES, WIDE_SLICE, (struct pass){HALFK_F32, HALFK_F16, .is_rare = true}, block);
}

static void plain_f32(const struct pool_problem *p, const struct region *region) {
    pool_plainly(max_of_floats, LANES, (struct pass){HALFK_F32, HALFK_F32, .reads_whole = false}, p, region);
}

#define MAXIMUM ((struct operation){-__builtin_inff(), take_larger_float, false})

static void scan_f32(const struct pool_problem *p, const struct region *region) {
    pool_by_scans(MAXIMUM, HALFK_F32, p, region);
}
static void three_wide_f32(const struct pool_block *block) { pool_in_bands(MAXIMUM, HALFK_F32, block); }

/* ---- The table ---- */

static bool suits(const struct pool_problem *p) {
    return !is_too_wide(p, p->input_type == HALFK_F16 && p->output_type == HALFK_F16 ? HALVES : LANES);
}

static float input_cost(const struct pool_problem *p) {
    (void)p;
    return 1;
}

/* A maximum is one of its inputs, so partial results keep their type. */
const struct pool_kernels KERNEL(max_pool) = {
    .passes[HALFK_F16][HALFK_F16] = {HALVES, f16_to_f16, f16_to_f16, f16_to_f16, .partial_type = HALFK_F16,
                                     plain_f16},
    .passes[HALFK_F16][HALFK_F32] = {LANES, f16_to_f32, f16_to_f16, f16_to_f32, .partial_type = HALFK_F16},
    .passes[HALFK_F32][HALFK_F16] = {LANES, f32_to_f16, f32_to_f32, f32_to_f16, .partial_type = HALFK_F32},
    .passes[HALFK_F32][HALFK_F32] = {LANES, f32_to_f32, f32_to_f32, f32_to_f32, HALFK_F32, plain_f32,
                                     PLAIN_LOOPS ? NULL : scan_f32, PLAIN_LOOPS ? NULL : three_wide_f32},
    .table = max_of_table,
    .suits = suits,
    .input_cost = input_cost};
