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
    halfk_type q_type, k_type, v_type, output_type;
    int q_power, k_power, v_power; /* of two, by which each one's data is multiplied */
};

struct problem *attention_problem(struct attention_case spec);

/* Replaces each element of an operand, which is 'q', 'k', 'v' or 'm' for the mask, by what `change` makes of
 * it. */
void change_attention_operand(struct problem *problem, char name,
                              double (*change)(double value, size_t row, size_t element));

/* Checks one query of the first head after a run, since a large problem's own check takes only a sample. */
void expect_right_query(struct problem *problem, size_t row);

/* Runs the problem and destroys it. Returns the RMS of its error over that of the exact results. */
double attention_error(struct problem *problem);

#endif
