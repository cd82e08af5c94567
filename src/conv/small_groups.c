/* Groups of a few channels, which would leave most of a matrix product's lanes idle. kernels/conv/contract.h
 * says how several share a vector. */
#include "band.h"
#include "runtime/scheduler.h"
#include "segments.h"

enum {
    MOST_TAPS = 128,
    MOST_PIXELS = 240, /* of a tile: a multiple of every kernel's step */
    TILE_LANES = 64,   /* so that it reads and writes whole cache lines */
    SUMS_STRIDE = TILE_LANES + PANEL,
    MOST_BAND_BYTES = 1 << 20
};

/* Each frame has a band of its own. */
static size_t all_taps(const halfk_conv *conv) { return conv_taps(conv) * conv->frames.taps; }

static size_t vector_count(const halfk_conv *conv) {
    return divide_up(conv->groups, conv->small_groups.groups_in_vector);
}

/* Repeating the channels saves turns, as far as the groups still fit the vector. */
static bool plan_lanes(halfk_conv *conv) {
    const struct small_group_kernels *kernels = select_kernel(conv->target, halfk_small_groups_choices);
    const size_t least = larger(conv->channels, conv->outputs);
    if (conv->groups == 1 || least > kernels->lanes || all_taps(conv) > MOST_TAPS) return false;
    const size_t sharing = smaller(kernels->lanes / least, conv->groups);
    size_t turns = conv->channels;
    while (round_up(least, turns) * sharing > kernels->lanes) turns++;
    conv->small_groups = (struct small_group_plan){kernels, round_up(least, turns), turns, sharing};
    return true;
}

/* Each turn's sums must move to their lanes, and each vector be filled and finished. */
double halfk_cycles_of_small_groups(halfk_conv conv) {
    if (!plan_lanes(&conv)) return __builtin_inf();
    const size_t turns = conv.small_groups.turns, filled = smaller(conv.window.stride_h, conv.window.height) *
                                                           smaller(conv.window.stride_w, conv.window.width);
    const size_t for_vector = round_up(turns, TURN_STEP) * all_taps(&conv) / 2 + turns + 4 * filled + 2;
    return (double)(for_vector * vector_count(&conv)) / (double)conv.groups;
}

/* Compares the time for a pixel of one vector's groups, in lanes of FMA. A matrix product packs and finishes
 * each group by itself, and the faster it multiplies, the more it wastes on padding. */
static bool beats_products(const halfk_conv *conv) {
    const struct small_group_plan *p = &conv->small_groups;
    const size_t taps_to_collect = 2; /* moving a turn's sums to their lanes */
    size_t depth = conv->channels * all_taps(conv);
    bool on_matrix_unit = method_for_filter(conv, 0)->traits & MATRIX_UNIT;
    size_t shared = round_up(p->turns, TURN_STEP) * p->kernels->lanes * (all_taps(conv) + taps_to_collect);
    return shared < p->groups_in_vector * (on_matrix_unit ? depth / 3 + 72 : depth + 16) * PANEL * 5 / 4;
}

static bool plan(halfk_conv *conv) {
    return plan_lanes(conv) && (beats_products(conv) || is_forced(conv->target, conv->small_groups.kernels));
}

static size_t weights_of_vector(const halfk_conv *conv) {
    return round_up(conv->small_groups.turns, TURN_STEP) * all_taps(conv) * conv->small_groups.kernels->lanes;
}

/* The lanes of channel_of, and then those of output_from for each turn. */
static void fill_lane_tables(const halfk_conv *conv, int32_t *tables) {
    size_t lanes = conv->small_groups.kernels->lanes, group_lanes = conv->small_groups.group_lanes;
    const size_t turns = conv->small_groups.turns;
    ASSUME(turns > 0 && group_lanes > 0);
    for (size_t lane = 0; lane < lanes; lane++) tables[lane] = (int32_t)lanes - 1;
    for (size_t group = 0; group < conv->small_groups.groups_in_vector; group++) {
        for (size_t i = 0; i < group_lanes; i++)
            if (i % turns < conv->channels)
                tables[group * group_lanes + i] = (int32_t)(group * conv->channels + i % turns);
        for (size_t turn = 0; turn < turns; turn++)
            for (size_t i = 0; i < conv->outputs; i++)
                tables[(1 + turn) * lanes + group * conv->outputs + i] =
                    (int32_t)(group * group_lanes + (i + turn) % group_lanes);
    }
}

