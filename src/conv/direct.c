/* Runs a direct convolution. A tile is a box of one image's outputs, in one group. Its band is the input
 * under them as floats, [frame][line][column][channel], and then as integers if one scale suits it. So that
 * the scales do not depend on the threads, nor do the tiles. */
#include "band.h"
#include "direct_plan.h"
#include "runtime/scheduler.h"

#include <string.h>

enum {
    MOST_PIXELS = 480,
    USUAL_BAND = 6144, /* values */
    USUAL_LINE = 768,
    LIFTED_PIXELS = 16 /* that one row of lifts covers */
};

struct tables {
    /* In values, from the band to each window, and from there to each word. */
    uint32_t window_starts[MOST_PIXELS + DIRECT_PIXEL_STEP];
    uint32_t float_offsets[MOST_DIRECT_TERMS + 1], integer_offsets[MOST_DIRECT_TERMS + 1];
    size_t places[MOST_PIXELS + DIRECT_PIXEL_STEP]; /* of the outputs, in pixels from the first */
    uint32_t cover[2 * MOST_DIRECT_TERMS];          /* in chunks */
};

struct schedule {
    const struct conv_call *call;
    const struct gemm_method *packer;
    struct cut cut;
    size_t line_values, frame_values;
    size_t floats, integers, chunks; /* in the scratch, after the tables */
};

static void locate_words(const struct schedule *s, struct tables *tables) {
    const halfk_conv *conv = s->call->conv;
    const struct direct_plan *p = &conv->direct;
    uint32_t *floats = tables->float_offsets, *integers = tables->integer_offsets, *cover = tables->cover;
    for (size_t segment = 0; segment < p->segments; segment++) {
        const struct tap tap = segment_start(conv, segment);
        const size_t first = tap.frame * s->frame_values +
                             tap.line * conv->window.dilation_h * s->line_values +
                             tap.column * conv->window.dilation_w * conv->channels;
        for (size_t i = 0; i < p->segment_values; i++) *floats++ = (uint32_t)(first + i);
        for (size_t i = 0; i < p->segment_values; i += 2) *integers++ = (uint32_t)(first + i);
        for (size_t i = 0; i < p->segment_chunks; i++) *cover++ = (uint32_t)(first / p->chunk + i);
    }
    *floats = *integers = 0;
}

/* The last pixel repeats, to fill a register tile. */
static void locate_windows(const struct schedule *s, struct box outputs, struct tables *tables) {
    const halfk_conv *conv = s->call->conv;
    const size_t step = conv->window.stride_w * conv->channels;
    size_t pixel = 0;
    for (size_t line = 0; line < outputs.lines.count; line++) {
        const size_t start = line * conv->window.stride_h * s->line_values, place = line * s->cut.columns;
        for (size_t i = 0; i < outputs.columns.count; i++, pixel++) {
            tables->window_starts[pixel] = (uint32_t)(start + i * step);
            tables->places[pixel] = place + i;
        }
    }
    for (size_t i = 0; i < DIRECT_PIXEL_STEP; i++) {
        tables->window_starts[pixel + i] = tables->window_starts[pixel - 1];
        tables->places[pixel + i] = tables->places[pixel - 1];
    }
}

/* The zeros that pad a packed row to a whole vector fall on padding, or on pixels that are packed later. */
static void pack_line(const struct schedule *s, const void *input, size_t pixels, const float *lifts,
                      float *line) {
    const struct conv_call *call = s->call;
    const size_t channels = call->conv->channels;
    size_t in_row = !lifts ? pixels : call->conv->frames.taps == 1 ? LIFTED_PIXELS : 1;
    if (call->input_ld != channels) in_row = 1;
    for (size_t done = 0, rows; done < pixels; done += rows * in_row) {
        in_row = smaller(in_row, pixels - done);
        rows = in_row == 1 ? pixels - done : in_row == LIFTED_PIXELS ? (pixels - done) / LIFTED_PIXELS : 1;
        s->packer->pack_a(&(struct a_rows){element_at(input, call->input_type, done * call->input_ld),
                                           call->input_type, in_row * call->input_ld, rows, in_row * channels,
                                           conv_rounds(call->conv), lifts},
                          &(struct packed_rows){.data = (char *)(line + done * channels),
                                                .stride = in_row * channels * sizeof(float)});
    }
}

