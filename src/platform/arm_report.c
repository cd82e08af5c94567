/* Decodes what Linux says of a 64-bit Arm CPU. It reports only what it can save for each thread. */
#include "cpu.h"

/* Older C libraries do not name these bits. The first is FPHP with ASIMDHP. */
enum { HAS_FP16 = 1 << 9 | 1 << 10, HAS_FMLAL = 1 << 23 }; /* in hwcap */
enum { HAS_I8MM = 1 << 13, HAS_SME = 1 << 23 };            /* in hwcap2 */

static enum core core_of(uint64_t midr) {
    enum { ARM = 0x41, QUALCOMM = 0x51, APPLE = 0x61, MICROSOFT = 0x6D };
    enum { N1 = 0xD0C, V1 = 0xD40, N2 = 0xD49, V2 = 0xD4F, V3 = 0xD84, ORYON = 0x001 };
    const uint64_t maker = midr >> 24 & 0xFF, part = midr >> 4 & 0xFFF;
    if (maker == APPLE) return CORE_APPLE;
    if (maker == QUALCOMM && part == ORYON) return CORE_ORYON;
    const bool is_neoverse = part == N1 || part == V1 || part == N2 || part == V2 || part == V3;
    return (maker == ARM || maker == MICROSOFT) && is_neoverse ? CORE_NEOVERSE : CORE_UNKNOWN;
}

struct cpu halfk_decode_arm(struct arm_report report) {
    feature_set features = FEATURE_NEON;
    if ((report.hwcap & HAS_FP16) == HAS_FP16) features |= FEATURE_NEON_FP16;
    if (report.hwcap & HAS_FMLAL) features |= FEATURE_FMLAL;
    if (report.hwcap2 & HAS_I8MM) features |= FEATURE_I8MM;
    if (report.hwcap2 & HAS_SME) features |= FEATURE_SME;
    return (struct cpu){.features = features, .core = core_of(report.midr)};
}
