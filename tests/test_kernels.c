/* Every kernel that can run, and the choice among them once a feature is gone. The other suites reach only
 * the kernel that suits each call best. */
#include "problems/family.h"
#include "suite.h"
#include "support/kernel_sets.h"

#include <halfk/testing.h>
#include <stdio.h>
#include <string.h>

enum { MOST_KERNELS = 512 };

struct kernels {
    const char *names[MOST_KERNELS];
    size_t count;
};

static struct kernels runnable_kernels(void) {
    struct kernels found = {0};
    for (; halfk_kernel_name(found.count); found.count++) {
        expect(found.count < MOST_KERNELS, "raise MOST_KERNELS");
        found.names[found.count] = halfk_kernel_name(found.count);
    }
    return found;
}

static size_t times_listed(const struct kernels *kernels, const char *name) {
    size_t times = 0;
    for (size_t i = 0; i < kernels->count; i++) times += strcmp(kernels->names[i], name) == 0;
    return times;
}

/* Those that the kernel set below the tested one has, and that its own run tests. */
static struct kernels kernels_below(void) {
    static const char *const sets[] = {KERNEL_SETS};
    struct kernels below = {0};
    for (size_t i = 1; i < COUNT_OF(sets); i++) {
        if (strcmp(sets[i], tested_isa) != 0) continue;
        expect_ok(halfk_set_max_isa(sets[i - 1]));
        below = runnable_kernels();
        expect_ok(halfk_set_max_isa(tested_isa));
    }
    return below;
}

/* Checks every `step`-th small sample from the `first`, so that several thin runs cover them all. */
static void check_samples(const struct family *family, size_t first, size_t step) {
    struct problem *problem;
    for (size_t i = first % step; family->small_sample; i += step) {
        problem = family->small_sample(&(size_t){i}, (struct setting){.seed = (uint32_t)first});
        if (!problem) return;
        check(problem);
    }
}

static bool names_a_family(const char *kernel) {
    for (size_t i = 0; family_at(i); i++)
        if (strstr(kernel, family_at(i)->name)) return true;
    return false;
}

/* Any family may use the kernel. One that it is named after is tested hardest. */
static void check_with_kernel(const char *name, size_t index) {
    const struct family *family;
    for (size_t i = 0; (family = family_at(i)); i++) {
        bool is_its_own = strstr(name, family->name) != NULL;
        check_samples(family, index, is_its_own ? 1 : full_or_light(1, 16));
        if (is_its_own)
            check_drawn_cases(family, family->drawn_cases / full_or_light(6, 64));
        else if (!light_run && !names_a_family(name))
            check_drawn_cases(family, family->drawn_cases / 64);
    }
}

/* A thin run may have missed the few problems that a kernel can compute. */
static void expect_to_have_run(const char *name) {
    const struct family *family;
    for (size_t i = 0; !halfk_forced_kernel_has_run() && (family = family_at(i)); i++)
        check_samples(family, 0, 1);
    expect(halfk_forced_kernel_has_run(), "%s was forced, but never ran", name);
}

TEST(every_kernel_matches_the_reference_when_it_is_forced) {
    struct kernels all = runnable_kernels(), below = kernels_below();
    for (size_t i = 0; i < all.count; i++) {
        if (times_listed(&below, all.names[i])) continue;
        printf("Forcing %s\n", all.names[i]);
        fflush(stdout);
        expect_ok(halfk_force_kernel(all.names[i]));
        expect(!halfk_forced_kernel_has_run(), "%s ran before any call", all.names[i]);
        check_with_kernel(all.names[i], i);
        expect_to_have_run(all.names[i]);
    }
}

TEST(each_kernel_has_a_name_of_its_own) {
    struct kernels all = runnable_kernels();
    expect(all.count > 0, "no kernel can run");
    for (size_t i = 0; i < all.count; i++)
        expect(times_listed(&all, all.names[i]) == 1, "%s is listed twice", all.names[i]);
}

static void expect_no_kernel_of(const struct kernels *kernels, const char *feature) {
    for (size_t i = 0; i < kernels->count; i++) {
        const char *dot = strrchr(kernels->names[i], '.');
        expect(dot && strcmp(dot + 1, feature) != 0, "%s runs without %s", kernels->names[i], feature);
    }
}

TEST(calls_match_the_reference_with_any_feature_masked) {
    expect_ok(halfk_mask_features(NULL));
    size_t unmasked = runnable_kernels().count;
    for (size_t i = 0; halfk_feature_name(i); i++) {
        expect_ok(halfk_mask_features(halfk_feature_name(i)));
        struct kernels left = runnable_kernels();
        expect_no_kernel_of(&left, halfk_feature_name(i));
        if (left.count == unmasked) continue; /* it was absent already */

        printf("Masking %s\n", halfk_feature_name(i));
        fflush(stdout);
        /* Where the mask only leaves a lower kernel set, that set has a run of its own. */
        bool is_optional = strcmp(halfk_isa(), tested_isa) == 0;
        const struct family *family;
        for (size_t j = 0; (family = family_at(j)); j++) {
            check_samples(family, i, is_optional ? 1 : full_or_light(1, 16));
            if (is_optional) check_drawn_cases(family, family->drawn_cases / full_or_light(16, 256));
        }
    }
    expect_ok(halfk_mask_features(NULL));
    expect(runnable_kernels().count == unmasked, "a mask outlasts its lifting");
}

TEST(a_kernel_above_the_cap_cannot_be_forced) {
    struct kernels all = runnable_kernels();
    expect_ok(halfk_set_max_isa("scalar"));
    struct kernels scalar = runnable_kernels();
    for (size_t i = 0; i < all.count; i++)
        expect((halfk_force_kernel(all.names[i]) == HALFK_OK) == (times_listed(&scalar, all.names[i]) > 0),
               "forcing %s under the scalar cap", all.names[i]);
}

TEST(an_unknown_kernel_or_feature_is_refused_and_changes_nothing) {
    size_t count = runnable_kernels().count;
    expect_refusal(halfk_force_kernel("abacus"), HALFK_INVALID_ARGUMENT, "halfk_force_kernel", "name",
                   "abacus");
    expect_refusal(halfk_mask_features("avx2,neon,mmx"), HALFK_INVALID_ARGUMENT, "halfk_mask_features",
                   "names", "mmx");
    expect(runnable_kernels().count == count, "a refused mask hides kernels");
}
