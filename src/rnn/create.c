#include "rnn.h"

#include "gemm/gemm.h"
#include "platform/memory.h"
#include "runtime/target.h"

#include <math.h>
#include <string.h>

enum { LARGEST_SIZE = 1 << 24 };

static halfk_status check_source(const char *call, const halfk_rnn_source *source) {
    TRY(check_enum(call, "kind", (int)source->kind, HALFK_GRU));
    TRY(check_enum(call, "direction", (int)source->direction, HALFK_BIDIRECTIONAL));
    TRY(check_enum(call, "precision", (int)source->precision, HALFK_NORMWISE));
    TRY(check_weight_type(call, "weight_type", source->weight_type));
    if (source->input_size == 0) return INVALID(call, "input_size (0) is less than 1");
    if (source->hidden_size == 0) return INVALID(call, "hidden_size (0) is less than 1");
    TRY(check_limit(call, "input_size", source->input_size, LARGEST_SIZE));
    TRY(check_limit(call, "hidden_size", source->hidden_size, LARGEST_SIZE));
    /* Packing pads each size, and there are two directions. */
    if (!fits_in_memory(source->hidden_size + 64, source->input_size + source->hidden_size + 128,
                        2 * LSTM_GATES * sizeof(float)))
        return INVALID(call, "the size overflows: input_size is %zu, and hidden_size is %zu",
                       source->input_size, source->hidden_size);
    TRY(check_pointer(call, "input_weights", source->input_weights));
    TRY(check_pointer(call, "recurrent_weights", source->recurrent_weights));
    if (source->peepholes && source->kind != HALFK_LSTM)
        return INVALID(call, "peepholes is set, but a GRU has none");
    return source->clip >= 0 ? HALFK_OK : INVALID(call, "clip (%g) is negative or NaN", source->clip);
}

/* Hands out an allocation piece by piece. Without memory it only measures, and nothing is packed. */
struct packer {
    const char *call;
    const halfk_rnn_source *source;
    char *memory;
    size_t used;
};

static void *next_piece(struct packer *packer, size_t bytes) {
    size_t first = round_up_to_power(packer->used, CACHE_LINE);
    packer->used = first + bytes;
    return packer->memory ? packer->memory + first : NULL;
}

static halfk_status widen(struct packer *packer, const void *values, struct range part,
                          const float **floats) {
    if (!values) return HALFK_OK;
    halfk_type type = packer->source->weight_type;
    float *piece = next_piece(packer, (part.count + STATE_STEP) * sizeof(float));
    if (!piece) return HALFK_OK;
    *floats = piece;
    memset(piece + part.count, 0, STATE_STEP * sizeof(float));
    halfk_elementwise_args args = {HALFK_COPY,      1,
                                   &part.count,     {element_at(values, type, part.first), type, NULL},
                                   .output = piece, .output_type = HALFK_F32};
    return halfk_elementwise(&args, NULL);
}

/* Packs some rows of a matrix that has k columns, with their biases. */
static halfk_status pack(struct packer *packer, const char *name, const void *matrix, size_t k,
                         struct range rows, size_t first_bias, struct rnn_weights *weights) {
    const halfk_rnn_source *source = packer->source;
    *weights = (struct rnn_weights){rows.count, k, NULL, NULL};
    if (rows.count == 0) return HALFK_OK;
    TRY(widen(packer, source->bias, (struct range){first_bias, rows.count}, &weights->bias));
    weights->packed = next_piece(packer, halfk_packed_b_size_for(source->precision, rows.count, k));
    if (!weights->packed) return HALFK_OK;
    struct gemm_names names = halfk_native_names;
    names.b.data = name;
    halfk_matrix b = {element_at(matrix, source->weight_type, rows.first * k), k, source->weight_type,
                      HALFK_TRANSPOSED};
    return halfk_run_pack_b(packer->call, &names, source->precision, rows.count, k, b, weights->packed);
}

static halfk_status pack_directions(struct packer *packer, halfk_rnn *rnn) {
    const halfk_rnn_source *source = packer->source;
    size_t size = rnn->hidden_size, columns = rnn->gate_columns;
    size_t late = source->kind == HALFK_GRU && !source->linear_before_reset ? size : 0,
           early = columns - late;
    for (size_t d = 0; d < rnn->direction_count; d++) {
        struct rnn_direction *direction = &rnn->directions[d];
        size_t row = d * columns, bias = 2 * row;
        direction->reverses = d == 1 || source->direction == HALFK_REVERSE;
        TRY(pack(packer, "input_weights", source->input_weights, rnn->input_size,
                 (struct range){row, columns}, bias, &direction->input));
        TRY(pack(packer, "recurrent_weights", source->recurrent_weights, size, (struct range){row, early},
                 bias + columns, &direction->recurrent));
        TRY(pack(packer, "recurrent_weights", source->recurrent_weights, size,
                 (struct range){row + early, late}, bias + columns + early, &direction->after_reset));
        TRY(widen(packer, source->peepholes, (struct range){d * LSTM_PEEPHOLES * size, LSTM_PEEPHOLES * size},
                  &direction->peepholes));
    }
    return HALFK_OK;
}

halfk_status halfk_rnn_create(const halfk_rnn_source *source, halfk_rnn **rnn) {
    const char *call = __func__;
    TRY(check_pointer(call, "source", source));
    TRY(check_pointer(call, "rnn", rnn));
    TRY(check_source(call, source));

    halfk_rnn layer = {.target = halfk_target(),
                       .kind = source->kind,
                       .precision = source->precision,
                       .input_size = source->input_size,
                       .hidden_size = source->hidden_size,
                       .gate_columns =
                           source->hidden_size * (source->kind == HALFK_LSTM ? LSTM_GATES : GRU_GATES),
                       .clip = source->clip == 0 ? INFINITY : source->clip,
                       .direction_count = source->direction == HALFK_BIDIRECTIONAL ? 2 : 1};
    struct packer measured = {call, source, NULL, sizeof layer};
    TRY(pack_directions(&measured, &layer));
    halfk_rnn *created = halfk_allocate_aligned(measured.used);
    if (!created) return OUT_OF_MEMORY(call, measured.used);
    *created = layer;
    halfk_status status =
        pack_directions(&(struct packer){call, source, (char *)created, sizeof layer}, created);
    if (status == HALFK_OK)
        *rnn = created;
    else
        halfk_rnn_destroy(created);
    return status;
}

void halfk_rnn_destroy(halfk_rnn *rnn) { halfk_free_aligned(rnn); }
