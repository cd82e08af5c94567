#include "cpu.h"

/* Where the CPU does not say. */
enum { USUAL_L2_BYTES = 512 << 10 };

/* The rows of Zen 3 and 4 come from timing, as do Intel's: on an Ice Lake, and on an Emerald Rapids. */
static const struct tuning tunings[CORES] = {
    [CORE_UNKNOWN] = {.gemm_depth = 512, .int16_beats_fma = true},
    [CORE_ZEN2] = {.gemm_depth = 512},
    [CORE_ZEN3] = {.gemm_depth = 512, .int16_beats_fma = true, .spare_adders = true},
    [CORE_ZEN4] = {.gemm_depth = 512,
                   .int16_beats_fma = true,
                   .spare_adders = true,
                   .free_conversions = true,
                   .narrow_conversions = true},
    [CORE_ZEN5] = {.gemm_depth = 512,
                   .int16_beats_fma = true,
                   .spare_adders = true,
                   .free_conversions = true},
    [CORE_SKYLAKE] = {.gemm_depth = 512,
                      .narrow_outputs = 16,
                      .int16_beats_fma = true,
                      .costly_conversions = true},
    [CORE_GOLDEN_COVE] = {.gemm_depth = 512,
                          .narrow_outputs = 48,
                          .int16_beats_fma = true,
                          .costly_conversions = true},
};

struct tuning halfk_tuning_for(struct cpu cpu) {
    struct tuning tuning = tunings[cpu.core];
    tuning.l2_bytes = or_default(cpu.l2_bytes, USUAL_L2_BYTES);
    return tuning;
}
