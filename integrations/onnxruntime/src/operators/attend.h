/* What all the forms of attention share. Tensors are [batch][head][row][element], with any strides. */
#ifndef PROVIDER_ATTEND_H
#define PROVIDER_ATTEND_H

#include "operators/operators.h"

struct attention {
    struct tensor q, k, v;
    struct tensor mask; /* if it exists: it is added to the scores, and broadcast to them */
    const size_t *key_counts;
    bool causal; /* the last query sees all the keys */
    float scale; /* NaN: 1 / sqrt(head size) */
    float softcap;
};

/* The result has the type of the node's, and each token's heads side by side in memory. A query that sees no
 * key gives zeros. */
struct tensor attend(struct run *run, struct attention *attention);

/* Between [batch][token][heads * size] and [batch][head][token][size]. A tensor of rank 4 is split already.
 */
struct tensor split_heads(struct run *run, const struct tensor *t, int64_t heads);
struct tensor merge_heads(struct run *run, const struct tensor *t);

/* ---- Masks ---- */

void add_mask(struct run *run, struct attention *attention, const struct tensor *mask);
/* Adds `penalty` to the scores where a boolean tensor is false. */
void add_condition(struct run *run, struct attention *attention, const struct tensor *is_seen, float penalty);
/* Exported models write padding and causality as a mask. If the mask, which is broadcast already, says no
 * more than key counts and the causal flag can, they replace it, and halfk skips the work that they hide. */
void simplify_mask(struct run *run, struct attention *attention);
/* Fills the rows of attend()'s result whose keys the mask all gives -infinity. */
void fill_masked_rows(struct run *run, const struct attention *attention, const struct tensor *y,
                      float number);

/* ---- Rotary embedding ---- */

struct rotation {
    struct tensor cosines, sines; /* [...][rotated elements / 2] */
    const int64_t *positions;     /* NULL counts all tokens from 0 */
    bool interleaved;
};
struct tensor rotate(struct run *run, const struct tensor *x, const struct rotation *rotation,
                     enum type type);

#endif
