/* Size arithmetic and compiler hints, for kernels and drivers alike. */
#ifndef HALFK_COMMON_H
#define HALFK_COMMON_H

#include <halfk/halfk.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* A kernel is a template: an INLINE function whose `const` parameters are constants at each call, and whose
 * UNROLLED loops turn its arrays into registers. Unoptimised, inlining would only multiply the stack's use.
 */
#if defined(__OPTIMIZE__)
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif
#define NOINLINE static __attribute__((noinline))
#if defined(__clang__)
#define UNROLL _Pragma("clang loop unroll(full)")
#define ROLLED _Pragma("clang loop unroll(disable)")
#else
#define UNROLL _Pragma("GCC unroll 64")
#define ROLLED _Pragma("GCC unroll 1")
#endif
/* NOLINTBEGIN(bugprone-macro-parentheses): `i` is being declared. */
#define UNROLLED(i, end) UNROLL for (size_t i = 0; i < (end); i++)
#define UNROLLED_FROM(i, first, end) UNROLL for (size_t i = (first); i < (end); i++)
#define UNROLLED_BY(i, end, step) UNROLL for (size_t i = 0; i < (end); i += (step))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Clang assumes that nobody reads the floating-point flags, so it would move a choice between two values
 * past the arithmetic that the choice guards. This pins the chosen one. */
#if defined(__clang__) && defined(__x86_64__)
#define PIN(value) __asm__("" : "+v"(value))
#elif defined(__clang__) && defined(__aarch64__)
#define PIN(value) __asm__("" : "+w"(value))
#elif defined(__clang__)
#define PIN(value) __asm__("" : "+m"(value))
#else
#define PIN(value) (void)0
#endif

/* States what the caller guarantees, for the compiler and the analyser. UBSan checks it. */
#define ASSUME(condition) ((condition) ? (void)0 : __builtin_unreachable())

enum {
    CACHE_LINE = 64,
    HALF_RUN = 64 /* the most terms that HALFK_FAST may sum in fp16 */
};

INLINE size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
INLINE size_t larger(size_t a, size_t b) { return a > b ? a : b; }
INLINE size_t or_default(size_t value, size_t fallback) { return value ? value : fallback; }

/* The first test spares small calls a 64-bit division, which takes as long as their arithmetic. */
INLINE size_t divide_up(size_t a, size_t b) {
    ASSUME(b > 0);
    return a <= b ? a != 0 : (a - 1) / b + 1;
}
INLINE size_t round_up(size_t a, size_t step) { return divide_up(a, step) * step; }
INLINE size_t round_up_to_power(size_t a, size_t power_of_two) {
    return (a + power_of_two - 1) & -power_of_two;
}

struct range {
    size_t first, count;
};

/* Cuts `size` into `parts` runs of whole steps, as evenly as can be, with the longer ones first. */
INLINE struct range even_part(size_t size, size_t step, size_t parts, size_t index) {
    if (parts == 1) return (struct range){0, size};
    size_t steps = divide_up(size, step), each = steps / parts, longer = steps % parts;
    size_t first = (index * each + smaller(index, longer)) * step;
    return (struct range){first, smaller((each + (index < longer)) * step, size - first)};
}

INLINE size_t size_of(halfk_type type) { return type == HALFK_F32 || type == HALFK_I32 ? 4 : 2; }

/* The same where the type may also be one of those that only halfk_elementwise takes. */
INLINE size_t size_of_any(halfk_type type) {
    return type <= HALFK_BF16 ? size_of(type) : type == HALFK_I64 ? sizeof(int64_t) : 1;
}

INLINE const void *element_at(const void *data, halfk_type type, size_t index) {
    return (const char *)data + index * size_of(type);
}

INLINE void *output_at(void *data, halfk_type type, size_t index) {
    return (char *)data + index * size_of(type);
}

#endif
