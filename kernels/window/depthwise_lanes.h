/* What the kernels that work in place share. Their vectors hold neighbouring channels of one pixel. */
#ifndef HALFK_DEPTHWISE_LANES_H
#define HALFK_DEPTHWISE_LANES_H

#include "depthwise_sources.h"
#include "simd/terms.h"

/* Sums in fp16 have no way to spread inputs over lanes, and take the bias only once they are widened. */
enum { SUMS_ARE_FP32 = TERM_PARTS == 1 };

INLINE bool keeps_precision(const struct depthwise_problem *p) {
    return SUMS_ARE_FP32 ||
           (p->precision == HALFK_FAST && p->multiplier == 1 && taps_of(&p->geometry) <= HALF_RUN &&
            p->input_type == HALFK_F16 && p->filter_type == HALFK_F16 && p->output.c_type == HALFK_F16);
}

/* ---- Blocks ---- */

/* One direction of a block. */
struct block_axis {
    struct axis window;
    struct range outputs;
    size_t input_step, filter_step; /* in bytes */
    size_t pixel_step;              /* rows of the epilogue's matrices from one output to the next */
};

/* A region, turned so that the kernel shares inputs between the neighbours `along` it. */
struct block {
    const struct depthwise_problem *problem;
    struct block_axis along, across;
    struct range channels;
    uintptr_t input; /* the image's address, as an integer, since padding lies outside it */
    size_t pixel;    /* the image's first row in the epilogue's matrices */
    struct finish finish;
};

INLINE void set_block(struct block *block, const struct depthwise_problem *p, const struct region *region,
                      bool runs_down) {
    const struct geometry *g = &p->geometry;
    const size_t pixel_bytes = p->input_ld * size_of(p->input_type), row_bytes = g->input.width * pixel_bytes;
    const size_t tap_bytes = output_channels(p) * size_of(p->filter_type);
    *(runs_down ? &block->along : &block->across) = (struct block_axis){
        g->down, region->rows, row_bytes, (size_t)g->across.taps * tap_bytes, g->output.width};
    *(runs_down ? &block->across : &block->along) =
        (struct block_axis){g->across, region->columns, pixel_bytes, tap_bytes, 1};
    block->problem = p;
    block->channels = region->channels;
    block->input = (uintptr_t)p->input + region->image * g->input.height * row_bytes;
    block->pixel = region->image * g->output.height * g->output.width;
    block->finish = finish_of(&p->output, p->output.c_type == p->input_type);
}

/* ---- One vector of channels ---- */

/* What a body is compiled for. These are constants wherever they are read. */
struct variant {
    halfk_type type; /* of the input, and of an output that is finished in registers */
    bool spreads;    /* there is a multiplier */
    bool is_partial; /* there may be fewer channels than lanes */
};

struct lanes {
    size_t channel, first; /* lane 0's output channel, and the input channel that a load starts from */
    size_t done;           /* lanes that the vector before has covered */
    size_t count, inputs;  /* the lanes that may be stored, and loaded */
    vint sources;          /* counted from `first` */
    vfloat bias[TERM_PARTS];
};

/* Moves to the vector that starts at `channel`. The last one overlaps the one before, or else is partial. */
INLINE void move_lanes(struct lanes *lanes, const struct block *block, size_t channel,
                       const struct variant variant) {
    const struct depthwise_problem *p = block->problem;
    const size_t inputs = p->geometry.input.channels;
    lanes->count = variant.is_partial ? smaller(block->channels.count, TERM_LANES) : TERM_LANES;
    lanes->inputs = variant.is_partial ? smaller(inputs, TERM_LANES) : TERM_LANES;
    lanes->channel = lanes->first = smaller(channel, end_of(block->channels) - lanes->count);
    lanes->done = channel - lanes->channel;
    UNROLLED (part, TERM_PARTS)
        lanes->bias[part] = p->output.bias ? load_weights(p->output.bias_type, p->output.bias,
                                                          lanes->channel + part * LANES, lanes->count)
                                           : splat(0);
    if (!variant.spreads) return;
    const size_t source = lanes->channel / p->multiplier;
    lanes->first = smaller(source, inputs - lanes->inputs);
    lanes->sources = sources_from(lanes->channel - source * p->multiplier, p->multiplier) +
                     (int32_t)(source - lanes->first);
}

