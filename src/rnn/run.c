/* Cuts a call into minibatches, which are independent. Their states are kept apart until all have ended,
 * since a product may fail for want of memory, and a call that fails writes nothing. */
#include "rnn.h"

#include "platform/memory.h"
#include "runtime/scheduler.h"
#include "vector/contract.h"

#include <string.h>

/* Small minibatches give threads more to share, and large ones pay for weights that come from beyond L2. The
 * cut does not depend on the pool, since a product's bits may depend on its rows. */
enum { FEW_SEQUENCES = 16, MANY_SEQUENCES = 128, CACHED_WEIGHTS = 1 << 19 };

enum outcome { NOT_RUN /* as in another share */, ADVANCED, FAILED };

struct call {
    const halfk_rnn_args *args;
    const struct vector_kernels *vectors;
    size_t cuts; /* the minibatches of one direction */
    size_t most_sequences, floats_each;
    float *states;
    unsigned char *outcomes;
    const halfk_threadpool *step_threads; /* NULL if the minibatches run side by side */
};

static struct minibatch minibatch_at(const struct call *c, size_t index) {
    float *cells = c->states + index * c->floats_each;
    return (struct minibatch){index / c->cuts, even_part(c->args->batch, 1, c->cuts, index % c->cuts),
                              cells + c->most_sequences * state_stride(c->args->rnn), cells};
}

/* Where a sequence's vector lies, in elements, in a tensor of states that has `times` of them. */
static size_t place_of(const halfk_rnn_args *args, size_t times, size_t time, size_t direction,
                       size_t sequence) {
    size_t directions = args->rnn->direction_count, slot = time * directions + direction;
    return (args->batch_first ? sequence * times * directions + slot : slot * args->batch + sequence) *
           args->rnn->hidden_size;
}

static void read_state(const struct call *c, const void *tensor, size_t place, float *state) {
    size_t size = c->args->rnn->hidden_size;
    memset(state, 0, state_stride(c->args->rnn) * sizeof *state);
    if (tensor && c->args->input_type == HALFK_F16)
        c->vectors->widen((const halfk_f16 *)tensor + place, state, size);
    else if (tensor)
        memcpy(state, (const float *)tensor + place, size * sizeof *state);
}

/* A NULL state is zeros. */
static void write_state(const struct call *c, const float *state, void *tensor, size_t place) {
    size_t size = c->args->rnn->hidden_size;
    halfk_type type = c->args->output_type;
    if (!tensor) return;
    if (!state)
        memset(output_at(tensor, type, place), 0, size * size_of(type));
    else if (type == HALFK_F16)
        c->vectors->narrow(state, (halfk_f16 *)tensor + place, size);
    else
        memcpy((float *)tensor + place, state, size * sizeof *state);
}

static void run_minibatches(const void *context, struct claims *claims, void *scratch) {
    const struct call *c = context;
    const halfk_rnn_args *args = c->args;
    (void)scratch;
    for (size_t index; claim_tile(claims, &index);) {
        struct minibatch batch = minibatch_at(c, index);
        for (size_t row = 0; row < batch.sequences.count; row++) {
            size_t place = place_of(args, 1, 0, batch.direction, batch.sequences.first + row);
            read_state(c, args->initial_hidden, place, hidden_before(args->rnn, &batch, 0, row));
            read_state(c, args->initial_cell, place, batch.cells + row * state_stride(args->rnn));
        }
        halfk_status status = halfk_advance_minibatch(args, &batch, c->step_threads);
        c->outcomes[index] = status == HALFK_OK ? ADVANCED : FAILED;
    }
}

static void write_outputs(const struct call *c, const struct minibatch batch) {
    const halfk_rnn_args *args = c->args;
    const halfk_rnn *rnn = args->rnn;
    for (size_t row = 0; row < batch.sequences.count; row++) {
        size_t sequence = batch.sequences.first + row, length = length_of(args, sequence);
        for (size_t time = 0; args->output && time < args->steps; time++) {
            size_t step = in_order_of(&rnn->directions[batch.direction], length, time);
            write_state(c, time < length ? hidden_before(rnn, &batch, step + 1, row) : NULL, args->output,
                        place_of(args, args->steps, time, batch.direction, sequence));
        }
        size_t place = place_of(args, 1, 0, batch.direction, sequence);
        write_state(c, length ? hidden_before(rnn, &batch, length, row) : NULL, args->final_hidden, place);
        write_state(c, length ? batch.cells + row * state_stride(rnn) : NULL, args->final_cell, place);
    }
}

