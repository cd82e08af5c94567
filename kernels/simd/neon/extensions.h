/* What lets the assembler take I8MM's and SME's instructions, and what CMake tries it on. */
#ifndef HALFK_NEON_EXTENSIONS_H
#define HALFK_NEON_EXTENSIONS_H

/* A compiler for Apple's CPUs keeps its own architecture, which may lack I8MM. */
#if defined(__ARM_FEATURE_MATMUL_INT8)
#define WITH_I8MM ""
#else
#define WITH_I8MM ".arch_extension i8mm\n"
#endif

/* The compiler is never told of SME, or it might use SVE outside streaming mode, which Apple's CPUs lack. */
#define WITH_SME ".arch_extension sme\n"

#define I8MM_PROBE WITH_I8MM "smmla v0.4s, v1.16b, v2.16b"
#define SME_PROBE WITH_SME "rdsvl x0, #1\nwhilelo p0.b, xzr, x0\nfmopa za0.s, p0/m, p0/m, z0.h, z1.h"

#endif
