/* The split of a half into two bf16 values. It needs only AVX-512, so it is tested where AMX is missing too.
 */
#include "suite.h"
#include "support/reference.h"
#include "support/split.h"

#include <string.h>

static double plane_value(uint32_t bits) {
    float value;
    expect((bits & 0xFFFF) == 0, "%#x is not a bf16", bits);
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void need_avx512(void) {
    if (strcmp(tested_isa, "avx512") != 0 && strcmp(tested_isa, "amx") != 0) skip_test("it needs AVX-512");
}

TEST(every_finite_half_splits_exactly_and_bounds_a_products_error) {
    need_avx512();
    double worst = 0;
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        double x = half_value((halfk_f16)bits);
        if (!isfinite(x)) continue;
        uint32_t planes[2];
        split_half((halfk_f16)bits, planes);
        double p0 = plane_value(planes[0]), p1 = plane_value(planes[1]);
        expect(7 * p0 / 8 + p1 == x, "%a splits into %a and %a", x, p0, p1);
        expect((p0 > 0) == (x > 0) && (p0 < 0) == (x < 0), "%a loses its sign in %a", x, p0);
        if (x != 0) worst = fmax(worst, fabs((x - p0) / x));
    }
    expect(7 * worst * worst <= 0x1p-13, "a product may be off by %a of itself", 7 * worst * worst);
}

TEST(the_first_plane_keeps_infinity_and_nan_and_the_second_is_nan) {
    need_avx512();
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        double x = half_value((halfk_f16)bits);
        if (isfinite(x)) continue;
        uint32_t planes[2];
        split_half((halfk_f16)bits, planes);
        double p0 = plane_value(planes[0]);
        expect((isnan(x) ? isnan(p0) : p0 == x) && isnan(plane_value(planes[1])), "%#x becomes %a", bits, p0);
    }
}
