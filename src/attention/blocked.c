/* Attention for many queries, through the GEMM's kernels or a fused one. Both products are transposed, so
 * that each query is a column, and softmax works lane by lane: the scores are K * Q^T, and the sums V^T *
 * weights.
 *
 * A strip is a few panels of a team's queries. A tile is as many strips as fit in L2, and they share each
 * block of K and V once it is packed. A strip's arithmetic does not depend on its tile. */
#include "attention.h"
#include "elementwise/contract.h"
#include "gemm/operands.h"
#include "runtime/scheduler.h"

#include <math.h>
#include <string.h>

enum {
    LEAST_STRIP = 4 * PANEL,
    BLOCK_KEYS = 128,
    FUSED_BLOCK_KEYS = 256,
    TURNED_KEYS = 32,            /* at once, so that their rows stay in L1 at any stride */
    MOST_STRAGGLERS = PANEL / 2, /* a team's last queries are streamed, if they would leave a panel emptier */
    TILES_PER_TASK = 4,
    MOST_TILE_STRIPS = 16,
    MOST_STRIPS_BYTES = 1 << 20
};

struct block_plan {
    const struct attention_problem *problem;
    const struct gemm_method *scorer, *summer;  /* of the two products */
    const struct fused_attention_kernel *fused; /* or NULL */
    const struct attention_panel_kernels *panels;
    const struct move_kernels *moves;
    size_t blocked_queries; /* of a team */
    size_t block_keys, strip_queries, team_strips, team_tiles, tile_strips;
};

struct strip {
    struct range queries;
    size_t fewest_keys, most_keys; /* that any of them sees */
    char *packed_queries;
    float *sums;
    struct panel_state *states;
};

struct block_scratch {
    struct strip strips[MOST_TILE_STRIPS];
    char *packed_keys, *packed_values, *packed_weights;
    halfk_f16 *turned_values; /* V^T */
    halfk_f16 *turned;        /* a strip's Q^T, or its results */
    float *products;
    void *weights, *mask, *workspace, *streaming;
    size_t turned_stride, packed_depth, bytes;
};

static size_t packed_a_bytes(const struct gemm_method *method, size_t rows, size_t depth) {
    return (rows + larger(method->spare_rows, FUSED_STEP - 1)) * gemm_a_stride(method, depth);
}

static size_t packed_strip_bytes(const struct gemm_method *method, size_t depth) {
    return STRIP_STRIDE / PANEL * gemm_panel_bytes(method, depth);
}

static void carve_strip(const struct block_plan *plan, struct carver *carver, struct strip *strip) {
    strip->packed_queries = carve(carver, packed_strip_bytes(plan->scorer, plan->problem->head_size));
    strip->sums = carve(carver, round_up_to_power(plan->problem->value_size, FUSED_STEP) * STRIP_STRIDE *
                                    sizeof(float));
    strip->states = carve(carver, STRIP_STRIDE / PANEL * sizeof(struct panel_state));
}

static void carve_block_scratch(const struct block_plan *plan, void *memory, struct block_scratch *s) {
    const struct attention_problem *p = plan->problem;
    size_t keys = plan->block_keys;
    struct carver carver = {memory, 0};
    for (size_t i = 0; i < plan->tile_strips; i++) carve_strip(plan, &carver, &s->strips[i]);
    s->packed_keys = carve(&carver, packed_a_bytes(plan->scorer, keys, p->head_size));
    s->packed_values = carve(&carver, packed_a_bytes(plan->summer, p->value_size, keys));
    s->packed_weights = carve(&carver, packed_strip_bytes(plan->summer, keys));
    s->turned_stride = round_up_to_power(keys, CACHE_LINE) + CACHE_LINE / sizeof(halfk_f16);
    s->turned_values = carve(&carver, p->value_size * s->turned_stride * sizeof(halfk_f16));
    s->turned = carve(&carver, larger(p->head_size, p->value_size) * STRIP_STRIDE * sizeof(halfk_f16));
    s->products = carve(&carver, keys * STRIP_STRIDE * sizeof(float));
    s->weights = carve(&carver, keys * PANEL * sizeof(float));
    s->mask = carve(&carver, p->mask.data ? keys * STRIP_STRIDE * sizeof(float) : 0);
    s->workspace = carve(&carver, larger(gemm_workspace_bytes(plan->scorer, 1, p->head_size),
                                         gemm_workspace_bytes(plan->summer, 1, keys)));
    s->streaming = carve(&carver, halfk_stream_scratch_bytes(p, MOST_STRAGGLERS));
    s->bytes = carver.used;
}

