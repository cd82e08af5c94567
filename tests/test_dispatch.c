#include "suite.h"
#include "support/kernel_sets.h"

#include <halfk/mlas.h>
#include <stdlib.h>
#include <string.h>

static const char *const kernel_sets[] = {KERNEL_SETS};

static void expect_isa(const char *expected) {
    expect(strcmp(halfk_isa(), expected) == 0, "the kernel set is %s, not %s", halfk_isa(), expected);
}

static size_t level_in_use(void) {
    size_t level = 0;
    while (level < COUNT_OF(kernel_sets) && strcmp(kernel_sets[level], halfk_isa()) != 0) level++;
    expect(level < COUNT_OF(kernel_sets), "the tests do not know the kernel set %s", halfk_isa());
    return level;
}

TEST(a_cap_gives_the_lower_of_itself_and_the_cpus_level) {
    expect_ok(halfk_set_max_isa(NULL));
    size_t best = level_in_use();
    for (size_t cap = 0; cap < COUNT_OF(kernel_sets); cap++) {
        expect_ok(halfk_set_max_isa(kernel_sets[cap]));
        expect_isa(kernel_sets[cap < best ? cap : best]);
        expect(MlasFp16AccelerationSupported() == (level_in_use() > 0), "MLAS is wrong about %s",
               halfk_isa());
    }
}

TEST(another_architectures_name_changes_nothing) {
    expect_ok(halfk_set_max_isa(FOREIGN_KERNEL_SET));
    expect_isa(tested_isa);
}

TEST(an_unknown_name_is_refused_and_changes_nothing) {
    static const char *const names[] = {"avx1024", "AVX2", "scalar2", "neon_fp16"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        expect_refusal(halfk_set_max_isa(names[i]), HALFK_INVALID_ARGUMENT, "halfk_set_max_isa", "name",
                       names[i]);
    expect(halfk_set_max_isa("") == HALFK_INVALID_ARGUMENT, "an empty name was accepted");
    expect_isa(tested_isa);
}

/* CTest runs this with HALFK_MAX_ISA unset, known and unknown. */
TEST(the_environment_sets_the_first_cap_unless_its_name_is_unknown) {
    expect_ok(halfk_set_max_isa(NULL));
    (void)halfk_set_max_isa(getenv("HALFK_MAX_ISA"));
    expect_isa(first_isa);
}

TEST(the_version_is_the_projects) {
    expect(strcmp(halfk_version(), HALFK_PROJECT_VERSION) == 0, "the version is %s", halfk_version());
}
