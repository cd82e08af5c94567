/* Runs a plan. */
#include <string.h>

#include "base/system.h"
#include "common/subnormals.h"
#include "compute/look.h"
#include "operators/operators.h"
#include "program/bands.h"

/* A plan keeps its values of constants and shapes up to this size. Later ones are computed in every run. */
enum { MOST_KEPT_BYTES = 64 << 20 };

struct execution {
    const struct plan *plan;
    struct frame *frame;
    struct run run;
    size_t kept_bytes;
};

static struct slot *slot_of(const struct run *run, const struct value *value) {
    return &run->slots[value->slot];
}

static void empty_slot(struct run *run, struct slot *slot) {
    release_buffer(run->workspace, slot->tensor.buffer);
    slot->tensor.buffer = NULL;
    slot->tensor.type = TYPE_NONE;
}

/* ---- Nodes ---- */

/* It keeps the exception flags that the operator raises. */
static void call_operator(struct run *run) {
    uint32_t added = has_trait(run->node->op, MULTIPLIES) ? ~float_modes() & FLUSH_SUBNORMALS : 0;
    if (added) set_float_modes(float_modes() | added);
    implementations[run->node->op].run(run);
    if (added) set_float_modes(float_modes() & ~added);
}

/* After one value has not fitted fp16, the rest of the run does not try. So the choice depends only on the
 * data. */
static void run_node(struct run *run) {
    const struct node *node = run->node;
    blame(node->label, node->name);
    if (node->outputs[0]->storage == STORE_F16_IF_IT_FITS && !node->gives_only_shape) {
        if (fits_f16_when_computed(run, call_operator)) return;
        log_line(&run->caller->logger, LOG_VERBOSE, "halfk widened %s \"%.200s\"", node->label, node->name);
        run->avoids_f16 = true;
        end_step(run->workspace);
    }
    call_operator(run);
}

static bool is_same_short_list(const struct tensor *a, const struct tensor *b) {
    return exists(a) && a->type == b->type && same_shape(&a->shape, &b->shape) &&
           count_of(&a->shape) <= MAX_RANK && !is_float(a->type) && is_contiguous(a) && is_contiguous(b) &&
           memcmp(a->data, b->data, bytes_of(a)) == 0;
}

/* It runs only if an input has changed. A shape that comes out as before has not. */
static void update_kept_node(struct run *run) {
    const struct node *node = run->node;
    bool is_stale = node->op == OP_SHAPE, is_missing = false;
    for (size_t i = 0; i < node->input_count && !is_stale; i++)
        is_stale =
            node->inputs[i] && !node->inputs[i]->constant && slot_of(run, node->inputs[i])->has_changed;
    for (size_t i = 0; i < node->output_count; i++) {
        if (!node->outputs[i]) continue;
        is_missing |= !exists(tensor_of(run, node->outputs[i]));
        slot_of(run, node->outputs[i])->has_changed = is_stale;
    }
    if (!is_stale && !is_missing) return;
    struct slot *first = slot_of(run, node->outputs[0]);
    struct tensor before = first->tensor;
    hold_buffer(before.buffer);
    run_node(run);
    if (is_same_short_list(&before, &first->tensor)) first->has_changed = false;
    release_buffer(run->workspace, before.buffer);
}

static void expire(struct execution *e, const struct value *value) {
    struct slot *slot = slot_of(&e->run, value);
    size_t bytes = capacity_of(slot->tensor.buffer);
    if (value->is_kept && e->kept_bytes + bytes <= MOST_KEPT_BYTES)
        e->kept_bytes += bytes;
    else
        empty_slot(&e->run, slot);
}

static void expire_after(struct execution *e, const struct step *step) {
    for (const struct expiry *expiry = step->expiries; expiry; expiry = expiry->next)
        expire(e, expiry->value);
}

/* Runs the step, and perhaps some that follow it. Returns how many. */
static size_t run_steps(struct execution *e, const struct step *step) {
    struct run *run = &e->run;
    if (run->caller->is_cancelled && *run->caller->is_cancelled) {
        blame(NULL, NULL);
        fail("the run ends, as its terminate flag is set");
    }
    struct tensor result;
    size_t banded = run_in_bands(run, step, e->plan->steps + e->plan->step_count, run_node, &result);
    if (banded) {
        for (size_t i = 0; i < banded; i++) expire_after(e, step + i);
        set_result(run, 0, &result);
        release_buffer(run->workspace, result.buffer);
        log_line(&run->caller->logger, LOG_VERBOSE, "halfk banded %zu steps, to \"%.200s\"", banded,
                 run->node->name);
        return banded;
    }
    run->node = step->node;
    run->dying_inputs = step->dying_inputs;
    (step->node->outputs[0]->is_kept ? update_kept_node : run_node)(run);
    end_step(run->workspace);
    expire_after(e, step);
    return 1;
}

