#include "contract.h"

const struct kernel_choice halfk_epilogue_choices[] = {BASE_CHOICES(epilogue){0}};
