#include "blocks.h"

enum { MOST_CACHED_WEIGHTS = 4 << 20 };

struct product {
    const struct gemm_plan *plan;
    const struct gemm_method *method;
    const struct gemm_problem *problem;
    const struct gemm_data *data;
    char *scratch;
};

INLINE halfk_matrix matrix_at(const void *data, const struct operand *operand) {
    return (halfk_matrix){data, operand->ld, operand->type, operand->layout};
}

/* `part` is some rows, by a range of k. */
INLINE void pack_a(const struct product *p, const struct gemm_method *method, halfk_tile part,
                   struct packed_rows *packed) {
    const struct operand a = p->problem->a;
    struct a_rows rows = {.type = staged_type(a),
                          .ld = a.ld,
                          .rows = part.rows,
                          .depth = part.columns,
                          .rounds = p->problem->rounds,
                          .lifts =
                              p->data->lifts ? element_at(p->data->lifts, HALFK_F32, part.column) : NULL};
    if (is_ready_to_pack(a)) {
        rows.data = element_at(p->data->a, a.type, part.row * a.ld + part.column);
        method->pack_a(&rows, packed);
        return;
    }
    char *staged = p->scratch + p->plan->staged_a;
    rows.data = staged;
    rows.ld = part.columns;
    for (size_t r = 0; r < part.rows; r += rows.rows, packed->data += rows.rows * packed->stride) {
        rows.rows = smaller(STAGED_ROWS, part.rows - r);
        halfk_copy_as_rows(*p->plan->target, matrix_at(p->data->a, &a),
                           (halfk_tile){part.row + r, part.column, rows.rows, part.columns}, rows.type,
                           staged, rows.ld);
        method->pack_a(&rows, packed);
    }
}

/* Where B lies, from a column that starts a panel. */
INLINE struct b_block b_at(const struct product *p, size_t k, size_t column) {
    const struct gemm_problem *problem = p->problem;
    const size_t size = size_of(problem->b.type), line = problem->b.ld * size;
    const char *data = p->data->b;
    if (problem->form) {
        size_t panel_bytes = problem->form->line_bytes(problem->k);
        return (struct b_block){data + column / PANEL * panel_bytes + (k ? problem->form->line_bytes(k) : 0),
                                PANEL_ROW_BYTES, panel_bytes};
    }
    if (problem->b.layout == HALFK_ROW_MAJOR)
        return (struct b_block){data + k * line + column * size, line, PANEL * size};
    return (struct b_block){data + column * line + k * size, size, line};
}

/* The part of B that will be staged next, in the terms of a prefetch, where those can describe it. */
static struct b_block next_to_stage(const struct product *p, size_t k, size_t depth, size_t column) {
    struct operand b = p->problem->b;
    bool is_transposed = b.layout == HALFK_TRANSPOSED;
    if (b.type == HALFK_F32 || column >= p->problem->n || (is_transposed && b.ld != depth))
        return (struct b_block){0};
    struct b_block next = b_at(p, k, column);
    return is_transposed ? (struct b_block){next.data, PANEL_ROW_BYTES, PANEL * next.panel_stride} : next;
}

/* Packs `part`, a range of k by some columns. Returns false if they do not suit the method. */
static bool stage_b(const struct product *p, const struct gemm_method *method, halfk_tile part,
                    char *panels) {
    const struct gemm_problem *problem = p->problem;
    const struct target target = *p->plan->target;
    const size_t count = divide_up(part.columns, PANEL), stride = gemm_panel_bytes(method, part.rows);
    if (!problem->form)
        return halfk_pack_b_part(target, method,
                                 (struct b_source){.matrix = matrix_at(p->data->b, &problem->b)}, part,
                                 panels, stride);
    const struct b_block b = b_at(p, part.row, part.column);
    if (holds_integers(problem->form->b_form))
        return method->recode_b(b, part.rows, count, panels, stride), true;
    if (method->pack_b) return method->pack_b(b, HALFK_F16, part.rows, count, panels, stride);
    for (size_t i = 0; i < count; i++) /* each panel is a row-major matrix */
        halfk_pack_b_part(target, method,
                          (struct b_source){.matrix = {.data = b.data + i * b.panel_stride, .ld = PANEL}},
                          (halfk_tile){0, 0, part.rows, PANEL}, panels + i * stride, stride);
    return true;
}

