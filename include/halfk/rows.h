/* Softmax, norms and rotary embedding, row by row. An `ld` is the elements between rows, and 0 is contiguous.
 * `output` may be `input`, with the same type and ld. A row's bits do not depend on how many rows the call
 * has. */
#ifndef HALFK_API_ROWS_H
#define HALFK_API_ROWS_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    size_t rows, columns;
    const void *input;
    size_t input_ld;
    bool log; /* log-softmax */
    void *output;
    size_t output_ld;
    halfk_type input_type, output_type; /* F16 or F32 */
    bool masked_rows_are_nan;           /* as in ONNX and PyTorch */
} halfk_softmax_args;

/* A masked row, which is all -infinity, gives zeros (-infinity with `log`) unless it is to be NaN. A row with
 * NaN or +infinity gives NaN. */
HALFK_API halfk_status halfk_softmax(const halfk_softmax_args *args, const halfk_threadpool *threads);

typedef struct {
    size_t rows, columns;
    const void *input;
    size_t input_ld;
    const void *residual; /* or NULL; added first, in fp32 */
    size_t residual_ld;
    const void *gain, *bias; /* each `columns` values, or NULL */
    halfk_type weight_type;  /* F16, F32 or BF16 */
    float epsilon;           /* 0: 1e-5 */
    void *output;
    size_t output_ld;
    void *sum; /* or NULL; gets input + residual, and may be either of those, but not `output` */
    size_t sum_ld;
    halfk_type input_type, output_type; /* F16 or F32. `residual` and `sum` have input_type. */
} halfk_norm_args;

HALFK_API halfk_status halfk_layer_norm(const halfk_norm_args *args, const halfk_threadpool *threads);
HALFK_API halfk_status halfk_rms_norm(const halfk_norm_args *args, const halfk_threadpool *threads);

/* Each pair (x, y) becomes (x * cos - y * sin, x * sin + y * cos). */
typedef struct {
    size_t tokens, heads, head_size; /* a row is one token's heads, side by side */
    size_t rotary_size;              /* even; 0: head_size. The rest of a head is copied. */
    bool interleaved;                /* pair i is (2i, 2i + 1), not (i, i + rotary_size / 2) */
    const void *input;
    size_t input_ld;
    const void *cosines, *sines; /* [table_rows][rotary_size / 2] */
    halfk_type table_type;       /* F16, F32 or BF16 */
    size_t table_rows;
    const int64_t *positions; /* each token's row of the tables, which is checked; NULL: its own index */
    void *output;
    size_t output_ld;
    halfk_type input_type, output_type; /* F16 or F32 */
} halfk_rope_args;

HALFK_API halfk_status halfk_rope(const halfk_rope_args *args, const halfk_threadpool *threads);

#ifdef __cplusplus
}
#endif
#endif
