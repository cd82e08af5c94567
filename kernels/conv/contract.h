/* The contracts of the kernels that convolution has beside the GEMM's. */
#ifndef HALFK_CONV_CONTRACT_H
#define HALFK_CONV_CONTRACT_H

#include "gemm/contract.h"

/* The columns that the GEMM method for few outputs takes at a time. Its depth_step is its lanes. */
enum { FEW_OUTPUTS_STEP = 4 };

/* ---- Groups so small that a vector holds several ----
 *
 * Each group has some lanes, with one input channel in each, and its channels repeat if it has more outputs.
 * A lane has a sum for each channel: at each `turn`, it works for another of the group's outputs. So no value
 * changes lanes until the sums are complete, and a permutation for each turn then brings them to their
 * outputs. */

enum { TURN_STEP = 4 };

/* Pixels whose channels become vectors of floats, which lie side by side in a slot for each pixel. */
struct group_pixels {
    const void *input;
    halfk_type type;
    bool rounds; /* to fp16 */
    size_t input_ld, count;
    size_t channels, channels_in_vector;
    /* For each lane, counted from the vector's first channel. Those past its last give 0. NULL: in order. */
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
 * A word of the band is a float, or two neighbouring int16. A load takes `lanes_per_output` neighbouring
 * words, one or two, repeats them to fill a vector, and multiplies that by vectors of weights. So an output
 * has that many lanes, which are added at the end, and few outputs still fill the vectors. A step is one
 * load, or two if the kernel crosses them as the GEMM does. */

enum {
    DIRECT_PIXEL_STEP = 30,                     /* a multiple of the pixels in every kernel's register tile */
    MOST_DIRECT_PIXELS = 2 * DIRECT_PIXEL_STEP, /* of a block */
    DIRECT_VECTORS = 2,                         /* of a strip, but the last may have one */
    MOST_DIRECT_RUNS = 16,
    /* Of a run of a window and of a column of weights, as integers. Their product fits int32, even after
     * rounding. */
    DIRECT_INPUT_NORM = 65000,
    DIRECT_WEIGHT_NORM = 32700,
    DIRECT_LARGEST = 16380, /* so that the sum of two values fits int16 */
    /* A short window needs no norm, if the magnitudes of its weights add up to no more than this. */
    DIRECT_WEIGHT_SUM = 131000,
    CHUNK = 8, /* values of a band that are measured together */
    BAND_STEP = 2 * CHUNK * PANEL
};

struct window_load {
    uint32_t offset; /* in bytes, from a window's start */
    uint32_t lanes;  /* a bit for each that has a word of the window */
};

/* Some outputs. Arrays of pixels are rounded up to a register tile, and those of columns to a panel. */
struct direct_block {
    const char *band;
    const uint32_t *window_starts; /* in bytes */
    size_t pixels, columns, lanes_per_output;
    const struct window_load *steps; /* [run][step] */
    size_t runs, run_steps;          /* floats have one run */
    /* For floats, the steps that each register tile takes, since the others are in the padding; or NULL. */
    const struct range *steps_of_tiles;
    const char *weights; /* [strip][run][step][load][vector][lane] */
    const float *bias;

    /* What one integer is worth, of the band and of each [run][column]. Their products are in range. */
    float band_step;
    const float *weight_steps;
    size_t column_stride; /* from one run to the next, there and below */
    /* Only for crossing. Each run of a window is covered by `run_vectors` whole vectors. */
    const uint32_t *weight_corrections;
    const struct window_load *vectors;
    size_t run_vectors;

    /* The kernel clamps the biased sums and writes them; or if `output` is NULL, it saves them. */
    char *output;
    halfk_type output_type;
    const size_t *places; /* of each pixel, in bytes from there */
    float low, high;
    float *sums;
    size_t sums_stride;
};

/* Windows, or their runs, which start in the first `starts` chunks of some lines of a band. Each of their
 * segments lies within `segment_chunks`, from a chunk that is counted from the window's first. */
struct chunk_windows {
    size_t lines, line_chunks, starts;
    const uint32_t *segment_starts;
    size_t segments, segment_chunks;
};

struct band_scaling {
    void *values; /* which become integers */
    halfk_type type;
    uint32_t *chunks;  /* room for a word for each chunk, and 2 * PANEL more */
    size_t count;      /* of values: a multiple of BAND_STEP */
    size_t long_chunk; /* a power of two of values. The windows count chunks of this length. */
    struct chunk_windows runs, windows; /* the first has no lines, if no norm is needed */
    bool has_few_channels;              /* of which one must not pass for many values */
};

/* Returns what one of the integers is worth; or 0, with the values lost, if one scale would not keep every
 * window's digits. */
typedef float band_scaler(const struct band_scaling *band);
band_scaler halfk_avx512_vnni_scale_band, halfk_avx2_scale_band;

struct direct_kernels {
    size_t lanes, pixels, values_in_word, loads_in_step;
    /* With masks, a load of floats may overhang its window, and the kernel can write a ragged strip. */
    bool has_masks;
    bool (*pays)(const struct tuning *tuning); /* NULL: always */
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

enum { LEAST_SCALED_POSITIONS = 8 };

/* Does what the pack_a of an int16 method would, for one run of a tile's positions. Returns a bit for each
 * that needs a guard, and must be packed again. */
struct position_scaling_kernel {
    uint32_t (*scale)(const struct a_rows *positions, const struct packed_rows *packed);
};

extern const struct position_scaling_kernel halfk_avx512_vnni_position_scaling;
extern const struct gemm_method BASE_KERNELS(few_outputs);
extern const struct small_group_kernels BASE_KERNELS(small_groups);
extern const struct direct_kernels halfk_avx512_direct_float, halfk_avx2_direct_float,
    halfk_avx512_vnni_crossed_direct_int16, halfk_avx512_vnni_direct_int16, halfk_avx_vnni_direct_int16,
    halfk_avx2_direct_int16;
extern const struct winograd_kernels {
    struct winograd_transforms tiles[WINOGRAD_TILES];
} halfk_avx512_winograd, halfk_avx2_winograd, halfk_neon_winograd;
extern const struct kernel_choice halfk_few_outputs_choices[], halfk_small_groups_choices[],
    halfk_winograd_choices[], halfk_position_scaling_choices[], halfk_direct_float_choices[],
    halfk_direct_int16_choices[], halfk_crossed_direct_int16_choices[];

#endif
