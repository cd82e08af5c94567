/* Runs the registered tests under cmocka, once for each kernel set asked for. */
#include "problems/family.h"
#include "suite.h"

#include <halfk/testing.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { MOST_TESTS = 1024, MOST_NAMES = 128, EXIT_USAGE = 2, EXIT_SKIPPED = 77 };

struct test {
    char suite[32];
    const char *name;
    void (*body)(void);
};

struct names {
    const char *items[MOST_NAMES];
    size_t count;
};

struct options {
    struct names isas, suites;
    const char *expected_isa;
};

const char *tested_isa, *first_isa;

static struct test tests[MOST_TESTS];
static size_t test_count;
static pthread_t main_thread;
static const char *forced_kernel, *masked_features;

void register_test(const char *file, const char *name, void (*body)(void)) {
    expect(test_count < MOST_TESTS, "raise MOST_TESTS");
    struct test *test = &tests[test_count++];
    const char *slash = strrchr(file, '/');
    *test = (struct test){.name = name, .body = body};
    expect(sscanf(slash ? slash + 1 : file, "test_%31[^.]", test->suite) == 1, "%s names no suite", file);
}

void abandon_test(void) {
    /* cmocka leaves a test by longjmp, which only its own thread may do. */
    if (tested_isa && pthread_equal(pthread_self(), main_thread)) fail();
    abort();
}

void skip_test(const char *reason) {
    print_message("Skipped: %s\n", reason);
    skip();
    abort();
}

/* Undoes whatever the last test did to the choice of kernels. False if the cap or the kernel is unknown. */
static bool choose_tested_kernels(void) {
    return halfk_set_max_isa(tested_isa) == HALFK_OK && halfk_mask_features(masked_features) == HALFK_OK &&
           halfk_force_kernel(forced_kernel) == HALFK_OK;
}

static void run_registered_test(void **state) {
    expect(choose_tested_kernels(), "%s", halfk_last_error());
    ((const struct test *)*state)->body();
    forget_case();
}

/* A case that is still described is one that crashed. */
static int print_crashed_case(void **state) {
    (void)state;
    print_case();
    return 0;
}

static bool is_listed(const struct names *names, const char *name) {
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i], name) == 0) return true;
    return false;
}

static struct names all_suites(void) {
    struct names suites = {0};
    for (size_t i = 0; i < test_count; i++)
        if (!is_listed(&suites, tests[i].suite)) suites.items[suites.count++] = tests[i].suite;
    return suites;
}

static _Noreturn void exit_with_usage(const char *unknown) {
    FILE *stream = unknown ? stderr : stdout;
    struct names suites = all_suites();
    if (unknown) fprintf(stream, "halfk_tests: cannot use \"%s\"\n", unknown);
    fputs("usage: halfk_tests [--isa NAME]... [--family NAME]... [OPTION]... [SUITE]...\n"
          "  --isa NAME         test this kernel set, or skip it if the CPU lacks it (default: the one in "
          "use)\n"
          "  --family NAME      take samples and drawn cases from this family (default: all)\n"
          "  --kernel NAME      force this kernel wherever it can run\n"
          "  --mask LIST        hide these features of the CPU, joined by commas\n"
          "  --expect-isa NAME  fail unless the library's own choice is this one\n"
          "  --light            thin the sweeps, for emulators and sanitizers\n"
          "It exits with 77 if every kernel set was skipped. The suites (default: all):\n ",
          stream);
    for (size_t i = 0; i < suites.count; i++) fprintf(stream, " %s", suites.items[i]);
    fputs("\nThe families:\n ", stream);
    for (size_t i = 0; family_at(i); i++) fprintf(stream, " %s", family_at(i)->name);
    fputs("\nThe features:\n ", stream);
    for (size_t i = 0; halfk_feature_name(i); i++) fprintf(stream, " %s", halfk_feature_name(i));
    fputs("\nThe kernels that can run:\n ", stream);
    for (size_t i = 0; halfk_kernel_name(i); i++) fprintf(stream, " %s", halfk_kernel_name(i));
    fputc('\n', stream);
    exit(unknown ? EXIT_USAGE : EXIT_SUCCESS);
}

static struct options parse_options(int argc, char **argv) {
    struct options options = {0};
    struct names suites = all_suites();
    for (int i = 1; i < argc; i++) {
        const char *word = argv[i];
        bool has_value = i + 1 < argc;
        if (strcmp(word, "--help") == 0)
            exit_with_usage(NULL);
        else if (strcmp(word, "--light") == 0)
            light_run = true;
        else if (strcmp(word, "--expect-isa") == 0 && has_value)
            options.expected_isa = argv[++i];
        else if (strcmp(word, "--kernel") == 0 && has_value)
            forced_kernel = argv[++i];
        else if (strcmp(word, "--mask") == 0 && has_value)
            masked_features = argv[++i];
        else if (strcmp(word, "--family") == 0 && has_value && family_named(argv[i + 1]))
            choose_family(family_named(argv[++i]));
        else if (strcmp(word, "--isa") == 0 && has_value && options.isas.count < MOST_NAMES)
            options.isas.items[options.isas.count++] = argv[++i];
        else if (is_listed(&suites, word) && options.suites.count < MOST_NAMES)
            options.suites.items[options.suites.count++] = word;
        else
            exit_with_usage(word);
    }
    if (options.suites.count == 0) options.suites = suites;
    return options;
}

static bool suites_pass(const struct names *suites) {
    struct CMUnitTest chosen[MOST_TESTS] = {0}; /* cmocka passes over the empty entries */
    for (size_t i = 0, count = 0; i < test_count; i++)
        if (is_listed(suites, tests[i].suite))
            chosen[count++] = (struct CMUnitTest){.name = tests[i].name,
                                                  .test_func = run_registered_test,
                                                  .teardown_func = print_crashed_case,
                                                  .initial_state = &tests[i]};
    return cmocka_run_group_tests_name(tested_isa, chosen, NULL, NULL) == 0;
}

int main(int argc, char **argv) {
    struct options options = parse_options(argc, argv);
    main_thread = pthread_self();
    if (halfk_mask_features(masked_features) != HALFK_OK) exit_with_usage(masked_features);
    first_isa = halfk_isa();
    if (options.expected_isa && strcmp(first_isa, options.expected_isa) != 0) {
        fprintf(stderr, "halfk_tests: the library chose %s, not %s\n", first_isa, options.expected_isa);
        return EXIT_FAILURE;
    }
    if (options.isas.count == 0) options.isas.items[options.isas.count++] = first_isa;

    int result = EXIT_SKIPPED;
    for (size_t i = 0; i < options.isas.count; i++) {
        tested_isa = options.isas.items[i];
        if (halfk_set_max_isa(tested_isa) != HALFK_OK) exit_with_usage(tested_isa);
        expect_ok(halfk_mask_features(masked_features));
        const char *outcome = "skipped";
        if (strcmp(halfk_isa(), tested_isa) == 0) {
            if (!choose_tested_kernels()) exit_with_usage(forced_kernel);
            bool passed = suites_pass(&options.suites);
            outcome = passed ? "passed" : "FAILED";
            result = passed && result != EXIT_FAILURE ? EXIT_SUCCESS : EXIT_FAILURE;
        }
        print_message("Kernel set %s: %s\n", tested_isa, outcome);
    }
    return result;
}
