#include "implicit_rows.h"

struct band_packing {
    struct row_source source;
    struct packed_rows *slots;
    const char *first, *end; /* of those to pack */
    void (*pack)(const void *packing, struct slot_line line);
};

static const void *first_pixel_of(const struct row_source *source, struct slot_line line) {
    const struct conv_call *call = source->call;
    return input_at(call, line.image, line.y, line.x, source->group * call->conv->channels + source->channel);
}

static struct a_rows rows_at(const struct row_source *source, const void *data, size_t ld, size_t count) {
    const halfk_conv *conv = source->call->conv;
    return (struct a_rows){data,
                           source->call->input_type,
                           ld,
                           count,
                           source->depth,
                           conv_rounds(conv),
                           lifts_from(conv, source->group, source->first)};
}

static void pack_rows(const struct band_packing *packing, struct a_rows rows, char *slots) {
    packing->slots->data = slots;
    packing->source.call->conv->implicit.method->pack_a(&rows, packing->slots);
}

static void pack_pixels(const void *context, struct slot_line line) {
    const struct band_packing *packing = context;
    const struct row_source *source = &packing->source;
    if (!conv_is_planar(source->call->conv))
        line.image = frame_under(source->call, line.image, source->frame_tap);
    line = halfk_clear_padding(&source->call->geometry, line, packing->slots->stride);
    if (line.count == 0) return;
    pack_rows(
        packing,
        rows_at(source, first_pixel_of(source, line), (size_t)line.step * source->call->input_ld, line.count),
        line.slots);
}

/* A slot holds every pixel from one window's start to the next's. The zeros that pad a packed row to a whole
 * vector fall on padding, or on pixels that are packed later. */
static void pack_overlapping(const void *context, struct slot_line line) {
    const struct row_source *source = &((const struct band_packing *)context)->source;
    const struct conv_call *call = source->call;
    size_t channels = call->conv->inputs, pixel_bytes = channels * sizeof(float);
    line.count *= (size_t)line.step;
    line.step = 1;
    line = halfk_clear_padding(&call->geometry, line, pixel_bytes);
    if (line.count == 0) return;
    struct a_rows pixels = rows_at(source, first_pixel_of(source, line), call->input_ld, line.count);
    pixels.depth = channels;
    if (call->input_ld == channels && !pixels.lifts) pixels.depth *= line.count, pixels.rows = 1;
    call->conv->implicit.method->pack_a(&pixels,
                                        &(struct packed_rows){.data = line.slots, .stride = pixel_bytes});
}

/* Stages some of a group's channels for each pixel of the line, whose image is one of the input's. */
static void stage_line(const struct conv_call *call, struct slot_line line, struct range channels,
                       size_t stride) {
    static const char zeros[MOST_FOLDED_DEPTH * sizeof(float)];
    const size_t size = size_of(call->input_type), bytes = channels.count * size;
    const struct range inside = pixels_inside(&call->geometry, line);
    const size_t end = end_of(inside);
    if (inside.first > 0)
        halfk_copy_pixels(&(struct pixel_copy){line.slots, zeros, stride, 0, inside.first, bytes});
    if (end < line.count)
        halfk_copy_pixels(
            &(struct pixel_copy){line.slots + end * stride, zeros, stride, 0, line.count - end, bytes});
    if (inside.count == 0) return;
    const void *first =
        input_at(call, line.image, line.y, line.x + (ptrdiff_t)inside.first * line.step, channels.first);
    halfk_copy_pixels(&(struct pixel_copy){line.slots + inside.first * stride, first, stride,
                                           (size_t)line.step * call->input_ld * size, inside.count, bytes});
}

/* For each pixel of the line, stages the column of folded taps that starts there: [line][frame][channel]. */
static void stage_columns(const struct row_source *source, struct slot_line line, size_t first, size_t ld) {
    const struct conv_call *call = source->call;
    const halfk_conv *conv = call->conv;
    const size_t size = size_of(call->input_type), image = line.image;
    const struct range inputs = {source->first, smaller(source->depth, conv->inputs)};
    line.slots = output_at(source->staging, call->input_type, first);
    for (size_t i = 0; i < conv->implicit.folded_lines; i++, line.y += call->geometry.down.dilation) {
        for (size_t tap = 0; tap < conv->frames.taps; tap++) {
            struct range part = overlap(inputs, (struct range){tap * conv->channels, conv->channels});
            if (part.count == 0) continue;
            part.first += source->group * conv->channels - tap * conv->channels;
            line.image = frame_under(call, image, tap);
            stage_line(call, line, part, ld * size);
            line.slots += part.count * size;
        }
    }
}

/* A row is its window's columns, side by side. Where neighbouring windows share columns, their rows overlap,
 * and each column is staged once. */
static void pack_windows(const struct band_packing *packing, struct slot_line line) {
    const struct row_source *source = &packing->source;
    const struct implicit_plan *plan = &source->call->conv->implicit;
    ptrdiff_t dilation = source->call->geometry.across.dilation;
    size_t column = source->depth / plan->folded_columns, step = (size_t)line.step, ld = source->depth;
    struct slot_line staged = line;
    if (dilation == 1 && step <= plan->folded_columns) {
        staged.count = (line.count - 1) * step + plan->folded_columns;
        staged.step = 1;
        stage_columns(source, staged, 0, column);
        ld = step * column;
    } else {
        for (size_t tap = 0; tap < plan->folded_columns; tap++, staged.x += dilation)
            stage_columns(source, staged, tap * column, ld);
    }
    pack_rows(packing, rows_at(source, source->staging, ld, line.count), line.slots);
}

static void pack_folded(const void *context, struct slot_line line) {
    const struct band_packing *packing = context;
    for (size_t left = line.count; left > 0; left -= line.count) {
        line.count = smaller(left, STAGED_ROWS);
        pack_windows(packing, line);
        line.x += (ptrdiff_t)line.count * line.step;
        line.slots += line.count * packing->slots->stride;
    }
}

static void pack_part_of_line(const void *context, struct slot_line line) {
    const struct band_packing *packing = context;
    const size_t stride = packing->slots->stride;
    const char *end = line.slots + line.count * stride;
    if (end <= packing->first || line.slots >= packing->end) return;
    if (end > packing->end) line.count -= (size_t)(end - packing->end) / stride;
    if (line.slots < packing->first) {
        const size_t before = (size_t)(packing->first - line.slots) / stride;
        line.x += (ptrdiff_t)before * line.step;
        line.slots += before * stride;
        line.count -= before;
    }
    packing->pack(packing, line);
}

void halfk_pack_band(const struct row_source *source, const struct band *band, struct range part,
                     struct packed_rows *slots) {
    const halfk_conv *conv = source->call->conv;
    const struct band_packing packing = {*source, slots, slots->data + part.first * slots->stride,
                                         slots->data + end_of(part) * slots->stride,
                                         conv->implicit.rows_overlap ? pack_overlapping
                                         : is_staged(conv)           ? pack_folded
                                                                     : pack_pixels};
    halfk_fill_band(&source->call->geometry, band, slots->data, slots->stride,
                    part.count < band_slots(*band) ? pack_part_of_line : packing.pack, &packing);
}
