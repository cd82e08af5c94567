/* The contracts of the depthwise and pooling kernels. Every step is in elements, and a pixel's channels lie
 * side by side. */
#ifndef HALFK_WINDOW_KERNELS_H
#define HALFK_WINDOW_KERNELS_H

#include "axes.h"
#include "epilogue/contract.h"

enum { WINDOW_SCRATCH = 256 << 10 }; /* the most that a task needs */

/* For estimates of cost. A signed conversion is one instruction. */
INLINE float as_float(size_t count) { return (float)(ptrdiff_t)count; }
INLINE float slowest(float cycles, float other) { return cycles > other ? cycles : other; }

/* ---- Depthwise convolution ---- */

struct depthwise_problem {
    struct target target; /* with the precision, it decides the kernel */
    halfk_precision precision;
    struct geometry geometry; /* checked, and not empty */
    size_t multiplier;        /* at least 1 */
    const void *input;
    size_t input_ld;                    /* elements between pixels */
    const void *filter;                 /* [window height][window width][channels * multiplier] */
    halfk_type input_type, filter_type; /* F16 or F32; the filter and the bias may be BF16 too */
    bool rounds_input;                  /* from F32 to fp16, as a convolution may have to */
    /* A matrix with a row for each pixel. The residual may be c itself. alpha is 1, and beta 0. */
    struct epilogue output;
};

INLINE size_t output_channels(const struct depthwise_problem *p) {
    return p->geometry.input.channels * p->multiplier;
}
INLINE size_t taps_of(const struct geometry *g) { return (size_t)(g->down.taps * g->across.taps); }

/* The way that a kernel's register tiles lie on the image. */
struct course {
    bool runs_down;
    bool spaced; /* their outputs are those that share inputs in spite of the dilation, and not neighbours */
    float cycles;
};

/* How a kernel will compute a problem. It never depends on the threads. */
struct depthwise_plan {
    float cycles; /* about, for one image */
    size_t scratch_bytes;
    size_t column_step; /* regions do best to start at a multiple of it */
    bool whole_pixels;  /* a region must have all the channels */
    bool takes_bands;   /* regions do best to have a multiple of four rows */
    /* The rest is the kernel's own. */
    struct course course;
    size_t joined;        /* the outputs that are taken as one pixel */
    size_t rows, columns; /* the most outputs that are staged at once */
};

/* No kernel takes less, so it spares hopeless ones their planning. */
INLINE float least_cycles(const struct geometry *g, size_t vectors) {
    return as_float(g->output.height * g->output.width * vectors) * (1 + 0.5f * as_float(taps_of(g)));
}

INLINE bool take_if_faster(struct depthwise_plan *best, struct depthwise_plan plan) {
    if (plan.cycles >= best->cycles) return false;
    *best = plan;
    return true;
}

/* `improve` replaces the plan with its own, if it can compute the problem in fewer cycles. Every CPU has a
 * kernel that can compute all. */
struct depthwise_kernel {
    bool (*improve)(const struct depthwise_problem *problem, struct depthwise_plan *plan);
    void (*convolve)(const struct depthwise_problem *problem, const struct depthwise_plan *plan,
                     const struct region *region, void *scratch);
};

/* ---- Pooling ---- */

struct pool_problem {
    struct geometry geometry; /* checked, and not empty */
    const struct tuning *tuning;
    const void *input;
    void *output;
    halfk_type input_type, output_type; /* F16 or F32 */
    bool count_include_pad;
};

/* The taps of one output's window along one axis. */
struct clipped_window {
    size_t position, taps; /* of those that are not padding */
    size_t counted;        /* what an average divides by */
};

INLINE struct clipped_window clip_window(const struct axis *axis, size_t output, bool count_include_pad) {
    const ptrdiff_t start = window_start(axis, output);
    const size_t taps = (size_t)axis->taps, dilation = (size_t)axis->dilation;
    const struct range inside = unpadded(axis, start, taps, dilation);
    const struct axis padded = {.size = axis->pad_before + axis->size + axis->pad_after};
    return (struct clipped_window){
        inside.count ? (size_t)start + inside.first * dilation : 0, inside.count,
        count_include_pad ? unpadded(&padded, start + axis->pad_before, taps, dilation).count : inside.count};
}

enum { POOL_RUN = 256 }; /* an average of more taps than this is slower, since it sums in double too */

/* Whether two neighbouring rows of outputs share enough taps to take those once. */
INLINE bool pools_in_pairs(const struct axis *down, size_t taps_across) {
    return down->dilation == 1 && down->size >= down->taps + 3 * down->stride && down->taps > down->stride &&
           (size_t)down->taps * taps_across <= POOL_RUN &&
           (size_t)(down->taps - down->stride) * taps_across >= 2;
}

