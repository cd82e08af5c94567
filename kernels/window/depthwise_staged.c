/* Depthwise convolution through a copy, for images whose own layout does not suit vectors.
 *
 * A patch of the input is staged in L1 as fp32, with zeros for the padding at its sides. With no edge left to
 * meet, a few neighbouring outputs can be joined into one pixel of more channels, which fills more lanes. The
 * filter is repeated to match, and tiles run over the copy. */
#include "depthwise_tile.h"

enum {
    WIDEST_PIXEL = 5 * LANES, /* a wider one is staged in slabs */
    SLAB = 2 * LANES,
    USUAL_FLOATS = 7 << 10, /* of staged inputs, which stay in L1 */
    MOST_FLOATS = WINDOW_SCRATCH / sizeof(float)
};

/* ---- The layout, in floats. The bias comes first, then the filter, and then the inputs. ---- */

INLINE size_t staged_channels(const struct depthwise_problem *p) {
    return p->geometry.input.channels <= WIDEST_PIXEL ? p->geometry.input.channels : SLAB;
}

/* Each row has a vector to spare, which loads and stores may overrun. */
INLINE uint64_t padded_row(uint64_t floats) { return (floats + 2 * LANES - 1) / LANES * LANES; }

INLINE uint64_t weight_row(const struct depthwise_problem *p, size_t joined) {
    return padded_row((uint64_t)joined * staged_channels(p) * p->multiplier);
}

INLINE uint64_t input_row(const struct depthwise_problem *p, size_t columns) {
    return padded_row((uint64_t)span_of(&p->geometry.across, columns) * staged_channels(p));
}

/* The travel of joined windows over a staged row. */
INLINE struct axis joined_axis(const struct axis *axis, size_t joined, size_t columns) {
    return (struct axis){(ptrdiff_t)span_of(axis, columns),
                         axis->taps,
                         axis->stride * (ptrdiff_t)joined,
                         axis->dilation,
                         0,
                         0};
}

/* ---- Copying ---- */

/* Repeats one pixel's values until they fill the row. `repeats` does so within a vector, `step` lanes of it.
 */
INLINE void stage_weights(float *row, size_t length, halfk_type type, const void *source, size_t first,
                          size_t count, vint repeats, size_t step) {
    if (count <= LANES) {
        const vfloat x = permute(load_weights(type, source, first, count), repeats);
        ROLLED for (size_t i = 0; i < length; i += step) store_f32(row + i, x);
        return;
    }
    ROLLED for (size_t i = 0; i < length; i += count) {
        ROLLED for (size_t next = 0; next < count; next += LANES) {
            const size_t c = smaller(next, count - LANES);
            store_f32(row + i + c, load_weights(type, source, first + c, LANES));
        }
    }
}

/* `channels` are the output's. */
static void stage_filter(float *staged, const struct depthwise_problem *p, size_t joined,
                         struct range channels) {
    const size_t row = (size_t)weight_row(p, joined), count = channels.count;
    const size_t step = count < LANES ? LANES / (unsigned)count * count : LANES;
    const vint repeats =
        lane_numbers() - divide_lanes(lane_numbers(), smaller(count, LANES)) * (int32_t)smaller(count, LANES);
    ROLLED for (size_t i = !p->output.bias, taps = taps_of(&p->geometry); i <= taps; i++) {
        stage_weights(staged + i * row, joined * count, i ? p->filter_type : p->output.bias_type,
                      i ? p->filter : p->output.bias, (i ? i - 1 : 0) * output_channels(p) + channels.first,
                      count, repeats, step);
    }
}

/* The same part of each of several rows: `pieces` of `length` elements, which lie side by side once staged.
 */
struct copy {
    size_t pieces, length;
    size_t source_step;   /* or 0 if the pixels have no gaps, and are one piece */
    size_t before, after; /* the zeros on each side */
};

INLINE void clear(float *row, size_t count) {
    ROLLED for (const float *end = row + count; row < end; row += LANES) {
        HIDE(row); /* a call to memset would take longer */
        store_f32(row, splat(0));
    }
}

