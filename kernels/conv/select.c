#include "contract.h"

const struct kernel_choice halfk_few_outputs_choices[] = {BASE_CHOICES(few_outputs){0}};
const struct kernel_choice halfk_small_groups_choices[] = {BASE_CHOICES(small_groups){0}};
const struct kernel_choice halfk_winograd_choices[] = {CHOICE(avx512, winograd) CHOICE(avx2, winograd)
                                                           CHOICE(neon, winograd){0}};
const struct kernel_choice halfk_position_scaling_choices[] = {CHOICE(avx512_vnni, position_scaling){0}};
const struct kernel_choice halfk_direct_float_choices[] = {CHOICE(avx512, direct_float)
                                                               CHOICE(avx2, direct_float){0}};
const struct kernel_choice halfk_direct_int16_choices[] = {
    CHOICE(avx512_vnni, direct_int16) CHOICE(avx_vnni, direct_int16) CHOICE(avx2, direct_int16){0}};
const struct kernel_choice halfk_crossed_direct_int16_choices[] = {
    CHOICE(avx512_vnni, crossed_direct_int16){0}};
