/* What the CPU and the operating system allow. */
#ifndef HALFK_CPU_H
#define HALFK_CPU_H

#include "sets.h"

/* The designs that have a tuning of their own. Zen 2's serves Zen 1 too. Golden Cove's serves the Intel cores
 * that have AVX-VNNI, and Skylake's all the earlier ones. Oryon's is for its first two generations. */
enum core {
    CORE_UNKNOWN,
    CORE_ZEN2,
    CORE_ZEN3,
    CORE_ZEN4,
    CORE_ZEN5,
    CORE_SKYLAKE,
    CORE_GOLDEN_COVE,
    CORE_NEOVERSE,
    CORE_APPLE,
    CORE_ORYON,
    CORES
};

struct cpu {
    feature_set features;
    enum core core;
    size_t l2_bytes; /* one thread's share; 0: unknown */
};

struct tuning halfk_tuning_for(struct cpu cpu);

struct cpu halfk_detect_cpu(void);

/* Asks the operating system to let this process use AMX. */
bool halfk_request_amx(void);

/* What an x86 CPU says of itself. Decoding it is a step of its own, so that tests can describe any CPU. */
struct x86_report {
    char vendor[13];
    uint32_t leaf1_eax, leaf1_ecx, leaf7_ebx, leaf7_ecx, leaf7_edx, leaf7_1_eax, leaf1a_eax;
    uint32_t l2_kilobytes, threads_per_core;
    uint64_t xcr0;
};

struct cpu halfk_decode_x86(struct x86_report report);

/* The same for 64-bit Arm, as Linux and Android report it. */
struct arm_report {
    uint64_t hwcap, hwcap2, midr;
};

struct cpu halfk_decode_arm(struct arm_report report);

#endif
