/* Intel's MKL. It takes generic code on other makers' CPUs, so a win there says nothing about Intel's. */
#include "harness/peers.h"

#include <mkl.h>

void enter_mkl(contender entrant) {
    entrant.generic_code = !__builtin_cpu_is("intel");
    enter(entrant);
}

static const char *version(void) {
    MKLVersion v;
    mkl_get_version(&v);
    return text("%d.%d", v.MajorVersion, v.UpdateVersion);
}

const peer mkl_peer = {"MKL", version};
