/* Tensors of more than 2^31 elements. Only the pages that a call should touch hold memory. */
#include "problems/gemm.h"
#include "problems/sparse.h"
#include "suite.h"
#include "support/pages.h"

#include <string.h>
#if defined(__linux__)
#include <sys/mman.h>
#endif

static void require_64_bits(void) {
    if (sizeof(size_t) < 8) skip_test("the address space is too small");
}

TEST(a_stride_of_2_to_the_30_plus_1_gives_right_values) {
    require_64_bits();
    struct gemm_case spec = {.m = 3, .n = 3, .k = 3, .residual = ADDEND_F16, .setting.stride = (1 << 30) + 1};
    for (enum b_form form = 0; form < B_FORMS; form++)
        if (!light_run || form == B_TRANSPOSED) check(gemm_problem(with_b_form(spec, form)));
    spec.processor = ADDS_AND_ACTIVATES;
    check(mlas_gemm_problem(spec, 1));
}

TEST(tiles_may_lie_past_2_to_the_31_elements) {
    require_64_bits();
    struct gemm_case spec = {.m = 35, .n = 35, .k = 35, .beta = 1, .setting.stride = (1 << 26) + 1};
    for (enum b_form form = 0; form < full_or_light(B_FORMS, 1); form++) {
        spec.a_layout = form == B_PACKED ? HALFK_TRANSPOSED : HALFK_ROW_MAJOR;
        check(gemm_problem(with_b_form(spec, form)));
    }
}

TEST(replicas_may_lie_past_2_to_the_31_elements) {
    require_64_bits();
    struct sparse_case spec = {.rows = 20, .columns = 20, .block_height = 4, .block_width = 4, .replicas = 3};
    spec.blocks_per_row = 2;
    spec.setting.stride = (1 << 30) + 1;
    check(sparse_problem(spec));
    check(lyra_problem(spec));
}

/* Pages that are never written all share one page of zeros. */
static halfk_f16 *map_zeros(size_t count) {
    halfk_f16 *zeros = reserve_pages(count * sizeof *zeros);
    if (!zeros || !open_pages(zeros, count * sizeof *zeros)) skip_test("the system will not map that much");
    return zeros;
}

/* Strides take the window to the four corners of each of two images, and nowhere else. */
TEST(a_window_may_slide_past_2_to_the_31_elements) {
    enum { SIDE = 1 << 14, CHANNELS = 5, CORNERS = 8 };
    require_64_bits();
    size_t count = (size_t)2 * SIDE * SIDE * CHANNELS;
    halfk_f16 *input = map_zeros(count), filter[4 * CHANNELS], outputs[3][CORNERS * CHANNELS];
    for (size_t i = 0; i < COUNT_OF(filter); i++) filter[i] = HALF_ONE;
    for (size_t i = 0; i < CORNERS * CHANNELS; i++) {
        size_t corner = i / CHANNELS, row = corner / 4 * SIDE + corner / 2 % 2 * (SIDE - 1);
        input[(row * SIDE + corner % 2 * (SIDE - 1)) * CHANNELS + i % CHANNELS] = nearest_half((double)i);
    }

    halfk_shape shape = {2, SIDE, SIDE, CHANNELS};
    halfk_window window = {2, 2, .stride_h = SIDE - 2, .stride_w = SIDE - 2};
    expect_ok(halfk_depthwise(&(halfk_depthwise_args){input, shape, window, 1, filter, .output = outputs[0]},
                              NULL));
    expect_ok(halfk_max_pool(&(halfk_pool_args){input, shape, window, .output = outputs[1]}, NULL));
    expect_ok(halfk_avg_pool(&(halfk_pool_args){input, shape, window, .output = outputs[2]}, NULL));
    release_pages(input, count * sizeof *input);
    for (size_t i = 0; i < CORNERS * CHANNELS; i++) {
        double sum = half_value(outputs[0][i]), most = half_value(outputs[1][i]),
               mean = half_value(outputs[2][i]);
        expect(sum == (double)i && most == sum && mean == sum / 4, "output %zu is %g, %g and %g", i, sum,
               most, mean);
    }
}

TEST(a_dot_product_may_be_longer_than_2_to_the_31) {
    require_64_bits();
    if (light_run || strcmp(tested_isa, "scalar") == 0) skip_test("it reads 4 GiB");
    size_t count = ((size_t)1 << 31) + 35;
    halfk_f16 *values = map_zeros(count);
#if defined(MADV_HUGEPAGE)
    madvise(values, count * sizeof *values, MADV_HUGEPAGE); /* far fewer page faults */
#endif
    values[0] = nearest_half(2);
    values[count - 1] = nearest_half(3);
    float dot = halfk_dot_f16(values, values, count);
    release_pages(values, count * sizeof *values);
    expect(dot == 13, "it is %g", dot);
}
