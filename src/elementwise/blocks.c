/* Runs an elementwise plan, block by block. */
#include "plan.h"
#include "runtime/scheduler.h"

enum {
    TILES_PER_TASK = 4
}; /* long tiles keep each thread's stream unbroken, and a few for each even out the ends */

struct work {
    struct plan plan;
    size_t blocks_per_tile;
    const struct arithmetic_kernels *arithmetic;
    const struct move_kernels *moves;
    const struct function_kernels *functions; /* this and the next are not set for plain arithmetic */
    const struct cast_kernels *casts;
};

/* A task's buffers, and the part of a tensor that each one holds. A broadcast row is thus staged only once.
 */
struct buffers {
    char *memory;
    struct held {
        const void *source;
        size_t rows, columns;
    } held[TENSORS];
};

static struct plane staging_buffer(const struct plan *plan, const struct buffers *buffers, size_t tensor,
                                   size_t columns) {
    halfk_type type = plan->staging[tensor] == SPREAD ? HALFK_F32 : plan->problem->types[tensor];
    return (struct plane){buffers->memory + tensor * plan->buffer_bytes, type, (ptrdiff_t)columns, 1};
}

static void stage_input(const struct work *work, struct buffers *buffers, size_t tensor, struct plane *input,
                        size_t rows, size_t columns) {
    struct plane buffer = staging_buffer(&work->plan, buffers, tensor, columns);
    struct held *held = &buffers->held[tensor];
    if (held->source != input->data || held->rows < rows || held->columns != columns) {
        if (work->plan.staging[tensor] == SPREAD)
            work->arithmetic->spread(input->data, input->type, rows, columns, buffer.data);
        else
            work->moves->move(input, &buffer, rows, columns);
        *held = (struct held){input->data, rows, columns};
    }
    *input = buffer;
}

/* For planes whose layouts and types the method takes. */
static void compute(const struct work *work, const struct plane planes[TENSORS], size_t rows,
                    size_t columns) {
    const struct formula *formula = &work->plan.problem->formula;
    const struct plane *a = &planes[TENSOR_A], *b = &planes[TENSOR_B], *output = &planes[TENSOR_OUTPUT];
    switch (work->plan.method) {
    case ARITHMETIC: work->arithmetic->compute(formula, a, b, output, rows, columns); break;
    case INTEGER_FUNCTION: work->functions->on_integers(formula->operation, planes, rows, columns); break;
    case FLOAT_FUNCTION:
        work->functions->on_floats(formula->operation, planes, rows, columns);
        if (formula->activation.kind != HALFK_IDENTITY)
            work->arithmetic->compute(&(struct formula){HALFK_COPY, formula->activation}, output, b, output,
                                      rows, columns);
        break;
    default: work->casts->cast(a, output, rows, columns); break;
    }
}

/* The same for any types. What an input broadcasts is cast once. */
static void cast_and_compute(const struct work *work, char *memory, const struct plane planes[TENSORS],
                             size_t rows, size_t columns) {
    struct plane working[TENSORS];
    for (size_t t = 0; t < TENSORS; t++) {
        const struct plane *given = &planes[t];
        halfk_type type = working_type(work->plan.method, given->type);
        working[t] = *given;
        if (!given->data || type == given->type) continue;
        size_t own_rows = given->row_stride ? rows : 1, own_columns = given->column_stride ? columns : 1;
        working[t] = (struct plane){memory + t * work->plan.buffer_bytes, type,
                                    given->row_stride ? (ptrdiff_t)own_columns : 0, given->column_stride};
        if (t != TENSOR_OUTPUT) work->casts->cast(given, &working[t], own_rows, own_columns);
    }
    compute(work, working, rows, columns);
    if (working[TENSOR_OUTPUT].data != planes[TENSOR_OUTPUT].data)
        work->casts->cast(&working[TENSOR_OUTPUT], &planes[TENSOR_OUTPUT], rows, columns);
}

/* A transpose's next block lies in pieces that are too short for the CPU to foresee. */
INLINE void prefetch_next_block(const struct plane *plane, size_t rows, size_t columns) {
    if (!plane->data) return;
    size_t size = size_of_any(plane->type);
    bool is_transposed = plane->row_stride == 1;
    size_t pieces = is_transposed ? columns : rows, bytes = (is_transposed ? rows : columns) * size;
    uintptr_t piece = (uintptr_t)plane->data + columns * (size_t)plane->column_stride * size;
    for (; pieces > 0;
         pieces--, piece += (size_t)(is_transposed ? plane->column_stride : plane->row_stride) * size)
        for (size_t i = 0; i < bytes; i += CACHE_LINE)
            __builtin_prefetch((const void *)(piece + i), 0, 2); // NOLINT(performance-no-int-to-ptr)
}

