#include "dispatch.h"

#include "cpu.h"
#include "error.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static const char *const level_names[LEVELS] = {"scalar", "avx2", "avx512",   "avx512fp16",
                                                "amx",    "neon", "neon-fp16"};

#if defined(__x86_64__)
enum { FIRST_NATIVE = LEVEL_AVX2, LAST_NATIVE = LEVEL_AMX };
#elif defined(__aarch64__)
enum { FIRST_NATIVE = LEVEL_NEON, LAST_NATIVE = LEVEL_NEON_FP16 };
#else
enum { FIRST_NATIVE = LEVEL_SCALAR, LAST_NATIVE = LEVEL_SCALAR };
#endif

/* Written once, by detect. */
static struct kernels tables[LEVELS];
static enum level best_level;

static atomic_int cap = LAST_NATIVE;

/* The table under that cap, or NULL if that is still to be worked out. It spares calls the pthread_once. */
static const struct kernels *_Atomic chosen[LEVELS];

/* LEVELS if the name is unknown. */
static enum level level_named(const char *name) {
    enum level level = LEVEL_SCALAR;
    while (level < LEVELS && strcmp(name, level_names[level]) != 0) level++;
    return level;
}

static void cap_if_native(int level) {
    if (level == LEVEL_SCALAR || (level >= FIRST_NATIVE && level <= LAST_NATIVE)) cap = level;
}

static void detect(void) {
    struct cpu cpu = halfk_detect_cpu();
    halfk_add_level(&tables[LEVEL_SCALAR], LEVEL_SCALAR, cpu.traits);
    for (enum level level = (enum level)FIRST_NATIVE; level <= cpu.level; level++) {
        tables[level] = tables[best_level];
        if (!halfk_add_level(&tables[level], level, cpu.traits)) break;
        best_level = level;
    }
    const char *first_cap = getenv("HALFK_MAX_ISA");
    if (first_cap) cap_if_native(level_named(first_cap));
}

static void detect_once(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, detect);
}

static bool amx_is_granted;

static void request_amx(void) { amx_is_granted = halfk_request_amx(); }

NOINLINE const struct kernels *choose_kernels(void) {
    static pthread_once_t amx_once = PTHREAD_ONCE_INIT;
    detect_once();
    int asked = cap;
    size_t level = smaller((size_t)asked, best_level);
    if (level == LEVEL_AMX) {
        pthread_once(&amx_once, request_amx);
        if (!amx_is_granted) level = LEVEL_AVX512FP16;
    }
    chosen[asked] = &tables[level];
    return &tables[level];
}

const struct kernels *halfk_kernels(void) {
    const struct kernels *kernels = chosen[cap];
    return kernels ? kernels : choose_kernels();
}

const char *halfk_isa(void) { return level_names[halfk_kernels() - tables]; }

halfk_status halfk_set_max_isa(const char *name) {
    int level = name ? (int)level_named(name) : LAST_NATIVE;
    if (level == LEVELS) return INVALID("halfk_set_max_isa", "name (\"%.64s\") is not a kernel set", name);
    detect_once(); /* so that HALFK_MAX_ISA comes first */
    cap_if_native(level);
    return HALFK_OK;
}