static halfk_status pack(const char *call, halfk_conv *conv, struct filter filter) {
    const struct small_group_plan *p = &conv->small_groups;
    size_t lanes = p->kernels->lanes, taps = all_taps(conv);
    conv->lane_tables = halfk_conv_allocate(call, 1 + p->turns, lanes * sizeof(int32_t));
    if (!conv->lane_tables) return HALFK_OUT_OF_MEMORY;
    fill_lane_tables(conv, conv->lane_tables);
    float *weights = halfk_conv_allocate(call, vector_count(conv), weights_of_vector(conv) * sizeof(float));
    if (!weights) return HALFK_OUT_OF_MEMORY;
    conv->weights = weights;

    for (size_t row = 0; row < taps * conv->channels; row++) {
        size_t tap = row / conv->channels, input = row % conv->channels;
        for (size_t group = 0; group < conv->groups; group++) {
            float *first_lane = weights + group / p->groups_in_vector * weights_of_vector(conv) +
                                group % p->groups_in_vector * p->group_lanes;
            for (size_t output = 0; output < conv->outputs; output++) {
                size_t turn = (input + p->group_lanes - output) % p->turns;
                first_lane[((turn / TURN_STEP * taps + tap) * TURN_STEP + turn % TURN_STEP) * lanes +
                           (output + turn) % p->group_lanes] = *filter.weights++;
            }
        }
    }
    return HALFK_OK;
}

/* A tile is a box of outputs, for some of the groups. */
struct schedule {
    const struct conv_call *call;
    struct cut cut;
    struct box taps;
    size_t group_parts, group_step, slot_bytes;
    size_t window_starts, tap_offsets, sums, band; /* in the scratch */
};

struct tile_source {
    const struct schedule *schedule;
    struct range groups;
    size_t frame_tap;
};

static void fill_line(const void *context, struct slot_line line) {
    const struct tile_source *source = context;
    const struct conv_call *call = source->schedule->call;
    const halfk_conv *conv = call->conv;
    line.image = frame_under(call, line.image, source->frame_tap);
    line = halfk_clear_padding(&call->geometry, line, source->schedule->slot_bytes);
    if (line.count == 0) return;
    const struct group_pixels pixels = {
        .input = input_at(call, line.image, line.y, line.x, source->groups.first * conv->channels),
        .type = call->input_type,
        .rounds = conv_rounds(conv),
        .input_ld = (size_t)line.step * call->input_ld,
        .count = line.count,
        .channels = source->groups.count * conv->channels,
        .channels_in_vector = conv->small_groups.groups_in_vector * conv->channels,
        .channel_of = conv->lane_tables};
    conv->small_groups.kernels->fill_slots(&pixels, line.slots, source->schedule->slot_bytes);
}

