/* What many threads could gain, measured on one: each thread's share of a call is timed by itself, and only
 * the slowest counts. That ignores the bandwidth that the threads would share, and the cost of waking them.
 */
#ifndef BENCH_SHARES_H
#define BENCH_SHARES_H

#include "race.h"

/* Enters the subject again, as --shares threads would run it under each kind of pool. It must call halfk with
 * options.pool. */
void enter_shares(contender subject);

/* The time spent so far in shares that were not their call's slowest. */
double overlapped_seconds(void);

#endif
