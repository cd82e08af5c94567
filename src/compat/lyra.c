#include "base/checks.h"
#include "runtime/target.h"
#include "sparse/product.h"

#include <halfk/lyra.h>

/* What the two calls share. */
struct lyra_layer {
    const void *weights;
    const int32_t *nnz_per_row;
    const int16_t *rhs_indices;
    int start_row, end_row, block_height, block_width, replicas, stride;
};

static halfk_status check_at_least(const char *call, const char *name, int value, int least) {
    return value >= least ? HALFK_OK : INVALID(call, "%s (%d) is less than %d", name, value, least);
}

static halfk_status check_sizes(const char *call, const struct lyra_layer *layer) {
    TRY(check_at_least(call, "start_row", layer->start_row, 0));
    TRY(check_at_least(call, "end_row", layer->end_row, layer->start_row));
    TRY(check_at_least(call, "block_height", layer->block_height, 1));
    TRY(check_at_least(call, "block_width", layer->block_width, 1));
    return check_at_least(call, "replicas", layer->replicas, 0);
}

/* The counts are read only if a pointer is NULL: rows without blocks need none of the three. */
static halfk_status check_inputs(const char *call, const struct lyra_layer *layer, const void *rhs) {
    TRY(check_pointer(call, "nnz_per_row", layer->nnz_per_row));
    if (layer->weights && layer->rhs_indices && rhs) return HALFK_OK;
    for (int row = layer->start_row; row < layer->end_row; row++)
        if (layer->nnz_per_row[row] != 0)
            return INVALID(call, "%s is NULL", !layer->weights ? "weights" : !rhs ? "rhs" : "rhs_indices");
    return HALFK_OK;
}

static halfk_status check_output(const char *call, const struct lyra_layer *layer,
                                 const struct sparse_product *product, size_t rows) {
    TRY(check_pointer(call, "output", product->y));
    if (layer->replicas <= 1) return HALFK_OK;
    TRY(check_at_least(call, "stride", layer->stride, 0));
    return check_rows(call, (struct named_size){"replicas", (size_t)layer->replicas},
                      (struct named_size){"the rows", rows},
                      (struct named_size){"stride", (size_t)layer->stride}, size_of(product->y_type));
}

static halfk_status multiply(const char *call, const struct lyra_layer *layer,
                             struct sparse_product product) {
    TRY(check_sizes(call, layer));
    size_t block_rows = (size_t)(layer->end_row - layer->start_row);
    size_t height = (size_t)layer->block_height, width = (size_t)layer->block_width;
    if (block_rows == 0) return HALFK_OK;
    if (!fits_in_memory(block_rows, height, sizeof(float)) || !fits_in_memory(height, width, sizeof(float)))
        return INVALID(call, "the size overflows: block_height is %zu and block_width is %zu", height, width);
    TRY(check_inputs(call, layer, product.x.data));
    TRY(check_output(call, layer, &product, block_rows * height));

    product.target = halfk_target();
    product.x.count = SIZE_MAX; /* Lyra's blocks are never ragged */
    product.replicas = (size_t)layer->replicas;
    product.replica_stride = (size_t)layer->stride;
    struct sparse_blocks blocks = {
        layer->weights, layer->rhs_indices,    layer->nnz_per_row + layer->start_row, height,
        width,          .type = product.x.type};
    halfk_multiply_sparse_rows(&product, blocks, (struct range){0, block_rows * height});
    return HALFK_OK;
}

halfk_status halfk_lyra_matvec_float(const float *weights, const float *rhs, const float *bias,
                                     const int32_t *nnz_per_row, const int16_t *rhs_indices, int start_row,
                                     int end_row, int block_height, int block_width, bool relu, int replicas,
                                     int stride, float *output) {
    struct lyra_layer layer = {weights,      nnz_per_row, rhs_indices, start_row, end_row,
                               block_height, block_width, replicas,    stride};
    return multiply(__func__, &layer,
                    (struct sparse_product){.x = {.data = rhs, .type = HALFK_F32},
                                            .y = output,
                                            .y_type = HALFK_F32,
                                            .bias = bias,
                                            .activation.kind = relu ? HALFK_RELU : HALFK_IDENTITY});
}

halfk_status halfk_lyra_matvec_fixed(const int16_t *weights, const int16_t *rhs, const int32_t *bias,
                                     const int32_t *nnz_per_row, const int16_t *rhs_indices, int start_row,
                                     int end_row, int block_height, int block_width, bool relu, int bytes_out,
                                     int shift_out, int replicas, int stride, void *output) {
    if (bytes_out != 2 && bytes_out != 4)
        return INVALID(__func__, "bytes_out (%d) is neither 2 nor 4", bytes_out);
    if (shift_out < 0 || shift_out > 31) return INVALID(__func__, "shift_out (%d) is not 0 to 31", shift_out);
    struct lyra_layer layer = {weights,      nnz_per_row, rhs_indices, start_row, end_row,
                               block_height, block_width, replicas,    stride};
    return multiply(__func__, &layer,
                    (struct sparse_product){.x = {.data = rhs, .type = HALFK_I16},
                                            .y = output,
                                            .y_type = bytes_out == 2 ? HALFK_I16 : HALFK_I32,
                                            .bias = bias,
                                            .activation.kind = relu ? HALFK_RELU : HALFK_IDENTITY,
                                            .shift = (unsigned)shift_out});
}
