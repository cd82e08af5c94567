#include "contract.h"

/* clang-format off */
const struct kernel_choice halfk_gemm_choices[] = {
    CHOICE(amx_fp16, tile_gemm)
    CHOICE(amx_int8, digit_gemm)
    CHOICE(amx, split_gemm)
    CHOICE(avx512_vnni, crossed_int16_gemm)
    CHOICE(avx512_vnni, int16_gemm)
    CHOICE(avx512, dot_gemm)
    CHOICE(avx512, row_gemm)
    CHOICE(avx512fp16, half_gemm)
    CHOICE(avx512, fma_gemm)
    CHOICE(avx512, float_gemm)
    CHOICE(avx_vnni, int16_gemm)
    CHOICE(avx2, crossed_int16_gemm)
    CHOICE(avx2, dot_gemm)
    CHOICE(avx2, row_gemm)
    CHOICE(avx2, fma_gemm)
    CHOICE(avx2, float_gemm)
    CHOICE(sme, outer_gemm)
    CHOICE(sme, scaled_outer_gemm)
    CHOICE(sme, float_outer_gemm)
    CHOICE(i8mm, digit_gemm)
    CHOICE(neon, dot_gemm)
    CHOICE(neon, row_gemm)
    CHOICE(neon_fp16, half_gemm)
    CHOICE(fmlal, widening_gemm)
    CHOICE(neon, fma_gemm)
    CHOICE(neon, float_gemm)
    CHOICE(scalar, dot_gemm)
    CHOICE(scalar, row_gemm)
    CHOICE(scalar, fma_gemm)
    CHOICE(scalar, float_gemm)
    CHOICE(scalar, int16_gemm) /* these two are for a B that was packed under a higher cap */
    IF_BUILT_i8mm(CHOICE(scalar, digit_gemm))
    {0}};
/* clang-format on */

const struct kernel_choice halfk_small_gemm_choices[] = {BASE_CHOICES(small_gemm){0}};
const struct kernel_choice halfk_shallow_gemm_choices[] = {BASE_CHOICES(shallow_gemm){0}};
const struct kernel_choice halfk_packing_choices[] = {BASE_CHOICES(packing){0}};
const struct kernel_choice halfk_weight_choices[] = {BASE_CHOICES(weights){0}};

static bool can_take(const struct gemm_method *method, const struct gemm_shape *shape) {
    if (!(method->precisions & PRECISION_BIT(shape->precision)) || method->traits & shape->unwanted)
        return false;
    if (shape->b_form == B_INT16 && method->recode_b) return true;
    if (holds_integers(shape->b_form) || method->b_form == B_COLUMNS || method->b_form == B_ROWS)
        return method->b_form == shape->b_form;
    return method->b_form != B_FLOATS || shape->unwanted & ROUNDS_B;
}

const struct kernel_choice *halfk_choose_gemm(struct target target, const struct gemm_shape *shape) {
    const struct kernel_choice *choice = choose_kernel(target, halfk_gemm_choices), *able = NULL;
    if (choice == target.forced && can_take(choice->kernel, shape)) return choice;
    for (choice = halfk_gemm_choices; choice->kernel; choice++) {
        const struct gemm_method *method = choice->kernel;
        if (!has_features(target.features, choice->needs) || !can_take(method, shape)) continue;
        if (!method->pays || method->pays(shape, target.tuning)) return choice;
        if (!able) able = choice;
    }
    return able;
}
