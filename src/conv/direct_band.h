/* The band of a direct convolution is the input under a box of one image's outputs, in one group, with its
 * padding: [frame][line][column][channel]. It is floats, and then integers if one scale suits it. Along an
 * axis with one tap, it has only the pixels that are read. */
#ifndef HALFK_CONV_DIRECT_BAND_H
#define HALFK_CONV_DIRECT_BAND_H

#include "band.h"
#include "direct_plan.h"

struct direct_bands {
    const struct conv_call *call;
    const struct gemm_method *packer;
    const struct small_group_kernels *gatherer; /* quicker for a few channels of wider pixels */
    struct cut cut;
    size_t line_values, frame_values;
};

/* Halves are scaled as they are, unless they must be lifted. */
INLINE halfk_type type_to_scale(const struct conv_call *call) {
    return call->conv->lifts ? HALFK_F32 : call->input_type;
}

/* In a band, from one output's window to the next. */
INLINE size_t band_stride(const struct axis *axis) { return axis->taps > 1 ? (size_t)axis->stride : 1; }

INLINE size_t band_span(const struct axis *axis, size_t outputs) {
    return axis->taps > 1 ? span_of(axis, outputs) : outputs;
}

/* In values, from a window's start. */
INLINE size_t segment_offset_in(const struct direct_bands *bands, size_t segment) {
    const halfk_conv *conv = bands->call->conv;
    const struct tap tap = segment_start(conv, segment);
    return tap.frame * bands->frame_values + tap.line * conv->window.dilation_h * bands->line_values +
           tap.column * conv->window.dilation_w * conv->channels;
}

/* With those that a load may overhang, and that filling may write. */
INLINE size_t most_band_values(const struct direct_bands *bands) {
    return bands->call->conv->frames.taps * bands->frame_values + 2 * BAND_STEP;
}

enum { LIFTED_PIXELS = 16 }; /* that one row of lifts covers */

/* The cut follows from the shapes alone, so that the scales do not depend on the threads. */
struct direct_bands halfk_cut_direct_bands(const struct conv_call *call);

/* In cycles, to fill the band of so many lines of outputs, and compute so many pixels from it. */
double halfk_time_of_band(const struct direct_bands *bands, size_t lines, size_t pixels);

/* Returns the count of values, which zeros make up to a multiple of BAND_STEP. A band of halves is a plain
 * copy, and one of floats is lifted or rounded. */
size_t halfk_fill_direct_band(const struct direct_bands *bands, struct box outputs, size_t group,
                              halfk_type type, char *band);

#endif
