/* A strip of queries, on its way through the blocks of keys. */
#ifndef HALFK_ATTENTION_STRIPS_H
#define HALFK_ATTENTION_STRIPS_H

#include "attention.h"

struct strip {
    size_t group;
    struct range queries;
    size_t fewest_keys, most_keys; /* that any of them sees */
    size_t visible[STRIP_STRIDE];
    const char *mask_rows[STRIP_STRIDE];
    float largest_query; /* magnitude, once it has been needed; else negative */
    strip_row *columns;
    char *packed;
    struct strip_state *state;
    bool has_state;
};

/* The block of K and V that a task's strips are taking in turn. It is not read until one of them needs it. */
struct key_block {
    struct range keys;
    bool is_packed, is_measured;
    float key_bound; /* on the magnitudes in K; NaN if K or V is not finite */
    char *packed;
};

/* What a mask holds for one strip, over MOST_CELLS cells. Heads that share the mask share this. */
struct survey {
    const char *corner;
    size_t first_row, queries, keys;
    float ceilings[MOST_CELLS];
};

enum { SURVEYED_KEYS = MOST_CELLS * CELL_KEYS };

/* What one task computes its strips with. */
struct strip_task {
    const struct attention_problem *problem;
    const struct attention_method *method;
    const struct attention_strip_kernels *kernels;
    struct key_block block;
    strip_row *mask;
    struct survey *surveys;
    size_t survey_count;
    void *workspace, *streaming;
};

/* The caller has set the strip's memory. */
void halfk_begin_strip(const struct strip_task *task, struct strip *strip, size_t group,
                       struct range queries);

/* Adds the task's block of keys to the strip's state. */
void halfk_add_block(struct strip_task *task, struct strip *strip, const struct upcoming *upcoming);

/* Gives the strip the state of a query that saw no key, unless it has one. */
void halfk_complete_state(const struct strip_task *task, struct strip *strip);

/* Writes the results. Of the strip, it reads only the group, the queries and the state. */
void halfk_write_strip(const struct strip_task *task, const struct strip *strip);

#endif
