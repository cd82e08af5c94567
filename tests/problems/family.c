#include "family.h"

#include "flaw.h"
#include "samples.h"

#include <string.h>

enum { MOST_FAMILIES = 64 };

static struct family families[MOST_FAMILIES];
static const struct family *chosen[MOST_FAMILIES];
static size_t family_count, chosen_count;

void register_family(struct family family) {
    expect(family_count < MOST_FAMILIES, "raise MOST_FAMILIES");
    expect(!family_named(family.name), "two families are named %s", family.name);
    size_t i = family_count++;
    for (; i > 0 && strcmp(families[i - 1].name, family.name) > 0; i--) families[i] = families[i - 1];
    families[i] = family;
}

const struct family *family_at(size_t index) {
    if (chosen_count > 0) return index < chosen_count ? chosen[index] : NULL;
    return index < family_count ? &families[index] : NULL;
}

const struct family *family_named(const char *name) {
    for (size_t i = 0; i < family_count; i++)
        if (strcmp(families[i].name, name) == 0) return &families[i];
    return NULL;
}

void choose_family(const struct family *family) {
    expect(chosen_count < MOST_FAMILIES, "too many families are chosen");
    chosen[chosen_count++] = family;
}

bool among(size_t *index, size_t count) {
    if (*index < count) return true;
    *index -= count;
    return false;
}

struct problem *small_sample(size_t index, struct setting setting) {
    struct problem *problem = NULL;
    for (size_t i = 0; !problem && family_at(i); i++)
        if (family_at(i)->small_sample) problem = family_at(i)->small_sample(&index, setting);
    return problem;
}

struct problem *large_sample(size_t index) {
    struct problem *problem = NULL;
    for (size_t i = 0; !problem && family_at(i); i++)
        if (family_at(i)->large_sample) problem = family_at(i)->large_sample(&index);
    return problem;
}

struct problem *large_gemm_sample(void) { return family_named("gemm")->large_sample(&(size_t){0}); }

void check_valid_and_broken(struct problem *problem, struct source *source) {
    struct pool pool = draw_pool(source);
    expect_drawn_flaws_refused(problem, source, pool);
    check_on(problem, pool);
}

size_t draw_size_or_zero(struct source *source, size_t most) {
    return one_in(source, 24) ? 0 : draw_size(source, most);
}

void check_drawn_cases(const struct family *family, size_t count) {
    for (size_t seed = 0; seed < count; seed++) {
        struct source source = seeded(seed << 16);
        family->check_drawn_case(&source);
    }
}
