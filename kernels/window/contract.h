/* The contracts of the depthwise and pooling kernels. A tap is one position of the window. Every step is in
 * elements, and a pixel's channels lie side by side. */
#ifndef HALFK_WINDOW_KERNELS_H
#define HALFK_WINDOW_KERNELS_H

#include "epilogue/contract.h"

/* ---- Depthwise convolution ---- */

/* One direction of a block. Tap t of output i lies at position start + i * stride + t of the input, and any
 * position outside 0 to size is padding. There is no dilation: the driver turns it into larger steps. */
struct block_axis {
    ptrdiff_t start;
    size_t size, taps, stride, outputs;
    size_t input_step, filter_step;
    size_t pixel_step; /* rows of the epilogue's matrices from one output to the next */
};

/* A rectangle of outputs. Kernels share inputs between the neighbours `along` it, which may be either of the
 * image's directions. The order of an output's additions depends only on the axes' taps and strides. */
struct depthwise_block {
    struct block_axis along, across;
    const void *input, *filter;         /* position 0, and the first tap */
    halfk_type input_type, filter_type; /* F16 for kernels that sum in fp16 */
    size_t channels;                    /* of the output, the filter and the bias */
    size_t input_channels;
    /* The input channel that each output channel reads, or NULL for its own. The values never fall, and a
     * vector's worth of them spans at most a vector. Kernels that sum in fp16 take none. */
    const int32_t *sources;
    struct epilogue output; /* starts at the block's first output, with an alpha of 1 and no beta */
    /* For the ring alone: the most outputs along the block that it takes at once, and aligned scratch memory
     * of ring_vectors for those. */
    size_t strip;
    void *ring;
};

enum {
    LONGEST_STRIP = 56,
    RING_PHASES = 4 /* along the block, the ring takes at most this stride, or else this many taps */
};

/* The fp32 weights, and the inputs under a strip's windows. */
INLINE uint64_t ring_vectors(size_t taps_along, size_t stride_along, size_t taps_across, size_t strip) {
    uint64_t line =
        (uint64_t)smaller(stride_along, taps_along) * (strip + divide_up(taps_along, stride_along) - 1);
    return taps_across * (taps_along + line);
}

typedef void depthwise_kernel(const struct depthwise_block *block);

struct depthwise_kernels {
    size_t lanes;
    depthwise_kernel *convolve; /* needs at least `lanes` channels, of the input and of the output */
    depthwise_kernel *plain;    /* slow, but takes any channels. Only the base sets have it. */
};

/* ---- Pooling ---- */

struct pool_axis {
    size_t outputs, input_step, output_step; /* from one output to the next */
    size_t taps, tap_step;
};

/* A rectangle of outputs whose windows all have the same taps, none of them padding. */
struct pool_block {
    struct pool_axis down, across;
    const void *input;     /* the first output's first tap */
    const void *input_end; /* what lies before it may be read, and has no effect */
    void *output;
    size_t channels;
    float scale; /* by which an average multiplies its sum */
};

typedef void pool_kernel(const struct pool_block *block);

enum { POOL_RUN = 256 }; /* an average of more taps than this is slower, since it sums in double too */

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

/* From one type of input to one type of output. */
struct pool_passes {
    size_t lanes;
    pool_kernel *whole;
    pool_kernel *first, *second; /* the same in two passes, which meet in partial results of this type */
    halfk_type partial_type;
    /* As `whole`, for three neighbouring taps across at a stride of 1, and at least `lanes` channels. Or
     * NULL. */
    pool_kernel *three_wide;
};

struct pool_kernels {
    struct pool_passes passes[HALFK_F32 + 1][HALFK_F32 + 1]; /* by the input's type, and the output's */
    pool_table_kernel *table;
};

struct depthwise_table_kernels {
    depthwise_table_kernel *table;
};

extern const struct depthwise_kernels BASE_KERNELS(depthwise), halfk_avx512fp16_depthwise,
    halfk_neon_fp16_depthwise;
extern const struct pool_kernels BASE_KERNELS(max_pool), halfk_neon_fp16_max_pool, BASE_KERNELS(avg_pool);
extern const struct depthwise_table_kernels BASE_KERNELS(depthwise_table);
extern const struct kernel_choice halfk_depthwise_choices[], halfk_depthwise_table_choices[],
    halfk_max_pool_choices[], halfk_avg_pool_choices[];

/* fp16 FMA, for up to HALF_RUN taps. Most CPUs have none. */
extern const struct kernel_choice halfk_half_depthwise_choices[];

/* For CPUs on which a conversion delays the multiplications. The ring takes any number of channels. The other
 * takes only a window of 5x5, with no sources, at a stride of 1 or 2 in both directions. */
extern const struct depthwise_kernels halfk_avx512_ring_depthwise, halfk_avx2_ring_depthwise,
    halfk_avx512_depthwise_5x5;
extern const struct kernel_choice halfk_ring_depthwise_choices[], halfk_depthwise_5x5_choices[];

#endif
