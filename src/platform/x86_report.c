/* Decodes an x86 CPU's report. Nothing here runs an x86 instruction. */
#include "cpu.h"

#include <string.h>

static bool has_all(uint64_t bits, uint64_t wanted) { return (bits & wanted) == wanted; }

static bool is_intel(const struct x86_report *r) { return strcmp(r->vendor, "GenuineIntel") == 0; }

static feature_set features_of(const struct x86_report *r) {
    const uint32_t fma = 1 << 12, avx = 1 << 28, f16c = 1 << 29;                          /* leaf 1, ECX */
    const uint32_t avx2 = 1 << 5, f = 1 << 16, dq = 1 << 17, bw = 1 << 30, vl = 1u << 31; /* leaf 7, EBX */
    const uint32_t avx512_vnni = 1 << 11;                                                 /* leaf 7, ECX */
    const uint32_t amx_bf16 = 1 << 22, fp16 = 1 << 23, amx_tile = 1 << 24;                /* leaf 7, EDX */
    const uint32_t amx_int8 = 1 << 25;                                                    /* leaf 7, EDX */
    const uint32_t avx_vnni = 1 << 4, amx_fp16 = 1 << 21;                                 /* leaf 7.1, EAX */
    const uint64_t saves_ymm = 0x6, saves_zmm = 0xE0, saves_tiles = 0x60000;              /* XCR0 */

    feature_set features = 0;
    if (has_all(r->leaf1_ecx, fma | avx | f16c) && has_all(r->leaf7_ebx, avx2) && has_all(r->xcr0, saves_ymm))
        features |= FEATURE_AVX2;
    if (has_all(r->leaf7_ebx, f | dq | bw | vl) && has_all(r->xcr0, saves_zmm)) features |= FEATURE_AVX512;
    if (has_all(r->leaf7_edx, fp16)) features |= FEATURE_AVX512FP16;
    if (has_all(r->leaf7_edx, amx_bf16 | amx_tile) && has_all(r->xcr0, saves_tiles)) features |= FEATURE_AMX;
    if (has_all(r->leaf7_edx, amx_int8)) features |= FEATURE_AMX_INT8;
    if (has_all(r->leaf7_1_eax, amx_fp16)) features |= FEATURE_AMX_FP16;
    if (has_all(r->leaf7_1_eax, avx_vnni)) features |= FEATURE_AVX_VNNI;
    if (has_all(r->leaf7_ecx, avx512_vnni)) features |= FEATURE_AVX512_VNNI;
    return features;
}

static enum core core_of(const struct x86_report *r) {
    if (is_intel(r)) return features_of(r) & FEATURE_AVX_VNNI ? CORE_GOLDEN_COVE : CORE_SKYLAKE;
    if (strcmp(r->vendor, "AuthenticAMD") != 0 && strcmp(r->vendor, "HygonGenuine") != 0) return CORE_UNKNOWN;

    uint32_t family = (r->leaf1_eax >> 8 & 0xF) + (r->leaf1_eax >> 20 & 0xFF);
    uint32_t series = r->leaf1_eax >> 16 & 0xF; /* the model's upper digit */
    if (family < 0x17) return CORE_UNKNOWN;
    if (family < 0x19) return CORE_ZEN2;
    if (family > 0x19) return CORE_ZEN5;
    return series == 1 || series >= 6 ? CORE_ZEN4 : CORE_ZEN3;
}

/* CPUID's own count of a cache's sharers includes unused IDs, and can be four times too high. */
static size_t threads_on_l2(const struct x86_report *r) {
    enum { EFFICIENCY_CORE = 0x20, CORES_IN_CLUSTER = 4 };
    return r->leaf1a_eax >> 24 == EFFICIENCY_CORE ? CORES_IN_CLUSTER : or_default(r->threads_per_core, 1);
}

struct cpu halfk_decode_x86(struct x86_report report) {
    return (struct cpu){features_of(&report), core_of(&report),
                        ((size_t)report.l2_kilobytes << 10) / threads_on_l2(&report)};
}