/* Each store overruns, until the next puts that right. `readable` is from each piece's start. */
INLINE void copy_row(float *row, const halfk_type type, const bool rounds, const char *source,
                     const struct copy copy, size_t readable) {
    clear(row, copy.before);
    row += copy.before;
    const size_t whole = smaller(copy.length, readable / LANES * LANES);
    ROLLED for (size_t piece = 0; piece < copy.pieces; piece++, row += copy.length) {
        const void *input = element_at(source, type, piece * copy.source_step);
        size_t i = 0;
        ROLLED for (; i < whole; i += LANES) store_f32(row + i, load_rounded(type, rounds, input, i, LANES));
        if (__builtin_expect(i < copy.length, 0))
            store_f32(row + i, load_rounded(type, rounds, input, i, (copy.length - i) % LANES));
    }
    clear(row, copy.after);
    store_f32(row + copy.after, splat(0));
}

/* Stages neighbouring rows, from the input's element `first`. */
INLINE void copy_rows_as(const halfk_type type, const bool rounds, float *staged, size_t row_step,
                         const struct depthwise_problem *p, const struct axis *down, size_t first,
                         const struct copy copy) {
    const halfk_shape shape = p->geometry.input;
    const size_t source_row = shape.width * p->input_ld, end = shape.batch * shape.height * source_row;
    const void *input = p->input;
    /* A stride that is longer than the window passes over some rows. */
    const size_t rows = (size_t)down->size, stride = (size_t)down->stride, height = span_of(down, 1);
    size_t tap = height < stride && rows > 0 ? (size_t)down->pad_before % stride : 0;
    ROLLED for (size_t y = 0; y < rows; y++, first += source_row, staged += row_step) {
        if (tap < height)
            copy_row(staged, type, rounds, element_at(input, type, first), copy,
                     copy.source_step ? copy.length : end - first);
        if (++tap == stride) tap = 0;
    }
}

NOINLINE void copy_rows(float *staged, size_t row_step, const struct depthwise_problem *p,
                        const struct axis *down, size_t first, const struct copy *copy) {
    if (PLAIN_LOOPS || p->rounds_input)
        copy_rows_as(PLAIN_LOOPS ? p->input_type : HALFK_F32, p->rounds_input, staged, row_step, p, down,
                     first, *copy);
    else if (p->input_type == HALFK_F16)
        copy_rows_as(HALFK_F16, false, staged, row_step, p, down, first, *copy);
    else
        copy_rows_as(HALFK_F32, false, staged, row_step, p, down, first, *copy);
}

/* Stages those of the rows under these outputs that are not padding, and returns their window's travel. */
static struct axis stage_inputs(float *staged, size_t row_step, const struct depthwise_problem *p,
                                const struct region *patch) {
    const struct geometry *g = &p->geometry;
    const struct range rows = positions_under(&g->down, patch->rows),
                       columns = positions_under(&g->across, patch->columns);
    const size_t channels = patch->channels.count, ld = p->input_ld,
                 span = span_of(&g->across, patch->columns.count);
    const size_t before =
        columns.count ? columns.first - (size_t)window_start(&g->across, patch->columns.first) : 0;
    const bool is_dense = channels == ld;
    const struct copy copy = {is_dense ? 1 : columns.count, is_dense ? columns.count * channels : channels,
                              is_dense ? 0 : ld, before * channels,
                              (span - before - columns.count) * channels};
    struct axis down = g->down;
    down.size = (ptrdiff_t)rows.count;
    down.pad_before = (ptrdiff_t)rows.first - window_start(&g->down, patch->rows.first);
    const size_t pixel = (patch->image * g->input.height + rows.first) * g->input.width + columns.first;
    copy_rows(staged, row_step, p, &down, pixel * ld + patch->channels.first, &copy);
    return down;
}

/* ---- Summing ---- */

