#include "direct_band.h"

#include <string.h>

enum {
    MOST_PIXELS = 480,
    USUAL_BYTES = 32 << 10,
    USUAL_LINES = 8,
    MOST_BAND = 1 << 18,
    MOST_OVERHANG = PANEL /* values that a step may read past a window */
};

/* ---- Cutting ---- */

static size_t usual_values(const struct conv_call *call) {
    return USUAL_BYTES / size_of(call->conv->direct.integers.kernels ? type_to_scale(call) : HALFK_F32);
}

/* The last register tile may be part empty. */
double halfk_time_of_band(const struct direct_bands *b, size_t lines, size_t pixels) {
    const halfk_conv *conv = b->call->conv;
    const struct direct_layout *layout = usual_layout(&conv->direct);
    const size_t values = band_span(&b->call->geometry.down, lines) * conv->frames.taps * b->line_values;
    return (double)round_up(pixels, layout->kernels->pixels) * layout->cycles +
           (double)values * (layout->kernels->scale_band ? 0.4 : 0.1) + 400;
}

/* A band should fit the first cache, but not be mostly the rim that its neighbours have too. */
static void cut_lines(struct direct_bands *b, size_t width) {
    const struct axis *down = &b->call->geometry.down;
    const size_t height = b->cut.lines, frames = b->call->conv->frames.taps, rim = band_span(down, 1) - 1;
    /* Up to three frames may each have the usual room. */
    const size_t usual = larger(usual_values(b->call) / (b->line_values * divide_up(frames, 3)), 3 * rim),
                 spanned = larger(usual, band_stride(down) * (MOST_DIRECT_PIXELS / width)),
                 lines_of_outputs =
                     smaller(spanned, MOST_BAND / (b->line_values * frames)) / band_stride(down);
    const size_t most = larger(smaller(lines_of_outputs, MOST_PIXELS / width), 1),
                 least_parts = divide_up(height, most);
    double least_time = 0;
    for (size_t i = 0, parts = least_parts; least_parts > 1 && i < 3 && parts <= height; i++) {
        const size_t lines = height / parts, taller = height % parts;
        const double time = (double)taller * halfk_time_of_band(b, lines + 1, (lines + 1) * width) +
                            (double)(parts - taller) * halfk_time_of_band(b, lines, lines * width);
        if (i == 0 || time < least_time) least_time = time, b->cut.line_parts = parts;
        parts = larger(divide_up(height, larger(most, i + 2) - i - 1), parts + 1);
    }
}

struct direct_bands halfk_cut_direct_bands(const struct conv_call *call) {
    const halfk_conv *conv = call->conv;
    const struct direct_plan *p = &conv->direct;
    const struct geometry *g = &call->geometry;
    const halfk_shape output = g->output;
    const size_t in_line = output.height == 1 || g->down.taps == 1 ? usual_values(call)
                                                                   : usual_values(call) / USUAL_LINES,
                 pixel_values = band_stride(&g->across) * conv->channels * divide_up(conv->frames.taps, 3),
                 step = p->floats.kernels->pixels;
    ASSUME(pixel_values > 0 && output.width > 0);
    const size_t most = smaller(larger(in_line / pixel_values / step * step, DIRECT_PIXEL_STEP), MOST_PIXELS);
    struct direct_bands b = {call, select_kernel(conv->target, halfk_few_outputs_choices),
                             select_kernel(conv->target, halfk_small_groups_choices),
                             .cut = {output.batch, output.height, output.width, output.batch, 1,
                                     divide_up(output.width, most), step}};
    const size_t width = even_part(output.width, step, b.cut.column_parts, 0).count;
    b.line_values = band_span(&g->across, width) * conv->channels;
    if (p->integers.kernels)
        b.line_values =
            round_up_to_power(b.line_values + p->segment_chunks * p->chunk - p->segment_values, CHUNK);
    if (output.height > 1) cut_lines(&b, width);
    b.frame_values = band_span(&g->down, divide_up(output.height, b.cut.line_parts)) * b.line_values;
    return b;
}

/* ---- Filling ---- */

