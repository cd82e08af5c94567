#include "filter.h"

#include "gemm/operands.h"
#include "vector/contract.h"

static void round_to_halves(const halfk_conv *conv, float *weights, size_t count) {
    const struct vector_kernels *vectors = select_vectors(conv->target);
    halfk_f16 halves[1024];
    for (size_t done = 0; done < count; done += COUNT_OF(halves)) {
        vectors->narrow(weights + done, halves, smaller(COUNT_OF(halves), count - done));
        vectors->widen(halves, weights + done, smaller(COUNT_OF(halves), count - done));
    }
}

halfk_status halfk_read_filter(const char *call, const halfk_conv_source *source, const halfk_conv *conv,
                               float *hwio) {
    enum {
        BLOCK = 4 * PANEL
    }; /* outputs, whose lines of an OIHW filter stay in L1 from one input to the next */
    const size_t taps = conv_taps(conv), depth = taps * conv->inputs, outputs = source->out_channels;
    halfk_matrix matrix = {source->filter, depth, source->filter_type, HALFK_TRANSPOSED};
    if (source->filter_layout == HALFK_HWIO) matrix.ld = outputs, matrix.layout = HALFK_ROW_MAJOR;
    if (conv_rounds(conv)) TRY(halfk_check_half_range(call, "filter", conv->target, matrix, depth, outputs));

    const size_t frames = conv->frames.taps, channels = conv->channels, tap_floats = conv->inputs * outputs;
    if (source->filter_layout == HALFK_OIHW && taps > 1) {
        for (size_t first = 0; first < outputs; first += BLOCK)
            for (size_t i = 0; i < conv->inputs; i++)
                halfk_copy_as_rows(conv->target, matrix,
                                   (halfk_tile){i * taps, first, taps, smaller(BLOCK, outputs - first)},
                                   HALFK_F32, hwio + (i % frames * channels + i / frames) * outputs + first,
                                   tap_floats);
    } else if (frames == 1) {
        halfk_copy_as_rows(conv->target, matrix, (halfk_tile){0, 0, depth, outputs}, HALFK_F32, hwio,
                           outputs);
    } else if (source->filter_layout == HALFK_OIHW) {
        for (size_t i = 0; i < channels; i++)
            halfk_copy_as_rows(conv->target, matrix, (halfk_tile){i * frames, 0, frames, outputs}, HALFK_F32,
                               hwio + i * outputs, channels * outputs);
    } else {
        for (size_t i = 0; i < frames * taps; i++)
            halfk_copy_as_rows(conv->target, matrix, (halfk_tile){i * channels, 0, channels, outputs},
                               HALFK_F32, hwio + i % taps * tap_floats + i / taps * channels * outputs,
                               outputs);
    }
    if (conv_rounds(conv) && source->filter_type != HALFK_F16) round_to_halves(conv, hwio, depth * outputs);
    return HALFK_OK;
}

static halfk_status keep_lifts(const char *call, const struct balance *balance, halfk_conv *conv) {
    const size_t depth = conv->algorithm->product(conv).depth;
    conv->lifts = halfk_conv_allocate(call, conv->groups, depth * sizeof(float));
    if (!conv->lifts) return HALFK_OUT_OF_MEMORY;
    for (size_t group = 0; group < conv->groups; group++)
        for (size_t i = 0; i < depth; i++)
            conv->lifts[group * depth + i] =
                undoing(balance->row_factors[group * conv->inputs + i % conv->inputs]);
    return HALFK_OK;
}

halfk_status halfk_apply_balance(const char *call, const struct balance *balance, halfk_conv *conv,
                                 float *hwio) {
    const size_t outputs = conv->groups * conv->outputs;
    if (!balance->is_lifted && !balance->is_scaled) return HALFK_OK;
    if (balance->is_lifted) TRY(keep_lifts(call, balance, conv));
    if (balance->is_scaled) {
        conv->scales = halfk_conv_allocate(call, outputs, sizeof(float));
        if (!conv->scales) return HALFK_OUT_OF_MEMORY;
        for (size_t i = 0; i < outputs; i++) conv->scales[i] = undoing(balance->column_factors[i]);
    }
    const struct packing_kernels *packing = select_kernel(conv->target, halfk_packing_choices);
    for (size_t tap = 0; tap < conv_taps(conv); tap++) {
        for (size_t group = 0; group < conv->groups; group++) {
            float *part = hwio + tap * conv->inputs * outputs + group * conv->outputs;
            packing->convert(&(struct conversion){
                {part, outputs, HALFK_F32, HALFK_ROW_MAJOR},
                conv->inputs,
                conv->outputs,
                balance->is_lifted ? balance->row_factors + group * conv->inputs : NULL,
                balance->is_scaled ? balance->column_factors + group * conv->outputs : NULL,
                (char *)part,
                outputs * sizeof(float),
                PANEL * sizeof(float),
                HALFK_F32,
                false});
        }
    }
    return HALFK_OK;
}
