#include "checks.h"

#include <math.h>

halfk_status halfk_check_activation(const char *call, halfk_activation activation) {
    halfk_activation_kind kind = activation.kind;
    TRY(check_enum(call, "activation.kind", (int)kind, HALFK_GELU_TANH));
    bool uses_beta = kind == HALFK_CLIP || kind == HALFK_HARD_SIGMOID;
    if ((uses_beta || kind == HALFK_LEAKY_RELU) && isnan(activation.alpha))
        return INVALID(call, "activation.alpha is nan");
    if (uses_beta && isnan(activation.beta)) return INVALID(call, "activation.beta is nan");
    if (kind == HALFK_CLIP && activation.alpha > activation.beta)
        return INVALID(
            call, "the clip's minimum, activation.alpha (%g), is above its maximum, activation.beta (%g)",
            activation.alpha, activation.beta);
    return HALFK_OK;
}
