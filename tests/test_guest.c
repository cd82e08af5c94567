/* Every call keeps to its buffers and its stack, and leaves the thread as it found it. */
#include "problems/gemm.h"
#include "problems/samples.h"
#include "suite.h"
#include "support/pages.h"

#include <fenv.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>

TEST(buffers_may_touch_unreadable_pages_or_be_misaligned_with_the_same_bits) {
    for (size_t i = 0;; i++) {
        uint64_t first = 0;
        for (enum placement placement = 0; placement < PLACEMENTS; placement++) {
            struct problem *problem = small_sample(i, (struct setting){.placement = placement});
            if (!problem) return;
            uint64_t digest = digest_on(problem, ALONE);
            if (placement == 0) first = digest;
            expect(digest == first, "the bits changed");
            expect_right_outputs(problem);
            problem_destroy(problem);
        }
    }
}

/* With a stride of whole pages, every row ends or begins at an unreadable one. */
TEST(nothing_between_rows_is_read) {
    size_t stride = page_size();
    struct problem *problem;
    for (enum placement placement = BEFORE_GUARD; placement <= AFTER_GUARD; placement++)
        for (size_t i = 0;
             (problem = small_sample(i, (struct setting){.placement = placement, .stride = stride})); i++)
            check(problem);
}

/* ---- Floating-point modes ---- */

#if defined(__x86_64__)
#include <xmmintrin.h>

enum { FLUSH_SUBNORMALS = 0x8040 /* FTZ and DAZ */, STICKY_FLAGS = 0x3F };

static uint64_t floating_modes(void) { return _mm_getcsr() & ~(unsigned)STICKY_FLAGS; }
static void set_floating_modes(uint64_t modes) { _mm_setcsr((unsigned)modes); }

#elif defined(__aarch64__)
enum { FLUSH_SUBNORMALS = 1 << 24 | 1 << 19 /* FZ and FZ16 */ };

static uint64_t floating_modes(void) {
    uint64_t modes;
    __asm__ volatile("mrs %0, fpcr" : "=r"(modes));
    return modes;
}

static void set_floating_modes(uint64_t modes) { __asm__ volatile("msr fpcr, %0" : : "r"(modes)); }

#else
enum { FLUSH_SUBNORMALS = 0 };

static uint64_t floating_modes(void) { return (uint64_t)fegetround(); }
static void set_floating_modes(uint64_t modes) { fesetround((int)modes); }
#endif

static void check_under_modes(uint64_t modes, struct setting setting) {
    uint64_t usual = floating_modes();
    struct problem *problem;
    for (size_t i = 0; (problem = small_sample(i, setting)); i++) {
        set_floating_modes(modes);
        halfk_status status = problem_run(problem, ALONE);
        uint64_t after = floating_modes();
        set_floating_modes(usual);
        expect_ok(status);
        expect(after == modes, "the modes went from %#x to %#x", (unsigned)modes, (unsigned)after);
        expect_right_outputs(problem);
        problem_destroy(problem);
    }
}

TEST(the_usual_floating_point_modes_are_kept) {
    check_under_modes(floating_modes(), (struct setting){.data = SUBNORMAL});
}

/* Each output is the mean of its inputs, which are beyond fp16's range. */
static void check_overflow_flag(size_t inputs, size_t outputs, size_t groups, size_t side) {
    enum { WIDTH = 12, MOST_CHANNELS = 64, MOST_TAPS = 9 };
    static float input[WIDTH * WIDTH * MOST_CHANNELS], filter[MOST_CHANNELS * MOST_TAPS * MOST_CHANNELS];
    static halfk_f16 output[WIDTH * WIDTH * MOST_CHANNELS];
    for (size_t i = 0; i < COUNT_OF(filter); i++) filter[i] = (float)groups / (float)(side * side * inputs);
    for (size_t i = 0; i < COUNT_OF(input); i++) input[i] = 7e4f;
    halfk_conv *conv;
    expect_ok(halfk_conv_create(&(halfk_conv_source){inputs,
                                                     outputs,
                                                     groups,
                                                     {.height = side, .width = side},
                                                     filter,
                                                     HALFK_F32,
                                                     .precision = HALFK_NORMWISE},
                                &conv));
    feclearexcept(FE_OVERFLOW);
    expect_ok(halfk_convolve(
        &(halfk_conv_args){conv, input, {1, WIDTH, WIDTH, inputs}, .output = output, .input_type = HALFK_F32},
        NULL));
    expect(fetestexcept(FE_OVERFLOW) && output[0] == 0x7C00, "no overflow, with %zu inputs in %zu groups",
           inputs, groups);
    halfk_conv_destroy(conv);
}

TEST(rounding_to_infinity_raises_the_overflow_flag) {
    check_overflow_flag(3, 16, 1, 3);
    check_overflow_flag(64, 64, 1, 1);
    check_overflow_flag(64, 64, 1, 3);
    check_overflow_flag(64, 64, 16, 3);
    check_overflow_flag(64, 64, 64, 3);
    const float edges[] = {65519.0f, 65520.0f};
    for (size_t i = 0; i < 2; i++) {
        halfk_f16 rounded;
        feclearexcept(FE_OVERFLOW);
        expect_ok(halfk_elementwise(
            &(halfk_elementwise_args){HALFK_COPY, .a = {&edges[i], HALFK_F32, NULL}, .output = &rounded},
            NULL));
        expect(!fetestexcept(FE_OVERFLOW) == (rounded != 0x7C00), "the flag is wrong for %g", edges[i]);
    }
}

