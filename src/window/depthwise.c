#include "depthwise.h"
#include "regions.h"

#include <math.h>

enum { TINY_CYCLES = 400 }; /* weighing more kernels would take longer than it could save */

struct depthwise_job {
    const struct depthwise_problem *problem;
    const struct depthwise_kernel *kernel;
    struct depthwise_plan plan;
};

static void plan_job(struct depthwise_job *job) {
    const struct depthwise_problem *p = job->problem;
    const struct kernel_choice *first = choose_kernel(p->target, halfk_depthwise_choices);
    job->kernel = first->kernel;
    job->plan.cycles = INFINITY;
    if (first == p->target.forced && job->kernel->improve(p, &job->plan)) return;
    for (const struct kernel_choice *choice = halfk_depthwise_choices;
         choice->kernel && job->plan.cycles > TINY_CYCLES; choice++) {
        const struct depthwise_kernel *kernel = choice->kernel;
        if (has_features(p->target.features, choice->needs) && kernel->improve(p, &job->plan))
            job->kernel = kernel;
    }
}

static void convolve_region(const void *context, const struct region *region, void *scratch) {
    const struct depthwise_job *job = context;
    job->kernel->convolve(job->problem, &job->plan, region, scratch);
}

halfk_status halfk_run_depthwise(const char *call, const struct depthwise_problem *problem,
                                 const halfk_threadpool *threads) {
    const double cycles_for_a_tap = 1.0 / 16;
    struct depthwise_job context;
    context.problem = problem;
    plan_job(&context);
    halfk_shape output = problem->geometry.output;
    output.channels = output_channels(problem);
    double outputs = (double)(output.batch * output.height * output.width * output.channels);
    double taps = (double)(taps_of(&problem->geometry) + 2); /* an output costs about two */
    struct window_job job = {.output = output,
                             .column_step = context.plan.column_step,
                             .whole_pixels = context.plan.whole_pixels,
                             .takes_bands = context.plan.takes_bands,
                             .cycles = outputs * taps * cycles_for_a_tap,
                             .scratch_bytes = context.plan.scratch_bytes,
                             .run = convolve_region,
                             .context = &context};
    return halfk_run_regions(call, &job, threads);
}