/* ---- Between a tensor's rows and a strip's columns ---- */

/* The strip's queries from the i-th on that are in one head, and so a stride apart. */
struct run {
    struct query first;
    size_t count;
};

static struct run run_at(const struct attention_problem *p, size_t team, const struct strip *strip,
                         size_t i) {
    struct query first = query_of(p, team, strip->queries.first + i);
    return (struct run){first, smaller(strip->queries.count - i, p->queries - first.row)};
}

static size_t columns_in(const struct strip *strip) { return round_up_to_power(strip->queries.count, PANEL); }

/* Some elements of each query's row of a tensor become its column. Those that pad the last panel are zero. */
static void turn_rows(const struct block_plan *plan, size_t team, const struct strip *strip,
                      const struct attention_tensor *tensor, struct range elements, void *columns) {
    for (size_t r = 0; r < elements.count && strip->queries.count % PANEL != 0; r++)
        memset(output_at(columns, tensor->type, r * STRIP_STRIDE + columns_in(strip) - PANEL), 0,
               PANEL * size_of(tensor->type));
    for (size_t i = 0; i < strip->queries.count;) {
        struct run run = run_at(plan->problem, team, strip, i);
        struct plane from = {row_in(tensor, run.first, elements.first), tensor->type,
                             tensor->strides[BY_ELEMENT], tensor->strides[BY_ROW]};
        struct plane to = {output_at(columns, tensor->type, i), tensor->type, STRIP_STRIDE, 1};
        plan->moves->move(&from, &to, elements.count, run.count);
        i += run.count;
    }
}

static void write_columns(const struct block_plan *plan, size_t team, const struct strip *strip,
                          halfk_f16 *columns) {
    const struct attention_problem *p = plan->problem;
    for (size_t i = 0; i < strip->queries.count;) {
        struct run run = run_at(p, team, strip, i);
        struct plane from = {columns + i, HALFK_F16, 1, STRIP_STRIDE};
        struct plane to = {row_in(&p->output, run.first, 0), HALFK_F16, p->output.strides[BY_ROW], 1};
        plan->moves->move(&from, &to, run.count, p->value_size);
        i += run.count;
    }
}

/* ---- A strip ---- */

static void begin_strip(const struct block_plan *plan, const struct block_scratch *s, size_t team,
                        struct strip *strip) {
    const struct attention_problem *p = plan->problem;
    strip->fewest_keys = p->keys;
    strip->most_keys = 0;
    for (size_t i = 0; i < strip->queries.count;) {
        struct run run = run_at(p, team, strip, i);
        struct query last = {run.first.entry, run.first.head, run.first.row + run.count - 1};
        strip->fewest_keys = smaller(strip->fewest_keys, visible_keys(p, run.first));
        strip->most_keys = larger(strip->most_keys, visible_keys(p, last));
        i += run.count;
    }
    turn_rows(plan, team, strip, &p->q, (struct range){0, p->head_size}, s->turned);
    if (plan->fused)
        plan->fused->pack_queries(s->turned, p->head_size, columns_in(strip), strip->packed_queries);
    else
        halfk_pack_b_part(p->target, plan->scorer,
                          (halfk_matrix){s->turned, STRIP_STRIDE, HALFK_F16, HALFK_ROW_MAJOR},
                          (halfk_tile){0, 0, p->head_size, columns_in(strip)}, strip->packed_queries,
                          gemm_panel_bytes(plan->scorer, p->head_size));
}

/* Stages the block's mask, and says how many of its keys each query sees. */
static void hide_keys(const struct block_plan *plan, const struct block_scratch *s, size_t team,
                      const struct strip *strip, struct range keys, int32_t *visible,
                      struct panel_block *block) {
    const struct attention_problem *p = plan->problem;
    const struct attention_tensor *mask = &p->mask;
    struct run run = run_at(p, team, strip, 0);
    bool is_shared =
        mask->strides[BY_ROW] == 0 && (mask->strides[BY_HEAD] == 0 || run.count == strip->queries.count);
    if (mask->data && is_shared) {
        const struct attention_stream_kernels *kernels =
            select_kernel(p->target, halfk_attention_stream_choices);
        kernels->widen(row_in(mask, run.first, keys.first), mask->type, mask->strides[BY_ELEMENT], keys.count,
                       s->mask);
        block->key_mask = s->mask;
    } else if (mask->data) {
        turn_rows(plan, team, strip, mask, keys, s->mask);
        block->mask = s->mask;
    }
    if (strip->fewest_keys >= keys.first + keys.count) return;
    for (size_t i = 0; i < columns_in(strip); i++) {
        visible[i] =
            (int32_t)smaller(larger(visible_keys(p, run.first), keys.first) - keys.first, keys.count);
        if (++run.first.row == p->queries) run.first.row = 0;
    }
    block->visible = visible;
}

