/* The contracts of the kernels that convolution has beside the GEMM's. */
#ifndef HALFK_CONV_CONTRACT_H
#define HALFK_CONV_CONTRACT_H

#include "gemm/contract.h"

/* The columns that the GEMM method for few outputs takes at a time. Its depth_step is its lanes. */
enum { FEW_OUTPUTS_STEP = 4 };

/* ---- Groups so small that a vector holds several ----
 *
 * Each group has some lanes, with one input channel in each. A lane has as many sums as its group has
 * lanes: at each `turn`, it works for another of the group's outputs. So no value changes lanes until the
 * sums are complete, and a permutation for each turn then brings them to their outputs. */

enum { TURN_STEP = 4 };

/* Pixels whose channels become vectors of floats, which lie side by side in a slot for each pixel. */
struct group_pixels {
    const void *input;
    halfk_type type;
    bool rounds; /* to fp16 */
    size_t input_ld, count;
    size_t channels, channels_in_vector;
    /* For each lane, counted from the vector's first channel. Those past its last give 0. */
    const int32_t *channel_of;
};

struct group_block {
    const char *band;            /* a vector of floats for each input pixel */
    const size_t *window_starts; /* for each output pixel, in bytes from `band` */
    const size_t *tap_offsets;   /* in bytes from a window's start */
    size_t pixels;               /* a multiple of pixel_step */
    size_t taps, turns;
    const float *weights;       /* [turns / TURN_STEP, rounded up][taps][TURN_STEP][lanes] */
    const int32_t *output_from; /* [turns][lanes]: the lane that works for each output */
    float *sums;                /* gets a vector for each pixel */
    size_t sums_stride;
};

struct small_group_kernels {
    size_t lanes, pixel_step;
    void (*fill_slots)(const struct group_pixels *pixels, char *slots, size_t slot_bytes);
    void (*multiply)(const struct group_block *block);
};

/* ---- Direct convolution ----
 *
 * A word of the band is a float, or two neighbouring int16. Each is broadcast, and multiplied by a row of
 * weights. */

enum {
    DIRECT_PIXEL_STEP = 30, /* a multiple of the pixels in every kernel's register tile */
    /* Of a window and of a column of weights, as integers. Their product fits int32, even after rounding. */
    DIRECT_INPUT_NORM = 65000,
    DIRECT_WEIGHT_NORM = 32700,
    CHUNK = 8, /* values of a band that are measured together */
    BAND_STEP = CHUNK * PANEL
};

struct direct_block {
    const void *band;
    /* These count values. The pixels are rounded up to a register tile, in the starts and in the places. */
    const uint32_t *window_starts;
    const uint32_t *word_offsets; /* from a window's start. Only the first is 0, and a 0 follows the last. */
    size_t pixels, words, columns;
    const char *weights;       /* [panel][word][PANEL] */
    const float *weight_steps; /* what one of each column's integers is worth; readable to whole panels */
    const float *bias;         /* likewise readable */
    float band_step;
    const struct epilogue *output; /* it has no scales, and its bias is not read */
    const size_t *places;          /* each pixel's row in it */
    bool only_clamps;              /* at most, after the bias */
};

INLINE bool is_clamp(halfk_activation_kind kind) { return kind == HALFK_RELU || kind == HALFK_CLIP; }

/* The rest of the epilogue, for a register tile's biased sums: [vector][pixel]. */
typedef void direct_finish(const struct direct_block *block, size_t pixel, size_t column, void *sums,
                           size_t vectors);
direct_finish halfk_avx512_finish_direct_tile, halfk_avx2_finish_direct_tile;

struct band_scaling {
    const float *floats;
    int16_t *integers;
    float *chunks;     /* room for a float for each chunk, and 2 * PANEL more */
    size_t count;      /* of values: a multiple of BAND_STEP */
    size_t long_chunk; /* a power of two of values. The fields below count chunks of this length. */
    /* Windows start in the first `starts` chunks of some lines, and lie within the chunks that `cover` counts
     * from there. */
    size_t lines, line_chunks, starts;
    const uint32_t *cover;
    size_t covered;
    size_t small_for_each_large; /* the most values of a few steps that a window may have */
};

/* Returns what one of the integers is worth; or 0 if one scale would not keep every window's digits. */
typedef float band_scaler(const struct band_scaling *band);
band_scaler halfk_avx512_vnni_scale_band, halfk_avx2_scale_band;

struct direct_kernels {
    void (*multiply)(const struct direct_block *block);
    band_scaler *scale_band; /* for integers */
};

/* ---- Winograd's transforms, for three taps along an axis ----
 *
 * A tile of outputs comes from a patch of the input that is two pixels longer on each such axis. Transformed,
 * the patch has as many `positions` as pixels, and each needs one product for a pair of channels. */

/* Two outputs interpolate at 0, 1, -1 and infinity. Three take these two points, their negatives and
 * infinity, and four take 0 as well. Of all eighths, they magnify rounding the least. */
INLINE float inner_point(size_t outputs) { return outputs == 3 ? 0.375f : 0.625f; }
INLINE float outer_point(size_t outputs) { return outputs == 3 ? 1.25f : 1.5f; }

enum winograd_tile { TILE_1X2, TILE_1X4, TILE_2X2, TILE_4X3, WINOGRAD_TILES };

enum { LONGEST_PATCH = 6, MOST_POSITIONS = 30, LEAST_WINOGRAD_CHANNELS = 16 };

/* One output means an axis with one tap. */
INLINE size_t patch_size(size_t outputs) { return outputs == 1 ? 1 : outputs + 2; }

/* Some tiles that lie side by side. Strides count floats, and rows are readable and writable to whole
 * vectors. */
struct tile_sums {
    const float *sums; /* [position][tile][channel] */
    size_t position_stride, tile_stride;
    size_t tiles, channels;
    float *pixels; /* [line][pixel][channel], with tile_stride between pixels */
    size_t line_stride;
};

struct winograd_transforms {
    size_t height, width; /* of a tile */
    /* `patch` points to each pixel's channels, line by line. `positions` gets a row for each position. */
    void (*from_patch)(const void *const *patch, halfk_type type, size_t channels, float *positions,
                       size_t stride);
    void (*to_pixels)(const struct tile_sums *run);
};

extern const struct gemm_method BASE_KERNELS(few_outputs), halfk_avx512_narrow_gemm;
extern const struct small_group_kernels BASE_KERNELS(small_groups);
extern const struct direct_kernels halfk_avx512_direct_float, halfk_avx2_direct_float,
    halfk_avx512_vnni_direct_int16, halfk_avx_vnni_direct_int16, halfk_avx2_direct_int16;
extern const struct winograd_kernels {
    struct winograd_transforms tiles[WINOGRAD_TILES];
} halfk_avx512_winograd, halfk_avx2_winograd, halfk_neon_winograd;
extern const struct kernel_choice halfk_few_outputs_choices[], halfk_narrow_gemm_choices[],
    halfk_small_groups_choices[], halfk_winograd_choices[], halfk_direct_float_choices[],
    halfk_direct_int16_choices[];

#endif
