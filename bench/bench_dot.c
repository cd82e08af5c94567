#include "cases/dot.h"
#include "harness/options.h"
#include "harness/survey.h"
#include "harness/sweep.h"
#include "harness/yardsticks.h"

static const char *const suite[] = {"64", "768", "4096", "1048576", NULL};
static const char *const swept[] = {"4096", NULL};

static const command accepted = {
    "bench_dot", "Times f32 and fp16 dot products of N elements, beside a plain read of as many bytes.", "N",
    1, NULL};

static void run_f32(void *context) {
    dot_call *call = context;
    call->sum = halfk_dot_f32(call->a, call->b, call->count);
}

static void run_f16(void *context) {
    dot_call *call = context;
    call->sum = halfk_dot_f16(call->a, call->b, call->count);
}

static double exact_sum(const void *problem, size_t index) {
    (void)index;
    const dot_problem *p = problem;
    double sum = 0;
    for (size_t i = 0; i < p->count; i++) sum += (double)p->a[i] * p->b[i];
    return sum;
}

static void run_length(size_t count, halfk_type type) {
    bool half = type == HALFK_F16;
    if (!begin_row(text("%s %zu", half ? "fp16" : "f32", count))) return;
    size_t bytes = product(count, 2 * type_size(type));
    const halfk_f16 *a = random_halves(count, 1), *b = random_halves(count, 1);
    dot_problem problem = {.count = count, .a = widen(a, count), .b = widen(b, count)};
    problem.expected = allow_for_cancelling(make_reference(1, exact_sum, &problem), sqrt((double)count));

    contender entrant = dot_contender(&problem, "halfk", SUBJECT, run_f32);
    if (half) {
        entrant.run = run_f16;
        *(dot_call *)entrant.context = (dot_call){.a = a, .b = b, .count = count};
    }
    entrant.bytes = (double)bytes;
    entrant.memory = "plain read";
    enter(entrant);
    enter_dot_peers(&problem);
    enter_plain_read(entrant.memory, bytes);
    finish_row();
}

static void run_drawn_length(void) {
    size_t count = draw_extent(1, 1 << 20);
    run_length(count, draw_choice(2) ? HALFK_F32 : HALFK_F16);
}

static void run_shape(const char *length, const void *type) {
    run_length(parse_extents("shape", length, 1).size[0], *(const halfk_type *)type);
}

int main(int argc, char **argv) {
    parse_options(&accepted, argc, argv);
    if (options.pool.threads > 1) fail("a dot product runs on one thread, so --threads must be 1");
    if (options.cold) fail("a dot product has no weights for --cold to rotate");
    if (options.survey) return run_survey("dot", SHOW(GBPS), run_drawn_length);
    begin_report("dot", SHOW(GBPS) | SHOW(MEMORY_SHARE));
    static const halfk_type types[] = {HALFK_F32, HALFK_F16};
    for (const char *const *length = shapes_or(options.sweep ? swept : suite); *length; length++) {
        for (size_t i = 0; i < LENGTH(types); i++) {
            run_or_sweep(*length, run_shape, &types[i]);
        }
    }
    return finish_report();
}
