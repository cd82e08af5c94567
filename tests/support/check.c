#include "check.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool light_run;

static _Thread_local char current_case[1024];

void describe_case(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current_case, sizeof current_case, format, arguments);
    va_end(arguments);
}

void forget_case(void) { current_case[0] = '\0'; }

void print_case(void) {
    if (current_case[0]) fprintf(stderr, "The case: %s\n", current_case);
    forget_case();
}

void fail_case(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: ", file, line);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    print_case();
    abandon_test();
}

/* Whole words only: nearly any message holds the letter c or the digit 1. */
static bool mentions(const char *message, const char *word) {
    for (const char *at = strstr(message, word); at; at = strstr(at + 1, word))
        if ((at == message || !isalnum((unsigned char)at[-1])) && !isalnum((unsigned char)at[strlen(word)]))
            return true;
    return false;
}

void expect_refusal(halfk_status status, halfk_status expected, const char *function, const char *argument,
                    const char *value) {
    const char *message = halfk_last_error();
    const char *words[] = {function, argument, value};
    expect(status == expected, "status %d, not %d; the last error is \"%s\"", status, expected, message);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        expect(!words[i] || mentions(message, words[i]), "\"%s\" does not mention %s", message, words[i]);
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    expect(memory, "no memory for %zu items of %zu bytes", count, size);
    return memory;
}
