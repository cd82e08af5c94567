/* Conversions and dot products. */
#include "problems/vector.h"
#include "suite.h"

#include <float.h>
#include <stdlib.h>

static bool same_float(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

TEST(every_half_widens_exactly) {
    enum { COUNT = 65536 };
    halfk_f16 *halves = allocate(COUNT, sizeof *halves);
    float *floats = allocate(COUNT, sizeof *floats);
    for (size_t i = 0; i < COUNT; i++) halves[i] = (halfk_f16)i;
    halfk_convert_f16_to_f32(halves, floats, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        double expected = half_value(halves[i]);
        expect(same_float(floats[i], expected), "%#zx widens to %a in bulk", i, floats[i]);
        expect(same_float(halfk_to_f32(halves[i]), expected), "%#zx widens to %a", i,
               halfk_to_f32(halves[i]));
    }
    free(halves);
    free(floats);
}

enum { GROUP = 4 };

/* With either sign, singly and in bulk. */
static void expect_narrowing(const float magnitudes[GROUP], const unsigned expected[GROUP]) {
    float floats[2 * GROUP];
    halfk_f16 halves[2 * GROUP];
    for (size_t i = 0; i < COUNT_OF(floats); i++) floats[i] = i % 2 ? -magnitudes[i / 2] : magnitudes[i / 2];
    halfk_convert_f32_to_f16(floats, halves, COUNT_OF(floats));
    for (size_t i = 0; i < COUNT_OF(floats); i++) {
        unsigned bits = expected[i / 2] | (i % 2 ? HALF_SIGN : 0);
        expect(halves[i] == bits && halfk_to_f16(floats[i]) == bits && nearest_half(floats[i]) == bits,
               "%a narrows to %#x in bulk, %#x singly and %#x in the reference, not %#x", floats[i],
               halves[i], halfk_to_f16(floats[i]), nearest_half(floats[i]), bits);
    }
}

TEST(narrowing_rounds_to_nearest_even_at_every_boundary) {
    for (unsigned bits = 0; bits <= HALF_MAX; bits += (unsigned)full_or_light(1, 3)) {
        float below = (float)half_value((halfk_f16)bits);
        float above = bits == HALF_MAX ? 65536 : (float)half_value((halfk_f16)(bits + 1));
        float tie = (below + above) / 2;
        expect_narrowing((float[]){below, nextafterf(tie, 0), tie, nextafterf(tie, INFINITY)},
                         (unsigned[]){bits, bits, bits + bits % 2, bits + 1});
    }
}

TEST(narrowing_saturates_to_infinity_and_flushes_what_is_tiny) {
    expect_narrowing((float[]){65520, 1e5f, FLT_MAX, INFINITY},
                     (unsigned[]){HALF_INFINITY, HALF_INFINITY, HALF_INFINITY, HALF_INFINITY});
    expect_narrowing((float[]){FLT_TRUE_MIN, FLT_MIN, 0x1p-56f, 0x1p-25f}, (unsigned[]){0, 0, 0, 0});
}

TEST(narrowing_keeps_a_nan_whose_payload_is_cut_off) {
    for (unsigned bit = 0; bit < 23; bit++) {
        union {
            uint32_t bits;
            float value;
        } nan = {.bits = 0x7F800000u | 1u << bit | bit << 31};
        halfk_f16 half;
        halfk_convert_f32_to_f16(&nan.value, &half, 1);
        expect(isnan(half_value(half)) && isnan(half_value(halfk_to_f16(nan.value))), "%#x became a number",
               (unsigned)nan.bits);
    }
}

TEST(every_length_of_every_vector_call) {
    struct source random = seeded(1);
    for (enum vector_operation operation = 0; operation < VECTOR_OPERATIONS; operation++)
        for (size_t count = 0; count <= 300; count++)
            if (sweep_takes(&random, 12))
                check(vector_problem(operation, count, draw_setting(&random, false)));
}

TEST(a_long_dot_product_loses_no_term) {
    for (enum vector_operation operation = DOT_F16; operation <= DOT_F32; operation++)
        check(vector_problem(operation, full_or_light(1000003, 70001), EXACT_SETTING));
}

TEST(a_dot_product_has_the_same_bits_at_every_alignment) {
    enum { COUNT = 531, OFFSETS = 32 };
    static halfk_f16 halves[COUNT + OFFSETS];
    static float floats[COUNT + OFFSETS];
    float first_f16 = 0, first_f32 = 0;
    for (size_t offset = 0; offset < OFFSETS; offset++) {
        for (size_t i = 0; i < COUNT; i++) {
            floats[offset + i] = 1 / (float)(i % 97 + 3);
            halves[offset + i] = nearest_half(floats[offset + i]);
        }
        float dot_f16 = halfk_dot_f16(halves + offset, halves + offset + 7, COUNT - 7);
        float dot_f32 = halfk_dot_f32(floats + offset, floats + offset + 7, COUNT - 7);
        if (offset == 0) {
            first_f16 = dot_f16;
            first_f32 = dot_f32;
        }
        expect(dot_f16 == first_f16 && dot_f32 == first_f32, "the sums differ at offset %zu", offset);
    }
}
