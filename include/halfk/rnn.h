/* Recurrent layers: ONNX's LSTM and GRU, with their default activations. Every tensor is contiguous, and laid
 * out as there. Below, D is 2 for both directions and else 1, H is hidden_size, and G counts the gates. */
#ifndef HALFK_API_RNN_H
#define HALFK_API_RNN_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    HALFK_LSTM, /* 4 gates: input, output, forget and candidate */
    HALFK_GRU   /* 3 gates: update, reset and candidate */
} halfk_rnn_kind;

typedef enum { HALFK_FORWARD, HALFK_REVERSE, HALFK_BIDIRECTIONAL } halfk_rnn_direction;

typedef struct {
    halfk_rnn_kind kind;
    halfk_rnn_direction direction;
    size_t input_size, hidden_size; /* each from 1 to 2^24 */
    const void *input_weights;      /* [D][G * H][input_size] */
    const void *recurrent_weights;  /* [D][G * H][H] */
    const void *bias;               /* [D][2][G * H]: the input's, and then the recurrent one; or NULL */
    const void *peepholes;          /* of an LSTM: [D][3][H], for its first three gates; or NULL */
    halfk_type weight_type;         /* of those four: F16, F32 or BF16 */
    bool linear_before_reset;  /* a GRU resets the candidate's recurrent product, as in PyTorch, and not its
                                  operand */
    float clip;                /* the largest magnitude of a gate's argument; 0: none */
    halfk_precision precision; /* of the products, as in halfk_gemm. The gates and the states are fp32. */
} halfk_rnn_source;

/* An immutable, packed copy of a source. Threads may share it, and it keeps its kernels if the cap changes.
 */
typedef struct halfk_rnn halfk_rnn;

/* Sets *rnn only on success. Unless the precision is HALFK_NORMWISE, a finite input or recurrent weight that
 * would round to infinity in fp16 is an error. */
HALFK_API halfk_status halfk_rnn_create(const halfk_rnn_source *source, halfk_rnn **rnn);

/* NULL is allowed. */
HALFK_API void halfk_rnn_destroy(halfk_rnn *rnn);

typedef struct {
    const halfk_rnn *rnn;
    size_t steps, batch;
    bool batch_first;  /* the batch is every tensor's outermost dimension */
    const void *input; /* [steps][batch][input_size] */
    /* Each sequence's steps; NULL: all of them. Its outputs past those are 0, and with none, so are its final
     * states. */
    const int32_t *lengths;
    const void *initial_hidden, *initial_cell; /* [D][batch][H]; NULL: zeros. Only an LSTM has a cell. */
    halfk_type input_type;                     /* of the input and the initial states: F16 or F32 */
    void *output;                              /* [steps][D][batch][H], or NULL */
    void *final_hidden, *final_cell; /* or NULL. Each may be its initial state, if the types are equal. */
    halfk_type output_type;          /* of those three: F16 or F32 */
} halfk_rnn_args;

HALFK_API halfk_status halfk_rnn_run(const halfk_rnn_args *args, const halfk_threadpool *threads);

#ifdef __cplusplus
}
#endif
#endif