/* Returns the count of values, which zeros make up to whole steps. */
static size_t fill_band(const struct schedule *s, struct box outputs, size_t group, float *band) {
    const halfk_conv *conv = s->call->conv;
    const struct geometry *g = &s->call->geometry;
    const struct range lines = positions_under(&g->down, outputs.lines),
                       columns = positions_under(&g->across, outputs.columns);
    const size_t above = lines.first - (size_t)window_start(&g->down, outputs.lines.first),
                 before = columns.first - (size_t)window_start(&g->across, outputs.columns.first);
    size_t filled = 0;
    for (size_t tap = 0; tap < conv->frames.taps && columns.count > 0; tap++) {
        const float *lifts = lifts_from(conv, group, tap * conv->channels);
        const size_t frame = frame_under(s->call, outputs.images.first, tap);
        for (size_t i = 0; i < lines.count && frame != NO_FRAME; i++) {
            const size_t first =
                tap * s->frame_values + (above + i) * s->line_values + before * conv->channels;
            if (filled < first) memset(band + filled, 0, (first - filled) * sizeof *band);
            pack_line(s,
                      input_at(s->call, frame, (ptrdiff_t)(lines.first + i), (ptrdiff_t)columns.first,
                               group * conv->channels),
                      columns.count, lifts, band + first);
            filled = first + columns.count * conv->channels;
        }
    }
    const size_t count = round_up((conv->frames.taps - 1) * s->frame_values +
                                      span_of(&g->down, outputs.lines.count) * s->line_values,
                                  BAND_STEP);
    memset(band + filled, 0, (count - filled) * sizeof *band);
    return count;
}

/* Returns what a step of the integers is worth, or 0 if the floats must serve. */
static float scale_band(const struct schedule *s, struct box outputs, size_t count, char *scratch) {
    const halfk_conv *conv = s->call->conv;
    const struct direct_plan *p = &conv->direct;
    const struct tables *tables = (void *)scratch;
    if (!p->integers) return 0;
    return p->integers->scale_band(&(struct band_scaling){
        .floats = (void *)(scratch + s->floats),
        .integers = (void *)(scratch + s->integers),
        .chunks = (void *)(scratch + s->chunks),
        .count = count,
        .long_chunk = p->chunk,
        .lines = outputs.lines.count,
        .line_chunks = conv->window.stride_h * s->line_values / p->chunk,
        .starts = (outputs.columns.count - 1) * conv->window.stride_w * conv->channels / p->chunk + 1,
        .cover = tables->cover,
        .covered = p->segments * p->segment_chunks,
        /* One of so few channels must not pass for many values. */
        .small_for_each_large = conv->channels <= 4 ? 1 : 3});
}

static void run_tile(const struct schedule *s, struct box outputs, size_t group, char *scratch) {
    const halfk_conv *conv = s->call->conv;
    const struct direct_plan *p = &conv->direct;
    const struct tables *tables = (void *)scratch;
    const struct direct_weights weights = direct_weights_of(conv, group);
    const float step =
        scale_band(s, outputs, fill_band(s, outputs, group, (void *)(scratch + s->floats)), scratch);
    const bool in_integers = step > 0;
    struct epilogue output = epilogue_from_row(s->call->output, box_start(&s->cut, outputs));
    output.c = output_at(output.c, output.c_type, group * conv->outputs);
    if (output.residual) output.residual = element_at(output.residual, output.c_type, group * conv->outputs);
    static const float no_bias[MOST_DIRECT_OUTPUTS];
    struct direct_block block = {
        .band = scratch + (in_integers ? s->integers : s->floats),
        .word_offsets = in_integers ? tables->integer_offsets : tables->float_offsets,
        .words = in_integers ? integer_words(p) : float_words(p),
        .weights = in_integers ? (char *)weights.pairs : (char *)weights.floats,
        .columns = conv->outputs,
        .weight_steps = weights.steps,
        .bias = conv->bias ? conv->bias + group * conv->outputs : no_bias,
        .band_step = step,
        .output = &output,
        .only_clamps = !output.residual &&
                       (output.activation.kind == HALFK_IDENTITY || is_clamp(output.activation.kind))};
    for (size_t done = 0, pixels = box_size(outputs); done < pixels; done += block.pixels) {
        block.window_starts = tables->window_starts + done;
        block.places = tables->places + done;
        block.pixels = smaller(2 * DIRECT_PIXEL_STEP, pixels - done);
        (in_integers ? p->integers : p->floats)->multiply(&block);
    }
}

