/* Depthwise convolution and pooling: a layer's data and reference, and the row that races it. */
#ifndef BENCH_CASES_WINDOW_H
#define BENCH_CASES_WINDOW_H

#include "harness/options.h"
#include "harness/peers.h"
#include "harness/race.h"

typedef enum { DEPTHWISE, MAX_POOL, AVERAGE_POOL } window_kind;

/* One image. Each side is padded by (window - 1) / 2 taps, unless the window is the whole image. */
typedef struct {
    window_kind kind;
    const char *image;                          /* "HxWxC" */
    const char *window;                         /* "HxW", or "global" */
    const char *stride, *dilation, *multiplier; /* NULL: 1 */
} window_layer;

typedef struct {
    window_kind kind;
    halfk_shape shape, output_shape;
    halfk_window window;
    size_t multiplier;
    bool global;
    halfk_type type; /* of every tensor */
    const void *input;
    const void *filter, *bias; /* depthwise only */
    const reference *expected;
} window_problem;

size_t shape_elements(halfk_shape shape);

/* The fields that every contender for the problem shares. */
contender window_contender(const window_problem *problem, const char *name, contender_role role);

/* The whole report. It runs the command line's shapes, each as a layer like `custom`; or a survey of layers
 * of its kind, where one kind of pooling stands for both; or else the suite. */
int run_window_benchmark(const char *title, const window_layer *suite, size_t count, window_layer custom);

void enter_onednn_window(const window_problem *p);
void enter_xnnpack_window(const window_problem *p);

static inline void enter_window_peers(const window_problem *problem) {
    WITH_ONEDNN(enter_onednn_window(problem));
    if (problem->type == HALFK_F16) WITH_XNNPACK(enter_xnnpack_window(problem));
}

#endif
