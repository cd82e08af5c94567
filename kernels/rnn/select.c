#include "contract.h"

const struct kernel_choice halfk_rnn_choices[] = {BASE_CHOICES(rnn_gates){0}};