/* A real CPU's conversion ignores DAZ, but qemu 7.2's obeys it. */
static bool emulator_flushes_halves(void) {
    float widened = 1;
#if defined(__x86_64__)
    if (strcmp(tested_isa, "scalar") == 0) return false;
    uint64_t usual = floating_modes();
    set_floating_modes(usual | FLUSH_SUBNORMALS);
    __asm__ volatile("vmovd %1, %0; vcvtph2ps %0, %0" : "=x"(widened) : "r"(3));
    set_floating_modes(usual);
#endif
    return widened == 0;
}

TEST(flush_to_zero_stays_set_and_spares_fp16_subnormals) {
    if (emulator_flushes_halves()) skip_test("this emulator's vcvtph2ps flushes subnormals");
    uint64_t usual = floating_modes();
    check_under_modes(usual | FLUSH_SUBNORMALS, (struct setting){.data = SUBNORMAL});
    check_under_modes(usual | FLUSH_SUBNORMALS, (struct setting){.weights = SUBNORMAL});

    set_floating_modes(usual | FLUSH_SUBNORMALS);
    float widened = halfk_to_f32(3);
    halfk_f16 narrowed = halfk_to_f16(0x3p-24f);
    set_floating_modes(usual);
    expect(widened == 0x3p-24f && narrowed == 3, "the conversions gave %a and %#x", widened, narrowed);
}

/* Runs the tasks as a worker would, whose modes are not the caller's. */
static void run_without_flushing(const halfk_threadpool *self, size_t count, void (*task)(void *, size_t),
                                 void *argument) {
    uint64_t callers = floating_modes(), workers = callers & ~(uint64_t)FLUSH_SUBNORMALS;
    set_floating_modes(workers);
    for (size_t i = 0; i < count; i++) task(argument, i);
    *(bool *)self->context = floating_modes() == workers;
    set_floating_modes(callers);
}

TEST(workers_flush_as_the_caller_does_and_get_their_own_modes_back) {
    enum { SIZE = 256, K = 32 };
    static halfk_f16 ones[SIZE * K];
    static float outputs[2][SIZE * SIZE];
    for (size_t i = 0; i < COUNT_OF(ones); i++) ones[i] = HALF_ONE;
    const float alpha = 0x1p-140f; /* so the results are fp32 subnormals */
    bool got_modes_back = false;
    halfk_threadpool pool = {.threads = 2, .parallel_for = run_without_flushing, .context = &got_modes_back};
    halfk_gemm_args args = {SIZE,
                            SIZE,
                            K,
                            .a.data = ones,
                            .b.data = ones,
                            .c_type = HALFK_F32,
                            .alpha = &alpha,
                            .precision = HALFK_STRICT};
    uint64_t usual = floating_modes();
    for (size_t i = 0; i < 2; i++) {
        args.c = outputs[i];
        set_floating_modes(usual | FLUSH_SUBNORMALS);
        halfk_status status = halfk_gemm(&args, i ? &pool : NULL);
        set_floating_modes(usual);
        expect_ok(status);
    }
    expect(got_modes_back, "the pool was not used, or its modes were changed");
    for (size_t i = 0; i < SIZE * SIZE; i++) expect(outputs[0][i] == outputs[1][i], "output %zu changed", i);
}

#if defined(__linux__)
TEST(the_threads_affinity_is_kept) {
    cpu_set_t before, after;
    expect(sched_getaffinity(0, sizeof before, &before) == 0, "cannot read the affinity");
    check_on(large_gemm_sample(), POOL(PTHREAD_POOL, 2));
    expect(sched_getaffinity(0, sizeof after, &after) == 0 && CPU_EQUAL(&before, &after), "it changed");
}
#endif

/* ---- The stack, which a Windows thread cannot be given ---- */

#if !defined(_WIN32)

enum { SMALL_STACK = 64 << 10, PROMISED_STACK = 32 << 10 };

struct stack_probe {
    struct problem *problem;
    halfk_status status;
    const char *caller_frame;
};

static void *call_from_known_frame(void *argument) {
    struct stack_probe *probe = argument;
    probe->caller_frame = __builtin_frame_address(0);
    probe->status = problem_run(probe->problem, POOL(REVERSE_POOL, 2));
    return NULL;
}

static void check_on_small_stack(struct problem *problem) {
    size_t least = (size_t)PTHREAD_STACK_MIN;
    struct tensor stack = raw_array_of("stack", 1, least > SMALL_STACK ? least : SMALL_STACK);
    tensor_map(&stack, AFTER_GUARD);
    const char poison = *(const char *)stack.data;

    struct stack_probe probe = {.problem = problem};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    expect(pthread_attr_setstack(&attributes, stack.data, stack.columns) == 0, "cannot set the stack");
    expect(pthread_create(&thread, &attributes, call_from_known_frame, &probe) == 0, "cannot start a thread");
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);

    const char *deepest = stack.data;
    while (*deepest == poison) deepest++;
    expect(probe.status == HALFK_OK, "status %d", probe.status);
    expect_right_outputs(problem);
    expect(probe.caller_frame - deepest < PROMISED_STACK, "%td bytes of stack", probe.caller_frame - deepest);
    tensor_unmap(&stack);
    problem_destroy(problem);
}

TEST(a_call_runs_on_a_small_stack_and_uses_under_32_kib) {
    if (ADDRESS_SANITIZER || THREAD_SANITIZER) skip_test("a sanitizer's frames are larger");
    struct problem *problem;
    for (size_t i = 0; (problem = small_sample(i, (struct setting){0})); i++) check_on_small_stack(problem);
    for (size_t i = 0; !light_run && (problem = large_sample(i)); i++) check_on_small_stack(problem);
    check_on_small_stack(
        mlas_gemm_problem((struct gemm_case){.m = 2, .n = 2, .k = 2}, full_or_light(500, 50)));
}

#endif