INLINE struct gemm_block with_columns(struct gemm_block block, size_t first, size_t count) {
    block.tile.column += first;
    block.tile.columns = count;
    if (block.sums) block.sums += first;
    return block;
}

INLINE struct b_block panels_for(const struct gemm_method *method, const char *data, size_t depth) {
    return (struct b_block){data, method->b_form == B_FLOATS ? 2 * PANEL_ROW_BYTES : PANEL_ROW_BYTES,
                            gemm_panel_bytes(method, depth)};
}

/* Packs both operands again, as floats. */
NOINLINE void fall_back(const struct product *p, struct gemm_block block, size_t k) {
    const struct gemm_method *method = p->plan->fallback;
    const halfk_tile whole = block.tile;
    char *panels = p->scratch + p->plan->fallback_b, *rows = p->scratch + p->plan->fallback_a;
    stage_b(p, method, (halfk_tile){k, whole.column, block.depth, whole.columns}, panels);
    block.a = rows;
    block.a_stride = gemm_a_stride(method, block.depth);
    block.b = panels_for(method, panels, block.depth);
    block.next_b.data = NULL;
    for (; block.tile.row < whole.row + whole.rows; block.tile.row += block.tile.rows) {
        block.tile.rows = smaller(STAGED_ROWS, whole.row + whole.rows - block.tile.row);
        pack_a(p, method, (halfk_tile){block.tile.row, k, block.tile.rows, block.depth},
               &(struct packed_rows){.data = rows, .stride = block.a_stride});
        method->multiply(&block);
        if (block.sums) block.sums += block.tile.rows * block.sums_stride;
    }
}

/* Stages one step of columns, and returns whether they suit integers. A row may be small in the few columns
 * of a last panel by chance, so those may borrow the columns before them. */
static bool stage_and_judge(const struct product *p, halfk_tile part, char *panels) {
    if (stage_b(p, p->method, part, panels)) return true;
    const size_t ragged = part.columns % PANEL, end = part.column + part.columns;
    if (ragged == 0 || end < PANEL || p->problem->form) return false;
    halfk_tile whole = part, last = {part.row, end - PANEL, part.rows, PANEL};
    whole.columns -= ragged;
    if (!stage_b(p, p->method, last, panels) || (whole.columns > 0 && !stage_b(p, p->method, whole, panels)))
        return false;
    stage_b(p, p->method, part, panels);
    return true;
}

/* Each step of columns is judged by itself, so that how C was cut does not decide its method. */
static void multiply_guarded(const struct product *p, const struct gemm_block *strip, size_t k,
                             char *panels) {
    const size_t step = p->method->column_step, columns = strip->tile.columns, stride = strip->b.panel_stride;
    uint32_t suits = 0; /* a bit for each panel that starts a step */
    for (size_t c = 0; c < columns && strip->depth >= LEAST_INTEGER_DEPTH; c += step) {
        halfk_tile part = {k, strip->tile.column + c, strip->depth, smaller(step, columns - c)};
        suits |= (uint32_t)stage_and_judge(p, part, panels + c / PANEL * stride) << c / PANEL;
    }
    for (size_t first = 0, end = 0; first < columns; first = end) {
        const uint32_t verdict = suits >> first / PANEL & 1;
        while (end < columns && (suits >> end / PANEL & 1) == verdict) end += step;
        struct gemm_block alike = with_columns(*strip, first, smaller(end, columns) - first);
        alike.b.data += first / PANEL * stride;
        verdict ? p->method->multiply(&alike) : fall_back(p, alike, k);
    }
}

