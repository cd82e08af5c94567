#include "contract.h"

const struct kernel_choice halfk_arithmetic_choices[] = {BASE_CHOICES(arithmetic){0}};
const struct kernel_choice halfk_move_choices[] = {BASE_CHOICES(moves){0}};
const struct kernel_choice halfk_function_choices[] = {BASE_CHOICES(functions){0}};
const struct kernel_choice halfk_cast_choices[] = {BASE_CHOICES(casts){0}};
