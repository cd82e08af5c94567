/* A module that links halfk, for reloading.c. Its product is large enough to keep scratch memory, and to
 * start OpenMP's threads. */
#include <halfk/halfk.h>

enum { SIZE = 256 };

#if defined(_WIN32)
__declspec(dllexport)
#endif
halfk_status
multiply(void);

halfk_status multiply(void) {
    static halfk_f16 a[SIZE * SIZE], b[SIZE * SIZE], c[SIZE * SIZE];
    halfk_threadpool pool = halfk_openmp_threadpool(2);
    return halfk_gemm(&(halfk_gemm_args){SIZE, SIZE, SIZE, .a.data = a, .b.data = b, .c = c}, &pool);
}
