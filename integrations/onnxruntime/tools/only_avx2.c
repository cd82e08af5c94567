/* Hides AVX-512, AVX-VNNI and AMX from the program that preloads it, on x86-64 Linux. ONNX Runtime has no
 * option for that, so without it a race of AVX2's kernels on a newer CPU would be unfair. */
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { STRUCTURED_FEATURES = 7 };

static long allow_cpuid(long is_allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, is_allowed); }

/* The kernel reports a forbidden CPUID as it does any general protection fault. */
static void answer_cpuid(int number, siginfo_t *fault, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const unsigned char *code =
        (const unsigned char *)registers[REG_RIP]; /* NOLINT(performance-no-int-to-ptr) */
    if (fault->si_code != SI_KERNEL || code[0] != 0x0F || code[1] != 0xA2) {
        signal(number, SIG_DFL);
        return;
    }
    unsigned leaf = (unsigned)registers[REG_RAX], subleaf = (unsigned)registers[REG_RCX], a, b, c, d;
    allow_cpuid(1);
    __cpuid_count(leaf, subleaf, a, b, c, d);
    allow_cpuid(0);
    if (leaf == STRUCTURED_FEATURES && subleaf == 0) {
        b &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512IFMA | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
        c &= ~(unsigned)(bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI | bit_AVX512BITALG |
                         bit_AVX512VPOPCNTDQ);
        d = 0;
    } else if (leaf == STRUCTURED_FEATURES) {
        a = d = 0;
    }
    registers[REG_RAX] = a;
    registers[REG_RBX] = b;
    registers[REG_RCX] = c;
    registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void hide_features(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer_cpuid, .sa_flags = SA_SIGINFO}, NULL);
    if (allow_cpuid(0) == 0) return;
    perror("This CPU or kernel cannot trap CPUID");
    _Exit(EXIT_FAILURE);
}