/* A band's lines or columns. */
struct band_positions {
    struct range inside; /* the image, counted in the band */
    ptrdiff_t first;     /* of those, in the image */
    size_t step;
};

static struct band_positions positions_of(const struct axis *axis, struct range outputs) {
    const struct positions all = {window_start(axis, outputs.first), axis->taps > 1 ? 1 : axis->stride,
                                  band_span(axis, outputs.count)};
    const struct range inside = positions_within(all, axis->size);
    return (struct band_positions){inside, all.first + (ptrdiff_t)inside.first * all.step, (size_t)all.step};
}

/* The zeros that pad a packed row to a whole vector fall on padding, or on pixels that are packed later. */
static void pack_line(const struct direct_bands *b, const void *input, size_t ld, size_t pixels,
                      const float *lifts, float *line) {
    const struct conv_call *call = b->call;
    const size_t channels = call->conv->channels;
    if (ld != channels && !lifts && channels <= 4 * PANEL) {
        b->gatherer->fill_slots(&(struct group_pixels){input, call->input_type, conv_rounds(call->conv), ld,
                                                       pixels, channels, b->gatherer->lanes, NULL},
                                (char *)line, channels * sizeof(float));
        return;
    }
    size_t in_row = !lifts ? pixels : call->conv->frames.taps == 1 ? LIFTED_PIXELS : 1;
    if (ld != channels) in_row = 1;
    for (size_t done = 0, rows; done < pixels; done += rows * in_row) {
        in_row = smaller(in_row, pixels - done);
        rows = in_row == 1 ? pixels - done : in_row == LIFTED_PIXELS ? (pixels - done) / LIFTED_PIXELS : 1;
        b->packer->pack_a(&(struct a_rows){element_at(input, call->input_type, done * ld), call->input_type,
                                           in_row * ld, rows, in_row * channels, conv_rounds(call->conv),
                                           lifts},
                          &(struct packed_rows){.data = (char *)(line + done * channels),
                                                .stride = in_row * channels * sizeof(float)});
    }
}

size_t halfk_fill_direct_band(const struct direct_bands *b, struct box outputs, size_t group, halfk_type type,
                              char *band) {
    const halfk_conv *conv = b->call->conv;
    const struct geometry *g = &b->call->geometry;
    const struct band_positions lines = positions_of(&g->down, outputs.lines),
                                columns = positions_of(&g->across, outputs.columns);
    const size_t size = size_of(type), pixel_bytes = conv->channels * size,
                 ld = columns.step * b->call->input_ld,
                 line_ld = lines.step * g->input.width * b->call->input_ld;
    char *filled = band;
    for (size_t tap = 0; tap < conv->frames.taps && columns.inside.count > 0 && lines.inside.count > 0;
         tap++) {
        const size_t frame = frame_under(b->call, outputs.images.first, tap);
        if (frame == NO_FRAME) continue;
        const float *lifts = lifts_from(conv, group, tap * conv->channels);
        const void *first = input_at(b->call, frame, lines.first, columns.first, group * conv->channels);
        char *line = band + (tap * b->frame_values + lines.inside.first * b->line_values) * size +
                     columns.inside.first * pixel_bytes;
        for (size_t i = 0; i < lines.inside.count; i++, line += b->line_values * size) {
            const void *input = element_at(first, b->call->input_type, i * line_ld);
            if (filled < line) memset(filled, 0, (size_t)(line - filled));
            if (type == b->call->input_type && !lifts &&
                (type == HALFK_F16 || (!conv_rounds(conv) && ld == conv->channels)))
                halfk_copy_pixels(&(struct pixel_copy){line, input, pixel_bytes, ld * size,
                                                       columns.inside.count, pixel_bytes});
            else
                pack_line(b, input, ld, columns.inside.count, lifts, (void *)line);
            filled = line + columns.inside.count * pixel_bytes;
        }
    }
    const size_t count =
        round_up_to_power((conv->frames.taps - 1) * b->frame_values +
                              band_span(&g->down, outputs.lines.count) * b->line_values + MOST_OVERHANG,
                          BAND_STEP);
    memset(filled, 0, (size_t)(band + count * size - filled));
    return count;
}
