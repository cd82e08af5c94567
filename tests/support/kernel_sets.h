/* The names of the kernel sets. */
#ifndef HALFK_TESTS_KERNEL_SETS_H
#define HALFK_TESTS_KERNEL_SETS_H

/* This architecture's, lowest first, and one of another's. */
#if defined(__x86_64__)
#define KERNEL_SETS "scalar", "avx2", "avx512", "avx512fp16", "amx"
#define FOREIGN_KERNEL_SET "neon"
#elif defined(__aarch64__)
#define KERNEL_SETS "scalar", "neon", "neon-fp16"
#define FOREIGN_KERNEL_SET "avx2"
#else
#define KERNEL_SETS "scalar"
#define FOREIGN_KERNEL_SET "avx2"
#endif

#endif