/* The patch's channels are the input's. */
static void convolve_patch(const struct depthwise_problem *p, const struct depthwise_plan *plan,
                           const struct region *patch, float *scratch) {
    const struct geometry *g = &p->geometry;
    const size_t joined = plan->joined, inputs = patch->channels.count, outputs = inputs * p->multiplier;
    const size_t tap_floats = (size_t)weight_row(p, joined), row = (size_t)input_row(p, patch->columns.count);
    const size_t whole = patch->columns.count / joined, rest = patch->columns.count % joined;
    float *staged = scratch + (taps_of(g) + 1) * tap_floats;
    const struct block_axis down = {stage_inputs(staged, row, p, patch),
                                    {0, patch->rows.count},
                                    row * sizeof(float),
                                    (size_t)g->across.taps * tap_floats * sizeof(float),
                                    g->output.width};
    const struct block_axis level = {joined_axis(&g->across, joined, patch->columns.count),
                                     {0, whole},
                                     inputs * sizeof(float),
                                     tap_floats * sizeof(float),
                                     joined};
    struct epilogue output = p->output;
    output.c = output_at(output.c, output.c_type, patch->channels.first * p->multiplier);
    if (output.residual)
        output.residual =
            element_at(output.residual, output.residual_type, patch->channels.first * p->multiplier);
    if (output.bias) output.bias = scratch;
    output.bias_type = HALFK_F32;
    const size_t skip = joined > 1 ? ((size_t)g->across.stride - 1) * inputs : 0;
    struct block block = {plan->course.runs_down ? down : level,
                          plan->course.runs_down ? level : down,
                          {0, joined * outputs},
                          (uintptr_t)staged,
                          (const char *)(scratch + tap_floats),
                          HALFK_F32,
                          HALFK_F32,
                          skip ? LANES : larger(joined * inputs, LANES),
                          p->multiplier,
                          skip,
                          outputs,
                          &output,
                          (patch->image * g->output.height + patch->rows.first) * g->output.width +
                              patch->columns.first,
                          finish_of(&output)};
    if (whole > 0) KERNEL(convolve_tiles)(&block, plan->course.spaced);
    if (rest == 0) return;
    (plan->course.runs_down ? &block.across : &block.along)->outputs = (struct range){whole, 1};
    block.channels.count = rest * outputs;
    block.inputs = skip ? LANES : larger(rest * inputs, LANES);
    KERNEL(convolve_tiles)(&block, plan->course.spaced);
}

static void convolve(const struct depthwise_problem *p, const struct depthwise_plan *plan,
                     const struct region *region, void *scratch) {
    NOTE_RUN(staged_depthwise);
    const struct range inputs =
        plan->whole_pixels ? (struct range){0, p->geometry.input.channels} : region->channels;
    struct region patch = {.image = region->image};
    for (size_t c = inputs.first; c < end_of(inputs); c += patch.channels.count) {
        patch.channels = part_from(inputs, c, staged_channels(p));
        stage_filter(scratch, p, plan->joined,
                     (struct range){c * p->multiplier, patch.channels.count * p->multiplier});
        for (size_t y = region->rows.first; y < end_of(region->rows); y += patch.rows.count) {
            patch.rows = even_part_from(region->rows, y, plan->rows);
            for (size_t x = region->columns.first; x < end_of(region->columns); x += patch.columns.count) {
                patch.columns = part_from(region->columns, x, plan->columns);
                convolve_patch(p, plan, &patch, scratch);
            }
        }
    }
}

/* ---- Planning ---- */

/* At a stride of 1, the fewest pixels that leave few lanes idle. At another, the most whose inputs one load
 * covers. Their outputs must lie side by side. */
static size_t pixels_to_join(const struct depthwise_problem *p) {
    const struct geometry *g = &p->geometry;
    const size_t inputs = g->input.channels, outputs = output_channels(p), stride = (size_t)g->across.stride;
    if (outputs > WIDEST_PIXEL || p->output.ldc != outputs ||
        (p->output.residual && p->output.ldr != outputs))
        return 1;
    const size_t most = smaller(g->output.width, stride == 1      ? LANES
                                                 : inputs < LANES ? (LANES - inputs) / (stride * inputs) + 1
                                                                  : 1);
    size_t joined = 1;
    while (joined < most &&
           (-(joined * outputs) % LANES * 8 > joined * outputs || (joined + 1) * outputs <= LANES))
        joined++;
    return joined;
}

