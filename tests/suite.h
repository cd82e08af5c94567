/* How a test file declares its tests. The file test_NAME.c is the suite NAME. */
#ifndef HALFK_TESTS_SUITE_H
#define HALFK_TESTS_SUITE_H

#include "support/check.h"

/* `TEST(name) { ... }` defines a test and registers it, so that none can be left off a list. */
#define TEST(name)                                                                                           \
    static void name(void);                                                                                  \
    __attribute__((constructor)) static void register_##name(void) { register_test(__FILE__, #name, name); } \
    static void name(void)

void register_test(const char *file, const char *name, void (*body)(void));

_Noreturn void skip_test(const char *reason);

/* The kernel set under test. Each test starts with the cap set to it, and with only the kernel forced and the
 * features masked that the command line names. */
extern const char *tested_isa;

/* What halfk_isa() said before any cap was set. */
extern const char *first_isa;

#endif
