/* The drawn cases as a libFuzzer target. The input picks the kernels, and the family too unless
 * HALFK_FUZZ_FAMILY names one. */
#include "problems/family.h"
#include "support/kernel_sets.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

void abandon_test(void) { abort(); }

static const struct family *pick_family(struct source *source) {
    const char *name = getenv("HALFK_FUZZ_FAMILY");
    if (name) {
        const struct family *family = family_named(name);
        expect(family && family->check_drawn_case, "HALFK_FUZZ_FAMILY=%s names no family that draws cases",
               name);
        return family;
    }
    size_t count = 0;
    while (family_at(count)) count++;
    return family_at(draw_below(source, count));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const char *const kernel_sets[] = {KERNEL_SETS};
    struct source source = {.bytes = bytes, .bytes_left = size};
    expect_ok(halfk_set_max_isa(DRAW_FROM(&source, kernel_sets)));
    light_run = true;
    const struct family *family = pick_family(&source);
    if (family->check_drawn_case) family->check_drawn_case(&source);
    return 0;
}
