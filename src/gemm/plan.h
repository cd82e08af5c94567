/* How one product is computed, and cut up. A plan holds no address, so it serves every product that is like
 * its own. The route, the method and the depth decide each output's arithmetic, so they never depend on the
 * number of tasks. */
#ifndef HALFK_GEMM_PLAN_H
#define HALFK_GEMM_PLAN_H

#include "problem.h"

enum gemm_route {
    BY_BLOCKS,     /* a method packs A, and multiplies it block by block */
    BY_SMALL_ROWS, /* n and k are so small that several rows share a vector, and nothing is packed */
    BY_SHALLOW,    /* k is so short that nothing is packed */
    BY_DOTS,       /* so few outputs that each is one dot product */
    BY_ZEROS       /* k is 0 */
};

enum b_place {
    B_IN_PLACE, /* but for the ragged last columns of a row-major B */
    B_STAGED    /* packed a strip at a time */
};

/* An A that pack_a does not take is first copied, this many rows at a time. */
enum { STAGED_ROWS = 32 };

INLINE halfk_type staged_type(struct operand a) { return a.type == HALFK_F16 ? HALFK_F16 : HALFK_F32; }
INLINE bool is_ready_to_pack(struct operand a) {
    return a.layout == HALFK_ROW_MAJOR && a.type == staged_type(a);
}

struct gemm_plan {
    const struct target *target;
    struct gemm_problem problem;
    enum gemm_route route;
    const struct kernel_choice *choice; /* the route's kernel */
    /* The problem's C has row_parts x column_parts tiles, of whole steps, and as even as those allow. */
    size_t row_step, column_step, row_parts, column_parts;

    /* The rest is for BY_BLOCKS. */
    enum b_place b_place;
    /* For an integer method whose B was not packed for it: the method for columns that do not suit it. */
    const struct gemm_method *fallback;
    size_t depth; /* of each range of k but the last */
    size_t a_stride, sums_stride;
    /* Where each thing starts in a task's scratch memory. Packed A comes first. */
    size_t spill, staged_a, staged_b, workspace, sums, fallback_a, fallback_b, scratch_bytes;
};

INLINE const struct gemm_method *method_of(const struct gemm_plan *plan) { return plan->choice->kernel; }

/* Whether a method that reads whole panels is given a row-major B in place. */
INLINE bool reads_rows_as_panels(const struct gemm_plan *plan) {
    return plan->b_place == B_IN_PLACE && plan->problem.b.layout == HALFK_ROW_MAJOR &&
           method_of(plan)->b_form != B_ROWS;
}

/* Plans a product that is not empty, for one task. */
void halfk_plan_gemm(struct gemm_plan *plan, const struct target *target, const halfk_gemm_args *args);

/* About how long the whole product takes. */
double halfk_planned_cycles(const struct gemm_plan *plan);

/* Cuts a fresh plan finer, in the way that these tasks will end soonest. */
void halfk_share_gemm(struct gemm_plan *plan, size_t tasks);

/* The same, where the tasks may first pack all of A together. Returns whether they are to. */
bool halfk_share_gemm_and_a(struct gemm_plan *plan, size_t tasks);

/* All of A, packed: [range of k][row]. A spill may follow it. */
INLINE size_t bytes_of_range(const struct gemm_plan *plan) {
    return (plan->problem.m + method_of(plan)->spare_rows) * plan->a_stride;
}
INLINE size_t bytes_of_packed_a(const struct gemm_plan *plan) {
    return divide_up(plan->problem.k, plan->depth) * bytes_of_range(plan);
}

INLINE size_t tiles_in(const struct gemm_plan *plan) { return plan->row_parts * plan->column_parts; }

/* A tile of the problem's C. Neighbouring tiles share their columns of B. */
INLINE halfk_tile planned_tile(const struct gemm_plan *plan, size_t index) {
    if (tiles_in(plan) == 1) return (halfk_tile){0, 0, plan->problem.m, plan->problem.n};
    struct range rows = even_part(plan->problem.m, plan->row_step, plan->row_parts, index % plan->row_parts);
    struct range columns =
        even_part(plan->problem.n, plan->column_step, plan->column_parts, index / plan->row_parts);
    return (halfk_tile){rows.first, columns.first, rows.count, columns.count};
}

#endif
