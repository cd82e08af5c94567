/* What the depthwise kernels share: their view of a problem, a vector of its channels, and the way that sums
 * become outputs. */
#ifndef HALFK_DEPTHWISE_BLOCK_H
#define HALFK_DEPTHWISE_BLOCK_H

#include "contract.h"
#include "epilogue/activations.h"
#include "lanes.h"
#include "simd/terms.h"

/* Sums in fp16 have no way to permute their inputs, and take the bias only once they are widened. */
enum { SUMS_ARE_FP32 = TERM_PARTS == 1 };

/* Whether a kernel may read the caller's image as it lies. */
INLINE bool can_read_in_place(const struct depthwise_problem *p) {
    return !p->rounds_input &&
           (SUMS_ARE_FP32 ||
            (p->precision == HALFK_FAST && p->multiplier == 1 && taps_of(&p->geometry) <= HALF_RUN &&
             p->input_type == HALFK_F16 && p->filter_type == HALFK_F16 && p->output.c_type == HALFK_F16));
}

INLINE size_t vectors_in(size_t channels) { return (channels + TERM_LANES - 1) / TERM_LANES; }

/* Pixels that lie a multiple of a large power of two apart share a few sets and banks of the caches. */
INLINE size_t power_of_two_in(uint64_t step) { return (size_t)(step & -step); }

/* ---- Blocks ---- */

/* The cheapest activations are applied in registers. Any other would crowd them, and takes a pass through L1.
 */
enum ending { STORES, CLAMPS, HARD_SWISH, IN_MEMORY };

struct finish {
    enum ending ending;
    float low, high;
};

INLINE struct finish finish_of(const struct epilogue *e) {
    if (PLAIN_LOOPS || e->residual) return (struct finish){.ending = IN_MEMORY};
    switch (e->activation.kind) {
    case HALFK_IDENTITY: return (struct finish){.ending = STORES};
    case HALFK_RELU: return (struct finish){CLAMPS, 0, __builtin_inff()};
    case HALFK_CLIP: return (struct finish){CLAMPS, e->activation.alpha, e->activation.beta};
    case HALFK_HARD_SWISH: return (struct finish){.ending = HARD_SWISH};
    default: return (struct finish){.ending = IN_MEMORY};
    }
}

/* One direction of a block. */
struct block_axis {
    struct axis window;
    struct range outputs;
    size_t input_step, filter_step; /* in bytes */
    size_t pixel_step;              /* rows of the epilogue's matrices from one output to the next */
};

/* A rectangle of outputs, turned so that a kernel shares inputs between the neighbours `along` it. */
struct block {
    struct block_axis along, across;
    struct range channels;
    uintptr_t input; /* the image's address, as an integer, since padding lies outside it */
    const char *filter;
    halfk_type input_type, filter_type;
    size_t inputs; /* the channels that may be loaded from a pixel */
    /* Output channel c reads input channel c / multiplier, and `skip` further on for each `skip_after`. */
    size_t multiplier, skip, skip_after;
    const struct epilogue *output;
    size_t pixel; /* the image's first row in the epilogue's matrices */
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
    block->channels = region->channels;
    block->input = (uintptr_t)p->input + region->image * g->input.height * row_bytes;
    block->filter = p->filter;
    block->input_type = p->input_type;
    block->filter_type = p->filter_type;
    block->inputs = g->input.channels;
    block->multiplier = p->multiplier;
    block->skip = block->skip_after = 0;
    block->output = &p->output;
    block->pixel = region->image * g->output.height * g->output.width;
    block->finish = finish_of(&p->output);
}

/* ---- One vector of channels ---- */

/* What a body is compiled for. These are constants wherever they are read. */
struct variant {
    halfk_type type; /* of the input */
    bool permutes;   /* each lane takes its input from `sources` */
    bool masks;      /* a whole vector of inputs or weights cannot be loaded */
};

struct lanes {
    size_t channel, first; /* lane 0's output channel, and the input channel that a load starts from */
    size_t done;           /* lanes that the vector before has covered */
    size_t count, inputs;  /* the lanes that may be stored, and loaded */
    vint sources;          /* counted from `first` */
    vfloat bias[TERM_PARTS];
};

/* The input channel that each lane reads, counted from lane 0's, which has had `repeats` outputs already. */
INLINE vint sources_from(size_t repeats, size_t multiplier) {
    const size_t most = smaller(multiplier, LANES), left = smaller(multiplier - repeats, most);
    return divide_lanes(lane_numbers() + (int32_t)(most - left), most);
}

/* Moves to the vector that starts at `channel`. The last one overlaps the one before, or else is partial. */
INLINE void move_lanes(struct lanes *lanes, const struct block *block, size_t channel, const size_t count,
                       const struct variant variant) {
    const struct epilogue *e = block->output;
    lanes->count = count;
    lanes->inputs = variant.masks ? smaller(block->inputs, TERM_LANES) : TERM_LANES;
    lanes->channel = lanes->first = smaller(channel, end_of(block->channels) - count);
    lanes->done = channel - lanes->channel;
    UNROLLED (part, TERM_PARTS)
        lanes->bias[part] = e->bias ? load_weights(e->bias_type, e->bias, lanes->channel + part * LANES,
                                                   variant.masks ? count : LANES)
                                    : splat(0);
    if (!variant.permutes) return;
    const size_t source = lanes->channel / block->multiplier;
    lanes->first = smaller(source, block->inputs - lanes->inputs);
    vint sources = sources_from(lanes->channel - source * block->multiplier, block->multiplier) +
                   (int32_t)(source - lanes->first);
    if (block->skip)
        sources +=
            divide_lanes(lane_numbers() + (int32_t)lanes->channel, block->skip_after) * (int32_t)block->skip;
    lanes->sources = sources & (LANES - 1);
}

