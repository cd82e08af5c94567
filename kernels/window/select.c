#include "contract.h"

const struct kernel_choice halfk_depthwise_choices[] = {BASE_CHOICES(depthwise){0}};
const struct kernel_choice halfk_half_depthwise_choices[] = {CHOICE(avx512fp16, depthwise)
                                                                 CHOICE(neon_fp16, depthwise){0}};
const struct kernel_choice halfk_ring_depthwise_choices[] = {CHOICE(avx512, ring_depthwise)
                                                                 CHOICE(avx2, ring_depthwise){0}};
const struct kernel_choice halfk_depthwise_5x5_choices[] = {CHOICE(avx512, depthwise_5x5){0}};
const struct kernel_choice halfk_depthwise_table_choices[] = {BASE_CHOICES(depthwise_table){0}};
const struct kernel_choice halfk_max_pool_choices[] = {CHOICE(neon_fp16, max_pool) BASE_CHOICES(max_pool){0}};
const struct kernel_choice halfk_avg_pool_choices[] = {BASE_CHOICES(avg_pool){0}};