/* Multiplies the block's columns from `first` on, packing them a strip at a time. */
static void multiply_staged(const struct product *p, const struct gemm_block *block, size_t k, size_t first) {
    const struct gemm_method *method = p->method;
    char *panels = p->scratch + p->plan->staged_b;
    for (size_t done = first, width; done < block->tile.columns; done += width) {
        width = block->tile.columns - done;
        if (width > method->strip_columns + PANEL) width = method->strip_columns;
        struct gemm_block strip = with_columns(*block, done, width);
        strip.b = panels_for(method, panels, strip.depth);
        strip.b_is_far = false;
        strip.next_b = next_to_stage(p, k, strip.depth, strip.tile.column + width);
        if (p->plan->fallback) {
            multiply_guarded(p, &strip, k, panels);
            continue;
        }
        stage_b(p, method, (halfk_tile){k, strip.tile.column, strip.depth, width}, panels);
        method->multiply(&strip);
    }
}

static void multiply(const struct product *p, struct gemm_block *block, size_t k) {
    size_t columns = block->tile.columns, in_place = p->plan->b_place == B_STAGED ? 0 : columns;
    if (reads_rows_as_panels(p->plan) && columns & (p->method->column_step - 1)) {
        /* Whole steps, or the last vector's sums would run over those of the staged columns. A narrow strip
         * is slow, so many rows pay for staging a wider one. */
        const size_t strip = block->tile.rows > p->method->row_step ? p->method->strip_columns : 0;
        in_place = columns <= strip ? 0 : (columns - strip / 2) & -p->method->column_step;
    }
    if (in_place > 0) {
        size_t next_k = k + block->depth < p->problem->k ? k + block->depth : 0;
        block->tile.columns = in_place;
        block->b = b_at(p, k, block->tile.column);
        block->next_b = next_k == k ? block->b : b_at(p, next_k, block->tile.column);
        p->method->multiply(block);
        block->tile.columns = columns;
    }
    if (in_place < columns) multiply_staged(p, block, k, in_place);
}

static struct packed_rows part_of_packed_a(const struct gemm_plan *plan, struct packed_rows whole, size_t row,
                                           size_t range) {
    whole.data += range * bytes_of_range(plan) + row * whole.stride;
    return whole;
}

void halfk_pack_part_of_a(const struct gemm_plan *plan, const struct gemm_data *data, struct range rows,
                          size_t range, struct packed_rows *whole, char *scratch) {
    const struct product p = {plan, method_of(plan), &plan->problem, data, scratch};
    const size_t k = range * plan->depth;
    struct packed_rows part = part_of_packed_a(plan, *whole, rows.first, range);
    pack_a(&p, p.method, (halfk_tile){rows.first, k, rows.count, smaller(plan->depth, plan->problem.k - k)},
           &part);
    whole->has_spikes = part.has_spikes;
}

void halfk_multiply_blocks(const struct gemm_plan *plan, const struct gemm_data *data, const halfk_tile *tile,
                           const struct epilogue *epilogue, char *scratch) {
    const struct gemm_problem *problem = &plan->problem;
    const struct product p = {plan, method_of(plan), problem, data, scratch};
    struct gemm_block block; /* clearing it would take as long as a small product */
    block.a_stride = plan->a_stride;
    block.row_offsets = block.segment_offsets = NULL;
    block.segments = 1;
    block.b_type = problem->b.type;
    block.rounds_b = problem->rounds;
    block.b_is_far = problem->n * problem->k > MOST_CACHED_WEIGHTS;
    block.tile = *tile;
    block.sums = plan->sums_stride ? (float *)(scratch + plan->sums) : NULL;
    block.sums_stride = plan->sums_stride;
    block.workspace = scratch + plan->workspace;
    block.tuning = plan->target->tuning;
    for (size_t k = 0, range = 0; k < problem->k; k += plan->depth, range++) {
        struct packed_rows packed = {scratch, plan->a_stride, .spill = plan->spill};
        block.depth = smaller(plan->depth, problem->k - k);
        block.resumes = k > 0;
        block.epilogue = problem->k - k <= plan->depth ? epilogue : NULL;
        if (data->packed_a) packed = part_of_packed_a(plan, *data->packed_a, tile->row, range);
        block.a = packed.data;
        if (!data->packed_a)
            pack_a(&p, p.method, (halfk_tile){tile->row, k, tile->rows, block.depth}, &packed);
        block.spill = packed.has_spikes ? packed.spill : 0;
        multiply(&p, &block, k);
    }
}
