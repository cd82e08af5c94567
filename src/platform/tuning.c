#include "cpu.h"

/* Where the CPU does not say. */
enum { USUAL_L2_BYTES = 512 << 10 };

/* The rows of Zen 3, Zen 4 and Intel come from timing, Intel's on an Emerald Rapids. */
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
    [CORE_INTEL] = {.gemm_depth = 512,
                    .int16_beats_fma = true,
                    .costly_conversions = true,
                    .cheap_l1_misses = true,
                    .fuses_broadcasts = true},
};

struct tuning halfk_tuning_for(struct cpu cpu) {
    struct tuning tuning = tunings[cpu.core];
    tuning.l2_bytes = or_default(cpu.l2_bytes, USUAL_L2_BYTES);
    return tuning;
}
