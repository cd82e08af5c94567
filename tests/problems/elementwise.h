/* Problems for halfk_elementwise. */
#ifndef HALFK_TESTS_ELEMENTWISE_H
#define HALFK_TESTS_ELEMENTWISE_H

#include "layout.h"

struct elementwise_case {
    halfk_operation operation;
    struct shape shape;
    struct arrangement a, b, output;
    halfk_type a_type, b_type, output_type;
    enum { APART, OVER_A, OVER_B } place; /* over an input, that input takes the output's type and layout */
    halfk_activation activation;
    struct setting setting;
};

struct problem *elementwise_problem(struct elementwise_case spec);

#endif
