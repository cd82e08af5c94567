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

/* A few channels would spend their time in calling memcpy, so they move as two blocks that may overlap. */
static void copy_pixels(halfk_f16 *to, size_t to_ld, const halfk_f16 *from, size_t from_ld, size_t count,
                        size_t channels) {
    if (to_ld == channels && from_ld == channels) {
        memcpy(to, from, count * channels * sizeof *to);
        return;
    }
    UNROLLED (power, 4) {
        const size_t block = (size_t)1 << power;
        if (channels > 2 * block) continue;
        for (size_t i = 0, rest = channels - block; i < count; i++) {
            memcpy(to + i * to_ld, from + i * from_ld, block * sizeof *to);
            memcpy(to + i * to_ld + rest, from + i * from_ld + rest, block * sizeof *to);
        }
        return;
    }
    for (size_t i = 0; i < count; i++) memcpy(to + i * to_ld, from + i * from_ld, channels * sizeof *to);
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
        if (inside.first > 0) copy_pixels(columns, ld, zeros, 0, inside.first, channels);
        if (end < run.count) copy_pixels(columns + end * ld, ld, zeros, 0, run.count - end, channels);
        if (inside.count > 0) {
            const halfk_f16 *first =
                input_pixel(call, run.image, run.y, run.x + (ptrdiff_t)inside.first * run.step);
            copy_pixels(columns + inside.first * ld, ld, first + source->first_channel,
                        (size_t)run.step * call->input_ld, inside.count, channels);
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
    fill_band(&source->call->geometry, band, slots, source->slot_bytes,
              conv->implicit.depth > conv->inputs ? pack_folded : pack_pixels, source);
}
