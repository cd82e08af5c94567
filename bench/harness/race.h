/* The timing harness. A row of the table is a race: its contenders take turns, round after round, so that a
 * change in the machine's speed falls on all of them. Every figure is a median over the rounds. */
#ifndef BENCH_RACE_H
#define BENCH_RACE_H

#include "data.h"

typedef enum {
    SUBJECT,  /* the halfk call that the row is about: one, and the first entered */
    VARIANT,  /* halfk called another way, compared with the subject */
    STEP,     /* one size of a sweep, compared with those entered after it */
    PEER,     /* another library */
    YARDSTICK /* what the hardware can do at best */
} contender_role;

typedef struct {
    const char *name;
    const char *form; /* contenders of one name are its forms: all race, and the fastest stands in the row */
    contender_role role;

    void (*run)(void *context); /* NULL: it cannot run this case, and `form` says why */
    void *context;
    const char *isa;   /* a lower cap on halfk's kernels while it runs, or NULL */
    bool own_threads;  /* it has workers that are not OpenMP's */
    bool generic_code; /* a peer that is not tuned for this CPU, so that a win over it proves little */

    double work;  /* of one call: operations, or sparse blocks. Speeds are compared as work per second. */
    double bytes; /* that one call moves, or 0 */
    const char *peak, *memory; /* the yardsticks for its work and its bytes, by name; or NULL */

    const reference *expected; /* NULL for a yardstick */
    double tolerance;          /* the error past which it is wrong; 0: what its role and --precision allow */
    const void *result;
    halfk_type result_type;
    void (*fetch)(void *context); /* if set, fills `result` after a run, untimed */
} contender;

typedef enum {
    SECONDS,
    GFLOPS,
    NS_PER_BLOCK,
    PEAK_SHARE,
    GBPS,
    MEMORY_SHARE,
    RELATIVE_SPEED,  /* of a variant over the subject; or the least time of a later step over a step's own */
    HALFK_OVER_PEER, /* the subject's speed over a peer's */
    RMS_ERROR,       /* of a result in fp32, once rounded to fp16 if the subject's is fp16 */
    FIGURE_COUNT
} figure;

typedef struct {
    contender entrant;
    bool wrong;                   /* its error is too large to come from rounding */
    double figures[FIGURE_COUNT]; /* NaN where one does not apply */
    const char *fastest_larger;   /* the name of the step that a step is compared with */
} standing;

/* A few times the typical error of a result in fp16. */
static inline double tolerance_of(halfk_precision precision) { return precision == HALFK_FAST ? 1e-2 : 3e-3; }

void enter(contender entrant);
void enter_unable(const char *name, contender_role role, const char *why);
bool has_entered(const char *name);

/* Turns the last to have entered into a step of that name. */
void make_step(const char *name);

/* Checks and times all that have entered, and clears the field. Gives one standing for each name. */
standing *race(size_t *count);

#endif
