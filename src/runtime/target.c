#include "target.h"

#include "base/error.h"
#include "platform/cpu.h"
#include "platform/threads.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* What halfk_isa names, lowest first within each architecture. A cap at a level allows its optional features
 * too. */
static const struct level {
    const char *name;
    feature_set needs, optional;
} levels[] = {
    {"scalar", NEEDS_scalar, 0},
    {"avx2", NEEDS_avx2, FEATURE_AVX_VNNI},
    {"avx512", NEEDS_avx512, FEATURE_AVX_VNNI | FEATURE_AVX512_VNNI},
    {"avx512fp16", NEEDS_avx512fp16, FEATURE_AVX_VNNI | FEATURE_AVX512_VNNI},
    {"amx", NEEDS_amx, FEATURE_AVX_VNNI | FEATURE_AVX512_VNNI | FEATURE_AMX_INT8 | FEATURE_AMX_FP16},
    {"neon", NEEDS_neon, 0},
    {"neon-fp16", NEEDS_neon_fp16, FEATURE_FMLAL | FEATURE_I8MM | FEATURE_SME},
};

#if defined(__x86_64__)
enum { NATIVE_FEATURES = NEEDS_amx };
#elif defined(__aarch64__)
enum { NATIVE_FEATURES = NEEDS_neon_fp16 };
#else
enum { NATIVE_FEATURES = 0 };
#endif

/* Written once, by detect. */
static feature_set usable;
static struct tuning tuning;

static _Atomic feature_set cap = ~(feature_set)0, mask;
static const struct kernel_choice *_Atomic forced;
const void *_Atomic halfk_awaited_kernel;

/* Whether detection has run, and whether AMX has been asked for. This spares calls the halfk_run_once. */
static atomic_bool is_detected, amx_was_requested;
static bool amx_is_granted;

static const struct level *level_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        if (strcmp(name, levels[i].name) == 0) return &levels[i];
    return NULL;
}

static void cap_if_native(const struct level *level) {
    if (level && has_features(NATIVE_FEATURES, level->needs)) cap = level->needs | level->optional;
}

static void detect(void) {
    struct cpu cpu = halfk_detect_cpu();
    usable = cpu.features & BUILT_FEATURES;
    tuning = halfk_tuning_for(cpu);
    const char *first_cap = getenv("HALFK_MAX_ISA");
    if (first_cap) cap_if_native(level_named(first_cap));
    is_detected = true;
}

static void detect_once(void) {
    static once_control once = NOT_YET_RUN;
    if (!is_detected) halfk_run_once(&once, detect);
}

static void request_amx(void) {
    amx_is_granted = halfk_request_amx();
    amx_was_requested = true;
}

static bool may_use_amx(void) {
    static once_control once = NOT_YET_RUN;
    if (!amx_was_requested) halfk_run_once(&once, request_amx);
    return amx_is_granted;
}

struct target halfk_target(void) {
    detect_once();
    struct target target = {usable & cap & ~mask, &tuning, forced};
    if (has_features(target.features, NEEDS_amx) && !may_use_amx())
        target.features &= ~(feature_set)FEATURE_AMX;
    if (target.forced && !has_features(target.features, target.forced->needs)) target.forced = NULL;
    return target;
}

void halfk_set_feature_mask(feature_set hidden) { mask = hidden; }
void halfk_set_forced_kernel(const struct kernel_choice *choice) {
    forced = choice;
    halfk_awaited_kernel = choice ? choice->kernel : NULL;
}

const char *halfk_isa(void) {
    feature_set features = halfk_target().features;
    size_t best = COUNT_OF(levels) - 1;
    while (best > 0 && !has_features(features, levels[best].needs)) best--;
    return levels[best].name;
}

halfk_status halfk_set_max_isa(const char *name) {
    if (name && !level_named(name)) return INVALID(__func__, "name (\"%.64s\") is not a kernel set", name);
    detect_once(); /* so that HALFK_MAX_ISA comes first */
    if (name)
        cap_if_native(level_named(name));
    else
        cap = ~(feature_set)0;
    return HALFK_OK;
}
