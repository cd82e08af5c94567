#include "depthwise.h"
#include "regions.h"

struct depthwise_job {
    const struct depthwise_problem *problem;
    const struct depthwise_kernel *kernel;
};

static const struct depthwise_kernel *kernel_for(const struct depthwise_problem *p,
                                                 struct depthwise_needs *needs) {
    const struct kernel_choice *forced = choose_kernel(p->target, halfk_depthwise_choices);
    const struct depthwise_kernel *kernel = forced->kernel;
    if (forced == p->target.forced && kernel->is_able(p, needs)) return kernel;
    for (const struct kernel_choice *choice = halfk_depthwise_choices;; choice++) {
        kernel = choice->kernel;
        if (has_features(p->target.features, choice->needs) && kernel->suits(p) && kernel->is_able(p, needs))
            return kernel;
    }
}

static void convolve_region(const void *context, const struct region *region, void *scratch) {
    const struct depthwise_job *job = context;
    job->kernel->convolve(job->problem, region, scratch);
}

halfk_status halfk_run_depthwise(const char *call, const struct depthwise_problem *problem,
                                 const halfk_threadpool *threads) {
    const double cycles_for_a_tap = 1.0 / 16;
    struct depthwise_needs needs;
    const struct depthwise_job context = {problem, kernel_for(problem, &needs)};
    halfk_shape output = problem->geometry.output;
    output.channels = output_channels(problem);
    double outputs = (double)(output.batch * output.height * output.width * output.channels);
    double taps = (double)(taps_of(&problem->geometry) + 2); /* an output costs about two */
    struct window_job job = {.output = output,
                             .column_step = needs.column_step,
                             .whole_pixels = needs.whole_pixels,
                             .cycles = outputs * taps * cycles_for_a_tap,
                             .scratch_bytes = needs.scratch_bytes,
                             .run = convolve_region,
                             .context = &context};
    return halfk_run_regions(call, &job, threads);
}