/* The most pixels, `step` elements apart, that one vector covers. */
INLINE size_t pixels_in_a_vector(size_t step, size_t channels, size_t lanes) {
    return step + channels > lanes ? 1 : (uint32_t)(lanes - channels) / (uint32_t)step + 1;
}

/* Some of a window's taps. If it has rows, it has columns. Here and below, steps are in bytes. */
struct pool_grid {
    ptrdiff_t offset;
    size_t rows, row_step, columns, column_step;
};

struct pool_axis {
    size_t count, input_step, output_step;
};

/* A rectangle of outputs whose windows all have the same taps, none of them padding. Each has the `shared`
 * taps, and then its `own`. With a `second_output`, each of the rows is a pair, and the other lies that far
 * on. */
struct pool_block {
    const void *input;
    const void *input_end; /* what lies before it may be read, and has no effect */
    size_t reach;          /* the largest offset of any tap */
    struct pool_grid shared, own[2];
    struct pool_axis rows, pixels;
    size_t channels;
    void *output;
    size_t second_output;
    halfk_type output_type;
    float scale; /* by which an average multiplies its sum */
    const float
        *scales;    /* or, if not NULL, one for each place in a row of F32 input; in a scan, for each pixel */
    size_t scanned; /* the outputs of the first scan that lie before the block */
    /* A scan alone may meet padding. These bytes of each row are not, and `input` is the first of them. */
    struct range unpadded;
};

enum { LONGEST_SCAN = 64 };

/* The neighbouring windows that all cover one column. */
INLINE size_t scan_length(size_t taps, size_t stride) {
    return smaller((taps - 1) / stride + 1, LONGEST_SCAN);
}

typedef void pool_kernel(const struct pool_block *block);

enum { HALF_MINUS_INFINITY = 0xFC00 };

INLINE float average_scale(size_t taps) { return taps ? 1.0f / (float)(ptrdiff_t)taps : 0; }

/* ---- Pointer tables, as MLAS has them ---- */

/* Outputs whose taps are listed: `taps` pointers for each, of which any may be NULL. */
struct window_table {
    const halfk_f16 *const *pointers;
    const halfk_f16 *filter;
    size_t pixels, taps;
};

typedef void pool_table_kernel(const struct window_table *table, halfk_f16 *output, size_t channels);
/* The bias is F16. It may change `output`: a copy would be a tenth of a short call. */
typedef void depthwise_table_kernel(const struct window_table *table, struct epilogue *output);

struct pool_kernels {
    bool averages;
    size_t lanes;                       /* of floats */
    pool_kernel *floats[HALFK_F32 + 1]; /* by the input's type */
    pool_kernel *halves;                /* from F16 to F16, with twice the lanes; or NULL */
    /* For unpaired windows of 3x3 with no dilation, equal strides of 1 or 2, an output of the input's type,
     * and at least these channels; or NULL. */
    pool_kernel *sliding[HALFK_F32 + 1];
    size_t sliding_channels[HALFK_F32 + 1];
    /* For windows of one row, with no dilation and at most POOL_RUN taps, from whose every tap a whole vector
     * may be read. Its time does not grow with their width. By the input's type. */
    pool_kernel *scanning[HALFK_F32 + 1];
    /* Repeats 32 bits over the start of each row, and up to a vector further. */
    void (*fill)(void *destination, uint32_t bits, size_t bytes, size_t rows, size_t row_bytes);
    pool_table_kernel *table;
    bool (*suits)(const struct pool_problem *problem);       /* if not, the next in the list is better */
    float (*tap_cycles)(const struct pool_problem *problem); /* about, for a vector of the input */
};

struct depthwise_table_kernels {
    depthwise_table_kernel *table;
};

extern const struct depthwise_kernel BASE_KERNELS(sliding_depthwise), BASE_KERNELS(tiled_depthwise),
    BASE_KERNELS(staged_depthwise), BASE_KERNELS(plain_depthwise), BASE_KERNELS(folded_depthwise);
/* These sum in fp16. */
extern const struct depthwise_kernel halfk_avx512fp16_sliding_depthwise, halfk_avx512fp16_tiled_depthwise,
    halfk_neon_fp16_sliding_depthwise, halfk_neon_fp16_tiled_depthwise;
extern const struct pool_kernels BASE_KERNELS(max_pool), halfk_neon_fp16_max_pool, BASE_KERNELS(avg_pool);
extern const struct depthwise_table_kernels BASE_KERNELS(depthwise_table);
extern const struct kernel_choice halfk_depthwise_choices[], halfk_depthwise_table_choices[],
    halfk_max_pool_choices[], halfk_avg_pool_choices[];

#endif
