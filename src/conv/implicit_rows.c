#include "implicit_rows.h"

#include <string.h>

struct band_packing {
    struct row_source source;
    struct packed_rows *slots;
};

static const void *first_pixel_of(const struct row_source *source, struct slot_line line) {
    const struct conv_call *call = source->call;
    return input_at(call, line.image, line.y, line.x, source->group * call->conv->inputs + source->first);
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

/* Its sizes count bytes. */
struct pixel_copy {
    char *to;
    const char *from;
    size_t to_stride, from_stride, pixels, bytes;
};

/* The first and the last `block` bytes of each pixel, which must cover it. */
INLINE void copy_ends(struct pixel_copy c, const size_t block) {
    for (size_t i = 0, last = c.bytes - block; i < c.pixels; i++) {
        memcpy(c.to + i * c.to_stride, c.from + i * c.from_stride, block);
        memcpy(c.to + i * c.to_stride + last, c.from + i * c.from_stride + last, block);
    }
}

/* A few channels would spend their time in calling memcpy. */
static void copy_pixels(struct pixel_copy c) {
    if (c.to_stride == c.bytes && c.from_stride == c.bytes)
        memcpy(c.to, c.from, c.pixels * c.bytes);
    else if (c.bytes <= 4)
        copy_ends(c, 2);
    else if (c.bytes <= 8)
        copy_ends(c, 4);
    else if (c.bytes <= 16)
        copy_ends(c, 8);
    else if (c.bytes <= 32)
        copy_ends(c, 16);
    else if (c.bytes <= 64)
        copy_ends(c, 32);
    else
        for (size_t i = 0; i < c.pixels; i++)
            memcpy(c.to + i * c.to_stride, c.from + i * c.from_stride, c.bytes);
}

/* Stages some of a group's channels for each pixel of the line, whose image is one of the input's. */
static void stage_line(const struct conv_call *call, struct slot_line line, struct range channels,
                       size_t stride) {
    static const char zeros[MOST_FOLDED_DEPTH * sizeof(float)];
    const size_t size = size_of(call->input_type), bytes = channels.count * size;
    const struct range inside = pixels_inside(&call->geometry, line);
    const size_t end = end_of(inside);
    if (inside.first > 0) copy_pixels((struct pixel_copy){line.slots, zeros, stride, 0, inside.first, bytes});
    if (end < line.count)
        copy_pixels(
            (struct pixel_copy){line.slots + end * stride, zeros, stride, 0, line.count - end, bytes});
    if (inside.count == 0) return;
    const void *first =
        input_at(call, line.image, line.y, line.x + (ptrdiff_t)inside.first * line.step, channels.first);
    copy_pixels((struct pixel_copy){line.slots + inside.first * stride, first, stride,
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

void halfk_pack_band(const struct row_source *source, const struct band *band, struct packed_rows *slots) {
    const halfk_conv *conv = source->call->conv;
    halfk_fill_band(&source->call->geometry, band, slots->data, slots->stride,
                    conv->implicit.rows_overlap ? pack_overlapping
                    : is_staged(conv)           ? pack_folded
                                                : pack_pixels,
                    &(struct band_packing){*source, slots});
}
