/* A module that links halfk, for reloading.c. Its product is large enough to keep scratch memory. */
#include <halfk/halfk.h>

enum { SIZE = 64 };

__attribute__((visibility("default"))) halfk_status multiply(void);

halfk_status multiply(void) {
    static halfk_f16 a[SIZE * SIZE], b[SIZE * SIZE], c[SIZE * SIZE];
    return halfk_gemm(&(halfk_gemm_args){SIZE, SIZE, SIZE, .a.data = a, .b.data = b, .c = c}, NULL);
}
