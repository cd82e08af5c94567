#include "contract.h"

/* clang-format off */
const struct kernel_choice halfk_attention_choices[] = {
    CHOICE(amx, split_attention)
    CHOICE(avx512_vnni, crossed_int16_attention)
    CHOICE(avx512_vnni, int16_attention)
    CHOICE(avx512, float_attention)
    CHOICE(avx_vnni, int16_attention)
    CHOICE(avx2, crossed_int16_attention)
    CHOICE(avx2, float_attention)
    CHOICE(neon, float_attention)
    CHOICE(scalar, float_attention)
    {0}};
/* clang-format on */

const struct kernel_choice halfk_attention_strip_choices[] = {BASE_CHOICES(attention_strip){0}};
const struct kernel_choice halfk_attention_stream_choices[] = {BASE_CHOICES(attention_stream){0}};

static bool can_take(const struct attention_method *method, const struct attention_shape *shape) {
    return !method->keeps_promises || method->keeps_promises(shape);
}

const struct attention_method *halfk_choose_attention(struct target target,
                                                      const struct attention_shape *shape) {
    const struct kernel_choice *choice = choose_kernel(target, halfk_attention_choices);
    if (choice == target.forced && can_take(choice->kernel, shape)) return choice->kernel;
    for (choice = halfk_attention_choices;; choice++) {
        const struct attention_method *method = choice->kernel;
        if (has_features(target.features, choice->needs) && can_take(method, shape) &&
            (!method->pays || method->pays(shape, target.tuning)))
            return method;
    }
}
