#include "contract.h"

/* For kernels whose vectors have at most 256 bits. */
#define NARROW_CHOICES(name) CHOICE(avx2, name) CHOICE(neon, name) CHOICE(scalar, name)

const struct kernel_choice halfk_float_sparse_choices[] = {BASE_CHOICES(float_sparse){0}};
const struct kernel_choice halfk_fixed_sparse_choices[] = {
    CHOICE(avx512_vnni, fixed_sparse) CHOICE(avx_vnni, fixed_sparse) NARROW_CHOICES(fixed_sparse){0}};
const struct kernel_choice halfk_small_float_sparse_choices[] = {NARROW_CHOICES(small_float_sparse){0}};
const struct kernel_choice halfk_small_fixed_sparse_choices[] = {NARROW_CHOICES(small_fixed_sparse){0}};
