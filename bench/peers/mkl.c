/* Intel's MKL. It takes generic code on other makers' CPUs, so a win there says nothing about Intel's. */
#include "harness/peers.h"

#include <mkl.h>
#include <string.h>

void enter_mkl(contender entrant) {
    entrant.generic_code = !__builtin_cpu_is("intel");
    enter(entrant);
}

static const char *version(void) {
    MKLVersion v;
    mkl_get_version(&v);
    return text("%d.%d", v.MajorVersion, v.UpdateVersion);
}

static const char *cap(const char *isa) {
    static const struct {
        const char *isa, *description;
        int level;
    } caps[] = {{"scalar", "capped at SSE4.2", MKL_ENABLE_SSE4_2},
                {"avx2", "capped at AVX2", MKL_ENABLE_AVX2_E1},
                {"avx512", "capped at AVX-512", MKL_ENABLE_AVX512_E3},
                {"avx512fp16", "capped at AVX-512", MKL_ENABLE_AVX512_E3}}; /* its next level has AMX too */
    if (!__builtin_cpu_is("intel")) return "takes a cap only on Intel's CPUs";
    for (size_t i = 0; i < LENGTH(caps); i++)
        if (strcmp(isa, caps[i].isa) == 0 && mkl_enable_instructions(caps[i].level))
            return caps[i].description;
    return "not capped";
}

const peer mkl_peer = {"MKL", version, cap};
