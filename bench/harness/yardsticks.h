/* Contenders that show what the hardware can do, with the instructions of the kernel set in use. */
#ifndef BENCH_YARDSTICKS_H
#define BENCH_YARDSTICKS_H

#include "race.h"

/* Products on registers: fp16 or int16 ones where the precision may use them, or else fp32. Where it may use
 * AMX, that unit's peak is entered beside. A row that has them already is left as it is. */
void enter_peak(halfk_precision precision, const halfk_threadpool *pool);
const char *peak_name(halfk_precision precision, const halfk_threadpool *pool);

/* Under --cold, it reads from DRAM. */
void enter_plain_read(const char *name, size_t bytes);

/* Reads half of the bytes, and writes the other half. */
void enter_plain_copy(size_t bytes);
extern const char plain_copy[]; /* its name */

#endif
