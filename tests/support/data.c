#include "data.h"

const char *data_name(enum data data) {
    static const char *const names[] = {"ordinary",      "small integers", "gaussian",   "subnormal",
                                        "between bf16s", "full range",     "not finite", "zeros",
                                        "above halves",  "below halves"};
    return names[data];
}

/* The sum of four uniform numbers, scaled to variance 1, is close enough. */
static double gaussian(uint64_t bits) {
    int total = 0;
    for (int i = 0; i < 4; i++) total += (int16_t)(bits >> 16 * i);
    return total * sqrt(3) / 65536;
}

static halfk_f16 random_half(enum data data, uint64_t bits) {
    static const halfk_f16 zero_to_four[] = {0, 0x3C00, 0x4000, 0x4200, 0x4400, 0x3C00, 0x4000, 0x4200};
    static const halfk_f16 not_finite[] = {HALF_INFINITY, HALF_INFINITY, HALF_NAN, HALF_INFINITY + 1};
    uint32_t sign = bits & HALF_SIGN, rest = (uint32_t)(bits >> 16);
    uint32_t ordinary = 0x3000 | (rest & 0xFFF);
    switch (data) {
    case ABOVE_HALVES:
    case BELOW_HALVES:
    case ORDINARY: return (halfk_f16)(sign | ordinary);
    case SMALL_INTEGERS: return (halfk_f16)(sign | zero_to_four[rest & 7]);
    case GAUSSIAN: return nearest_half(gaussian(bits));
    case SUBNORMAL: return (halfk_f16)(sign | (1 + rest % 1023));
    case BETWEEN_BF16: return (halfk_f16)(HALF_ONE | (rest & 0x3F0) | 4);
    case FULL_RANGE: return (halfk_f16)(sign | (1 + rest % HALF_MAX));
    case NOT_FINITE: return (halfk_f16)(sign | (rest >> 25 ? ordinary : not_finite[rest & 3]));
    case ZEROS: break;
    }
    return 0;
}

static float random_float(enum data data, uint64_t bits) {
    double value = half_value(random_half(data, bits));
    if (data == ABOVE_HALVES || data == BELOW_HALVES) value *= data == ABOVE_HALVES ? 0x1p45 : 0x1p-45;
    bool must_stay_half = data == SMALL_INTEGERS || data == BETWEEN_BF16;
    return (float)(must_stay_half ? value : value * (1 + (int)(bits >> 51) * 0x1p-23));
}

static double random_integer(enum data data, uint64_t bits, halfk_type type) {
    if (type == HALFK_BOOL) return (double)(bits >> 40 & 1);
    if (data == NOT_FINITE) data = ORDINARY;
    if (data != FULL_RANGE) return trunc(half_value(random_half(data, bits)) * 2048);
    double limit = type == HALFK_I16 ? 0x1p15 : 0x1p31;
    if (bits >> 63) return bits & 1 ? limit - 1 : -limit;
    return type == HALFK_I16 ? (int16_t)bits : (int32_t)bits;
}

void tensor_fill(const struct tensor *tensor, enum data data, struct source *random) {
    for (size_t row = 0; row < tensor->rows; row++) {
        for (size_t column = 0; column < tensor->columns; column++) {
            uint64_t bits = random_bits(random);
            if (tensor->type == HALFK_F16)
                ((halfk_f16 *)tensor_row(tensor, row))[column] = random_half(data, bits);
            else if (tensor->type == HALFK_F32 || tensor->type == HALFK_BF16)
                tensor_set(tensor, row, column, random_float(data, bits));
            else
                tensor_set(tensor, row, column, random_integer(data, bits, tensor->type));
        }
    }
}

void limit_to_halves(const struct tensor *tensor) {
    const double largest = 65280; /* that both 16-bit types hold */
    for (size_t row = 0; tensor->type != HALFK_F16 && row < tensor->rows; row++) {
        for (size_t column = 0; column < tensor->columns; column++) {
            double value = tensor_get(tensor, row, column);
            if (isfinite(value) && fabs(value) > largest)
                tensor_set(tensor, row, column, copysign(largest, value));
        }
    }
}