static void run_tile(const struct schedule *s, struct box outputs, struct range groups, char *scratch) {
    const struct conv_call *call = s->call;
    const halfk_conv *conv = call->conv;
    const struct small_group_plan *p = &conv->small_groups;
    const struct band band = band_of(&call->geometry, outputs, s->taps);
    size_t *window_starts = (void *)(scratch + s->window_starts),
           *tap_offsets = (void *)(scratch + s->tap_offsets);
    size_t pixels = box_size(outputs);
    struct group_block block = {.band = scratch + s->band,
                                .window_starts = window_starts,
                                .tap_offsets = tap_offsets,
                                .pixels = round_up(pixels, p->kernels->pixel_step),
                                .taps = all_taps(conv),
                                .turns = p->turns,
                                .weights = (const float *)conv->weights +
                                           groups.first / p->groups_in_vector * weights_of_vector(conv),
                                .output_from = conv->lane_tables + p->kernels->lanes,
                                .sums = (void *)(scratch + s->sums),
                                .sums_stride = SUMS_STRIDE};
    halfk_locate_outputs(&band, s->slot_bytes, window_starts);
    halfk_locate_taps(&band, s->slot_bytes, tap_offsets);
    for (size_t i = pixels; i < block.pixels; i++) window_starts[i] = 0;

    const size_t frames = conv->frames.taps, frame_bytes = band_slots(band) * s->slot_bytes;
    for (size_t i = block.taps; frames > 1 && i-- > 0;)
        tap_offsets[i] = tap_offsets[i / frames] + i % frames * frame_bytes;
    for (size_t i = 0; i < frames; i++)
        halfk_fill_band(&call->geometry, &band, scratch + s->band + i * frame_bytes, s->slot_bytes, fill_line,
                        &(struct tile_source){s, groups, i});
    for (size_t done = 0; done < groups.count; done += p->groups_in_vector) {
        p->kernels->multiply(&block);
        block.band += p->kernels->lanes * sizeof(float);
        block.weights += weights_of_vector(conv);
        block.sums += p->groups_in_vector * conv->outputs;
    }
    halfk_tile tile = {box_start(&s->cut, outputs), groups.first * conv->outputs, pixels,
                       groups.count * conv->outputs};
    select_finish(conv->target)(&call->output, (void *)(scratch + s->sums), SUMS_STRIDE, tile);
}

static void run_tiles(const void *context, struct claims *claims, void *scratch) {
    const struct schedule *s = context;
    for (size_t tile; claim_tile(claims, &tile);)
        run_tile(s, box_at(&s->cut, tile / s->group_parts),
                 even_part(s->call->conv->groups, s->group_step, s->group_parts, tile % s->group_parts),
                 scratch);
}

/* Returns the bytes of the largest band. */
static size_t cut_pixels(struct schedule *s, size_t tasks) {
    const struct geometry *g = &s->call->geometry;
    size_t step = s->call->conv->small_groups.kernels->pixel_step;
    for (size_t most = MOST_PIXELS;; most /= 2) {
        s->cut = cut_into_boxes(g->output.batch, g->output.height, g->output.width, most, step);
        size_t bytes =
            band_slots(band_of(g, box_at(&s->cut, 0), s->taps)) * s->slot_bytes * s->call->conv->frames.taps;
        bool suffices = box_count(&s->cut) * s->group_parts >= tasks || most <= 4 * step;
        if (bytes <= MOST_BAND_BYTES && suffices) return bytes;
    }
}

static halfk_status run(const struct conv_call *call, const halfk_threadpool *threads) {
    const halfk_conv *conv = call->conv;
    const struct small_group_plan *p = &conv->small_groups;
    size_t vectors = smaller(TILE_LANES / p->kernels->lanes, vector_count(conv));
    struct schedule s = {.call = call,
                         .taps = {{0, 1}, {0, conv->window.height}, {0, conv->window.width}},
                         .group_step = vectors * p->groups_in_vector,
                         .group_parts = divide_up(vector_count(conv), vectors),
                         .slot_bytes = (vectors | 1) * p->kernels->lanes * sizeof(float)};
    double cycles = (double)output_pixels(call) * (double)(vector_count(conv) * all_taps(conv) * p->turns);
    size_t tasks = halfk_tasks_for(threads, cycles), band_bytes = cut_pixels(&s, tasks);

    struct job job = {box_count(&s.cut) * s.group_parts, tasks, 0, run_tiles, &s};
    s.window_starts = reserve(&job.scratch_bytes, MOST_PIXELS * sizeof(size_t));
    s.tap_offsets = reserve(&job.scratch_bytes, all_taps(conv) * sizeof(size_t));
    s.sums = reserve(&job.scratch_bytes, MOST_PIXELS * SUMS_STRIDE * sizeof(float));
    s.band = reserve(&job.scratch_bytes, band_bytes);
    return halfk_run_job_in_shares(call->name, &job, threads);
}

const struct conv_algorithm halfk_conv_small_groups = {plan, NULL, pack, run};
