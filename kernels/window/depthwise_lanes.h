/* One vector of a depthwise block's channels: how its inputs are loaded, and how its sums start and end. */
#ifndef HALFK_DEPTHWISE_LANES_H
#define HALFK_DEPTHWISE_LANES_H

#include "contract.h"
#include "epilogue/activations.h"
#include "simd/effort.h"
#include "simd/terms.h"

/* Sums in fp16 have no way to spread inputs over lanes, and take the bias only once they are widened. */
enum { SUMS_ARE_FP32 = TERM_PARTS == 1 };

/* The commonest epilogues are applied in registers. The rest go through memory, to finish_in_memory. */
enum ending { STORES, CLAMPS, HARD_SWISH, IN_MEMORY };

/* What a kernel is compiled for. These are constants wherever they are read. */
struct variant {
    halfk_type type; /* of the input, and of an output that is finished in registers */
    bool spreads;    /* the block has sources */
};

/* Defines the kernel `name` as `call`, which may use `block` and the constant `type`. Each type has a
 * function to itself, and so its own allocation of registers. The block is a copy, which the stores cannot
 * alias. */
#define TYPED_KERNEL(name, call)                                                                             \
    INLINE void name##_as(const struct depthwise_block *block, const halfk_type type) { call; }              \
    NOINLINE void name##_f16(struct depthwise_block copy) { name##_as(&copy, HALFK_F16); }                   \
    NOINLINE void name##_f32(struct depthwise_block copy) { name##_as(&copy, HALFK_F32); }                   \
    INLINE void name(const struct depthwise_block *block) {                                                  \
        SUMS_ARE_FP32 && block->input_type == HALFK_F32 ? name##_f32(*block) : name##_f16(*block);           \
    }

struct lanes {
    halfk_type type; /* this and the next are the variant's */
    bool spreads;
    size_t channel, first; /* lane 0's output channel, and the input channel that a load starts from */
    size_t done;           /* lanes that the vector before has covered */
    vint sources;          /* counted from `first` */
    vfloat bias[TERM_PARTS];
    enum ending ending;
    float low, high;
};

INLINE enum ending ending_of(const struct depthwise_block *block) {
    halfk_activation_kind kind = block->output.activation.kind;
    if (block->output.residual || block->output.c_type != block->input_type) return IN_MEMORY;
    if (kind == HALFK_RELU || kind == HALFK_CLIP) return CLAMPS;
    return kind == HALFK_IDENTITY ? STORES : kind == HALFK_HARD_SWISH ? HARD_SWISH : IN_MEMORY;
}

/* What all of a block's vectors share. */
INLINE struct lanes lanes_of(const struct depthwise_block *block, const struct variant variant) {
    halfk_activation activation = block->output.activation;
    return (struct lanes){.type = variant.type,
                          .spreads = variant.spreads,
                          .ending = ending_of(block),
                          .low = activation.kind == HALFK_CLIP ? activation.alpha : 0,
                          .high = activation.kind == HALFK_CLIP ? activation.beta : __builtin_inff()};
}

/* Where the last vector of `channels` starts. It overlaps the one before, or else is partial. */
INLINE size_t last_vector(size_t channels) { return larger(channels, TERM_LANES) - TERM_LANES; }

/* Moves to the vector that starts at `channel`, or to the last one if that would pass the end. */
INLINE void move_lanes(struct lanes *lanes, const struct depthwise_block *block, size_t channel) {
    const struct epilogue *e = &block->output;
    lanes->channel = lanes->first = smaller(channel, last_vector(block->channels));
    lanes->done = channel - lanes->channel;
    UNROLLED (part, TERM_PARTS)
        lanes->bias[part] =
            e->bias ? load_weights(e->bias_type, e->bias, lanes->channel + part * LANES, block->channels)
                    : splat(0);
    if (!lanes->spreads) return;
    const int32_t *sources = block->sources + lanes->channel;
    lanes->first = smaller((size_t)sources[0], last_vector(block->input_channels));
    lanes->sources = (vint)load_f32(sources) - (int32_t)lanes->first;
}

/* Gives each lane the input channel that it reads. */
INLINE vterm spread(const struct lanes *lanes, vterm x) {
    return lanes->spreads ? (vterm)permute((vfloat)x, lanes->sources) : x;
}

INLINE vterm load_terms_as(halfk_type type, const void *source) {
    return SUMS_ARE_FP32 ? (vterm)load_weights(type, source, 0, LANES) : load_terms(source);
}

