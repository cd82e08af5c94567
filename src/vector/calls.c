/* Conversions and dot products, which need no driver. */
#include "calls.h"

#include "base/checks.h"
#include "runtime/target.h"
#include "simd/scalar/half.h"
#include "vector/contract.h"

#include <math.h>

/* One value is converted in software, which selects no kernels and so never asks for AMX. */
halfk_f16 halfk_to_f16(float x) { return (halfk_f16)to_half_bits((vfloat){x})[0]; }
float halfk_to_f32(halfk_f16 x) { return from_half_bits((vint){x})[0]; }

void halfk_run_conversion(const char *const names[3], halfk_type from, const void *source, void *destination,
                          size_t count) {
    if (count == 0 || check_pointer(names[0], names[1], source) != HALFK_OK ||
        check_pointer(names[0], names[2], destination) != HALFK_OK)
        return;
    if (from == HALFK_F32)
        select_vectors(halfk_target())->narrow(source, destination, count);
    else
        select_vectors(halfk_target())->widen(source, destination, count);
}

void halfk_convert_f32_to_f16(const float *source, halfk_f16 *destination, size_t count) {
    static const char *const names[] = {__func__, "source", "destination"};
    halfk_run_conversion(names, HALFK_F32, source, destination, count);
}

void halfk_convert_f16_to_f32(const halfk_f16 *source, float *destination, size_t count) {
    static const char *const names[] = {__func__, "source", "destination"};
    halfk_run_conversion(names, HALFK_F16, source, destination, count);
}

static bool can_multiply(const char *call, const void *a, const void *b, size_t count) {
    return count == 0 || (check_pointer(call, "a", a) == HALFK_OK && check_pointer(call, "b", b) == HALFK_OK);
}

float halfk_dot_f16(const halfk_f16 *a, const halfk_f16 *b, size_t count) {
    return can_multiply(__func__, a, b, count)
               ? select_for_half_dot(halfk_target(), count)->dot_f16(a, b, count)
               : NAN;
}

float halfk_dot_f32(const float *a, const float *b, size_t count) {
    return can_multiply(__func__, a, b, count) ? select_vectors(halfk_target())->dot_f32(a, b, count) : NAN;
}
