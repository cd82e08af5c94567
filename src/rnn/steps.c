/* Advances a minibatch. The inputs of a block of steps are multiplied at once, and then each step takes the
 * product of the hidden states, and the gates. */
#include "rnn.h"

#include "gemm/gemm.h"
#include "runtime/scheduler.h"
#include "runtime/scratch.h"

#include <string.h>

enum { BLOCK_ROWS = 192 }; /* of the input's product: enough to pay for reading its weights */

/* A block's inputs come first in scratch, and the rest at these offsets in bytes. */
struct scratch_layout {
    size_t block_steps;
    size_t from_input, from_hidden, end;
};

static struct scratch_layout lay_out(const halfk_rnn_args *args, size_t sequences) {
    const halfk_rnn *rnn = args->rnn;
    size_t block_steps = smaller(larger(BLOCK_ROWS / sequences, 1), args->steps),
           rows = block_steps * sequences;
    size_t from_input = round_up_to_power(rows * rnn->input_size * size_of(args->input_type), CACHE_LINE);
    size_t from_hidden =
        from_input + round_up_to_power((rows * rnn->gate_columns + STATE_STEP) * sizeof(float), CACHE_LINE);
    return (struct scratch_layout){block_steps, from_input, from_hidden,
                                   from_hidden +
                                       (sequences * rnn->gate_columns + STATE_STEP) * sizeof(float)};
}

struct progress {
    const halfk_rnn_args *args;
    const struct minibatch *batch;
    const struct rnn_direction *direction;
    const halfk_threadpool *threads;
    size_t step;
    const float *from_input; /* this step's rows */
    float *from_hidden;
    gate_kernel *gates; /* that are being applied */
};

/* Writes rows of gate_columns floats. */
static halfk_status multiply(const struct progress *p, size_t rows, halfk_matrix a,
                             const struct rnn_weights *weights, float *c) {
    const halfk_rnn *rnn = p->args->rnn;
    halfk_gemm_args product = {rows,
                               weights->n,
                               weights->k,
                               a,
                               {.data = weights->packed, .layout = HALFK_PACKED},
                               .c = c,
                               .ldc = rnn->gate_columns,
                               .c_type = HALFK_F32,
                               .bias = weights->bias,
                               .bias_type = HALFK_F32,
                               .precision = rnn->precision};
    struct gemm_batch one = {"halfk_rnn_run", &halfk_native_names, 1, .source = &product,
                             .target = &rnn->target};
    return halfk_run_gemm_batch(&one, p->threads);
}

/* Puts each step's inputs side by side, with zeros for the sequences that have ended. */
static void gather_inputs(const struct progress *p, size_t steps, char *rows) {
    const halfk_rnn_args *args = p->args;
    struct range sequences = p->batch->sequences;
    size_t bytes = args->rnn->input_size * size_of(args->input_type);
    for (size_t step = p->step; step < p->step + steps; step++) {
        for (size_t s = sequences.first; s < sequences.first + sequences.count; s++, rows += bytes) {
            size_t length = length_of(args, s), time = in_order_of(p->direction, length, step);
            size_t row = args->batch_first ? s * args->steps + time : time * args->batch + s;
            if (step < length)
                memcpy(rows, (const char *)args->input + row * bytes, bytes);
            else
                memset(rows, 0, bytes);
        }
    }
}

/* A sequence that has ended gets a state of zeros, which only keeps its row of the next product cheap. */
static void run_gates(const void *context, struct claims *claims, void *scratch) {
    const struct progress *p = context;
    const halfk_rnn *rnn = p->args->rnn;
    (void)scratch;
    for (size_t tile; claim_tile(claims, &tile);) {
        struct range rows = even_part(p->batch->sequences.count, 1, claims->tiles, tile);
        for (size_t row = rows.first; row < rows.first + rows.count; row++) {
            struct gate_step step = {rnn->hidden_size,
                                     p->from_input + row * rnn->gate_columns,
                                     p->from_hidden + row * rnn->gate_columns,
                                     p->direction->peepholes,
                                     rnn->clip,
                                     hidden_before(rnn, p->batch, p->step, row),
                                     hidden_before(rnn, p->batch, p->step + 1, row),
                                     p->batch->cells + row * state_stride(rnn)};
            if (p->step < length_of(p->args, p->batch->sequences.first + row))
                p->gates(&step);
            else
                memset(step.result, 0, step.size * sizeof(float));
        }
    }
}