INLINE void load_taps_as(const halfk_type type, vterm *weights, const size_t taps, const char *filter,
                         size_t step_bytes) {
    UNROLLED (t, taps) {
        HIDE(filter);
        weights[t] = load_terms_as(type, filter);
        filter += step_bytes;
    }
}

/* One test of the filter's type serves several weights, each of which serves many products. */
INLINE void load_taps(halfk_type type, vterm *weights, const size_t taps, const char *filter,
                      size_t step_bytes) {
    if (!SUMS_ARE_FP32 || type == HALFK_F16)
        load_taps_as(HALFK_F16, weights, taps, filter, step_bytes);
    else if (type == HALFK_F32)
        load_taps_as(HALFK_F32, weights, taps, filter, step_bytes);
    else
        load_taps_as(HALFK_BF16, weights, taps, filter, step_bytes);
}

INLINE vterm first_sum(const struct lanes *lanes) {
    return SUMS_ARE_FP32 ? (vterm)lanes->bias[0] : zero_terms();
}

INLINE vfloat total_of(const struct lanes *lanes, vterm sum, const size_t part) {
    return SUMS_ARE_FP32 ? widen_terms(sum, part) : widen_terms(sum, part) + lanes->bias[part];
}

INLINE void *output_of(const struct depthwise_block *block, const struct lanes *lanes, size_t pixel) {
    return output_at(block->output.c, lanes->type, pixel * block->output.ldc + lanes->channel);
}

INLINE vfloat ended(const struct lanes *lanes, const enum ending ending, vfloat x) {
    return ending == CLAMPS ? clamp(x, lanes->low, lanes->high) : ending == HARD_SWISH ? hard_swish(x) : x;
}

INLINE void store_sums(const struct lanes *lanes, const enum ending ending, const vterm *sums,
                       const size_t most, size_t count, void *output, size_t output_step) {
    UNROLLED (i, most) {
        if (i == count) return;
        UNROLLED (part, TERM_PARTS)
            store_as(lanes->type, output, part * LANES, ended(lanes, ending, total_of(lanes, sums[i], part)),
                     LANES);
        output = output_at(output, lanes->type, output_step);
        HIDE(output);
    }
}

/* Writes the first `count` of `most` sums, for any ending but IN_MEMORY. */
INLINE void finish_in_registers(const struct lanes *lanes, const vterm *sums, const size_t most, size_t count,
                                void *output, size_t output_step) {
    enum ending ending = lanes->ending;
    HIDE(ending);
    if (ending == STORES)
        store_sums(lanes, STORES, sums, most, count, output, output_step);
    else if (ending == CLAMPS)
        store_sums(lanes, CLAMPS, sums, most, count, output, output_step);
    else
        store_sums(lanes, HARD_SWISH, sums, most, count, output, output_step);
}

INLINE void keep_totals(const struct lanes *lanes, vterm sum, float *totals) {
    UNROLLED (part, TERM_PARTS) store_f32(totals + part * LANES, total_of(lanes, sum, part));
}

/* Writes `count` neighbours along the block from what keep_totals kept, which has a vector to spare after it.
 * The residual may be the output itself, so no lane is written twice. */
INLINE void finish_in_memory(const struct depthwise_block *block, const struct lanes *lanes,
                             const float *totals, size_t pixel, size_t count) {
    struct epilogue e = block->output;
    e.c = output_at(e.c, e.c_type, pixel * e.ldc);
    if (e.residual) e.residual = element_at(e.residual, e.residual_type, pixel * e.ldr);
    e.ldc *= block->along.pixel_step;
    e.ldr *= block->along.pixel_step;
    e.bias = NULL;
    size_t done = e.residual ? lanes->done : 0;
    KERNEL_OF(BASE_SET, finish)
    (&e, totals + done, TERM_LANES,
     (halfk_tile){0, lanes->channel + done, count, smaller(block->channels, TERM_LANES) - done});
}

/* Of `count` positions from `start`, those that are not padding. */
INLINE struct range inside(const struct block_axis *axis, ptrdiff_t start, size_t count) {
    size_t first = start < 0 ? (size_t)-start : 0;
    size_t end = start < (ptrdiff_t)axis->size ? smaller(count, axis->size - (size_t)start) : 0;
    return first < end ? (struct range){first, end - first} : (struct range){0, 0};
}

INLINE ptrdiff_t start_of(const struct block_axis *axis, size_t output) {
    return axis->start + (ptrdiff_t)(output * axis->stride);
}

/* The next of several runs of at most `most` that cover `left`. The last two are about equal. */
INLINE size_t next_run(size_t left, size_t most) {
    return left <= most ? left : left < 2 * most ? (left + 1) / 2 : most;
}

#endif
