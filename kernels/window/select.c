#include "contract.h"

/* clang-format off */
const struct kernel_choice halfk_depthwise_choices[] = {
    CHOICE(avx512fp16, sliding_depthwise) CHOICE(avx512fp16, tiled_depthwise)
    CHOICE(avx512, sliding_depthwise) CHOICE(avx512, tiled_depthwise) CHOICE(avx512, folded_depthwise)
    CHOICE(avx512, staged_depthwise)
    CHOICE(avx2, sliding_depthwise) CHOICE(avx2, tiled_depthwise) CHOICE(avx2, folded_depthwise)
    CHOICE(avx2, staged_depthwise) CHOICE(avx2, plain_depthwise)
    CHOICE(neon_fp16, sliding_depthwise) CHOICE(neon_fp16, tiled_depthwise)
    CHOICE(neon, sliding_depthwise) CHOICE(neon, tiled_depthwise) CHOICE(neon, staged_depthwise)
    CHOICE(neon, plain_depthwise)
    CHOICE(scalar, staged_depthwise) CHOICE(scalar, plain_depthwise)
    {0}};
/* clang-format on */
const struct kernel_choice halfk_depthwise_table_choices[] = {BASE_CHOICES(depthwise_table){0}};
const struct kernel_choice halfk_max_pool_choices[] = {CHOICE(neon_fp16, max_pool) BASE_CHOICES(max_pool){0}};
const struct kernel_choice halfk_avg_pool_choices[] = {BASE_CHOICES(avg_pool){0}};