/* Multiplies the hidden states before a step, into the gates from `column` on, and applies a kernel. */
static halfk_status multiply_and_gate(struct progress *p, size_t step, const struct rnn_weights *weights,
                                      size_t column, gate_kernel *gates) {
    const halfk_rnn *rnn = p->args->rnn;
    size_t rows = p->batch->sequences.count;
    halfk_matrix states = {hidden_before(rnn, p->batch, step, 0), state_stride(rnn), HALFK_F32,
                           HALFK_ROW_MAJOR};
    TRY(multiply(p, rows, states, weights, p->from_hidden + column));
    p->gates = gates;
    size_t tasks = smaller(halfk_tasks_for(p->threads, 0.7 * (double)(rows * rnn->gate_columns)), rows);
    return halfk_run_job("halfk_rnn_run", &(struct job){tasks, tasks, 0, run_gates, p}, p->threads);
}

static halfk_status take_step(struct progress *p, const struct rnn_kernels *kernels) {
    const struct rnn_weights *recurrent = &p->direction->recurrent, *after_reset = &p->direction->after_reset;
    if (after_reset->n == 0)
        return multiply_and_gate(p, p->step, recurrent, 0,
                                 p->args->rnn->kind == HALFK_LSTM ? kernels->lstm : kernels->linear_gru);
    /* The states that were reset wait in the place of the next ones. */
    TRY(multiply_and_gate(p, p->step, recurrent, 0, kernels->reset_hidden));
    return multiply_and_gate(p, p->step + 1, after_reset, recurrent->n, kernels->gru);
}

static halfk_status take_steps(const halfk_rnn_args *args, const struct minibatch *batch,
                               struct scratch_layout layout, void *scratch, const halfk_threadpool *threads) {
    const halfk_rnn *rnn = args->rnn;
    const struct rnn_kernels *kernels = select_kernel(rnn->target, halfk_rnn_choices);
    char *inputs = scratch;
    float *from_input = (float *)((char *)scratch + layout.from_input);
    struct progress p = {args, batch, &rnn->directions[batch->direction], threads,
                         .from_hidden = (float *)((char *)scratch + layout.from_hidden)};
    memset(p.from_hidden, 0, layout.end - layout.from_hidden);

    size_t rows = batch->sequences.count, step_floats = rows * rnn->gate_columns, longest = 0;
    for (size_t row = 0; row < rows; row++)
        longest = larger(longest, length_of(args, batch->sequences.first + row));
    for (size_t block = 0, blocks = longest ? divide_up(longest, layout.block_steps) : 0; block < blocks;
         block++) {
        size_t steps = even_part(longest, 1, blocks, block).count;
        gather_inputs(&p, steps, inputs);
        TRY(multiply(&p, steps * rows, (halfk_matrix){.data = inputs, .type = args->input_type},
                     &p.direction->input, from_input));
        memset(from_input + steps * step_floats, 0, STATE_STEP * sizeof(float));
        for (size_t i = 0; i < steps; i++, p.step++) {
            p.from_input = from_input + i * step_floats;
            TRY(take_step(&p, kernels));
        }
    }
    return HALFK_OK;
}

halfk_status halfk_advance_minibatch(const halfk_rnn_args *args, const struct minibatch *batch,
                                     const halfk_threadpool *threads) {
    struct scratch_layout layout = lay_out(args, batch->sequences.count);
    void *scratch = halfk_take_scratch(layout.end);
    if (!scratch) return HALFK_OUT_OF_MEMORY;
    halfk_status status = take_steps(args, batch, layout, scratch, threads);
    halfk_return_scratch(scratch);
    return status;
}
