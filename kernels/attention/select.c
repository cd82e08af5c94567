#include "contract.h"

const struct kernel_choice halfk_attention_panel_choices[] = {BASE_CHOICES(attention_panel){0}};
const struct kernel_choice halfk_attention_stream_choices[] = {BASE_CHOICES(attention_stream){0}};
const struct kernel_choice halfk_fused_attention_choices[] = {CHOICE(amx, fused_attention){0}};
