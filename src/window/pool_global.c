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
    ROW_VECTORS = 4,    /* which a kernel takes at once */
    FEWEST_ROWS = 8,    /* that are worth folding for */
    FEWEST_PIXELS = 48, /* that are worth two passes */
    MOST_PARTS = 64
};

struct global_plan {
    const struct pool_problem *problem;
    const struct pool_kernels *kernels;
    halfk_type partial_type;
    size_t pixels, channels;
    size_t fold, rows, parts; /* pixels in a row; whole rows */
    size_t partial_pixels;    /* each part's row, and then the pixels that fill no row */
    char *partials;           /* each image's, when the parts are shared among threads */
};

static bool covers(const struct axis *axis, size_t outputs) {
    return outputs == 1 && axis->taps == axis->size && axis->pad_before == 0 && axis->dilation == 1;
}

static struct global_plan plan_of(const struct pool_problem *p, const struct pool_kernels *kernels) {
    const halfk_shape shape = p->geometry.input;
    const halfk_type type = partial_type(p, kernels);
    const size_t pixels = shape.height * shape.width,
                 row = ROW_VECTORS * pass_lanes(kernels, p->input_type, type);
    const size_t room = WINDOW_SCRATCH / size_of(type) / shape.channels;
    /* Where the channels fill no whole number of vectors, longer rows waste less. */
    size_t fold = 1;
    while (fold * shape.channels % row != 0 && fold * shape.channels < 4 * row &&
           pixels / fold >= 2 * FEWEST_ROWS)
        fold *= 2;
    /* Rows of whole vectors are aligned like the first. Deep pixels are left for threads to divide. */
    const size_t aligning = kernels->lanes / greatest_common_divisor(kernels->lanes, shape.channels);
    if (aligning > fold && pixels / aligning >= 3 * FEWEST_ROWS && shape.channels < 4 * row) fold = aligning;
    size_t rows = pixels / fold, most_parts = room > fold ? smaller(room / fold - 1, MOST_PARTS) : 1;
    size_t parts = larger(smaller(divide_up(rows, POOL_RUN), most_parts), 1);
    return (struct global_plan){
        p, kernels, type, pixels, shape.channels, fold, rows, parts, parts * fold + pixels % fold, NULL};
}

bool halfk_suits_global_pooling(const struct pool_problem *problem, const struct pool_kernels *kernels) {
    const struct geometry *g = &problem->geometry;
    if (!covers(&g->down, g->output.height) || !covers(&g->across, g->output.width)) return false;
    if (g->input.height * g->input.width < FEWEST_PIXELS) return false;
    struct global_plan plan = plan_of(problem, kernels);
    return plan.fold > 1 || plan.parts > 1;
}

static size_t partial_bytes(const struct global_plan *plan) {
    return round_up_to_power(plan->partial_pixels * plan->channels * size_of(plan->partial_type), CACHE_LINE);
}

struct rows {
    size_t count, step;
};

/* Pools rows of `channels` into one. An average divides by `counted`. */
static void pool_rows(const struct global_plan *plan, halfk_type from, const void *input, struct rows rows,
                      size_t counted, halfk_type to, void *output, size_t channels) {
    struct pool_block block = {.input = input,
                               .input_end = element_at(input, from, (rows.count - 1) * rows.step + channels),
                               .rows.count = 1,
                               .pixels = {1, channels * size_of(from), channels * size_of(to)},
                               .channels = channels,
                               .output = output,
                               .output_type = to,
                               .scale = average_scale(counted)};
    set_window(&block, rows.count, rows.step * size_of(from), 1, 0);
    pass_kernel(plan->kernels, from, to)(&block);
}

/* The last part also takes the pixels that fill no row. `channels` are all of them if there is a fold. */
static void pool_part(const struct global_plan *plan, size_t image, size_t part, struct range channels,
                      void *partials) {
    const halfk_type from = plan->problem->input_type, to = plan->partial_type;
    const size_t row = plan->fold * plan->channels, rest = plan->pixels % plan->fold * plan->channels;
    const struct range rows = even_part(plan->rows, 1, plan->parts, part);
    const void *input =
        element_at(plan->problem->input, from, image * plan->pixels * plan->channels + channels.first);
    pool_rows(plan, from, element_at(input, from, rows.first * row), (struct rows){rows.count, row}, 1, to,
              output_at(partials, to, part * row + channels.first), plan->fold * channels.count);
    if (part + 1 == plan->parts && rest > 0)
        pool_rows(plan, from, element_at(input, from, plan->rows * row), (struct rows){1, 0}, 1, to,
                  output_at(partials, to, plan->parts * row), rest);
}

static void pool_partials(const struct global_plan *plan, size_t image, struct range channels,
                          const void *partials) {
    const struct pool_problem *p = plan->problem;
    pool_rows(plan, plan->partial_type, element_at(partials, plan->partial_type, channels.first),
              (struct rows){plan->partial_pixels, plan->channels}, plan->pixels, p->output_type,
              output_at(p->output, p->output_type, image * plan->channels + channels.first), channels.count);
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
                                      const struct pool_kernels *kernels, const halfk_threadpool *threads) {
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
                             .scratch_bytes = partial_bytes(&plan),
                             .run = pool_image,
                             .context = &plan};
    return halfk_run_regions(call, &job, threads);
}
