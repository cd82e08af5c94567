/* SME's state belongs to the thread, and the calling convention says how a call must leave it. */
#include "problems/gemm.h"
#include "simd/neon/extensions.h"
#include "suite.h"

#include <fenv.h>
#include <halfk/testing.h>
#include <stdlib.h>
#include <string.h>

#if defined(__linux__)
#include <sys/prctl.h>
#endif

static size_t vector_bytes(void) {
    size_t bytes;
    __asm__ volatile(WITH_SME "rdsvl %0, #1" : "=r"(bytes));
    return bytes;
}

static void expect_unit_off(void) {
    uint64_t state;
    __asm__ volatile(WITH_SME "mrs %0, svcr" : "=r"(state));
    expect(state == 0, "streaming mode or ZA is on: SVCR is %u", (unsigned)state);
}

/* `za` has vector_bytes() slices of as many bytes. */
static void start_za_with(const uint8_t *za) {
    __asm__ volatile(WITH_SME "smstart za" ::: "memory");
    for (size_t slice = 0; slice < vector_bytes(); slice++)
        __asm__ volatile(WITH_SME "mov x12, %0\nldr za[w12, 0], [%1]" ::"r"(slice),
                         "r"(za + slice * vector_bytes())
                         : "x12", "memory");
}

static void force(const char *kernel) {
    if (halfk_force_kernel(kernel) != HALFK_OK) skip_test("there is no SME");
}

static void check_and_expect_sme(struct problem *problem) {
    check(problem);
    expect(halfk_forced_kernel_has_run(), "SME did not run");
}

/* It has ragged squares both ways, and an odd k. */
static struct problem *sme_product(void (*during_tile)(void)) {
    force("outer_gemm.sme");
    return gemm_problem((struct gemm_case){37, 83, 21, .reports_tiles = during_tile,
                                           .during_tile = during_tile, .setting = EXACT_SETTING});
}

TEST(a_call_leaves_streaming_mode_and_za_off) {
    check_and_expect_sme(sme_product(NULL));
    expect_unit_off();
}

static void use_za_briefly(void) {
    static uint8_t ones[256 * 256];
    expect_unit_off();
    start_za_with(memset(ones, 0xFF, sizeof ones));
    __asm__ volatile(WITH_SME "smstop za" ::: "memory");
}

TEST(a_callback_finds_the_unit_off_and_may_use_it) { check_and_expect_sme(sme_product(use_za_briefly)); }

TEST(a_callers_dormant_za_is_saved_as_far_as_it_asked) {
    struct problem *problem = sme_product(NULL);
    const size_t side = vector_bytes(), asked = (side - 1) * side;
    uint8_t *za = allocate(side, side), *buffer = allocate(side, side);
    for (size_t i = 0; i < side * side; i++) za[i] = (uint8_t)(i % 251 + 1);
    _Alignas(16) const struct {
        uint8_t *buffer;
        uint16_t slices, reserved[3];
    } lazy_save = {.buffer = buffer, .slices = (uint16_t)(side - 1)};

    const void *pending;
    start_za_with(za);
    __asm__ volatile(WITH_SME "msr tpidr2_el0, %0" ::"r"(&lazy_save) : "memory");
    halfk_status status = problem_run(problem, ALONE);
    __asm__ volatile(WITH_SME "mrs %0, tpidr2_el0\nmsr tpidr2_el0, xzr" : "=r"(pending)::"memory");

    expect_ok(status);
    expect(!pending, "the caller was not told that ZA had been used");
    expect_unit_off();
    for (size_t i = 0; i < side * side; i++)
        expect(buffer[i] == (i < asked ? za[i] : 0), "byte %zu of the saved ZA is %u", i, buffer[i]);
    expect_right_outputs(problem);
    problem_destroy(problem);
    free(za);
    free(buffer);
}

TEST(d8_to_d15_outlast_a_call) {
    struct problem *problem = sme_product(NULL);
    register double d8 __asm__("d8") = 8, d9 __asm__("d9") = 9, d10 __asm__("d10") = 10,
                       d11 __asm__("d11") = 11, d12 __asm__("d12") = 12, d13 __asm__("d13") = 13,
                       d14 __asm__("d14") = 14, d15 __asm__("d15") = 15;
#define HOLD_THEM                                                                                            \
    __asm__ volatile(""                                                                                      \
                     : "+w"(d8), "+w"(d9), "+w"(d10), "+w"(d11), "+w"(d12), "+w"(d13), "+w"(d14),            \
                       "+w"(d15)::"memory")
    HOLD_THEM;
    halfk_status status = problem_run(problem, ALONE);
    HOLD_THEM;
    const double after[] = {d8, d9, d10, d11, d12, d13, d14, d15};
    expect_ok(status);
    for (size_t i = 0; i < COUNT_OF(after); i++)
        expect(after[i] == 8 + (double)i, "d%zu is %g", 8 + i, after[i]);
    check_and_expect_sme(problem);
}

TEST(changing_mode_raises_no_floating_point_flag_and_clears_none) {
    struct problem *problem = sme_product(NULL);
    feclearexcept(FE_ALL_EXCEPT);
    feraiseexcept(FE_OVERFLOW);
    expect_ok(problem_run(problem, ALONE));
    const int raised = fetestexcept(FE_ALL_EXCEPT & ~FE_INEXACT);
    expect(raised == FE_OVERFLOW, "the flags are %#x", (unsigned)raised);
    check_and_expect_sme(problem);
}

#if defined(PR_SME_SET_VL)
TEST(every_streaming_vector_length_gives_the_same_bits) {
    static const struct {
        const char *kernel;
        halfk_type a_type, b_type;
    } methods[] = {{"outer_gemm.sme", HALFK_F16, HALFK_F16},
                   {"scaled_outer_gemm.sme", HALFK_F32, HALFK_F16},
                   {"float_outer_gemm.sme", HALFK_F32, HALFK_F32}};
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        force(methods[i].kernel);
        const size_t usual = vector_bytes();
        struct problem *problem = gemm_problem((struct gemm_case){
            45, 99, 35, methods[i].a_type, methods[i].b_type, HALFK_F32, .precision = HALFK_NORMWISE});
        const uint64_t expected = digest_on(problem, ALONE);
        for (unsigned long bytes = 16; bytes <= 256; bytes *= 2) {
            expect(prctl(PR_SME_SET_VL, bytes, 0, 0, 0) > 0, "cannot ask for vectors of %lu bytes", bytes);
            const uint64_t digest = digest_on(problem, ALONE);
            prctl(PR_SME_SET_VL, usual, 0, 0, 0);
            expect(digest == expected, "%s has other bits at %lu bytes", methods[i].kernel, bytes);
        }
        check_and_expect_sme(problem);
    }
}
#endif
