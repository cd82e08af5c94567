#ifndef INTEGRATIONS_NORMWISE_H
#define INTEGRATIONS_NORMWISE_H

#include <halfk/halfk.h>
#include <string.h>

/* Where normwise precision has no kernel of its own, an fp32 product goes to plain FMA, and would only tie.
 */
static inline bool normwise_gains(void) {
    enum { LARGE = 512 };
    float number = 0;
    halfk_matrix operand = {.data = &number, .type = HALFK_F32};
    halfk_gemm_args args = {.m = LARGE,
                            .n = LARGE,
                            .k = LARGE,
                            .a = operand,
                            .b = operand,
                            .c = &number,
                            .c_type = HALFK_F32,
                            .precision = HALFK_NORMWISE};
    const char *kernel = halfk_gemm_kernel(&args);
    return kernel && !strstr(kernel, "float_gemm");
}

#endif