INLINE vterm load_terms_as(halfk_type type, const void *source) {
    return SUMS_ARE_FP32 ? (vterm)load_weights(type, source, 0, LANES) : load_terms(source);
}

/* With no test for a whole vector. */
INLINE vfloat load_part(halfk_type type, const void *source, size_t count) {
    return type == HALFK_F16   ? load_f16_part(source, count)
           : type == HALFK_F32 ? load_f32_part(source, count)
                               : load_bf16_part(source, count);
}

/* Gives each lane the input channel that it reads. `address` has no index register, unless `is_indexed`. */
INLINE vterm load_inputs(const struct lanes *lanes, uintptr_t address, const struct variant variant,
                         const bool is_indexed) {
    const void *source = (const void *)address; // NOLINT(performance-no-int-to-ptr)
    if (!SUMS_ARE_FP32) return load_terms(source);
    vfloat x;
    if (variant.is_partial)
        x = load_part(variant.type, source, lanes->inputs);
    else
        x = variant.type == HALFK_F32 ? load_f32(source)
            : is_indexed              ? load_f16_indexed(source)
                                      : load_f16(source);
    return (vterm)(variant.spreads ? permute(x, lanes->sources) : x);
}

INLINE vterm first_sum(const struct lanes *lanes) {
    return SUMS_ARE_FP32 ? (vterm)lanes->bias[0] : zero_terms();
}

INLINE vfloat total_of(const struct lanes *lanes, vterm sum, const size_t part) {
    return SUMS_ARE_FP32 ? widen_terms(sum, part) : widen_terms(sum, part) + lanes->bias[part];
}

/* ---- Finishing ---- */

INLINE void store_sums(const struct block *block, const struct lanes *lanes, const struct variant variant,
                       const enum ending ending, const vterm *sums, const size_t most, size_t count,
                       char *output, size_t step_bytes) {
    const struct finish finish = block->finish; /* a copy, which the stores cannot alias */
    UNROLLED (i, most) {
        if (i > 0 && __builtin_expect(i == count, 0)) return;
        UNROLLED (part, TERM_PARTS) {
            vfloat x = ended(&finish, ending, total_of(lanes, sums[i], part));
            if (variant.is_partial)
                variant.type == HALFK_F16 ? store_f16_part(output, x, lanes->count)
                                          : store_f32_part(output, x, lanes->count);
            else
                store_as(variant.type, output, part * LANES, x, LANES);
        }
        output += step_bytes;
        HIDE(output);
    }
}

/* Writes the first `count` of `most` sums, for any ending but IN_MEMORY. */
INLINE void finish_in_registers(const struct block *block, const struct lanes *lanes,
                                const struct variant variant, enum ending ending, const vterm *sums,
                                const size_t most, size_t count, char *output, size_t step_bytes) {
    if (__builtin_expect(ending == STORES, 1))
        store_sums(block, lanes, variant, STORES, sums, most, count, output, step_bytes);
    else if (__builtin_expect(ending == CLAMPS, 1))
        store_sums(block, lanes, variant, CLAMPS, sums, most, count, output, step_bytes);
    else
        store_sums(block, lanes, variant, HARD_SWISH, sums, most, count, output, step_bytes);
}

INLINE void keep_totals(const struct lanes *lanes, vterm sum, float *totals) {
    UNROLLED (part, TERM_PARTS) store_f32(totals + part * LANES, total_of(lanes, sum, part));
}

/* Writes `count` pixels that lie `step` apart, from what keep_totals kept, which has a vector to spare after
 * it. The residual may be the output itself, so no lane is written twice. */
INLINE void finish_in_memory(const struct block *block, const struct lanes *lanes, const float *totals,
                             size_t pixel, size_t step, size_t count) {
    struct epilogue e = epilogue_from(block->problem, pixel, step);
    const size_t done = e.residual ? lanes->done : 0;
    KERNEL_OF(BASE_SET, finish)
    (&e, totals + done, TERM_LANES, (halfk_tile){0, lanes->channel + done, count, lanes->count - done});
}

#endif
