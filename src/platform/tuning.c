#include "cpu.h"

/* Where neither the CPU nor its row says. */
enum { USUAL_L2_BYTES = 512 << 10 };

static const struct gemm_costs usual_gemm_costs = {.adding_lanes = 3, .transposing = 4, .scaling = 14};

/* The rows of Zen 3 to 5 come from timing, as do Intel's: on an Ice Lake, and on an Emerald Rapids. */
static const struct tuning tunings[CORES] = {
    [CORE_UNKNOWN] = {.gemm_depth = 512, .int16_beats_fma = true},
    [CORE_ZEN2] = {.gemm_depth = 512},
    [CORE_ZEN3] = {.gemm_depth = 512, .shuffle_cycles = 0.25f, .int16_beats_fma = true, .spare_adders = true},
    [CORE_ZEN4] = {.gemm_depth = 512,
                   .shuffle_cycles = 0.25f,
                   .int16_beats_fma = true,
                   .spare_adders = true,
                   .free_conversions = true,
                   .narrow_conversions = true},
    [CORE_ZEN5] = {.gemm_depth = 512,
                   .gemm_costs = {.adding_lanes = 2, .transposing = 5, .scaling = 16.5f},
                   .shuffle_cycles = 0.25f,
                   .int16_beats_fma = true,
                   .spare_adders = true,
                   .free_conversions = true,
                   .streams_unaided = true},
    [CORE_SKYLAKE] = {.gemm_depth = 512, .int16_beats_fma = true, .costly_conversions = true},
    [CORE_GOLDEN_COVE] = {.gemm_depth = 512, .int16_beats_fma = true, .costly_conversions = true},
    /* Arm's rows are not timed. They come from the makers' usual sizes of L2, and from cpufp's published
     * peaks: smmla has 8 times the rate of fp32 on Neoverse V1, Cortex-A720 and the third Oryon, but 3.3
     * times on Apple's M2 and 3.5 times on the first Oryon. */
    [CORE_NEOVERSE] = {.l2_bytes = 1 << 20, .gemm_depth = 512},
    [CORE_APPLE] = {.l2_bytes = 3 << 20, .gemm_depth = 512, .half_rate_i8mm = true},
    [CORE_ORYON] = {.l2_bytes = 2 << 20, .gemm_depth = 512, .half_rate_i8mm = true},
};

struct tuning halfk_tuning_for(struct cpu cpu) {
    struct tuning tuning = tunings[cpu.core];
    tuning.l2_bytes = or_default(cpu.l2_bytes, or_default(tuning.l2_bytes, USUAL_L2_BYTES));
    if (tuning.shuffle_cycles == 0) tuning.shuffle_cycles = 0.5f;
    if (tuning.gemm_costs.scaling == 0) tuning.gemm_costs = usual_gemm_costs;
    return tuning;
}
