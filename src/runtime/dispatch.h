/* The choice of kernels. */
#ifndef HALFK_DISPATCH_H
#define HALFK_DISPATCH_H

#include "kernels.h"

/* The best kernels under the cap. A call asks once, so that a change of the cap cannot mix two sets. */
const struct kernels *halfk_kernels(void);

#endif
