#include "reference.h"

halfk_f16 nearest_half(double x) {
    if (isnan(x)) return HALF_NAN;
    int sign = signbit(x) ? HALF_SIGN : 0;
    double magnitude = fabs(x);
    if (magnitude >= 65520) return (halfk_f16)(sign | HALF_INFINITY);
    int exponent = magnitude < 0x1p-14 ? -14 : ilogb(magnitude);
    /* The leading 1 of a normal number, and a round up to the next binade, both carry into the exponent. */
    int steps = (int)rint(ldexp(magnitude, 10 - exponent));
    return (halfk_f16)(sign | (((exponent + 14) << 10) + steps));
}

uint16_t nearest_bf16(double x) {
    int last_place = isfinite(x) && fabs(x) >= 0x1p-126 ? ilogb(x) - 7 : -133;
    float nearest = (float)ldexp(rint(ldexp(x, -last_place)), last_place);
    uint32_t word;
    memcpy(&word, &nearest, sizeof word);
    return (uint16_t)(word >> 16);
}

void scale_sum(struct sum *sum, double factor) {
    sum->value *= factor;
    sum->magnitude *= fabs(factor);
    sum->underflow *= fabs(factor);
    sum->norms *= fabs(factor);
}

struct interval within_bound(struct sum sum, halfk_precision precision) {
    if (!isfinite(sum.value)) return exactly(sum.value);
    double bound = (double)(sum.terms + 4) * 0x1p-23 * sum.magnitude;
    if (precision == HALFK_ACCURATE) bound += 0x1p-13 * sum.magnitude;
    if (precision == HALFK_NORMWISE) bound += 0x1p-13 * sum.magnitude + 0x1p-10 * sum.norms;
    if (precision == HALFK_FAST) bound += 0x1p-5 * sum.magnitude + sum.underflow;
    return (struct interval){sum.value - bound, sum.value + bound};
}

static double clip(double x, double low, double high) { return fmin(fmax(x, low), high); }

/* A product in which zero beats infinity, which gives every activation its limit. */
static double times(double factor, double x) { return factor == 0 ? 0 : factor * x; }

static double activate(double x, halfk_activation activation) {
    switch (activation.kind) {
    case HALFK_IDENTITY: break;
    case HALFK_RELU: return fmax(x, 0);
    case HALFK_LEAKY_RELU: return x < 0 ? times(activation.alpha, x) : x;
    case HALFK_TANH: return tanh(x);
    case HALFK_SIGMOID: return 1 / (1 + exp(-x));
    case HALFK_CLIP: return clip(x, activation.alpha, activation.beta);
    case HALFK_HARD_SIGMOID: return clip(times(activation.alpha, x) + activation.beta, 0, 1);
    case HALFK_HARD_SWISH: return times(clip(x / 6 + 0.5, 0, 1), x);
    case HALFK_GELU: return times(erfc(-x / sqrt(2)) / 2, x);
    case HALFK_GELU_TANH: return times(1 / (1 + exp(-sqrt(8 / M_PI) * (x + 0.044715 * x * x * x))), x);
    case HALFK_SILU: return times(1 / (1 + exp(-x)), x);
    }
    return x;
}

/* Every activation is monotonic on each side of this point. */
static double turning_point(halfk_activation_kind kind) {
    switch (kind) {
    case HALFK_HARD_SWISH: return -1.5;
    case HALFK_GELU: return -0.7517915246935645;
    case HALFK_GELU_TANH: return -0.7524614220710163;
    case HALFK_SILU: return -1.2784645427610738;
    default: return 0;
    }
}

static double activation_error(double value) { return isinf(value) ? 0 : 0x1p-14 * fabs(value) + 0x1p-20; }

struct interval activated(struct interval input, halfk_activation activation) {
    if (activation.kind == HALFK_IDENTITY || isnan(input.low)) return input;
    double first = activate(input.low, activation);
    double last = input.high == input.low ? first : activate(input.high, activation);
    double turn = turning_point(activation.kind);
    double middle = contains(input, turn) ? activate(turn, activation) : first;
    double low = fmin(fmin(first, last), middle), high = fmax(fmax(first, last), middle);
    return (struct interval){low - activation_error(low), high + activation_error(high)};
}

static double stored_as(double x, halfk_type type) {
    if (type == HALFK_F16) return half_value(nearest_half(x));
    if (type == HALFK_BF16) return bf16_value(nearest_bf16(x));
    volatile float narrowed = (float)x; /* GCC 12 drops this rounding when it vectorises at -O2 */
    return type == HALFK_F32 ? narrowed : x;
}

struct interval rounded(struct interval exact, halfk_type type) {
    return (struct interval){stored_as(exact.low, type), stored_as(exact.high, type)};
}

bool contains(struct interval interval, double value) {
    return isnan(interval.low) ? isnan(value) : interval.low <= value && value <= interval.high;
}

static struct axis make_axis(size_t input, size_t taps, size_t stride, size_t dilation, size_t pad_before,
                             size_t pad_after, bool ceil_mode) {
    struct axis axis = {.input = (int64_t)input,
                        .taps = (int64_t)taps,
                        .stride = stride ? (int64_t)stride : 1,
                        .dilation = dilation ? (int64_t)dilation : 1,
                        .pad_before = (int64_t)pad_before,
                        .pad_after = (int64_t)pad_after};
    int64_t room = axis.pad_before + axis.input + axis.pad_after - ((axis.taps - 1) * axis.dilation + 1);
    if (ceil_mode) room += axis.stride - 1;
    axis.output = room < 0 ? 0 : room / axis.stride + 1;
    if (ceil_mode && tap_position(&axis, axis.output - 1, 0) >= axis.input) axis.output--;
    return axis;
}

struct axis vertical_axis(halfk_shape shape, const halfk_window *window) {
    return make_axis(shape.height, window->height, window->stride_h, window->dilation_h, window->pad_top,
                     window->pad_bottom, window->ceil_mode);
}

struct axis horizontal_axis(halfk_shape shape, const halfk_window *window) {
    return make_axis(shape.width, window->width, window->stride_w, window->dilation_w, window->pad_left,
                     window->pad_right, window->ceil_mode);
}