static void run_tiles(const void *context, struct claims *claims, void *scratch) {
    const struct schedule *s = context;
    const size_t groups = s->call->conv->groups;
    struct tables *tables = scratch;
    locate_words(s, tables);
    for (size_t tile, lines = 0, columns = 0; claim_tile(claims, &tile);) {
        const struct box outputs = box_at(&s->cut, tile / groups);
        if (outputs.lines.count != lines || outputs.columns.count != columns)
            locate_windows(s, outputs, tables);
        lines = outputs.lines.count;
        columns = outputs.columns.count;
        run_tile(s, outputs, tile % groups, scratch);
    }
}

/* A band should fit the first cache, but not be mostly the rim that its neighbours have too. */
static struct cut cut_images(const struct conv_call *call) {
    const struct geometry *g = &call->geometry;
    const halfk_shape output = g->output;
    /* Up to three frames may each have the usual room. */
    const size_t channels = call->conv->channels * divide_up(call->conv->frames.taps, 3);
    ASSUME(channels > 0 && output.width > 0);
    const size_t in_line = output.height == 1 || g->down.taps == 1 ? USUAL_BAND : USUAL_LINE;
    const size_t columns =
        smaller(larger(in_line / ((size_t)g->across.stride * channels), DIRECT_PIXEL_STEP), MOST_PIXELS);
    const size_t column_parts = divide_up(output.width, columns),
                 width = divide_up(output.width, column_parts);
    const size_t line_values = span_of(&g->across, width) * channels, rim = span_of(&g->down, 1) - 1;
    ASSUME(width > 0 && line_values > 0);
    const size_t lines = larger(USUAL_BAND / line_values, 3 * rim) / (size_t)g->down.stride;
    return (struct cut){output.batch,
                        output.height,
                        output.width,
                        output.batch,
                        divide_up(output.height, smaller(larger(lines, 1), MOST_PIXELS / width)),
                        column_parts,
                        1};
}

static size_t lay_out_scratch(struct schedule *s) {
    const halfk_conv *conv = s->call->conv;
    const struct direct_plan *p = &conv->direct;
    const struct geometry *g = &s->call->geometry;
    const struct box largest = box_at(&s->cut, 0);
    const size_t overhang = p->segment_chunks * p->chunk - p->segment_values;
    s->line_values = round_up(span_of(&g->across, largest.columns.count) * conv->channels + overhang, CHUNK);
    s->frame_values = span_of(&g->down, largest.lines.count) * s->line_values;
    const size_t values = conv->frames.taps * s->frame_values + 2 * BAND_STEP;
    size_t bytes = 0;
    reserve(&bytes, sizeof(struct tables));
    s->floats = reserve(&bytes, values * sizeof(float));
    s->integers = reserve(&bytes, p->integers ? values * sizeof(int16_t) : 0);
    s->chunks = reserve(&bytes, p->integers ? (values / CHUNK + 2 * PANEL) * sizeof(float) : 0);
    return bytes;
}

static halfk_status run(const struct conv_call *call, const halfk_threadpool *threads) {
    struct schedule s = {call, select_kernel(call->conv->target, halfk_few_outputs_choices),
                         .cut = cut_images(call)};
    const size_t tasks = halfk_tasks_for(threads, direct_products(call) / 32), bytes = lay_out_scratch(&s);
    return halfk_run_job(call->name,
                         &(struct job){box_count(&s.cut) * call->conv->groups, tasks, bytes, run_tiles, &s},
                         threads);
}

static struct product_plan product(const halfk_conv *conv) {
    return (struct product_plan){.in_integers = true, .depth = LIFTED_PIXELS * conv->inputs};
}

const struct conv_algorithm halfk_conv_direct_in_integers = {halfk_plan_direct_in_integers, product,
                                                             halfk_pack_direct, run},
                            halfk_conv_direct_in_floats = {halfk_plan_direct_in_floats, NULL,
                                                           halfk_pack_direct, run};
