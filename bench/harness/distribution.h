/* What a survey found: halfk's speed over the best peer's, row by row. */
#ifndef BENCH_DISTRIBUTION_H
#define BENCH_DISTRIBUTION_H

#include <stddef.h>

enum { LONGEST_NAME = 96, MOST_SURVEYED = 5000, WORST_SHOWN = 10, PERCENTILES = 9 };

typedef struct {
    double ratio;
    char row[LONGEST_NAME], kernel[LONGEST_NAME], peer[LONGEST_NAME];
} finding;

typedef struct {
    const finding *findings; /* the worst first */
    size_t count;            /* 0: this was no survey */
    size_t losses;           /* the rows below `losing_ratio` */
    struct {
        int percent;
        double ratio;
    } percentiles[PERCENTILES];
} distribution;

/* Timings within a tenth of each other are a tie. */
static const double losing_ratio = 0.9;

void add_finding(double ratio, const char *row, const char *kernel, const char *peer);
distribution distribution_of_findings(void);

#endif
