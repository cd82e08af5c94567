/* Cuts an elementwise problem into blocks of rows and columns. The columns are the last dimension, and the
 * rows are whichever other one suits. A tensor that the arithmetic cannot use where it lies is staged: each
 * block of it goes through a contiguous buffer. */
#include "base/strides.h"
#include "elementwise.h"
#include "runtime/scheduler.h"

enum {
    STAGED_ELEMENTS = 4096,  /* in a block, so that its buffers stay in L1 */
    DIRECT_ELEMENTS = 16384, /* in a block with no buffer */
    SQUARE_SIDE = 64,        /* of a block that is transposed */
    FEW_ELEMENTS = 256,      /* a block's overhead shows below this */
    TILES_PER_TASK = 4,
    UNCACHED_ELEMENTS = 3 << 20 /* a transpose of more is likely to come from DRAM */
};

enum staging { IN_PLACE, MOVED, SPREAD };

struct plan {
    const struct elementwise_problem *problem;
    const struct arithmetic_kernels *arithmetic;
    const struct move_kernels *moves;
    size_t row_dimension;
    size_t rows, columns; /* of a whole block */
    bool only_moves, transposes;
    bool prefetches;
    bool joins_rows; /* short rows are computed as one long one */
    enum staging staging[TENSORS];
    size_t buffer_bytes; /* for each tensor */
    size_t blocks, blocks_per_tile;
};

/* ---- Planning ---- */

static const struct dimension *columns_of(const struct elementwise_problem *p) {
    return &p->dimensions[p->rank - 1];
}

/* A dimension along which an input is contiguous, while its columns are scattered; or else the rank. */
static size_t transposed_dimension(const struct elementwise_problem *p) {
    for (size_t t = TENSOR_A; t <= TENSOR_B; t++)
        for (size_t d = 0; d + 1 < p->rank; d++)
            if (distance_of(columns_of(p)->strides[t]) > 1 && p->dimensions[d].strides[t] == 1) return d;
    return p->rank;
}

/* The next to last dimension, unless a longer one is needed to fill a block. */
static size_t plain_row_dimension(const struct elementwise_problem *p) {
    size_t best = p->rank - 2;
    for (size_t d = best; d-- > 0 && p->dimensions[best].length * columns_of(p)->length < FEW_ELEMENTS;)
        if (p->dimensions[d].length > p->dimensions[best].length) best = d;
    return best;
}

/* Chooses how to stage each tensor. Short rows are joined if no tensor has gaps between its rows, at the
 * price of staging the inputs that broadcast a row or a column. */
static void plan_staging(struct plan *plan) {
    const struct dimension *down = &plan->problem->dimensions[plan->row_dimension];
    const struct dimension *across = columns_of(plan->problem);
    enum staging if_joined[TENSORS];
    plan->joins_rows = across->length < MOST_SPREAD_COLUMNS && down->length > 1;
    for (size_t t = 0; t < TENSORS; t++) {
        ptrdiff_t row = down->strides[t], column = across->strides[t];
        if_joined[t] = plan->staging[t] = column == 0 || column == 1 ? IN_PLACE : MOVED;
        if (plan->staging[t] == MOVED || row == column * (ptrdiff_t)across->length) continue;
        if (row == 0 || (row == 1 && column == 0))
            if_joined[t] = row == 0 ? MOVED : SPREAD;
        else
            plan->joins_rows = false;
    }
    for (size_t t = 0; plan->joins_rows && t < TENSORS; t++) plan->staging[t] = if_joined[t];
}

static size_t step_of(const struct plan *plan, size_t dimension) {
    if (dimension == plan->problem->rank - 1) return plan->columns;
    return dimension == plan->row_dimension ? plan->rows : 1;
}

