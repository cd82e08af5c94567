/* Someone else's program, in C that is also C++. Multiplies on the OpenMP pool, and checks the product. */
#include <halfk/halfk.h>
#include <halfk/lyra.h>
#include <halfk/mlas.h>

#include <float.h>
#include <stdio.h>

enum { M = 96, N = 128, K = 160 };

int main(void) {
    static float a[M][K], b[K][N], c[M][N];
    static halfk_gemm_args args;

    /* Small integers, so that every sum is exact. */
    for (int p = 0; p < K; p++) {
        for (int i = 0; i < M; i++) a[i][p] = (float)((i + 2 * p) % 7 - 3);
        for (int j = 0; j < N; j++) b[p][j] = (float)((3 * j + p) % 11 - 5);
    }
    args.m = M;
    args.n = N;
    args.k = K;
    args.a.data = a;
    args.b.data = b;
    args.c = c;
    args.a.type = args.b.type = args.c_type = HALFK_F32;
    halfk_threadpool pool = halfk_openmp_threadpool(2);
    if (halfk_gemm(&args, &pool) != HALFK_OK) {
        fprintf(stderr, "%s\n", halfk_last_error());
        return 1;
    }

    for (int i = 0; i < M; i++) {
        for (int j = 0; j < N; j++) {
            float expected = 0;
            for (int p = 0; p < K; p++) expected += a[i][p] * b[p][j];
            if (c[i][j] != expected) {
                fprintf(stderr, "c[%d][%d] is %g, not %g\n", i, j, c[i][j], expected);
                return 1;
            }
        }
    }
    volatile float least_normal = FLT_MIN;
    if (least_normal / 2 == 0) {
        fputs("the library turned on flush-to-zero\n", stderr);
        return 1;
    }
    printf("halfk %s multiplied correctly with its %s kernels\n", halfk_version(), halfk_isa());
    return 0;
}
