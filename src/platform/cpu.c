#include "cpu.h"

static bool has_all(uint64_t bits, uint64_t wanted) { return (bits & wanted) == wanted; }

struct cpu halfk_decode_x86(struct x86_report r) {
    const uint32_t fma = 1 << 12, avx = 1 << 28, f16c = 1 << 29;                          /* leaf 1, ECX */
    const uint32_t avx2 = 1 << 5, f = 1 << 16, dq = 1 << 17, bw = 1 << 30, vl = 1u << 31; /* leaf 7, EBX */
    const uint32_t avx512_vnni = 1 << 11;                                                 /* leaf 7, ECX */
    const uint32_t amx_bf16 = 1 << 22, fp16 = 1 << 23, amx_tile = 1 << 24;                /* leaf 7, EDX */
    const uint32_t avx_vnni = 1 << 4;                                                     /* leaf 7.1, EAX */
    const uint64_t saves_ymm = 0x6, saves_zmm = 0xE0, saves_tiles = 0x60000;              /* XCR0 */

    feature_set features = 0;
    if (has_all(r.leaf1_ecx, fma | avx | f16c) && has_all(r.leaf7_ebx, avx2) && has_all(r.xcr0, saves_ymm))
        features |= FEATURE_AVX2;
    if (has_all(r.leaf7_ebx, f | dq | bw | vl) && has_all(r.xcr0, saves_zmm)) features |= FEATURE_AVX512;
    if (has_all(r.leaf7_edx, fp16)) features |= FEATURE_AVX512FP16;
    if (has_all(r.leaf7_edx, amx_bf16 | amx_tile) && has_all(r.xcr0, saves_tiles)) features |= FEATURE_AMX;
    if (has_all(r.leaf7_1_eax, avx_vnni)) features |= FEATURE_AVX_VNNI;
    if (has_all(r.leaf7_ecx, avx512_vnni)) features |= FEATURE_AVX512_VNNI;
    return (struct cpu){features, r.core, (size_t)r.l2_kilobytes << 10};
}

#if defined(__x86_64__)

#include <cpuid.h>

/* Intel's leaf 4 describes each cache. AMD's gives nothing there, and has leaf 0x80000006. */
static uint32_t l2_kilobytes(void) {
    unsigned a = 0, b = 0, c = 0, d = 0;
    for (unsigned cache = 0; cache < 8 && __get_cpuid_count(4, cache, &a, &b, &c, &d) && (a & 31); cache++)
        if ((a >> 5 & 7) == 2)
            return ((b >> 22) + 1) * ((b >> 12 & 1023) + 1) * ((b & 4095) + 1) * (c + 1) >> 10;
    return __get_cpuid(0x80000006, &a, &b, &c, &d) ? c >> 16 : 0;
}

struct cpu halfk_detect_cpu(void) {
    struct x86_report report = {.l2_kilobytes = l2_kilobytes()};
    unsigned last_subleaf = 0, unused[3];
    __get_cpuid_count(7, 0, &last_subleaf, &report.leaf7_ebx, &report.leaf7_ecx, &report.leaf7_edx);
    if (last_subleaf >= 1) __get_cpuid_count(7, 1, &report.leaf7_1_eax, unused, unused + 1, unused + 2);
    __get_cpuid(1, unused, unused + 1, &report.leaf1_ecx, unused + 2);
    if (report.leaf1_ecx & bit_OSXSAVE) {
        uint32_t low, high;
        __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
        report.xcr0 = (uint64_t)high << 32 | low;
    }
    return halfk_decode_x86(report);
}

#elif defined(__aarch64__)

#if defined(__APPLE__)
#include <sys/sysctl.h>

static bool has_half_arithmetic(void) {
    int answer = 0;
    size_t size = sizeof answer;
    return sysctlbyname("hw.optional.arm.FEAT_FP16", &answer, &size, NULL, 0) == 0 && answer;
}
#elif defined(__linux__)
#include <sys/auxv.h>

static bool has_half_arithmetic(void) { return has_all(getauxval(AT_HWCAP), HWCAP_FPHP | HWCAP_ASIMDHP); }
#else
static bool has_half_arithmetic(void) { return false; }
#endif

struct cpu halfk_detect_cpu(void) {
    return (struct cpu){.features = has_half_arithmetic() ? NEEDS_neon_fp16 : NEEDS_neon};
}

#else

struct cpu halfk_detect_cpu(void) { return (struct cpu){0}; }

#endif

#if defined(__x86_64__) && defined(__linux__)

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

bool halfk_request_amx(void) {
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    int callers_errno = errno;
    bool granted = syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
    errno = callers_errno;
    return granted;
}

#else

bool halfk_request_amx(void) { return false; }

#endif
