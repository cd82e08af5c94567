/* A partition, made ready to run: fused and typed, with its weights packed and its values' lifetimes known.
 */
#ifndef PROVIDER_PLAN_H
#define PROVIDER_PLAN_H

#include "program/session.h"

struct step {
    const struct node *node;
    unsigned dying_inputs;   /* a bit for each that it alone has yet to read, once */
    struct expiry *expiries; /* the values that no later step needs */
};

struct expiry {
    const struct value *value;
    struct expiry *next;
};

/* Runs do not change it, so threads may share it. */
struct plan {
    struct session *session;
    size_t index; /* among the session's */
    const struct graph *graph;
    struct step *steps;
    size_t step_count, slot_count;
};

/* The graphs are in the session's arena, and hold no OP_UNKNOWN. Afterwards they refer only to the session's
 * own copies of their constants. */
struct plan *make_plans(struct session *session, struct graph *graphs, size_t count);

void log_plan(const struct plan *plan, const struct logger *logger);

/* Returns NULL, or the message of its failure. */
const char *run_plan(const struct plan *plan, const struct caller *caller);

#endif
