/* halfk: half-precision CPU inference kernels.
 *
 * Zero-initialise every struct: a zero field means the default. Sizes and strides count elements unless
 * they say bytes. Buffers need only their element type's alignment, and outputs must not overlap inputs,
 * except where a struct says so. Every call is thread-safe. A call that fails writes no output. */
#ifndef HALFK_HALFK_H
#define HALFK_HALFK_H

#include "attention.h"
#include "base.h"
#include "conv.h"
#include "elementwise.h"
#include "gemm.h"
#include "reduce.h"
#include "rnn.h"
#include "rows.h"
#include "sparse.h"
#include "vector.h"
#include "window.h"

#endif
