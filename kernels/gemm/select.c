#include "contract.h"

const struct kernel_choice halfk_gemm_choices[] = {BASE_CHOICES(gemm){0}};
const struct kernel_choice halfk_dot_gemm_choices[] = {BASE_CHOICES(dot_gemm){0}};
const struct kernel_choice halfk_packing_choices[] = {BASE_CHOICES(packing){0}};
const struct kernel_choice halfk_half_gemm_choices[] = {CHOICE(avx512fp16, gemm) CHOICE(neon_fp16, gemm){0}};
const struct kernel_choice halfk_split_gemm_choices[] = {CHOICE(amx, gemm){0}};
