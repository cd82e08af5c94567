/* For the suites of depthwise convolution and pooling. */
#ifndef HALFK_TESTS_WINDOW_CHECKS_H
#define HALFK_TESTS_WINDOW_CHECKS_H

#include "problems/window.h"
#include "suite.h"

static inline void check_both_forms(struct window_case spec) {
    check(window_problem(spec));
    spec.through_table = true;
    check(window_problem(spec));
}

/* Each operation, with every other option drawn. */
static inline void check_geometry(struct source *random, halfk_shape shape, halfk_window window,
                                  size_t thinning) {
    for (enum window_operation operation = 0; operation < WINDOW_OPERATIONS; operation++) {
        if (!sweep_takes(random, thinning)) continue;
        struct window_case spec = draw_window_options(random, operation, shape, window);
        check_on(window_problem(spec), draw_pool(random));
    }
}

/* As {size, stride}. */
static const size_t tuned_windows[][2] = {{3, 1}, {3, 2}, {5, 1}, {5, 2}, {7, 1}, {2, 2}};

static inline halfk_window tuned_window(size_t i) {
    return square_window(tuned_windows[i][0], tuned_windows[i][1]);
}

#endif
