/* Dot products and conversions. */
#ifndef HALFK_TESTS_VECTOR_H
#define HALFK_TESTS_VECTOR_H

#include "problem.h"

enum vector_operation { DOT_F16, DOT_F32, WIDEN, NARROW, MLAS_WIDEN, MLAS_NARROW, VECTOR_OPERATIONS };

struct problem *vector_problem(enum vector_operation operation, size_t count, struct setting setting);

#endif
