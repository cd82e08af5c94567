/* Control over the choice of kernels, for tests and benchmarks. It holds for the whole process, and the names
 * may change between releases. Calling halfk_kernel_name or halfk_force_kernel links every family. */
#ifndef HALFK_API_TESTING_H
#define HALFK_API_TESTING_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The i-th kernel that can run under the present cap and mask, or NULL past the last. */
HALFK_API const char *halfk_kernel_name(size_t i);

/* Makes every call that this kernel can compute within the call's precision take it, however slow it is
 * there. NULL undoes that. A name that halfk_kernel_name does not give is an error. */
HALFK_API halfk_status halfk_force_kernel(const char *name);

/* Whether the forced kernel has run since it was forced. */
HALFK_API bool halfk_forced_kernel_has_run(void);

/* The i-th feature that can be masked, such as "avx512_vnni", or NULL past the last. */
HALFK_API const char *halfk_feature_name(size_t i);

/* Hides the features in a list such as "avx_vnni,amx_fp16", in place of any hidden before. NULL hides none.
 */
HALFK_API halfk_status halfk_mask_features(const char *names);

#ifdef __cplusplus
}
#endif
#endif
