/* The loop over BSR arrays that anyone would write, as a peer. It is built with the project's usual flags. */
#include "harness/cold.h"
#include "sparse.h"

#include <string.h>

#define TEMPLATE static inline __attribute__((always_inline))

typedef struct {
    sparse_problem problem;
    rotation values;
    void *y;
} loop_call;

/* MULTIPLY(NAME, OPERAND, SUM) defines the loop for those types. */
/* NOLINTBEGIN(bugprone-macro-parentheses): they are types. */
#define MULTIPLY(name, operand, sum)                                                                         \
    TEMPLATE void name(const sparse_problem *p, const operand *restrict weights, const operand *restrict x,  \
                       sum *restrict y, size_t height, size_t width) {                                       \
        const int32_t *starts = p->matrix.row_starts, *columns = p->matrix.block_columns;                    \
        for (size_t row = 0; row < p->block_rows; row++, y += height) {                                      \
            for (size_t r = 0; r < height; r++) y[r] = 0;                                                    \
            for (int32_t block = starts[row], end = starts[row + 1]; block < end; block++)                   \
                for (size_t r = 0; r < height; r++)                                                          \
                    for (size_t c = 0; c < width; c++)                                                       \
                        y[r] += *weights++ * x[(size_t)columns[block] * width + c];                          \
        }                                                                                                    \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

MULTIPLY(multiply_floats, float, float)
MULTIPLY(multiply_shorts, int16_t, int32_t)

TEMPLATE void multiply(loop_call *call, size_t height, size_t width) {
    const sparse_problem *p = &call->problem;
    if (p->matrix.type == HALFK_I16)
        multiply_shorts(p, next_copy(&call->values), p->x, call->y, height, width);
    else
        multiply_floats(p, next_copy(&call->values), p->x, call->y, height, width);
}

static void run_any_shape(void *call) {
    const halfk_sparse_source *matrix = &((loop_call *)call)->problem.matrix;
    multiply(call, matrix->block_height, matrix->block_width);
}

/* A program that has one shape of block would make it a constant. */
static void run_1x1(void *call) { multiply(call, 1, 1); }
static void run_2x2(void *call) { multiply(call, 2, 2); }
static void run_4x1(void *call) { multiply(call, 4, 1); }
static void run_8x1(void *call) { multiply(call, 8, 1); }
static void run_4x4(void *call) { multiply(call, 4, 4); }

void enter_sparse_loop(const sparse_problem *p) {
    static const struct {
        const char *shape;
        void (*run)(void *call);
    } constant[] = {{"1x1", run_1x1}, {"2x2", run_2x2}, {"4x1", run_4x1}, {"8x1", run_8x1}, {"4x4", run_4x4}};
    const char *type = p->matrix.type == HALFK_I16 ? "int16" : "f32";
    loop_call call = {.problem = *p};
    contender entrant = sparse_contender(p, "plain C loop", PEER, &call.y);
    call.values = rotate(p->matrix.values, (size_t)entrant.bytes);
    entrant.generic_code = true;
    entrant.context = duplicate(&call, sizeof call);
    entrant.form = text("%s, any shape", type);
    entrant.run = run_any_shape;
    enter(entrant);
    for (size_t i = 0; i < LENGTH(constant); i++) {
        if (strcmp(constant[i].shape, text("%zux%zu", p->matrix.block_height, p->matrix.block_width)) != 0)
            continue;
        entrant.form = text("%s, compiled for %s", type, constant[i].shape);
        entrant.run = constant[i].run;
        enter(entrant);
    }
}
