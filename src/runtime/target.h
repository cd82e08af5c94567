/* The target of a call made now. */
#ifndef HALFK_RUNTIME_TARGET_H
#define HALFK_RUNTIME_TARGET_H

#include "selection.h"

/* The CPU's features under the cap and the mask. A call asks once, so that a change cannot mix two sets. */
struct target halfk_target(void);

/* For the calls of <halfk/testing.h>. */
void halfk_set_feature_mask(feature_set hidden);
void halfk_set_forced_kernel(const struct kernel_choice *choice);

#endif
