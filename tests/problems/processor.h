/* MLAS post-processors, for the GEMM and the depthwise call alike. */
#ifndef HALFK_TESTS_PROCESSOR_H
#define HALFK_TESTS_PROCESSOR_H

#include "tile_log.h"

#include <halfk/mlas.h>

enum processor_kind { NO_PROCESSOR, ACTIVATES, ADDS_AND_ACTIVATES, WIDENS, CALLERS_OWN, PROCESSOR_KINDS };

struct processor {
    union {
        MLAS_HALF_GEMM_POSTPROCESSOR base;
        MLAS_HALF_GEMM_ACTIVATION_PROCESSOR activating;
        MLAS_HALF_GEMM_2FLOAT_PROCESSOR widening;
    } mlas;
    enum processor_kind kind;
    halfk_activation activation;
    const struct tensor *c, *sums, *floats;
    struct tile_log log;
};

/* Sets up a processor of `c`, and returns what to pass to MLAS. GELU and SiLU, which MLAS lacks, become
 * hard swish. */
const MLAS_HALF_GEMM_POSTPROCESSOR *add_processor(struct problem *problem, struct processor *processor,
                                                  enum processor_kind kind, halfk_activation activation,
                                                  const struct tensor *c);

/* One element of each output is right, given what C may be before it is rounded and processed. */
void expect_processed(const struct processor *processor, size_t row, size_t column, struct interval c);

void expect_processor_saw_all(const struct processor *processor);

#endif