/* The threads go to the minibatches, unless one step's product can use more of them. Shares cannot wait for a
 * step. */
static halfk_status advance_all(const char *call, struct call *c, size_t count,
                                const halfk_threadpool *threads) {
    const halfk_rnn *rnn = c->args->rnn;
    double column_cycles = 0.02 * (double)(c->most_sequences + 3) * (double)rnn->gate_columns;
    double step_cycles = column_cycles * (double)rnn->hidden_size;
    double cycles =
        column_cycles * (double)(rnn->hidden_size + rnn->input_size) * (double)(c->args->steps * count);
    size_t tasks = smaller(halfk_tasks_for(threads, cycles), count);
    if (threads && threads->parallel_for && (tasks == 1 || halfk_tasks_for(threads, step_cycles) > tasks)) {
        c->step_threads = threads;
        threads = NULL;
        tasks = 1;
    }
    struct job job = {count, tasks, 0, run_minibatches, c};
    TRY(halfk_run_job(call, &job, threads));
    if (!memchr(c->outcomes, FAILED, count)) return HALFK_OK;
    halfk_set_error(call, "no memory for its products");
    return HALFK_OUT_OF_MEMORY;
}

static halfk_status check_states(const char *call, const halfk_rnn_args *args) {
    if (args->rnn->kind != HALFK_LSTM && (args->initial_cell || args->final_cell))
        return INVALID(call, "%s is set, but a GRU has no cell",
                       args->initial_cell ? "initial_cell" : "final_cell");
    bool works_in_place = (args->final_hidden && args->final_hidden == args->initial_hidden) ||
                          (args->final_cell && args->final_cell == args->initial_cell);
    if (works_in_place && args->input_type != args->output_type)
        return INVALID(call, "a final state is its initial one, but output_type (%d) is not input_type (%d)",
                       (int)args->output_type, (int)args->input_type);
    return HALFK_OK;
}

static halfk_status check_args(const char *call, const halfk_rnn_args *args) {
    const halfk_rnn *rnn = args->rnn;
    TRY(check_float_type(call, "input_type", args->input_type));
    TRY(check_float_type(call, "output_type", args->output_type));
    /* This bounds the tensors, the states of both directions in uneven minibatches, and the scratch. */
    size_t widest = larger(rnn->input_size, LSTM_GATES * state_stride(rnn));
    if (args->steps > PTRDIFF_MAX ||
        !fits_in_memory(args->steps + 2, args->batch, 4 * widest * sizeof(float)))
        return INVALID(call, "the size overflows: steps is %zu, and batch is %zu", args->steps, args->batch);
    if (args->steps > 0) TRY(check_pointer(call, "input", args->input));
    for (size_t s = 0; args->lengths && s < args->batch; s++)
        if (args->lengths[s] < 0 || (size_t)args->lengths[s] > args->steps)
            return INVALID(call, "lengths[%zu] (%d) is not from 0 to steps (%zu)", s, (int)args->lengths[s],
                           args->steps);
    return check_states(call, args);
}

halfk_status halfk_rnn_run(const halfk_rnn_args *args, const halfk_threadpool *threads) {
    const char *call = __func__;
    TRY(check_pointer(call, "args", args));
    TRY(halfk_check_pool(call, threads));
    TRY(check_pointer(call, "rnn", args->rnn));
    if (args->batch == 0) return HALFK_OK;
    TRY(check_args(call, args));

    const halfk_rnn *rnn = args->rnn;
    bool is_cached = rnn->hidden_size * rnn->gate_columns <= CACHED_WEIGHTS;
    struct call c = {args, select_vectors(rnn->target),
                     .cuts = divide_up(args->batch, is_cached ? FEW_SEQUENCES : MANY_SEQUENCES)};
    c.most_sequences = divide_up(args->batch, c.cuts);
    c.floats_each = (args->steps + 2) * c.most_sequences * state_stride(rnn);
    size_t count = c.cuts * rnn->direction_count, bytes = count * (c.floats_each * sizeof(float) + 1);
    c.states = halfk_allocate_aligned(bytes);
    if (!c.states) return OUT_OF_MEMORY(call, bytes);
    c.outcomes = memset(c.states + count * c.floats_each, NOT_RUN, count);

    halfk_status status = advance_all(call, &c, count, threads);
    for (size_t i = 0; status == HALFK_OK && i < count; i++)
        if (c.outcomes[i] == ADVANCED) write_outputs(&c, minibatch_at(&c, i));
    halfk_free_aligned(c.states);
    return status;
}
