/* What the CPU and the operating system allow. */
#ifndef HALFK_CPU_H
#define HALFK_CPU_H

#include "kernels.h"

struct cpu {
    enum level level;
    struct cpu_traits traits;
};

struct cpu halfk_detect_cpu(void);

/* Asks the operating system to let this process use AMX. */
bool halfk_request_amx(void);

/* The registers that decide an x86 CPU's level. */
struct x86_report {
    uint32_t leaf1_ecx, leaf7_ebx, leaf7_ecx, leaf7_edx, leaf7_1_eax, l2_kilobytes;
    uint64_t xcr0;
};

struct cpu halfk_decode_x86(struct x86_report report);

#endif
