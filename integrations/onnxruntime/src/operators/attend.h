/* What all the forms of attention share. Tensors are [batch][head][row][element], with any strides. */
#ifndef PROVIDER_ATTEND_H
#define PROVIDER_ATTEND_H

#include "operators/operators.h"

struct attention {
    struct tensor q, k, v;
    struct tensor mask; /* if it exists: it is added to the scores, and broadcast to them */
    const size_t *key_counts;
    bool causal; /* the last query sees all the keys */
    float scale, softcap;
};

/* The result is fp16, and has each token's heads side by side in memory. */
struct tensor attend(struct run *run, struct attention *attention);

void add_mask(struct run *run, struct attention *attention, const struct tensor *mask);
/* Adds `penalty` to the scores where a boolean condition is `masked`. */
void add_condition(struct run *run, struct attention *attention, const struct tensor *condition, bool masked,
                   float penalty);
/* Exported models spell padding and causality as a mask. If the mask, which is broadcast already, says no
 * more than key counts and the causal flag can, they replace it, and halfk skips the work that they hide. */
void simplify_mask(struct run *run, struct attention *attention);

/* Between [batch][token][heads * size] and [batch][head][token][size]. A tensor of rank 4 is split already.
 */
struct tensor split_heads(struct run *run, const struct tensor *t, int64_t heads);
struct tensor merge_heads(struct run *run, const struct tensor *t);

/* ---- Attention that a model spells out: the state of a fused_attention group ---- */

enum { MAX_SCALES = 4, MAX_MASKS = 3 };

struct spelled_heads {
    const struct value *value;
    const struct node *repeat; /* or NULL; the Reshape that turns an Expand of `value` into more heads */
};

struct spelled_attention {
    const struct value *q;
    struct spelled_heads k, v;
    bool k_is_transposed;
    int64_t softmax_axis;
    struct spelled_scale {
        const struct value *value;
        bool divides;
    } scales[MAX_SCALES];
    struct spelled_mask {
        const struct value *value; /* floats to add, or a condition */
        bool masked;
        float penalty;
    } masks[MAX_MASKS];
    size_t scale_count, mask_count;
};

#endif
