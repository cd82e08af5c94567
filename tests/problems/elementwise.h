/* Problems for halfk_elementwise. */
#ifndef HALFK_TESTS_ELEMENTWISE_H
#define HALFK_TESTS_ELEMENTWISE_H

#include "layout.h"

struct elementwise_case {
    halfk_operation operation;
    struct shape shape;
    struct arrangement a, b, output, condition;
    halfk_type a_type, b_type, output_type;
    enum { APART, OVER_A, OVER_B } place; /* over an input, that input takes the output's type and layout */
    halfk_activation activation;
    struct setting setting;
};

static inline bool holds_integers(halfk_type type) {
    return type != HALFK_F16 && type != HALFK_F32 && type != HALFK_BF16;
}

/* What an operation other than selection gives for floats, and what it may give. */
double exact_operation(halfk_operation operation, double a, double b);
struct interval allowed_operation(halfk_operation operation, double a, double b);

/* If every type is an integer's, it drops an operation or an activation that needs floats. */
struct problem *elementwise_problem(struct elementwise_case spec);

#endif
