#ifndef HALFK_TESTS_INTEGER_KERNELS_H
#define HALFK_TESTS_INTEGER_KERNELS_H

#include "check.h"

#include <halfk/testing.h>
#include <string.h>

/* Runs `test` with the library's own choice, and then with each GEMM method that scales its operands. */
static inline void with_each_integer_kernel(void (*test)(void)) {
    test();
    const char *name;
    for (size_t i = 0; (name = halfk_kernel_name(i)); i++) {
        if (!strstr(name, "int16_gemm") && !strstr(name, "digit_gemm") && !strstr(name, "scaled_outer"))
            continue;
        if (strstr(name, "scalar") && strcmp(halfk_isa(), "scalar") != 0) continue;
        expect_ok(halfk_force_kernel(name));
        test();
    }
}

#endif
