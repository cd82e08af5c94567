/* The calls of <halfk/testing.h>. Only this file names every family's kernels. */
#include "base/error.h"
#include "target.h"

#include <halfk/testing.h>
#include <string.h>

#include "kernel_lists.h" /* CMake writes it, from each family's select.c */

static const struct {
    const char *name;
    feature_set bit;
} features[] = {
    {"avx2", FEATURE_AVX2},
    {"avx_vnni", FEATURE_AVX_VNNI},
    {"avx512", FEATURE_AVX512},
    {"avx512_vnni", FEATURE_AVX512_VNNI},
    {"avx512fp16", FEATURE_AVX512FP16},
    {"amx", FEATURE_AMX},
    {"amx_int8", FEATURE_AMX_INT8},
    {"amx_fp16", FEATURE_AMX_FP16},
    {"neon", FEATURE_NEON},
    {"neon_fp16", FEATURE_NEON_FP16},
    {"fmlal", FEATURE_FMLAL},
    {"i8mm", FEATURE_I8MM},
    {"sme", FEATURE_SME},
};

static const struct kernel_choice *runnable_kernel(size_t i) {
    feature_set available = halfk_target().features;
    for (size_t list = 0; list < COUNT_OF(kernel_lists); list++)
        for (const struct kernel_choice *choice = kernel_lists[list]; choice->kernel; choice++)
            if (has_features(available, choice->needs) && i-- == 0) return choice;
    return NULL;
}

const char *halfk_kernel_name(size_t i) {
    const struct kernel_choice *choice = runnable_kernel(i);
    return choice ? choice->name : NULL;
}

halfk_status halfk_force_kernel(const char *name) {
    const struct kernel_choice *choice = NULL;
    for (size_t i = 0; name && (choice = runnable_kernel(i)) && strcmp(choice->name, name) != 0;) i++;
    if (name && !choice) return INVALID(__func__, "name (\"%.64s\") is not a kernel that can run here", name);
    halfk_set_forced_kernel(choice);
    return HALFK_OK;
}

bool halfk_forced_kernel_has_run(void) { return halfk_target().forced && !halfk_awaited_kernel; }

const char *halfk_feature_name(size_t i) { return i < COUNT_OF(features) ? features[i].name : NULL; }

static feature_set feature_named(const char *name, size_t length) {
    for (size_t i = 0; i < COUNT_OF(features); i++)
        if (strlen(features[i].name) == length && memcmp(features[i].name, name, length) == 0)
            return features[i].bit;
    return 0;
}

halfk_status halfk_mask_features(const char *names) {
    feature_set hidden = 0;
    for (const char *name = names; name && *name;) {
        size_t length = strcspn(name, ",");
        feature_set bit = feature_named(name, length);
        if (!bit)
            return INVALID(__func__, "names has \"%.*s\", which is not a feature", (int)smaller(length, 64),
                           name);
        hidden |= bit;
        name += length + (name[length] == ',');
    }
    halfk_set_feature_mask(hidden);
    return HALFK_OK;
}
