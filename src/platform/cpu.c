/* Asks the CPU and the operating system what they have. */
#include "cpu.h"

#if defined(__APPLE__)
#include "apple.h"
#endif

#if defined(__x86_64__)

#include <cpuid.h>
#include <string.h>

struct leaf {
    unsigned eax, ebx, ecx, edx;
};

/* All zero if the CPU lacks that leaf. */
static struct leaf read_leaf(unsigned number, unsigned subleaf) {
    struct leaf leaf = {0};
    __get_cpuid_count(number, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
}

/* Intel's leaf 4 describes each cache. AMD's gives nothing there, and has leaf 0x80000006. */
static uint32_t l2_kilobytes(void) {
    for (unsigned i = 0; i < 8; i++) {
        struct leaf cache = read_leaf(4, i);
        uint32_t type = cache.eax & 31, level = cache.eax >> 5 & 7;
        uint32_t ways = (cache.ebx >> 22) + 1, partitions = (cache.ebx >> 12 & 1023) + 1;
        uint32_t line_bytes = (cache.ebx & 4095) + 1, sets = cache.ecx + 1;
        if (type == 0) break;
        if (level == 2) return ways * partitions * line_bytes * sets >> 10;
    }
    return read_leaf(0x80000006, 0).ecx >> 16;
}

/* The registers that the system keeps for each thread, as bits of XCR0. */
static uint64_t saved_registers(void) {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
#if defined(__APPLE__)
    /* macOS sets AVX-512's bits only when a thread first uses it. */
    if (system_number("hw.optional.avx512f")) low |= 0xE0;
#endif
    return (uint64_t)high << 32 | low;
}

struct cpu halfk_detect_cpu(void) {
    struct leaf leaf0 = read_leaf(0, 0), leaf1 = read_leaf(1, 0), leaf7 = read_leaf(7, 0);
    struct x86_report report = {.leaf1_eax = leaf1.eax,
                                .leaf1_ecx = leaf1.ecx,
                                .leaf7_ebx = leaf7.ebx,
                                .leaf7_ecx = leaf7.ecx,
                                .leaf7_edx = leaf7.edx,
                                .leaf7_1_eax = leaf7.eax >= 1 ? read_leaf(7, 1).eax : 0,
                                .leaf1a_eax = read_leaf(0x1A, 0).eax,
                                .l2_kilobytes = l2_kilobytes(),
                                .threads_per_core = read_leaf(0xB, 0).ebx & 0xFFFF};
    const unsigned vendor[] = {leaf0.ebx, leaf0.edx, leaf0.ecx};
    memcpy(report.vendor, vendor, sizeof vendor);
    if (leaf1.ecx & bit_OSXSAVE) report.xcr0 = saved_registers();
    return halfk_decode_x86(report);
}

#elif defined(__aarch64__) && defined(__APPLE__)

/* The names changed in macOS 12 and iOS 15. */
static size_t new_or_old(const char *new_name, const char *old_name) {
    return or_default(system_number(new_name), system_number(old_name));
}

struct cpu halfk_detect_cpu(void) {
    feature_set features = FEATURE_NEON;
    if (new_or_old("hw.optional.arm.FEAT_FP16", "hw.optional.neon_fp16")) features |= FEATURE_NEON_FP16;
    if (new_or_old("hw.optional.arm.FEAT_FHM", "hw.optional.armv8_2_fhm")) features |= FEATURE_FMLAL;
    if (system_number("hw.optional.arm.FEAT_I8MM")) features |= FEATURE_I8MM;
    if (system_number("hw.optional.arm.FEAT_SME")) features |= FEATURE_SME;
    /* A whole cluster shares one L2. Level 0 is the fastest cluster. */
    size_t l2_bytes = new_or_old("hw.perflevel0.l2cachesize", "hw.l2cachesize");
    size_t sharers = new_or_old("hw.perflevel0.cpusperl2", "hw.physicalcpu");
    return (struct cpu){features, CORE_APPLE, l2_bytes / or_default(sharers, 1)};
}

#elif defined(__aarch64__) && defined(__linux__)

#include <errno.h>
#include <sys/auxv.h>

struct cpu halfk_detect_cpu(void) {
    enum { MAY_READ_MIDR = 1 << 11 }; /* HWCAP_CPUID */
    int callers_errno = errno;
    struct arm_report report = {.hwcap = getauxval(AT_HWCAP), .hwcap2 = getauxval(AT_HWCAP2)};
    errno = callers_errno;
    if (report.hwcap & MAY_READ_MIDR) __asm__ volatile("mrs %0, midr_el1" : "=r"(report.midr));
    return halfk_decode_arm(report);
}

#elif defined(__aarch64__) && defined(_WIN32)

#include <windows.h>

/* Windows has no question for FMLAL, or for the core's design. Of its CPUs with I8MM, Oryon lacks SVE. */
struct cpu halfk_detect_cpu(void) {
    enum { SVE = 46, I8MM = 66, FP16 = 67, SME = 70 }; /* PF_ARM_..., which older headers do not name */
    struct cpu cpu = {.features = FEATURE_NEON};
    if (IsProcessorFeaturePresent(FP16)) cpu.features |= FEATURE_NEON_FP16;
    if (IsProcessorFeaturePresent(I8MM)) cpu.features |= FEATURE_I8MM;
    if (IsProcessorFeaturePresent(SME)) cpu.features |= FEATURE_SME;
    if (cpu.features & FEATURE_I8MM && !IsProcessorFeaturePresent(SVE)) cpu.core = CORE_ORYON;
    return cpu;
}

#elif defined(__aarch64__)

struct cpu halfk_detect_cpu(void) { return (struct cpu){.features = FEATURE_NEON}; }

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

#elif defined(_WIN32)

/* Windows gives a thread room for the tiles when it first uses them. */
bool halfk_request_amx(void) { return true; }

#else

bool halfk_request_amx(void) { return false; }

#endif