/* Sets the size of a patch, and fails if even one window is too large. */
static bool size_patches(const struct depthwise_problem *p, struct depthwise_plan *plan) {
    const struct geometry *g = &p->geometry;
    const size_t joined = plan->joined, height = g->output.height, width = g->output.width;
    const uint64_t filter = (taps_of(g) + 1) * weight_row(p, joined);
    /* A patch is several windows wide, or else most inputs would be staged more than once. */
    const size_t step = joined * (plan->course.runs_down ? 1 : LONGEST_TILE),
                 narrowest = larger(step, 2 * span_of(&g->across, 1) / (size_t)g->across.stride);
    size_t rows = smaller(height, LONGEST_TILE * period_of(&g->down)), columns = width;
    while (rows < height && span_of(&g->down, 2 * rows) * input_row(p, width) <= USUAL_FLOATS)
        rows = smaller(2 * rows, height);
    for (;;) {
        const size_t lines = smaller(span_of(&g->down, rows), g->input.height);
        const uint64_t floats = lines * input_row(p, columns);
        const size_t half = round_up(columns / 2 + 1, step);
        if (floats > USUAL_FLOATS && half >= narrowest && half < columns)
            columns = half;
        else if (filter + floats > MOST_FLOATS) {
            if (rows == 1 && columns <= joined) return false;
            if (rows > 1)
                rows /= 2;
            else
                columns = round_up(columns / 2, joined);
        } else {
            plan->rows = rows;
            plan->columns = columns;
            plan->scratch_bytes = (size_t)(filter + floats) * sizeof(float);
            return true;
        }
    }
}

static bool improve(const struct depthwise_problem *p, struct depthwise_plan *best) {
    const struct geometry *g = &p->geometry;
    const size_t inputs = g->input.channels, outputs = output_channels(p);
    const size_t height = g->output.height, width = g->output.width;
    const float slowness = PLAIN_LOOPS ? 4 : 1, setup = 500;
    if (setup + slowness * least_cycles(g, outputs) / LANES >= best->cycles || p->multiplier > MOST_FLOATS)
        return false;
    const size_t joined = pixels_to_join(p);
    const struct axis across = joined_axis(&g->across, joined, width);
    const bool permutes = p->multiplier > 1 || (joined > 1 && g->across.stride > 1);
    struct depthwise_plan plan = {
        .whole_pixels = inputs <= WIDEST_PIXEL || p->multiplier > 1,
        .course = best_course(
            &g->down, height, &across, divide_up(width, joined),
            (struct input_cost){joined * inputs % LANES || joined > 1 ? 1.0f : 0.6f, permutes ? 0.2f : 0.1f},
            1),
        .joined = joined};
    const float vectors = as_float(vectors_in(joined * outputs));
    if (setup + slowness * vectors * plan.course.cycles >= best->cycles || !size_patches(p, &plan))
        return false;
    const float bands = as_float(divide_up(height, plan.rows)),
                patches = bands * as_float(divide_up(width, plan.columns));
    const float rows = as_float(
        smaller(smaller(span_of(&g->down, plan.rows), plan.rows * span_of(&g->down, 1)), g->input.height));
    const float columns = as_float(span_of(&g->across, plan.columns));
    const float row = inputs == p->input_ld && inputs <= WIDEST_PIXEL
                          ? 1.2f * columns * as_float(inputs) / LANES
                          : 3 * columns * as_float(vectors_in(inputs));
    plan.cycles = setup + slowness * (vectors * (plan.course.cycles + 4 * as_float(taps_of(g))) +
                                      patches * (100 + rows * (row + 14)));
    plan.column_step = joined * (plan.course.runs_down ? 1 : LONGEST_TILE);
    return take_if_faster(best, plan);
}

const struct depthwise_kernel KERNEL(staged_depthwise) = {improve, convolve};
