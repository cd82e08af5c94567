/* Average pooling, with fp32 sums. */
#include "pool_scan.h"
#include "pool_slide.h"

typedef double vdouble __attribute__((vector_size(2 * sizeof(vfloat))));

INLINE void add_vector(void *results, size_t v, const void *vector, halfk_type type, size_t count) {
    vfloat *sums = results, x = load_as(type, vector, 0, count);
    /* An FMA keeps the order of its operands, and so passes on the same NaN on every path. It also leaves
     * AMD's adders free for the conversions. */
    sums[v] = accumulate(sums[v], x, splat(1));
}

/* Each addition to a long fp32 sum of like values rounds the same way, until even a constant drifts. So a
 * large window is summed in runs, and the runs in double. It is rare, so one copy serves every pass and
 * slice. */
NOINLINE void add_runs(vfloat *sums, struct pass pass, struct taps taps, struct slice slice) {
    vdouble totals[WIDEST_SLICE] = {{0}};
    size_t in_run = 0;
    ROLLED for (size_t v = 0; v < slice.vectors; v++) sums[v] = splat(0);
    ROLLED for (size_t r = 0; r < taps.rows; r++) {
        ROLLED for (size_t c = 0; c < taps.columns; c++) {
            const void *tap = tap_at(pass, &taps, r, c);
            size_t present = tap ? slice.vectors : 0;
            ROLLED for (size_t v = 0; v < present; v++) {
                sums[v] += load_as(pass.input_type, tap, slice.input + v * slice.input_step, slice.count);
            }
            if (++in_run % POOL_RUN != 0) continue;
            ROLLED for (size_t v = 0; v < slice.vectors; v++) {
                totals[v] += __builtin_convertvector(sums[v], vdouble);
                sums[v] = splat(0);
            }
        }
    }
    ROLLED for (size_t v = 0; v < slice.vectors; v++) sums[v] += __builtin_convertvector(totals[v], vfloat);
}

INLINE void average_slice(const struct pass pass, const struct taps *taps, const struct slice slice) {
    vfloat sums[WIDEST_SLICE];
    if (__builtin_expect(taps->rows * taps->columns <= POOL_RUN, 1)) {
        UNROLLED (v, slice.vectors) sums[v] = splat(0);
        take_taps(add_vector, sums, pass, taps, slice);
    } else {
        vfloat in_memory[WIDEST_SLICE];
        add_runs(in_memory, pass, *taps, slice);
        UNROLLED (v, slice.vectors) sums[v] = in_memory[v];
    }
    UNROLLED (v, slice.vectors)
        store_as(pass.output_type, slice.output, v * slice.output_step, sums[v] * slice.scale, slice.count);
}

INLINE void average(const struct pool_block *block, const halfk_type input_type,
                    const halfk_type output_type) {
    NOTE_RUN(avg_pool);
    pool_block(average_slice, LANES, WIDEST_SLICE,
               (struct pass){input_type, output_type, .reads_whole = false}, block);
}

static void f16_to_f16(const struct pool_block *block) { average(block, HALFK_F16, HALFK_F16); }
static void f16_to_f32(const struct pool_block *block) { average(block, HALFK_F16, HALFK_F32); }
static void f32_to_f16(const struct pool_block *block) { average(block, HALFK_F32, HALFK_F16); }
static void f32_to_f32(const struct pool_block *block) { average(block, HALFK_F32, HALFK_F32); }

INLINE void average_plainly(const struct pool_problem *p, const struct region *region,
                            const halfk_type type) {
    pool_plainly(average_slice, LANES, (struct pass){type, type, .reads_whole = false}, p, region);
}

static void plain_f16(const struct pool_problem *p, const struct region *region) {
    average_plainly(p, region, HALFK_F16);
}
static void plain_f32(const struct pool_problem *p, const struct region *region) {
    average_plainly(p, region, HALFK_F32);
}

#define SUM ((struct operation){-0.0f, add_vector, true})

static void scan_f16(const struct pool_problem *p, const struct region *region) {
    pool_by_scans(SUM, HALFK_F16, p, region);
}
static void scan_f32(const struct pool_problem *p, const struct region *region) {
    pool_by_scans(SUM, HALFK_F32, p, region);
}

static void three_wide_f16(const struct pool_block *block) { pool_in_bands(SUM, HALFK_F16, block); }
static void three_wide_f32(const struct pool_block *block) { pool_in_bands(SUM, HALFK_F32, block); }

static void average_table(const struct window_table *table, halfk_f16 *output, size_t channels) {
    NOTE_RUN(avg_pool);
    for (size_t pixel = 0; pixel < table->pixels; pixel++) {
        size_t present = 0;
        ROLLED for (size_t t = 0; t < table->taps; t++) {
            present += table->pointers[pixel * table->taps + t] != NULL;
        }
        pool_listed_pixel(average_slice, LANES, WIDEST_SLICE, table, pixel, output, channels,
                          average_scale(present));
    }
}

/* Some CPUs convert narrow vectors faster, and windows that share little are all conversions. */
static bool suits(const struct pool_problem *p) {
    const bool converts_slowly = p->input_type == HALFK_F16 && p->tuning->narrow_conversions;
    return !is_too_wide(p, converts_slowly ? SIZE_MAX : LANES);
}

static float input_cost(const struct pool_problem *p) {
    return p->input_type == HALFK_F32 ? 1 : p->tuning->costly_conversions ? 2 : 1.15f;
}

const struct pool_kernels KERNEL(avg_pool) = {
    .passes[HALFK_F16][HALFK_F16] = {LANES, f16_to_f16, f16_to_f32, f32_to_f16, HALFK_F32, plain_f16,
                                     PLAIN_LOOPS ? NULL : scan_f16, PLAIN_LOOPS ? NULL : three_wide_f16},
    .passes[HALFK_F16][HALFK_F32] = {LANES, f16_to_f32, f16_to_f32, f32_to_f32, .partial_type = HALFK_F32},
    .passes[HALFK_F32][HALFK_F16] = {LANES, f32_to_f16, f32_to_f32, f32_to_f16, .partial_type = HALFK_F32},
    .passes[HALFK_F32][HALFK_F32] = {LANES, f32_to_f32, f32_to_f32, f32_to_f32, HALFK_F32, plain_f32,
                                     PLAIN_LOOPS ? NULL : scan_f32, PLAIN_LOOPS ? NULL : three_wide_f32},
    .table = average_table,
    .suits = suits,
    .input_cost = input_cost};
