/* Uses every family but not the OpenMP pool, so it must link with nothing besides the archive. */
#include <halfk/lyra.h>
#include <halfk/mlas.h>

int main(void) {
    const halfk_f16 two = halfk_to_f16(2);
    const halfk_shape pixel = {1, 1, 1, 1};
    const halfk_window tap = {.height = 1, .width = 1};
    halfk_f16 product = 0, result = 0;
    halfk_sparse *matrix = NULL;

    MLAS_HALF_GEMM_DATA_PARAMS params = {.A = &two, .B = &two, .C = &product, .ldb = 1};
    bool failed =
        MlasHalfGemmBatch(1, 1, 1, 1, &params, NULL) ||
        halfk_depthwise(&(halfk_depthwise_args){&two, pixel, tap, 1, &two, .output = &result}, NULL) ||
        halfk_max_pool(&(halfk_pool_args){&two, pixel, tap, .output = &result}, NULL) ||
        halfk_sparse_create(&(halfk_sparse_source){1, 1, 1, 1, .values = &two}, &matrix) ||
        halfk_sparse_matvec(&(halfk_sparse_matvec_args){matrix, &two, .y = &result}, NULL) ||
        halfk_lyra_matvec_float(NULL, NULL, NULL, NULL, NULL, 0, 0, 4, 4, false, 1, 0, NULL);
    halfk_sparse_destroy(matrix);
    return failed || halfk_dot_f16(&product, &result, 1) != 16;
}
