/* Attention, which never stores all its scores. */
#ifndef HALFK_API_ATTENTION_H
#define HALFK_API_ATTENTION_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* output = softmax(cap(scale * Q * K^T) + mask) * V. A query that sees no key gives zeros. A head_size or
 * a value_size above 8192 is HALFK_UNSUPPORTED. */
typedef struct {
    size_t batch, heads;
    size_t kv_heads; /* 0: heads. Head h reads kv head h / (heads / kv_heads). */
    size_t queries, keys, head_size;
    size_t value_size;  /* 0: head_size */
    halfk_view q, k, v; /* each F16 or F32, [batch][head][row][element]; the last stride is 1 */
    halfk_view mask;    /* or NULL data; F16 or F32, [batch][head][query][key], with any strides */
    /* For each batch entry, at most `keys`; NULL: keys. Rows of K and V past the count are not read. */
    const size_t *key_counts;
    bool causal;               /* query i sees the keys j <= i + key count - queries */
    const float *scale;        /* finite; NULL: 1 / sqrt(head_size) */
    float softcap;             /* cap(x) = softcap * tanh(x / softcap); 0: none */
    halfk_precision precision; /* HALFK_NORMWISE takes F32 as it is; the others round it to fp16 first */
    void *output;
    const ptrdiff_t *output_strides; /* as q's, with value_size */
    halfk_type output_type;          /* F16 or F32 */
} halfk_attention_args;

HALFK_API halfk_status halfk_attention(const halfk_attention_args *args, const halfk_threadpool *threads);

#ifdef __cplusplus
}
#endif
#endif
