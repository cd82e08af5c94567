#include "contract.h"

const struct kernel_choice halfk_float_sparse_choices[] = {BASE_CHOICES(float_sparse){0}};
const struct kernel_choice halfk_fixed_sparse_choices[] = {
    CHOICE(avx512_vnni, fixed_sparse) CHOICE(avx_vnni, fixed_sparse) BASE_CHOICES(fixed_sparse){0}};
