/* Packs the rows of A for an implicit GEMM. */
#include "implicit_gemm.h"

#include <string.h>

static void pack_rows(const struct row_source *source, const halfk_f16 *rows, size_t ld, size_t count,
                      char *slots) {
    const struct gemm_method *method = source->call->conv->implicit.method;
    method->pack_a(rows, HALFK_F16, ld, count, source->depth, slots, source->slot_bytes);
}

static void pack_pixels(const void *context, struct slot_run run) {
    const struct row_source *source = context;
    const struct conv_call *call = source->call;
    run = halfk_clear_padding(&call->geometry, run, source->slot_bytes);
    if (run.count == 0) return;
    pack_rows(source, input_pixel(call, run.image, run.y, run.x) + source->first_channel,
              (size_t)run.step * call->input_ld, run.count, run.slots);
}

/* A slot holds every pixel from one window's start to the next's. The zeros that pad a packed row to a whole
 * vector fall on padding, or on pixels that are packed later. */
static void pack_overlapping(const void *context, struct slot_run run) {
    const struct row_source *source = context;
    const struct conv_call *call = source->call;
    const struct gemm_method *method = call->conv->implicit.method;
    size_t channels = call->conv->inputs, pixel_bytes = channels * sizeof(float);
    run.count *= (size_t)run.step;
    run.step = 1;
    run = halfk_clear_padding(&call->geometry, run, pixel_bytes);
    if (run.count == 0) return;
    const halfk_f16 *pixels = input_pixel(call, run.image, run.y, run.x) + source->first_channel;
    if (call->input_ld == channels)
        method->pack_a(pixels, HALFK_F16, 0, 1, run.count * channels, run.slots, 0);
    else
        method->pack_a(pixels, HALFK_F16, call->input_ld, run.count, channels, run.slots, pixel_bytes);
}

struct pixel_copy {
    halfk_f16 *to;
    const halfk_f16 *from;
    size_t to_ld, from_ld, pixels, channels;
};

/* The first and the last `block` channels of each pixel, which must cover it. */
INLINE void copy_ends(struct pixel_copy c, const size_t block) {
    for (size_t i = 0, last = c.channels - block; i < c.pixels; i++) {
        memcpy(c.to + i * c.to_ld, c.from + i * c.from_ld, block * sizeof *c.to);
        memcpy(c.to + i * c.to_ld + last, c.from + i * c.from_ld + last, block * sizeof *c.to);
    }
}

/* A few channels would spend their time in calling memcpy. */
static void copy_pixels(struct pixel_copy c) {
    if (c.to_ld == c.channels && c.from_ld == c.channels)
        memcpy(c.to, c.from, c.pixels * c.channels * sizeof *c.to);
    else if (c.channels <= 2)
        copy_ends(c, 1);
    else if (c.channels <= 4)
        copy_ends(c, 2);
    else if (c.channels <= 8)
        copy_ends(c, 4);
    else if (c.channels <= 16)
        copy_ends(c, 8);
    else if (c.channels <= 32)
        copy_ends(c, 16);
    else
        for (size_t i = 0; i < c.pixels; i++)
            memcpy(c.to + i * c.to_ld, c.from + i * c.from_ld, c.channels * sizeof *c.to);
}

/* For each pixel of the run, stages the column of folded taps that starts there: [line][channel]. */
static void stage_columns(const struct row_source *source, struct slot_run run, halfk_f16 *columns,
                          size_t ld) {
    static const halfk_f16 zeros[MOST_FOLDED_DEPTH];
    const struct conv_call *call = source->call;
    size_t channels = call->conv->inputs;
    for (size_t line = 0; line < call->conv->implicit.folded_lines; line++, columns += channels) {
        struct range inside = pixels_inside(&call->geometry, run);
        size_t end = inside.first + inside.count;
        if (inside.first > 0) copy_pixels((struct pixel_copy){columns, zeros, ld, 0, inside.first, channels});
        if (end < run.count)
            copy_pixels((struct pixel_copy){columns + end * ld, zeros, ld, 0, run.count - end, channels});
        if (inside.count > 0) {
            const halfk_f16 *first =
                input_pixel(call, run.image, run.y, run.x + (ptrdiff_t)inside.first * run.step);
            copy_pixels((struct pixel_copy){columns + inside.first * ld, first + source->first_channel, ld,
                                            (size_t)run.step * call->input_ld, inside.count, channels});
        }
        run.y += call->geometry.down.dilation;
    }
}

/* A row is its window's columns, side by side. Where neighbouring windows share columns, their rows overlap,
 * and each column is staged once. */
static void pack_windows(const struct row_source *source, struct slot_run run) {
    const struct implicit_plan *plan = &source->call->conv->implicit;
    ptrdiff_t dilation = source->call->geometry.across.dilation;
    size_t column = source->depth / plan->folded_columns, step = (size_t)run.step, ld = source->depth;
    struct slot_run staged = run;
    if (dilation == 1 && step <= plan->folded_columns) {
        staged.count = (run.count - 1) * step + plan->folded_columns;
        staged.step = 1;
        stage_columns(source, staged, source->staging, column);
        ld = step * column;
    } else {
        for (size_t tap = 0; tap < plan->folded_columns; tap++, staged.x += dilation)
            stage_columns(source, staged, source->staging + tap * column, ld);
    }
    pack_rows(source, source->staging, ld, run.count, run.slots);
}

static void pack_folded(const void *context, struct slot_run run) {
    const struct row_source *source = context;
    for (size_t left = run.count; left > 0; left -= run.count) {
        run.count = smaller(left, STAGED_ROWS);
        pack_windows(source, run);
        run.x += (ptrdiff_t)run.count * run.step;
        run.slots += run.count * source->slot_bytes;
    }
}

void halfk_pack_band(const struct row_source *source, const struct band *band, char *slots) {
    const halfk_conv *conv = source->call->conv;
    halfk_fill_band(&source->call->geometry, band, slots, source->slot_bytes,
                    conv->implicit.rows_overlap ? pack_overlapping
                    : is_staged(conv)           ? pack_folded
                                                : pack_pixels,
                    source);
}