/* With no test for a whole vector. */
INLINE vfloat load_part(halfk_type type, const void *source, size_t count) {
    return type == HALFK_F16   ? load_f16_part(source, count)
           : type == HALFK_F32 ? load_f32_part(source, count)
                               : load_bf16_part(source, count);
}

/* Gives each lane the input channel that it reads. */
INLINE vterm load_inputs(const struct lanes *lanes, uintptr_t address, const struct variant variant) {
    const void *source = (const void *)address; // NOLINT(performance-no-int-to-ptr)
    if (!SUMS_ARE_FP32) return load_terms(source);
    const vfloat x = variant.masks ? load_part(variant.type, source, lanes->inputs)
                                   : load_as(variant.type, source, 0, LANES);
    return (vterm)(variant.permutes ? permute(x, lanes->sources) : x);
}

INLINE void load_taps_as(const halfk_type type, vterm *weights, const size_t taps, const char *filter,
                         size_t step, const struct lanes *lanes, const struct variant variant) {
    UNROLLED (t, taps) {
        HIDE(filter);
        weights[t] = !SUMS_ARE_FP32  ? load_terms(filter)
                     : variant.masks ? (vterm)load_part(type, filter, lanes->count)
                                     : (vterm)load_weights(type, filter, 0, LANES);
        filter += step;
    }
}

/* One test of the filter's type serves several weights, each of which serves many products. */
INLINE void load_taps(halfk_type type, vterm *weights, const size_t taps, const char *filter, size_t step,
                      const struct lanes *lanes, const struct variant variant) {
    const halfk_type other = variant.type == HALFK_F16 ? HALFK_F32 : HALFK_F16;
    if (!SUMS_ARE_FP32 || PLAIN_LOOPS || __builtin_expect(type == variant.type, 1))
        load_taps_as(variant.type, weights, taps, filter, step, lanes, variant);
    else if (type == other)
        load_taps_as(other, weights, taps, filter, step, lanes, variant);
    else
        load_taps_as(HALFK_BF16, weights, taps, filter, step, lanes, variant);
}

INLINE vterm first_sum(const struct lanes *lanes) {
    return SUMS_ARE_FP32 ? (vterm)lanes->bias[0] : zero_terms();
}

/* ---- Finishing ---- */

enum { MOST_FINISHED = 14 }; /* sums, at once */

INLINE vfloat total_of(const struct lanes *lanes, vterm sum, const size_t part) {
    return SUMS_ARE_FP32 ? widen_terms(sum, part) : widen_terms(sum, part) + lanes->bias[part];
}

INLINE void store_totals(const halfk_type type, const vfloat *totals, const size_t most, size_t count,
                         size_t lanes, char *output, size_t step_bytes) {
    UNROLLED (i, most) {
        if (i > 0 && __builtin_expect(i == count, 0)) return;
        UNROLLED (part, TERM_PARTS)
            store_lanes(type, output_at(output, type, part * LANES), totals[i * TERM_PARTS + part],
                        HAS_MASKS ? lanes : LANES);
        output += step_bytes;
        HIDE(output);
    }
}

/* Writes the first `count` of `most` sums, for any ending but IN_MEMORY. Without masks, it writes whole
 * vectors. */
INLINE void finish_in_registers(const struct finish *finish, halfk_type type, const struct lanes *lanes,
                                const vterm *sums, const size_t most, size_t count, char *output,
                                size_t step_bytes) {
    const size_t vectors = most * TERM_PARTS;
    vfloat x[MOST_FINISHED * TERM_PARTS];
    UNROLLED (i, vectors) x[i] = total_of(lanes, sums[i / TERM_PARTS], i % TERM_PARTS);
    HIDE(finish); /* or else the loop around this is cloned for each ending */
    if (finish->ending == CLAMPS)
        UNROLLED (i, vectors) x[i] = clamp(x[i], finish->low, finish->high);
    else if (finish->ending == HARD_SWISH)
        UNROLLED (i, vectors) x[i] = hard_swish(x[i]);
    if (type == HALFK_F16)
        store_totals(HALFK_F16, x, most, count, lanes->count, output, step_bytes);
    else
        store_totals(HALFK_F32, x, most, count, lanes->count, output, step_bytes);
}

INLINE void keep_totals(const struct lanes *lanes, vterm sum, float *totals) {
    UNROLLED (part, TERM_PARTS) store_f32(totals + part * LANES, total_of(lanes, sum, part));
}

/* Some pixels, whose totals wait in memory with a vector to spare after them. */
struct totals {
    float *values;
    size_t lanes; /* the floats of each pixel */
    size_t first_pixel;
    struct {
        size_t count, step; /* in the rows of the epilogue's matrices */
    } inner, outer;
    struct range channels;
    size_t done; /* of those channels, by the vector before */
};

/* Applies the rest of the epilogue. It may change the values. */
void KERNEL_OF(BASE_SET, finish_totals)(const struct epilogue *e, const struct totals *totals);

#endif
