#include "contract.h"

const struct kernel_choice halfk_softmax_choices[] = {BASE_CHOICES(softmax){0}};
const struct kernel_choice halfk_norm_choices[] = {BASE_CHOICES(norm){0}};
const struct kernel_choice halfk_rope_choices[] = {BASE_CHOICES(rope){0}};
const struct kernel_choice halfk_reduce_choices[] = {BASE_CHOICES(reduce){0}};