/* Turns the products into weights, packed as the second product's B. */
static void weigh_strip(const struct block_plan *plan, const struct block_scratch *s,
                        const struct strip *strip, struct panel_block block) {
    const struct gemm_method *method = plan->summer;
    size_t panel_bytes = gemm_panel_bytes(method, block.keys);
    block.products = s->products;
    block.weight_type = method->pack_b && method->takes_floats ? HALFK_F32 : HALFK_F16;
    for (size_t panel = 0; panel < columns_in(strip) / PANEL; panel++) {
        char *packed = s->packed_weights + panel * panel_bytes;
        block.weights = method->pack_b ? s->weights : packed;
        plan->panels->weigh(&block, &strip->states[panel]);
        if (method->pack_b)
            method->pack_b((struct b_block){s->weights, PANEL * size_of(block.weight_type), 0},
                           block.weight_type, block.keys, 1, packed, panel_bytes);
        block.products += PANEL;
        block.sums += PANEL;
        if (block.mask) block.mask = element_at(block.mask, block.mask_type, PANEL);
        if (block.visible) block.visible += PANEL;
    }
}

static void pack_values(const struct block_plan *plan, struct block_scratch *s, size_t keys) {
    plan->summer->pack_a(s->turned_values, HALFK_F16, s->turned_stride, plan->problem->value_size, keys,
                         s->packed_values, gemm_a_stride(plan->summer, keys));
    s->packed_depth = keys;
}

static void multiply(const struct block_plan *plan, const struct block_scratch *s,
                     const struct gemm_method *method, struct gemm_block block) {
    block.a_stride = gemm_a_stride(method, block.depth);
    block.b.k_stride = PANEL_ROW_BYTES;
    block.b.panel_stride = gemm_panel_bytes(method, block.depth);
    block.segments = 1;
    block.sums_stride = STRIP_STRIDE;
    block.workspace = s->workspace;
    block.tuning = plan->problem->target.tuning;
    method->multiply(&block);
}

/* Causality can leave a strip fewer keys than the one before, and V is then packed again. */
static void add_in_steps(const struct block_plan *plan, struct block_scratch *s, const struct strip *strip,
                         const struct panel_block *block) {
    const struct attention_problem *p = plan->problem;
    multiply(plan, s, plan->scorer,
             (struct gemm_block){.a = s->packed_keys,
                                 .depth = p->head_size,
                                 .b.data = strip->packed_queries,
                                 .tile = {0, 0, block->keys, columns_in(strip)},
                                 .sums = s->products});
    weigh_strip(plan, s, strip, *block);
    if (s->packed_depth != block->keys) pack_values(plan, s, block->keys);
    multiply(plan, s, plan->summer,
             (struct gemm_block){.a = s->packed_values,
                                 .depth = block->keys,
                                 .b.data = s->packed_weights,
                                 .tile = {0, 0, p->value_size, columns_in(strip)},
                                 .sums = strip->sums,
                                 .resumes = !block->is_first});
}

static void add_fused(const struct block_plan *plan, const struct block_scratch *s, const struct strip *strip,
                      const struct panel_block *block) {
    size_t head_size = plan->problem->head_size;
    struct fused_block fused = {.softmax = *block,
                                .columns = columns_in(strip),
                                .head_size = head_size,
                                .keys = s->packed_keys,
                                .values = s->packed_values,
                                .queries = strip->packed_queries,
                                .key_stride = gemm_a_stride(plan->scorer, head_size),
                                .value_stride = gemm_a_stride(plan->summer, s->packed_depth)};
    fused.softmax.weights = s->packed_weights;
    plan->fused->add_block(&fused, strip->states);
}

