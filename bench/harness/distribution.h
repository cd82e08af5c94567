/* What a survey or a sweep found: halfk's speed over a rival's, case by case. In a survey the rival is the
 * fastest peer, and in a sweep it is halfk at a larger size. */
#ifndef BENCH_DISTRIBUTION_H
#define BENCH_DISTRIBUTION_H

#include <stdbool.h>
#include <stddef.h>

enum { LONGEST_NAME = 96, MOST_SURVEYED = 10000, PERCENTILES = 9 };

/* Timings within a tenth of each other are a tie. A short call is judged by its excess, since a fixed cost of
 * a few nanoseconds makes any ratio there. */
static const double losing_ratio = 0.9, far_losing_ratio = 0.7;
static const double short_call_seconds = 2e-6, allowed_excess_seconds = 100e-9;
static const double cliff_ratio = 1.15;

typedef struct {
    double ratio, seconds; /* halfk's speed over the rival's, and its own time */
    char row[LONGEST_NAME], kernel[LONGEST_NAME], rival[LONGEST_NAME];
} finding;

static inline double seconds_lost(const finding *f) { return f->seconds * (1 - f->ratio); }

typedef struct {
    size_t count;          /* 0: this was no survey or sweep */
    const finding *losers; /* by the time that they lose, the most first */
    size_t loser_count;
    struct {
        size_t count, losing, far_losing;
    } long_calls; /* those that take the rival `short_call_seconds` or more */
    struct {
        size_t count, losing;
        double worst_excess;
    } short_calls;
    struct {
        int percent;
        double ratio;
    } percentiles[PERCENTILES];
} distribution;

void add_finding(double ratio, double seconds, const char *row, const char *kernel, const char *rival);
distribution distribution_of_findings(void);

#endif
