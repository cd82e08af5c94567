/* An attention call once it is checked, and its two drivers. docs/attention.md explains them. */
#ifndef HALFK_ATTENTION_H
#define HALFK_ATTENTION_H

#include "attention/contract.h"

enum { BY_ENTRY, BY_HEAD, BY_ROW, BY_ELEMENT, ATTENTION_RANK };

struct attention_tensor {
    const void *data;
    halfk_type type;
    enum reading reading;
    ptrdiff_t strides[ATTENTION_RANK];
};

/* The query heads that share a head of K and V are a group. Its queries are numbered head after head, and
 * both methods work on ranges of them, so that each key is loaded once for the whole group. */
struct attention_problem {
    struct target target;
    size_t groups, kv_heads; /* in the whole batch, and in one entry */
    size_t group_heads, group_queries;
    size_t queries, keys, head_size, value_size;
    struct attention_tensor q, k, v, mask, output;
    const size_t *key_counts;
    bool causal;
    struct scoring scoring;
    struct attention_choice choice;
};

/* Where one query is. */
struct query {
    size_t entry, head, row;
};

INLINE struct query query_of(const struct attention_problem *p, size_t group, size_t number) {
    return (struct query){group / p->kv_heads, group % p->kv_heads * p->group_heads + number / p->queries,
                          number % p->queries};
}

INLINE char *row_in(const struct attention_tensor *t, struct query at, size_t element) {
    ptrdiff_t index = (ptrdiff_t)at.entry * t->strides[BY_ENTRY] + (ptrdiff_t)at.head * t->strides[BY_HEAD] +
                      (ptrdiff_t)at.row * t->strides[BY_ROW] + (ptrdiff_t)element * t->strides[BY_ELEMENT];
    return (char *)t->data + index * (ptrdiff_t)size_of(t->type);
}

INLINE ptrdiff_t stride_in_bytes(const struct attention_tensor *t, size_t dimension) {
    return t->strides[dimension] * (ptrdiff_t)size_of(t->type);
}

/* A row of K or V. */
INLINE const char *key_row(const struct attention_problem *p, const struct attention_tensor *t, size_t group,
                           size_t key) {
    return row_in(t, (struct query){group / p->kv_heads, group % p->kv_heads, key}, 0);
}

INLINE struct rows key_rows(const struct attention_problem *p, const struct attention_tensor *t, size_t group,
                            struct range keys) {
    return (struct rows){
        key_row(p, t, group, keys.first),          t->reading, stride_in_bytes(t, BY_ROW), keys.count,
        t == &p->k ? p->head_size : p->value_size, 0};
}

INLINE size_t keys_of_group(const struct attention_problem *p, size_t group) {
    return p->key_counts ? p->key_counts[group / p->kv_heads] : p->keys;
}

/* The query sees the keys below this. */
INLINE size_t visible_keys(const struct attention_problem *p, struct query query) {
    size_t count = p->key_counts ? p->key_counts[query.entry] : p->keys;
    size_t hidden = p->causal ? p->queries - 1 - query.row : 0;
    return count - smaller(hidden, count);
}

INLINE const struct attention_stream_kernels *stream_kernels(const struct attention_problem *p) {
    return select_kernel(p->target, halfk_attention_stream_choices);
}

/* Hands out a task's scratch piece by piece. Without memory, it only adds up their sizes. */
struct carver {
    char *memory;
    size_t used;
};

INLINE void *carve(struct carver *carver, size_t bytes) {
    void *piece = carver->memory ? carver->memory + carver->used : NULL;
    carver->used += round_up_to_power(bytes, CACHE_LINE);
    return piece;
}

halfk_status halfk_attend_in_blocks(const char *call, const struct attention_problem *p,
                                    const halfk_threadpool *threads);
halfk_status halfk_attend_by_streaming(const char *call, const struct attention_problem *p,
                                       const halfk_threadpool *threads);

/* For the blocked method, whose tasks stream a few queries too. They need this much scratch. */
size_t halfk_stream_scratch_bytes(const struct attention_problem *p, size_t queries);
void halfk_stream_queries(const struct attention_problem *p, size_t group, struct range queries,
                          void *scratch);

/* Computes one query by itself, without multiplying any value that it does not see. Both methods come here
 * with a result that is not finite, since a hidden NaN or infinity may have spoiled it. */
void halfk_attend_carefully(const struct attention_problem *p, size_t group, size_t number, void *scratch);

#endif