static void plan_blocks(struct plan *plan) {
    const struct elementwise_problem *p = plan->problem;
    size_t transposed = transposed_dimension(p);
    plan->row_dimension = transposed < p->rank ? transposed : plain_row_dimension(p);
    plan_staging(plan);
    plan->only_moves = p->formula.operation == HALFK_COPY && p->formula.activation.kind == HALFK_IDENTITY &&
                       p->types[TENSOR_A] == p->types[TENSOR_OUTPUT] && columns_of(p)->strides[TENSOR_A] != 0;

    bool stages = plan->staging[TENSOR_A] || plan->staging[TENSOR_B] || plan->staging[TENSOR_OUTPUT];
    size_t area = stages ? STAGED_ELEMENTS : DIRECT_ELEMENTS,
           element = larger(size_of(p->types[TENSOR_A]), size_of(p->types[TENSOR_B]));
    plan->transposes = transposed < p->rank;
    if (plan->transposes) area = TRANSPOSED_BYTES / element;
    size_t rows = p->dimensions[plan->row_dimension].length, columns = columns_of(p)->length;
    plan->rows = rows;
    plan->columns = columns;
    if (rows * columns > area) {
        size_t widest =
            plan->transposes ? area / smaller(rows, area / SQUARE_SIDE) / SQUARE_SIDE * SQUARE_SIDE : area;
        plan->columns = smaller(columns, widest);
        size_t tallest = area / plan->columns;
        plan->rows = smaller(rows, tallest < SQUARE_SIDE ? tallest : tallest / SQUARE_SIDE * SQUARE_SIDE);
    }
    if (stages && !plan->only_moves) {
        size_t spare = plan->joins_rows ? SPREAD_STEP : 0;
        plan->buffer_bytes =
            round_up_to_power((plan->rows + spare) * plan->columns * sizeof(float), CACHE_LINE);
    }

    plan->blocks = 1;
    for (size_t d = 0; d < p->rank; d++) plan->blocks *= divide_up(p->dimensions[d].length, step_of(plan, d));
    plan->prefetches = plan->transposes && smaller(plan->rows, plan->columns) >= SQUARE_SIDE / 2 &&
                       plan->blocks > UNCACHED_ELEMENTS / area;
}

/* ---- Running ---- */

/* A task's buffers, and the part of a tensor that each one holds. A broadcast row is thus staged only once.
 */
struct buffers {
    char *memory;
    struct held {
        const void *source;
        size_t rows, columns;
    } held[TENSORS];
};

static struct plane buffer_for(const struct plan *plan, const struct buffers *buffers, size_t tensor,
                               size_t columns) {
    halfk_type type = plan->staging[tensor] == SPREAD ? HALFK_F32 : plan->problem->types[tensor];
    return (struct plane){buffers->memory + tensor * plan->buffer_bytes, type, (ptrdiff_t)columns, 1};
}

static void stage_input(const struct plan *plan, struct buffers *buffers, size_t tensor, struct plane *input,
                        size_t rows, size_t columns) {
    struct plane buffer = buffer_for(plan, buffers, tensor, columns);
    struct held *held = &buffers->held[tensor];
    if (held->source != input->data || held->rows < rows || held->columns != columns) {
        if (plan->staging[tensor] == SPREAD)
            plan->arithmetic->spread(input->data, input->type, rows, columns, buffer.data);
        else
            plan->moves->move(input, &buffer, rows, columns);
        *held = (struct held){input->data, rows, columns};
    }
    *input = buffer;
}

/* A transpose's next block lies in pieces that are too short for the CPU to foresee. */
INLINE void prefetch_next_block(const struct plane *plane, size_t rows, size_t columns) {
    if (!plane->data) return;
    size_t size = size_of(plane->type);
    bool is_transposed = plane->row_stride == 1;
    size_t pieces = is_transposed ? columns : rows, bytes = (is_transposed ? rows : columns) * size;
    uintptr_t piece = (uintptr_t)plane->data + columns * (size_t)plane->column_stride * size;
    for (; pieces > 0;
         pieces--, piece += (size_t)(is_transposed ? plane->column_stride : plane->row_stride) * size)
        for (size_t i = 0; i < bytes; i += CACHE_LINE)
            __builtin_prefetch((const void *)(piece + i), 0, 2); // NOLINT(performance-no-int-to-ptr)
}

