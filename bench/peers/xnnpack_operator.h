/* XNNPACK's fp16 operators, through the interface of 2022 that Debian 12 ships. They round every sum to fp16.
 */
#ifndef BENCH_PEERS_XNNPACK_OPERATOR_H
#define BENCH_PEERS_XNNPACK_OPERATOR_H

#include "harness/peers.h"
#include "harness/race.h"

#include <xnnpack.h>

/* Starts XNNPACK, and gives the workers to set an operator up with. NULL: the calling thread. */
pthreadpool_t xnnpack_workers(void);

/* `status` is what creating the operation and setting it up came to. The row takes the operation over. */
void enter_operation(contender entrant, xnn_operator_t operation, enum xnn_status status, void *output);

/* The same for copies of one operation, which take turns: an operator's weights cannot be moved for --cold.
 */
void enter_operations(contender entrant, xnn_operator_t *copies, size_t count, enum xnn_status status,
                      void *output);

#endif
