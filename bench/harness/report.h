/* A benchmark's run, as its main() sees it:
 *
 *     begin_report("gemm", figures);
 *     for (each case) if (begin_row(name)) { enter(...); enter(...); finish_row(); }
 *     return finish_report();
 */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include "race.h"

#define SHOW(figure) (1U << (figure))

/* `shown` is a set of SHOW(figure). Time, the ratio to each peer and error need no asking. */
void begin_report(const char *title, unsigned shown);

/* False if the filter leaves the row out. */
bool begin_row(const char *name);

/* Races the contenders, writes the row, and releases its memory. */
void finish_row(void);

/* The same, for a row that has been raced. */
void report_row(const standing *standings, size_t count);

/* Has begin_row and finish_row call these instead, until it is given NULL. */
typedef struct {
    bool (*begin)(const char *name);
    void (*finish)(void);
} diversion;
void divert_rows(const diversion *to);

/* Writes the summary. Gives the exit status: a failure if a result of halfk's was wrong. */
int finish_report(void);

#endif
