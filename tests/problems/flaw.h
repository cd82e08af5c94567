/* A flaw is one wrong value for one of a valid problem's arguments. Each constructor offers those that apply.
 */
#ifndef HALFK_TESTS_FLAW_H
#define HALFK_TESTS_FLAW_H

#include "problem.h"

struct flaw {
    const char *function, *argument; /* what the message must name */
    enum { WRONG_POINTER, WRONG_SIZE, WRONG_INT, WRONG_FLOAT } kind;
    void *field;
    union {
        void *pointer;
        size_t size;
        int integer;
        float real;
    } value;
    halfk_status status;
    bool derived; /* the fault lies in a size computed from it, so the message may name that instead */
    struct flaw *next;
};

/* Each makes a flaw that gives HALFK_INVALID_ARGUMENT. `field` is the argument's address. */
struct flaw *offer_size(struct problem *problem, const char *argument, size_t *field, size_t value);
struct flaw *offer_int(struct problem *problem, const char *argument, void *field, int value);
void offer_float(struct problem *problem, const char *argument, float *field, float value);

/* Nothing, if the pointer is NULL already: it is not needed then. */
void offer_null(struct problem *problem, const char *argument, void *field);

void offer_unknown_enum(struct problem *problem, const char *argument, void *field, int last_known);
void offer_non_float_type(struct problem *problem, const char *argument, halfk_type *field);
void offer_non_weight_type(struct problem *problem, const char *argument, halfk_type *field);
void offer_overflow(struct problem *problem, const char *argument, size_t *field);
void offer_past_limit(struct problem *problem, const char *argument, size_t *field, size_t limit);

/* Strides that are too short for the tensor's rows, or so long that its size overflows. */
void offer_wrong_strides(struct problem *problem, const char *argument, size_t *field,
                         const struct tensor *tensor);

void offer_wrong_activations(struct problem *problem, halfk_activation *activation);

/* With this flaw the call returns its status, says why, and writes nothing. */
void expect_flaw_refused(struct problem *problem, struct flaw *flaw, struct pool pool);

/* With a few drawn flaws at once, the call fails and writes nothing. */
void expect_drawn_flaws_refused(struct problem *problem, struct source *source, struct pool pool);

void destroy_flaws(struct flaw *flaws);

#endif