/* Of steps that ran together. */
struct timing {
    const struct node *last;
    double microseconds;
    struct shape operands[2], result;
};

static void log_timing(const struct run *run, const struct timing *timing) {
    log_line(&run->caller->logger, LOG_VERBOSE,
             "halfk spent %.2f us on %.200s \"%.200s\", making %s of %s %s", timing->microseconds,
             timing->last->label, timing->last->name, text_of(&timing->result).text,
             text_of(&timing->operands[0]).text, text_of(&timing->operands[1]).text);
}

/* The log is written afterwards, so that it does not disturb the times. */
static void run_timed_steps(struct execution *e) {
    const struct plan *plan = e->plan;
    struct run *run = &e->run;
    struct buffer *buffer = take_buffer(run->workspace, plan->step_count * sizeof(struct timing));
    struct timing *timings = buffer->data, *timing = timings;
    hold_buffer(buffer);
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; timing++) {
        for (size_t i = 0; i < 2; i++) timing->operands[i] = tensor_of(run, input_of(step->node, i))->shape;
        int64_t start = nanoseconds();
        step += run_steps(e, step);
        timing->microseconds = (double)(nanoseconds() - start) / 1e3;
        timing->last = run->node;
        timing->result = tensor_of(run, run->node->outputs[0])->shape;
    }
    for (; timings < timing; timings++) log_timing(run, timings);
    release_buffer(run->workspace, buffer);
}

/* ---- Outputs ---- */

static bool is_delivered(const struct tensor *result, const struct tensor *output) {
    return result->data == output->data && result->type == output->type && is_contiguous(result);
}

/* The caller may have bound an output to an input's memory, which other results may be views of. */
static void detach_from_inputs(struct run *run) {
    const struct graph *graph = run->graph;
    bool overwrites_input = false;
    for (size_t i = 0; i < graph->output_count && !overwrites_input; i++) {
        const struct tensor *result = tensor_of(run, graph->outputs[i]);
        struct tensor output = callers_output(run, graph->outputs[i], result->shape);
        overwrites_input = !is_delivered(result, &output) && overlapped_input(run, &output);
    }
    for (size_t i = 0; i < graph->output_count && overwrites_input; i++) {
        const struct tensor *result = tensor_of(run, graph->outputs[i]);
        struct tensor output = callers_output(run, graph->outputs[i], result->shape);
        if (result->buffer || is_delivered(result, &output)) continue;
        struct tensor copied = temporary(run, result->type, result->shape, NULL);
        copy(run, &copied, result);
        set_slot(run, slot_of(run, graph->outputs[i]), &copied);
    }
}

static void deliver_outputs(struct execution *e) {
    struct run *run = &e->run;
    blame(NULL, NULL);
    detach_from_inputs(run);
    for (size_t i = 0; i < run->graph->output_count; i++) {
        const struct value *value = run->graph->outputs[i];
        const struct tensor *result = tensor_of(run, value);
        struct tensor output = callers_output(run, value, result->shape);
        if (!is_delivered(result, &output)) copy(run, &output, result);
        expire(e, value);
    }
    end_step(run->workspace);
}

/* ---- Runs ---- */

static struct slot *slots_in(struct frame *frame, const struct plan *plan) {
    struct arena *arena = &frame->workspace.arena;
    if (!frame->slots) frame->slots = NEW(arena, struct slot *, plan->session->plan_count);
    if (!frame->slots[plan->index]) frame->slots[plan->index] = NEW(arena, struct slot, plan->slot_count);
    return frame->slots[plan->index];
}

static void execute(void *argument) {
    struct execution *e = argument;
    struct run *run = &e->run;
    run->slots = slots_in(e->frame, e->plan);
    for (size_t i = 0; i < run->graph->input_count; i++)
        slot_of(run, run->graph->inputs[i])->tensor = run->caller->input(run->caller->context, i);
    if (run->caller->logger.level >= LOG_VERBOSE)
        run_timed_steps(e);
    else
        for (size_t i = 0; i < e->plan->step_count;) i += run_steps(e, &e->plan->steps[i]);
    deliver_outputs(e);
}

/* A failure leaves buffers held and kept values half updated, so their frame goes. */
const char *run_plan(const struct plan *plan, const struct caller *caller) {
    struct frame *frame = borrow_frame(plan->session);
    if (!frame) return "out of memory";
    struct execution e = {plan, frame,
                          .run = {caller, &caller->pool, plan->session->options.precision, plan->graph,
                                  .workspace = &frame->workspace}};
    uint32_t modes = float_modes();
    const char *failure = guard(execute, &e);
    set_float_modes(modes);
    if (failure)
        free_frame(frame);
    else
        return_frame(plan->session, frame);
    return failure;
}
