/* Problems for halfk_reduce. */
#ifndef HALFK_TESTS_REDUCE_H
#define HALFK_TESTS_REDUCE_H

#include "problem.h"

struct reduce_case {
    halfk_reduction reduction;
    size_t outer, length, inner;
    halfk_type input_type, output_type; /* an index is I64 all the same */
    bool last_index;
    struct setting setting;
};

struct problem *reduce_problem(struct reduce_case spec);

#endif
