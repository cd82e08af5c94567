#include "implicit_rows.h"

#include <string.h>

static void pack_rows(const struct row_source *source, const halfk_f16 *rows, size_t ld, size_t count,
                      char *slots) {
    source->call->conv->implicit.method->pack_a(rows, HALFK_F16, ld, count, source->depth, slots,
                                                source->slot_bytes);
}

/* Straight from the image, where all of each row lies inside it and is contiguous. */
static void pack_in_place(const struct row_source *source, struct slot_run run) {
    const struct conv_call *call = source->call;
    if (run.count == 0) return;
    pack_rows(source, input_pixel(call, run.image, run.y, run.x) + source->first_channel,
              (size_t)run.step * call->input_ld, run.count, run.slots);
}

static void pack_pixels(const void *context, struct slot_run run) {
    const struct row_source *source = context;
    pack_in_place(source, halfk_clear_padding(&source->call->geometry, run, source->slot_bytes));
}

static struct slot_run part_of(struct slot_run run, size_t first, size_t count, size_t slot_bytes) {
    run.x += (ptrdiff_t)first * run.step;
    run.slots += first * slot_bytes;
    run.count = count;
    return run;
}

/* Pieces this short would spend their time in calling memcpy, so they move as two blocks that may overlap. */
INLINE void copy_ends(char *to, size_t to_stride, const char *from, size_t from_stride, size_t count,
                      size_t bytes, const size_t block) {
    for (size_t i = 0; i < count; i++, to += to_stride) {
        memcpy(to, from + i * from_stride, block);
        memcpy(to + bytes - block, from + i * from_stride + bytes - block, block);
    }
}

static void copy_pieces(char *to, size_t to_stride, const char *from, size_t from_stride, size_t count,
                        size_t bytes) {
    UNROLLED (power, 5) {
        const size_t block = sizeof(halfk_f16) << power;
        if (bytes > 2 * block) continue;
        copy_ends(to, to_stride, from, from_stride, count, bytes, block);
        return;
    }
    for (size_t i = 0; i < count; i++) memcpy(to + i * to_stride, from + i * from_stride, bytes);
}

/* Copies `taps` neighbouring taps of each row, which must be contiguous, or zeros where the first is padding.
 */
static void gather_taps(const struct row_source *source, struct slot_run run, size_t taps, halfk_f16 *rows) {
    const struct conv_call *call = source->call;
    size_t bytes = taps * call->conv->inputs * sizeof *rows;
    struct range inside = pixels_inside(&call->geometry, run);
    for (size_t i = 0; i < inside.first; i++) memset(rows + i * source->depth, 0, bytes);
    for (size_t i = inside.first + inside.count; i < run.count; i++)
        memset(rows + i * source->depth, 0, bytes);
    if (inside.count == 0) return;
    const halfk_f16 *first = input_pixel(call, run.image, run.y, run.x + (ptrdiff_t)inside.first * run.step);
    copy_pieces((char *)(rows + inside.first * source->depth), source->depth * sizeof *rows,
                (const char *)(first + source->first_channel),
                (size_t)run.step * call->input_ld * sizeof *rows, inside.count, bytes);
}

/* Gathers the folded taps, `together` at a time, and packs those rows. */
static void pack_gathered(const struct row_source *source, struct slot_run run, size_t together) {
    const struct geometry *geometry = &source->call->geometry;
    const halfk_conv *conv = source->call->conv;
    for (size_t done = 0; done < run.count; done += STAGED_ROWS) {
        struct slot_run part = part_of(run, done, smaller(STAGED_ROWS, run.count - done), source->slot_bytes);
        halfk_f16 *rows = source->staging;
        for (size_t line = 0; line < conv->implicit.folded_lines; line++) {
            for (size_t tap = 0; tap < conv->implicit.folded_columns; tap += together) {
                struct slot_run shifted = part;
                shifted.y += (ptrdiff_t)line * geometry->down.dilation;
                shifted.x += (ptrdiff_t)tap * geometry->across.dilation;
                gather_taps(source, shifted, together, rows);
                rows += together * conv->inputs;
            }
        }
        pack_rows(source, source->staging, source->depth, part.count, part.slots);
    }
}

/* Away from the image's sides, a line of taps is one piece of memory, unless the pixels or taps have gaps. */
static void pack_folded(const void *context, struct slot_run run) {
    const struct row_source *source = context;
    const struct conv_call *call = source->call;
    const struct implicit_plan *plan = &call->conv->implicit;
    ptrdiff_t starts = call->geometry.across.size - (ptrdiff_t)plan->folded_columns + 1;
    bool has_gaps = call->geometry.across.dilation > 1 || call->input_ld > call->conv->inputs;
    struct range whole = pixels_within(run, starts > 0 && !has_gaps ? starts : 0);

    size_t end = whole.first + whole.count;
    struct slot_run middle = part_of(run, whole.first, whole.count, source->slot_bytes);
    pack_gathered(source, part_of(run, 0, whole.first, source->slot_bytes), 1);
    if (plan->folded_lines == 1 && is_inside(&call->geometry.down, run.y))
        pack_in_place(source, middle);
    else
        pack_gathered(source, middle, plan->folded_columns);
    pack_gathered(source, part_of(run, end, run.count - end, source->slot_bytes), 1);
}

void halfk_pack_band(const struct row_source *source, const struct band *band, char *slots) {
    const halfk_conv *conv = source->call->conv;
    fill_band(&source->call->geometry, band, slots, source->slot_bytes,
              conv->implicit.depth > conv->inputs ? pack_folded : pack_pixels, source);
}