static void run_block(const struct work *work, struct buffers *buffers, const size_t *corner) {
    const struct plan *plan = &work->plan;
    const struct elementwise_problem *p = plan->problem;
    const struct dimension *down = &p->dimensions[plan->row_dimension], *across = columns_of(p);
    size_t rows = smaller(plan->rows, down->length - corner[plan->row_dimension]);
    size_t columns = smaller(plan->columns, across->length - corner[p->rank - 1]);
    struct plane planes[TENSORS];
    for (size_t t = 0; t < TENSORS; t++) {
        ptrdiff_t index = 0;
        for (size_t d = 0; d < p->rank; d++) index += (ptrdiff_t)corner[d] * p->dimensions[d].strides[t];
        char *data =
            index ? (char *)p->data[t] + index * (ptrdiff_t)size_of_any(p->types[t]) : (char *)p->data[t];
        planes[t] = (struct plane){data, p->types[t], down->strides[t], across->strides[t]};
        if (plan->prefetches) prefetch_next_block(&planes[t], rows, columns);
    }
    if (plan->method == ONLY_MOVES) {
        work->moves->move(&planes[TENSOR_A], &planes[TENSOR_OUTPUT], rows, columns);
        return;
    }

    const struct plane output = planes[TENSOR_OUTPUT];
    for (size_t t = 0; t < TENSORS; t++) {
        if (plan->staging[t] == IN_PLACE) continue;
        if (t == TENSOR_OUTPUT)
            planes[t] = staging_buffer(plan, buffers, t, columns);
        else
            stage_input(work, buffers, t, &planes[t], rows, columns);
    }
    size_t joined_rows = plan->joins_rows ? 1 : rows,
           joined_columns = plan->joins_rows ? rows * columns : columns;
    if (plan->casts)
        cast_and_compute(work, buffers->memory + TENSORS * plan->buffer_bytes, planes, joined_rows,
                         joined_columns);
    else
        compute(work, planes, joined_rows, joined_columns);
    if (plan->staging[TENSOR_OUTPUT] != IN_PLACE)
        work->moves->move(&planes[TENSOR_OUTPUT], &output, rows, columns);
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
    const struct work *work = context;
    const struct plan *plan = &work->plan;
    struct buffers buffers;
    buffers.memory = scratch;
    for (size_t t = 0; t < TENSORS; t++) buffers.held[t].source = NULL;
    for (size_t tile; claim_tile(claims, &tile);) {
        size_t first = tile * work->blocks_per_tile, corner[HALFK_MAX_RANK] = {0};
        find_corner(plan, first, corner);
        for (size_t left = smaller(work->blocks_per_tile, plan->blocks - first); left > 0; left--) {
            run_block(work, &buffers, corner);
            advance_corner(plan, corner);
        }
    }
}

static double cycles_per_element(struct formula formula) {
    if (formula.operation == HALFK_POWER) return 2;
    bool is_costly = formula.activation.kind > HALFK_LEAKY_RELU || formula.operation == HALFK_ELU ||
                     (formula.operation >= HALFK_RECIPROCAL && formula.operation <= LAST_OPERATION);
    return is_costly ? 0.8 : 0.25;
}

/* One short row of plain arithmetic takes less time than a plan. Returns false for anything else. */
static bool compute_if_short(const struct elementwise_problem *p) {
    enum { SHORT_ROW = 8192 };
    const struct dimension *across = &p->dimensions[1];
    if (p->rank > 2 || p->dimensions[0].length > 1 || across->length > SHORT_ROW) return false;
    if (!is_arithmetic(p->formula.operation) || is_plain_copy(p->formula)) return false;
    struct plane planes[TENSOR_OUTPUT + 1];
    for (size_t t = 0; t <= TENSOR_OUTPUT; t++) {
        if (!is_activation_type(p->types[t]) || (size_t)across->strides[t] > 1) return false;
        planes[t] = (struct plane){(void *)p->data[t], p->types[t], 0, across->strides[t]};
    }
    const struct arithmetic_kernels *arithmetic = select_kernel(p->target, halfk_arithmetic_choices);
    arithmetic->compute(&p->formula, &planes[TENSOR_A], &planes[TENSOR_B], &planes[TENSOR_OUTPUT], 1,
                        across->length);
    return true;
}

halfk_status halfk_run_elementwise(const char *call, struct elementwise_problem *problem,
                                   const halfk_threadpool *threads) {
    halfk_merge_dimensions(problem);
    if ((!threads || threads->parallel_for) && compute_if_short(problem)) return HALFK_OK;
    struct work work; /* zeroing it would cost a small call a tenth of its time */
    work.arithmetic = select_kernel(problem->target, halfk_arithmetic_choices);
    work.moves = select_kernel(problem->target, halfk_move_choices);
    const struct plan *plan = &work.plan;
    halfk_plan_elementwise(problem, &work.plan);
    if (plan->method != ARITHMETIC || plan->casts) {
        work.functions = select_kernel(problem->target, halfk_function_choices);
        work.casts = select_kernel(problem->target, halfk_cast_choices);
    }

    double elements = (double)plan->blocks * (double)(plan->rows * plan->columns);
    size_t tasks = halfk_tasks_for(threads, elements * cycles_per_element(problem->formula));
    work.blocks_per_tile = tasks == 1 ? plan->blocks : divide_up(plan->blocks, tasks * TILES_PER_TASK);
    size_t scratch_bytes = (plan->casts ? 2 : 1) * TENSORS * plan->buffer_bytes;
    struct job job = {divide_up(plan->blocks, work.blocks_per_tile), tasks, scratch_bytes, run_tiles, &work};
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
