#include "contract.h"

const struct kernel_choice halfk_vector_choices[] = {BASE_CHOICES(vectors){0}};