static void run_block(const struct plan *plan, struct buffers *buffers, const size_t *corner) {
    const struct elementwise_problem *p = plan->problem;
    const struct dimension *down = &p->dimensions[plan->row_dimension], *across = columns_of(p);
    size_t rows = smaller(plan->rows, down->length - corner[plan->row_dimension]);
    size_t columns = smaller(plan->columns, across->length - corner[p->rank - 1]);
    struct plane planes[TENSORS];
    for (size_t t = 0; t < TENSORS; t++) {
        ptrdiff_t index = 0;
        for (size_t d = 0; d < p->rank; d++) index += (ptrdiff_t)corner[d] * p->dimensions[d].strides[t];
        char *data =
            index ? (char *)p->data[t] + index * (ptrdiff_t)size_of(p->types[t]) : (char *)p->data[t];
        planes[t] = (struct plane){data, p->types[t], down->strides[t], across->strides[t]};
        if (plan->prefetches) prefetch_next_block(&planes[t], rows, columns);
    }
    const struct plane *output = &planes[TENSOR_OUTPUT];
    if (plan->only_moves) {
        plan->moves->move(&planes[TENSOR_A], output, rows, columns);
        return;
    }

    for (size_t t = TENSOR_A; t <= TENSOR_B; t++)
        if (plan->staging[t]) stage_input(plan, buffers, t, &planes[t], rows, columns);
    bool stages_output = plan->staging[TENSOR_OUTPUT];
    struct plane result = stages_output ? buffer_for(plan, buffers, TENSOR_OUTPUT, columns) : *output;
    plan->arithmetic->compute(&p->formula, &planes[TENSOR_A], &planes[TENSOR_B], &result,
                              plan->joins_rows ? 1 : rows, plan->joins_rows ? rows * columns : columns);
    if (stages_output) plan->moves->move(&result, output, rows, columns);
}

static void find_corner(const struct plan *plan, size_t block, size_t *corner) {
    for (size_t d = plan->problem->rank; d-- > 0 && block > 0;) {
        size_t step = step_of(plan, d), steps = divide_up(plan->problem->dimensions[d].length, step);
        ASSUME(steps > 0);
        corner[d] = block % steps * step;
        block /= steps;
    }
}

static void advance_corner(const struct plan *plan, size_t *corner) {
    for (size_t d = plan->problem->rank; d-- > 0;) {
        corner[d] += step_of(plan, d);
        if (corner[d] < plan->problem->dimensions[d].length) return;
        corner[d] = 0;
    }
}

static void run_tiles(const void *context, struct claims *claims, void *scratch) {
    const struct plan *plan = context;
    struct buffers buffers = {.memory = scratch};
    for (size_t tile; claim_tile(claims, &tile);) {
        size_t first = tile * plan->blocks_per_tile, corner[HALFK_MAX_RANK] = {0};
        find_corner(plan, first, corner);
        for (size_t left = smaller(plan->blocks_per_tile, plan->blocks - first); left > 0; left--) {
            run_block(plan, &buffers, corner);
            advance_corner(plan, corner);
        }
    }
}

halfk_status halfk_run_elementwise(const char *call, struct elementwise_problem *problem,
                                   const halfk_threadpool *threads) {
    halfk_merge_dimensions(problem);
    struct plan plan = {.problem = problem,
                        .arithmetic = select_kernel(problem->target, halfk_arithmetic_choices),
                        .moves = select_kernel(problem->target, halfk_move_choices)};
    plan_blocks(&plan);

    double cycles_each = problem->formula.activation.kind > HALFK_LEAKY_RELU ? 0.8 : 0.25;
    double cycles = (double)plan.blocks * (double)(plan.rows * plan.columns) * cycles_each;
    size_t tasks = halfk_tasks_for(threads, cycles);
    /* Long tiles keep each thread's stream unbroken, and a few for each even out the ends. */
    plan.blocks_per_tile = tasks == 1 ? plan.blocks : divide_up(plan.blocks, tasks * TILES_PER_TASK);
    struct job job = {divide_up(plan.blocks, plan.blocks_per_tile), tasks, TENSORS * plan.buffer_bytes,
                      run_tiles, &plan};
    return halfk_run_job(call, &job, threads);
}

halfk_status halfk_run_on_planes(const char *call, struct target target, struct formula formula,
                                 const struct plane planes[TENSORS], size_t rows, size_t columns,
                                 const halfk_threadpool *threads) {
    struct elementwise_problem problem = {target, formula, .rank = 2,
                                          .dimensions = {{.length = rows}, {.length = columns}}};
    for (size_t t = 0; t < TENSORS; t++) {
        problem.data[t] = planes[t].data;
        problem.types[t] = planes[t].type;
        problem.dimensions[0].strides[t] = planes[t].row_stride;
        problem.dimensions[1].strides[t] = planes[t].column_stride;
    }
    return halfk_run_elementwise(call, &problem, threads);
}
