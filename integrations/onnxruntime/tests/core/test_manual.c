/* The manual's table of operators is the provider's own. If it is stale, this prints the one to put there. */
#include "model.h"

#include <stdio.h>
#include <string.h>

#include "import/table.h"

static const char *table_of_operators(struct arena *arena) {
    static const char MICROSOFT[] = "com.microsoft.";
    const char *table = "| Kind | Operators |\n|---|---|\n";
    for (const struct family *family = families; family->name; family++) {
        table = format_string(arena, "%s| %s |", table, family->name);
        for (const struct onnx_operator *row = family->operators; row->type; row++) {
            bool is_microsofts = strncmp(row->type, MICROSOFT, strlen(MICROSOFT)) == 0;
            table = format_string(arena, "%s `%s`%s%s", table,
                                  row->type + (is_microsofts ? strlen(MICROSOFT) : 0),
                                  is_microsofts ? "†" : "", row[1].type ? "," : " |\n");
        }
    }
    return format_string(arena, "%s\n", table);
}

static void the_manual_lists_the_operators(void **state) {
    (void)state;
    static char manual[1 << 16];
    FILE *file = fopen(MANUAL, "r");
    size_t length = file ? fread(manual, 1, sizeof manual - 1, file) : 0;
    if (file) fclose(file);
    assert_true(length > 0);
    struct arena arena = {0};
    const char *table = table_of_operators(&arena);
    bool is_current = strstr(manual, table);
    if (!is_current) fputs(table, stdout);
    free_arena(&arena);
    assert_true(is_current);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_manual_lists_the_operators)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
