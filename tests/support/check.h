/* Expectations that say which case broke them. */
#ifndef HALFK_TESTS_CHECK_H
#define HALFK_TESTS_CHECK_H

#include "../../src/platform/format.h"

#include <halfk/halfk.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#ifndef __has_feature
#define HAS_SANITIZER(name) 0
#else
#define HAS_SANITIZER(name) __has_feature(name)
#endif
#if defined(__SANITIZE_THREAD__) || HAS_SANITIZER(thread_sanitizer)
#define THREAD_SANITIZER 1
#else
#define THREAD_SANITIZER 0
#endif
#if defined(__SANITIZE_ADDRESS__) || HAS_SANITIZER(address_sanitizer)
#define ADDRESS_SANITIZER 1
#else
#define ADDRESS_SANITIZER 0
#endif

/* The arguments after the condition are printf's. */
#define expect(condition, ...) ((condition) ? (void)0 : fail_case(__FILE__, __LINE__, __VA_ARGS__))
#define expect_ok(call) expect((call) == HALFK_OK, "the call failed: %s", halfk_last_error())

/* Notes what this thread is doing, for a failure or a crash to print. */
void describe_case(const char *format, ...) PRINTF_LIKE(1);
void forget_case(void);
void print_case(void);

_Noreturn void fail_case(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);

/* Ends a failed test. The test runner and the fuzzer each define it. */
_Noreturn void abandon_test(void);

/* The call returned `expected`, and its message names the function and, unless NULL, `argument` and `value`.
 */
void expect_refusal(halfk_status status, halfk_status expected, const char *function, const char *argument,
                    const char *value);

/* Zeroed memory, for free(). */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));

/* Set by --light, which thins the work for emulators and sanitizers. */
extern bool light_run;

static inline size_t full_or_light(size_t full, size_t light) { return light_run ? light : full; }

#endif
