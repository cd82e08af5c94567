/* --mode survey: many random shapes, each raced briefly against the peers, in search of those where halfk is
 * slow.
 *
 *     if (options.survey) return run_survey("gemm", figures, run_drawn_row);
 */
#ifndef BENCH_SURVEY_H
#define BENCH_SURVEY_H

#include "report.h"

/* The whole report. `run_drawn_row` draws a case and runs it, from begin_row to finish_row. The row's name
 * should tell how to run it again. */
int run_survey(const char *title, unsigned shown, void (*run_drawn_row)(void));

/* These depend only on --seed and on the row's number. */
size_t draw_extent(size_t least, size_t most); /* log-uniform, with both ends; `least` is at least 1 */
size_t draw_choice(size_t count);              /* uniform, below `count` */

#endif