/* `keys` are the first of those that are loaded. */
static void add_block(const struct block_plan *plan, struct block_scratch *s, size_t team,
                      const struct strip *strip, struct range keys) {
    const struct attention_problem *p = plan->problem;
    int32_t visible[STRIP_STRIDE];
    struct panel_block block = {.scoring = p->scoring,
                                .keys = keys.count,
                                .value_size = p->value_size,
                                .sums = strip->sums,
                                .is_first = keys.first == 0,
                                .mask_type = p->mask.type};
    hide_keys(plan, s, team, strip, keys, visible, &block);
    if (plan->fused)
        add_fused(plan, s, strip, &block);
    else
        add_in_steps(plan, s, strip, &block);
}

static void end_strip(const struct block_plan *plan, const struct block_scratch *s, size_t team,
                      const struct strip *strip) {
    const struct attention_problem *p = plan->problem;
    bool has_keys = strip->most_keys > 0;
    if (!has_keys) memset(s->turned, 0, p->value_size * STRIP_STRIDE * sizeof(halfk_f16));
    for (size_t i = 0; has_keys && i < strip->queries.count; i += PANEL)
        plan->panels->divide(&strip->states[i / PANEL], strip->sums + i, p->value_size, s->turned + i);
    write_columns(plan, team, strip, s->turned);
    for (size_t i = 0; has_keys && i < strip->queries.count; i++)
        if (!isfinite(strip->states[i / PANEL].totals[i % PANEL]))
            halfk_attend_carefully(p, team, strip->queries.first + i, s->streaming);
}

/* ---- A tile ---- */

static void load_block(const struct block_plan *plan, struct block_scratch *s, size_t team,
                       struct range keys) {
    const struct attention_problem *p = plan->problem;
    size_t a_stride = gemm_a_stride(plan->scorer, p->head_size);
    size_t together = p->k.strides[BY_ROW] < 0 ? 1 : keys.count; /* pack_a takes no negative stride */
    for (size_t i = 0; i < keys.count; i += together)
        plan->scorer->pack_a(key_row(p, &p->k, team, keys.first + i), HALFK_F16, (size_t)p->k.strides[BY_ROW],
                             together, p->head_size, s->packed_keys + i * a_stride, a_stride);
    for (size_t i = 0; i < keys.count; i += TURNED_KEYS) {
        struct plane from = {key_row(p, &p->v, team, keys.first + i), HALFK_F16, 1, p->v.strides[BY_ROW]};
        struct plane to = {s->turned_values + i, HALFK_F16, (ptrdiff_t)s->turned_stride, 1};
        plan->moves->move(&from, &to, p->value_size, smaller(TURNED_KEYS, keys.count - i));
    }
    s->packed_depth = 0;
    if (plan->fused) pack_values(plan, s, keys.count);
}

static void run_tile(const struct block_plan *plan, struct block_scratch *s, size_t team,
                     struct range strips) {
    size_t most_keys = 0;
    for (size_t i = 0; i < strips.count; i++) {
        size_t first = (strips.first + i) * plan->strip_queries;
        s->strips[i].queries =
            (struct range){first, smaller(plan->strip_queries, plan->blocked_queries - first)};
        begin_strip(plan, s, team, &s->strips[i]);
        most_keys = larger(most_keys, s->strips[i].most_keys);
    }
    /* A fused kernel multiplies whole steps of V, so a hidden NaN must be there whichever strips follow. */
    if (plan->fused)
        most_keys = smaller(round_up_to_power(most_keys, FUSED_STEP), keys_of_team(plan->problem, team));
    for (size_t first = 0; first < most_keys; first += plan->block_keys) {
        load_block(plan, s, team, (struct range){first, smaller(plan->block_keys, most_keys - first)});
        for (const struct strip *strip = s->strips; strip < s->strips + strips.count; strip++)
            if (strip->most_keys > first)
                add_block(plan, s, team, strip,
                          (struct range){first, smaller(plan->block_keys, strip->most_keys - first)});
    }
    for (size_t i = 0; i < strips.count; i++) end_strip(plan, s, team, &s->strips[i]);
    struct range stragglers = {plan->blocked_queries, plan->problem->team_queries - plan->blocked_queries};
    if (stragglers.count > 0 && strips.first + strips.count == plan->team_strips)
        halfk_stream_queries(plan->problem, team, stragglers, s->streaming);
}

/* Causality makes the last queries the dearest, so they go first. */
static void run_tiles(const void *context, struct claims *claims, void *scratch) {
    const struct block_plan *plan = context;
    struct block_scratch s = {0};
    carve_block_scratch(plan, scratch, &s);
    for (size_t tile; claim_tile(claims, &tile);) {
        size_t part = plan->team_tiles - 1 - tile % plan->team_tiles;
        run_tile(plan, &s, tile / plan->team_tiles, even_part(plan->team_strips, 1, plan->team_tiles, part));
    }
}

