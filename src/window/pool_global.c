/* Global pooling of an image with many pixels.
 *
 * The image is a list of pixels. Folded into rows of several, it fills vectors however few its channels are.
 * Those rows are cut into parts, which a first pass pools apart, on different threads if need be. A second
 * pass pools all their results. The fold and the parts depend only on the shape, and so does the result. */
#include "pool.h"

#include "base/error.h"
#include "runtime/scheduler.h"
#include "runtime/scratch.h"

enum {
    ROW_VECTORS = 4, /* which a kernel takes at once */
    FEWEST_ROWS = 8, /* that are worth folding for */
    MOST_PARTS = 64
};

struct global_plan {
    const struct pool_problem *problem;
    const struct pool_passes *kernels;
    size_t pixels, channels;
    size_t fold, rows, parts; /* pixels in a row; whole rows */
    size_t partial_pixels;    /* each part's row, and then the pixels that fill no row */
    char *partials;           /* each image's, when the parts are shared among threads */
};

static bool covers(const struct axis *axis, size_t outputs) {
    return outputs == 1 && axis->taps == axis->size && axis->pad_before == 0 && axis->dilation == 1;
}

static struct global_plan plan_of(const struct pool_problem *p, const struct pool_passes *kernels) {
    const halfk_shape shape = p->geometry.input;
    const size_t pixels = shape.height * shape.width, row = ROW_VECTORS * kernels->lanes;
    const size_t room = WINDOW_SCRATCH / size_of(kernels->partial_type) / shape.channels;
    /* Where the channels fill no whole number of vectors, longer rows waste less. */
    size_t fold = 1;
    while (fold * shape.channels % row != 0 && fold * shape.channels < 4 * row &&
           pixels / fold >= 2 * FEWEST_ROWS)
        fold *= 2;
    size_t rows = pixels / fold, most_parts = room > fold ? smaller(room / fold - 1, MOST_PARTS) : 1;
    size_t parts = larger(smaller(divide_up(rows, POOL_RUN), most_parts), 1);
    return (struct global_plan){
        p, kernels, pixels, shape.channels, fold, rows, parts, parts * fold + pixels % fold, NULL};
}

bool halfk_suits_global_pooling(const struct pool_problem *problem, const struct pool_passes *kernels) {
    const struct geometry *g = &problem->geometry;
    if (!covers(&g->down, g->output.height) || !covers(&g->across, g->output.width)) return false;
    struct global_plan plan = plan_of(problem, kernels);
    return plan.fold > 1 || plan.parts > 1;
}

static size_t partial_bytes(const struct global_plan *plan) {
    return round_up_to_power(plan->partial_pixels * plan->channels * size_of(plan->kernels->partial_type),
                             CACHE_LINE);
}

/* A single output, whose taps are `taps` rows that lie `step` apart. */
static struct pool_block block_of(const void *input, size_t taps, size_t step, void *output,
                                  size_t channels) {
    return (struct pool_block){.down = {.outputs = 1, .taps = 1},
                               .across = {.outputs = 1, .taps = taps, .tap_step = step},
                               .input = input,
                               .input_end = input,
                               .output = output,
                               .channels = channels,
                               .scale = 1};
}

/* The last part also takes the pixels that fill no row. `channels` are all of them if there is a fold. */
static void pool_part(const struct global_plan *plan, size_t image, size_t part, struct range channels,
                      void *partials) {
    const struct pool_problem *p = plan->problem;
    const struct pool_passes *kernels = plan->kernels;
    const size_t row = plan->fold * plan->channels, rest = plan->pixels % plan->fold * plan->channels;
    const struct range rows = even_part(plan->rows, 1, plan->parts, part);
    const void *input =
        element_at(p->input, p->input_type, image * plan->pixels * plan->channels + channels.first);
    void *output = output_at(partials, kernels->partial_type, part * row + channels.first);
    struct pool_block block = block_of(element_at(input, p->input_type, rows.first * row), rows.count, row,
                                       output, plan->fold * channels.count);
    kernels->first(&block);
    if (part + 1 < plan->parts) return;
    output = output_at(partials, kernels->partial_type, plan->parts * row);

    block = block_of(element_at(input, p->input_type, plan->rows * row), 1, 0, output, rest);
    if (rest > 0) kernels->first(&block);
}

static void pool_partials(const struct global_plan *plan, size_t image, struct range channels,
                          const void *partials) {
    const struct pool_problem *p = plan->problem;
    struct pool_block block = block_of(
        element_at(partials, plan->kernels->partial_type, channels.first), plan->partial_pixels,
        plan->channels, output_at(p->output, p->output_type, image * plan->channels + channels.first),
        channels.count);
    block.scale = average_scale(plan->pixels);
    plan->kernels->second(&block);
}

static void pool_image(const void *context, const struct region *region, void *scratch) {
    const struct global_plan *plan = context;
    const struct range channels = region->channels;
    for (size_t part = 0; part < plan->parts; part++) pool_part(plan, region->image, part, channels, scratch);
    pool_partials(plan, region->image, channels, scratch);
}

static void pool_claimed_parts(const void *context, struct claims *claims, void *scratch) {
    const struct global_plan *plan = context;
    (void)scratch;
    for (size_t tile; claim_tile(claims, &tile);) {
        size_t image = tile / plan->parts;
        pool_part(plan, image, tile % plan->parts, (struct range){0, plan->channels},
                  plan->partials + image * partial_bytes(plan));
    }
}

/* Tasks never wait for each other, so the calling thread makes the second pass once they are done. */
static halfk_status share_parts(const char *call, struct global_plan *plan, size_t tasks,
                                const halfk_threadpool *threads) {
    const size_t images = plan->problem->geometry.input.batch, bytes = images * partial_bytes(plan);
    plan->partials = halfk_take_scratch(bytes);
    if (!plan->partials) return OUT_OF_MEMORY(call, bytes);
    halfk_status status =
        halfk_run_job(call, &(struct job){images * plan->parts, tasks, 0, pool_claimed_parts, plan}, threads);
    for (size_t image = 0; status == HALFK_OK && image < images; image++)
        pool_partials(plan, image, (struct range){0, plan->channels},
                      plan->partials + image * partial_bytes(plan));
    halfk_return_scratch(plan->partials);
    return status;
}

halfk_status halfk_run_global_pooling(const char *call, const struct pool_problem *problem,
                                      const struct pool_passes *kernels, const halfk_threadpool *threads) {
    struct global_plan plan = plan_of(problem, kernels);
    const size_t images = problem->geometry.input.batch;
    const double cycles = (double)(images * plan.pixels * plan.channels) / 16;
    const size_t tasks = halfk_tasks_for(threads, cycles);
    /* A pool that runs one share has no moment at which all the others are done. */
    if (tasks > images && threads->parallel_for &&
        images * plan.parts >= smaller(tasks, plan.channels / REGION_CHANNELS))
        return share_parts(call, &plan, tasks, threads);
    struct window_job job = {.output = {images, 1, 1, plan.channels},
                             .whole_pixels = plan.fold > 1,
                             .column_step = 1,
                             .cycles = cycles,
                             .scratch_bytes = WINDOW_SCRATCH,
                             .run = pool_image,
                             .context = &plan};
    return halfk_run_regions(call, &job, threads);
}
