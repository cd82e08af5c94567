/* Problems for halfk_attention. */
#ifndef HALFK_TESTS_ATTENTION_H
#define HALFK_TESTS_ATTENTION_H

#include "layout.h"

struct attention_case {
    size_t batch, heads, kv_heads, queries, keys, head_size, value_size; /* 0 has the call's meaning */
    bool causal;
    bool key_counts;      /* drawn; the rows past them are NaN */
    enum addend mask;     /* about a quarter of it is -infinity */
    float scale, softcap; /* a scale of 0 is the default */
    halfk_precision precision;
    struct arrangement q, k, v, output, mask_arrangement;
    struct setting setting;
};

struct problem *attention_problem(struct attention_case spec);

/* Runs the problem and destroys it. Returns the RMS of its error over that of the exact results. */
double attention_error(struct problem *problem);

#endif