/* ---- Planning ---- */

static const struct gemm_method *method_for(const struct attention_problem *p, size_t m, size_t k,
                                            halfk_precision precision) {
    return halfk_choose_gemm(p->target, &(struct gemm_shape){m, smaller(p->team_queries, LEAST_STRIP), k,
                                                             precision, B_HALVES})
        ->kernel;
}

/* NULL if the CPU has none, the keys would fill only half a step, or a GEMM method is forced. */
static const struct fused_attention_kernel *fused_kernel_for(const struct attention_problem *p) {
    const struct fused_attention_kernel *fused = select_kernel(p->target, halfk_fused_attention_choices);
    if (!fused || p->keys <= FUSED_STEP / 2 ||
        choose_kernel(p->target, halfk_gemm_choices) == p->target.forced)
        return NULL;
    return fused->method->precisions & PRECISION_BIT(p->precision) ? fused : NULL;
}

static void choose_kernels(struct block_plan *plan) {
    const struct attention_problem *p = plan->problem;
    plan->panels = select_kernel(p->target, halfk_attention_panel_choices);
    plan->moves = select_kernel(p->target, halfk_move_choices);
    plan->fused = fused_kernel_for(p);
    plan->block_keys = smaller(p->keys, plan->fused ? FUSED_BLOCK_KEYS : BLOCK_KEYS);
    if (plan->fused) {
        plan->scorer = plan->summer = plan->fused->method;
        return;
    }
    /* A score may pass 65504, so it is never summed in fp16. */
    halfk_precision score_precision = p->precision == HALFK_FAST ? HALFK_ACCURATE : p->precision;
    plan->scorer = method_for(p, plan->block_keys, p->head_size, score_precision);
    plan->summer = method_for(p, p->value_size, plan->block_keys, p->precision);
}

static void cut_strips(struct block_plan *plan) {
    const struct attention_problem *p = plan->problem;
    size_t stragglers = p->team_queries % PANEL;
    bool streams_badly = p->head_size <= 32; /* each score is then mostly a reduction */
    if (stragglers > (streams_badly ? MOST_STRAGGLERS / 2 : MOST_STRAGGLERS)) stragglers = 0;
    plan->blocked_queries = p->team_queries - stragglers;
    plan->strip_queries =
        smaller(round_up(LEAST_STRIP, larger(plan->scorer->strip_columns, PANEL)), STRIP_STRIDE);
    plan->team_strips = divide_up(plan->blocked_queries, plan->strip_queries);
}

static void cut_tiles(struct block_plan *plan, size_t tasks) {
    const struct attention_problem *p = plan->problem;
    struct carver one_strip = {0};
    carve_strip(plan, &one_strip, &(struct strip){0});
    size_t fitting = smaller(p->target.tuning->l2_bytes / 2, MOST_STRIPS_BYTES) / one_strip.used;
    size_t for_cache = divide_up(plan->team_strips, smaller(larger(fitting, 2), MOST_TILE_STRIPS));
    size_t for_tasks = tasks == 1 ? 1 : divide_up(TILES_PER_TASK * tasks, p->teams);
    plan->team_tiles = larger(for_cache, smaller(for_tasks, plan->team_strips));
    plan->tile_strips = divide_up(plan->team_strips, plan->team_tiles);
}

static double cycles_of(const struct block_plan *plan) {
    const struct attention_problem *p = plan->problem;
    const double softmax = 1.25, scores = (double)(p->teams * p->team_queries) * (double)p->keys;
    return scores *
           (softmax + (double)(p->head_size + p->value_size) / (double)plan->scorer->products_in_cycle);
}

halfk_status halfk_attend_in_blocks(const char *call, const struct attention_problem *p,
                                    const halfk_threadpool *threads) {
    struct block_plan plan = {.problem = p};
    choose_kernels(&plan);
    size_t tasks = halfk_tasks_for(threads, cycles_of(&plan));
    cut_strips(&plan);
    cut_tiles(&plan, tasks);
    struct block_scratch sizes;
    carve_block_scratch(&plan, NULL, &sizes);
    return halfk_run_job(
        call, &(struct job){p->teams * plan.team_tiles, tasks, sizes.bytes, run_tiles, &plan}, threads);
}
