/* The property tests as a libFuzzer target. HALFK_FUZZ_FAMILY names the family; the input picks the kernels.
 */
#include "problems/properties.h"
#include "support/kernel_sets.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

void abandon_test(void) { abort(); }

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const char *const kernel_sets[] = {KERNEL_SETS};
    const char *family = getenv("HALFK_FUZZ_FAMILY");
    expect(family, "set HALFK_FUZZ_FAMILY to gemm, mlas, depthwise, pooling, sparse, lyra, vectors or sizes");
    struct source source = {.bytes = bytes, .bytes_left = size};
    expect_ok(halfk_set_max_isa(DRAW_FROM(&source, kernel_sets)));
    light_run = true;
    check_drawn_case(family, &source);
    return 0;
}
