#include "program/plan.h"

#include "operators/operators.h"
#include "passes/passes.h"

/* ---- Memory ---- */

static bool is_read_once(const struct node *node, const struct value *value) {
    size_t reads = 0;
    for (size_t i = 0; i < node->input_count; i++) reads += node->inputs[i] == value;
    return reads == 1;
}

/* Going backward, a value is first met at its last use. Returns whether this is that. */
static bool note_use(struct arena *arena, struct step *step, const struct value *value, bool *is_met) {
    if (!value || !value->producer || value->is_output || is_met[value->id]) return false;
    struct expiry *expiry = NEW(arena, struct expiry, 1);
    *expiry = (struct expiry){value, step->expiries};
    step->expiries = expiry;
    return is_met[value->id] = true;
}

static void list_steps(struct plan *plan) {
    const struct graph *graph = plan->graph;
    FOR_EACH_NODE (node, graph) plan->step_count++;
    plan->steps = NEW(graph->arena, struct step, plan->step_count);
    struct step *step = plan->steps + plan->step_count;
    bool *is_met = NEW(graph->arena, bool, graph->value_count);
    FOR_EACH_NODE_BACKWARD (node, graph) {
        (--step)->node = node;
        for (size_t i = 0; i < node->output_count; i++)
            note_use(graph->arena, step, node->outputs[i], is_met);
        for (size_t i = 0; i < node->input_count; i++)
            if (note_use(graph->arena, step, node->inputs[i], is_met) && i < 8 * sizeof step->dying_inputs &&
                !node->inputs[i]->is_kept && is_read_once(node, node->inputs[i]))
                step->dying_inputs |= 1U << i;
    }
}

/* The others are in their slots before their nodes run. */
static bool shares_slot(const struct value *value) { return !value->is_kept && !value->has_parts; }

/* A slot serves one value after another, so that a run touches few. */
static void assign_slots(struct plan *plan) {
    const struct graph *graph = plan->graph;
    size_t *spare = NEW(graph->arena, size_t, graph->value_count), spare_count = 0;
    for (size_t i = 0; i < graph->input_count; i++) graph->inputs[i]->slot = plan->slot_count++;
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        for (size_t i = 0; i < step->node->output_count; i++) {
            struct value *value = step->node->outputs[i];
            if (value)
                value->slot = spare_count && shares_slot(value) ? spare[--spare_count] : plan->slot_count++;
        }
        for (const struct expiry *expiry = step->expiries; expiry; expiry = expiry->next)
            if (shares_slot(expiry->value)) spare[spare_count++] = expiry->value->slot;
    }
}

/* ---- Constants ---- */

/* Returns how many bytes of each constant or initial tensor a run will read, by its value's id. */
static size_t *prepare_nodes(struct graph *graph, struct weights *weights) {
    size_t *needed = NEW(graph->arena, size_t, graph->value_count);
    FOR_EACH_NODE (node, graph) {
        blame(node->label, node->name);
        preparer *prepare = implementations[node->op].prepare;
        unsigned packed_inputs = prepare && !node->gives_only_shape ? prepare(node, weights) : 0;
        for (size_t i = 0; i < node->input_count; i++, packed_inputs >>= 1) {
            const struct value *value = node->inputs[i];
            if (!reads_elements(node, i)) continue;
            if (value->constant && !(packed_inputs & 1))
                needed[value->id] = bytes_of(&value->constant->tensor);
            if (value->initial && packed_inputs & 1)
                needed[value->id] = bytes_to_compare(&value->initial->tensor);
        }
    }
    blame(NULL, NULL);
    return needed;
}

static void adopt_constants(struct graph *graph, struct weights *weights, const size_t *needed) {
    FOR_EACH_NODE (node, graph)
        for (size_t i = 0; i < node->input_count; i++) {
            const struct value *value = node->inputs[i];
            if (!weights_of(value)) continue;
            struct constant *constant = value->constant ? value->constant : value->initial;
            constant->tensor.data = share_bytes(weights, constant, needed[value->id]);
        }
}

/* ---- Plans ---- */

struct plan *make_plans(struct session *session, struct graph *graphs, size_t count) {
    struct plan *plans = NEW(&session->arena, struct plan, count);
    size_t **needed = NEW(&session->arena, size_t *, count);
    for (size_t i = 0; i < count; i++) {
        FOR_EACH_NODE (node, &graphs[i])
            if (node->op == OP_UNKNOWN) fail("%s \"%s\": %s", node->label, node->name, node->refusal);
        simplify(&graphs[i]);
        if (session->options.precision == HALFK_NORMWISE) fold_scales(&graphs[i]);
        fuse(&graphs[i]);
        choose_types(&graphs[i], &session->options);
        join_projections(&graphs[i]);
        place_parts_in_wholes(&graphs[i]);
        plans[i] = (struct plan){session, session->plan_count++, .graph = &graphs[i]};
        list_steps(&plans[i]);
        assign_slots(&plans[i]);
        needed[i] = prepare_nodes(&graphs[i], &session->weights);
    }
    pack_weights(&session->weights, session->options.threads);
    for (size_t i = 0; i < count; i++) adopt_constants(&graphs[i], &session->weights, needed[i]);
    return plans;
}

void log_plan(const struct plan *plan, const struct logger *logger) {
    log_line(logger, LOG_INFO, "halfk made a partition, for its %s kernels", halfk_isa());
    FOR_EACH_NODE (node, plan->graph)
        if (!node->gives_only_shape)
            log_line(logger, LOG_INFO, "halfk took %.200s \"%.200s\"", node->label, node->name);
}
