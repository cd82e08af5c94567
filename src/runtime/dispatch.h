/* The choice of kernels. */
#ifndef HALFK_DISPATCH_H
#define HALFK_DISPATCH_H

#include "kernels.h"

/* The best kernels under the cap. A call asks once, so that a change of the cap cannot mix two sets. */
const struct kernels *halfk_kernels(void);

/* One core's L2 cache. It is known once halfk_kernels has been called. */
size_t halfk_l2_bytes(void);

#endif
