#include "direct_tables.h"

enum { LEAST_STEPS_TO_SKIP = 32 };

INLINE uint32_t lowest_bits(size_t count) { return (1u << count) - 1; }

/* A bit for the first lane of each output. */
INLINE uint32_t every_lane(size_t step) { return 0xFFFF / lowest_bits(step); }

static void locate_steps(const struct direct_schedule *s, const struct direct_layout *layout,
                         struct window_load *steps) {
    const struct direct_plan *p = &s->bands.call->conv->direct;
    const size_t value_bytes = sizeof(uint32_t) / layout->kernels->values_in_word,
                 step_bytes = words_in_step(layout) * sizeof(uint32_t),
                 in_last = p->segment_values - (layout->segment_steps - 1) * values_in_step(layout);
    const uint32_t last_lanes =
        every_lane(layout->lanes_per_output) * lowest_bits(smaller(in_last, layout->lanes_per_output));
    for (size_t segment = 0; segment < p->segments; segment++) {
        const size_t first = segment_offset_in(&s->bands, segment) * value_bytes;
        for (size_t i = 0; i < layout->segment_steps; i++)
            *steps++ = (struct window_load){(uint32_t)(first + i * step_bytes), 0xFFFF};
        steps[-1].lanes = last_lanes;
    }
}

void halfk_cover_segments(const struct direct_schedule *s, uint32_t *starts, struct window_load *vectors) {
    const struct direct_plan *p = &s->bands.call->conv->direct;
    const size_t lanes = p->integers.kernels->lanes,
                 words = p->integers.segment_steps * words_in_step(&p->integers);
    const uint32_t first_loads =
        every_lane(2 * p->integers.lanes_per_output) * lowest_bits(p->integers.lanes_per_output);
    for (size_t segment = 0; segment < p->segments; segment++) {
        const size_t first = segment_offset_in(&s->bands, segment);
        starts[segment] = (uint32_t)(first / p->chunk);
        for (size_t done = 0; done < words; done += lanes)
            *vectors++ = (struct window_load){(uint32_t)(first * sizeof(int16_t) + done * sizeof(uint32_t)),
                                              first_loads & lowest_bits(smaller(words - done, lanes))};
    }
}

/* The last pixel repeats, to fill a register tile. */
static void locate_windows(const struct direct_schedule *s, struct box outputs, size_t value_bytes,
                           uint32_t *starts, size_t *places) {
    const struct conv_call *call = s->bands.call;
    const size_t step = band_stride(&call->geometry.across) * call->conv->channels * value_bytes,
                 line_step = band_stride(&call->geometry.down) * s->bands.line_values * value_bytes,
                 pixel_bytes = call->output.ldc * size_of(call->output.c_type);
    size_t pixel = 0;
    for (size_t line = 0; line < outputs.lines.count; line++) {
        size_t start = line * line_step, place = line * s->bands.cut.columns * pixel_bytes;
        ROLLED for (const size_t end = pixel + outputs.columns.count; pixel < end; pixel++) {
            starts[pixel] = (uint32_t)start;
            places[pixel] = place;
            start += step;
            place += pixel_bytes;
        }
    }
    for (size_t i = 0; i < call->conv->direct.floats.kernels->pixels; i++) {
        starts[pixel + i] = starts[pixel - 1];
        places[pixel + i] = places[pixel - 1];
    }
}

void halfk_update_direct_tables(const struct direct_schedule *s, const struct direct_layout *layout,
                                struct window_tables tables, struct box outputs, struct located *located,
                                char *scratch) {
    if (located->lines == 0) locate_steps(s, layout, (void *)(scratch + tables.steps));
    if (outputs.lines.count != located->lines || outputs.columns.count != located->columns)
        locate_windows(s, outputs, sizeof(uint32_t) / layout->kernels->values_in_word,
                       (void *)(scratch + tables.starts), (void *)(scratch + s->places));
    *located = (struct located){outputs.lines.count, outputs.columns.count};
}

bool halfk_skip_padded_lines(const struct conv_call *call, struct box outputs, struct range pixels,
                             struct range *steps) {
    const struct axis *down = &call->geometry.down;
    const struct direct_plan *p = &call->conv->direct;
    const size_t width = outputs.columns.count, taps = (size_t)down->taps, tile = p->floats.kernels->pixels;
    if (call->conv->frames.taps > 1 || p->segments * p->floats.segment_steps < LEAST_STEPS_TO_SKIP)
        return false;
    const size_t line_steps = p->segments / taps * p->floats.segment_steps;
    bool skips = false;
    for (size_t first = pixels.first; first < end_of(pixels); first += tile) {
        const ptrdiff_t highest = window_start(down, outputs.lines.first + first / width),
                        lowest = window_start(down, outputs.lines.first +
                                                        (smaller(first + tile, end_of(pixels)) - 1) / width);
        const size_t above = smaller(positions_before((struct positions){lowest, down->dilation, taps}, 0),
                                     taps - 1),
                     end = larger(
                         positions_before((struct positions){highest, down->dilation, taps}, down->size),
                         above + 1);
        *steps++ = (struct range){above * line_steps, (end - above) * line_steps};
        skips |= end - above < taps;
    }
    return skips;
}
