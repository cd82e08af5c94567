#include "distribution.h"
#include "options.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static finding findings[MOST_SURVEYED];
static size_t finding_count;

void add_finding(double ratio, double seconds, const char *row, const char *kernel, const char *rival) {
    if (finding_count == MOST_SURVEYED) fail("there are more than %d cases", MOST_SURVEYED);
    finding *f = &findings[finding_count++];
    f->ratio = ratio;
    f->seconds = seconds;
    snprintf(f->row, sizeof f->row, "%s", row);
    snprintf(f->kernel, sizeof f->kernel, "%s", kernel);
    snprintf(f->rival, sizeof f->rival, "%s", rival);
}

static bool is_short(const finding *f) { return f->seconds * f->ratio < short_call_seconds; }

static bool loses(const finding *f) {
    if (options.sweep) return f->ratio * cliff_ratio < 1;
    return is_short(f) ? seconds_lost(f) > allowed_excess_seconds : f->ratio < losing_ratio;
}

static int by_ratio(const void *a, const void *b) {
    double x = ((const finding *)a)->ratio, y = ((const finding *)b)->ratio;
    return (x > y) - (x < y);
}

static int losers_by_time_lost(const void *a, const void *b) {
    double x = loses(a) ? seconds_lost(a) : 0, y = loses(b) ? seconds_lost(b) : 0;
    return (x < y) - (x > y);
}

distribution distribution_of_findings(void) {
    static const int percents[PERCENTILES] = {0, 1, 5, 10, 25, 50, 75, 90, 100};
    distribution d = {.count = finding_count, .losers = findings};
    qsort(findings, d.count, sizeof *findings, by_ratio);
    for (size_t i = 0; d.count > 0 && i < PERCENTILES; i++) {
        d.percentiles[i].percent = percents[i];
        d.percentiles[i].ratio = findings[(d.count - 1) * (size_t)percents[i] / 100].ratio;
    }
    for (const finding *f = findings; f < findings + d.count; f++) {
        d.loser_count += loses(f);
        if (is_short(f)) {
            d.short_calls.count++;
            d.short_calls.losing += loses(f);
            d.short_calls.worst_excess = fmax(d.short_calls.worst_excess, seconds_lost(f));
        } else {
            d.long_calls.count++;
            d.long_calls.losing += loses(f);
            d.long_calls.far_losing += f->ratio < far_losing_ratio;
        }
    }
    qsort(findings, d.count, sizeof *findings, losers_by_time_lost);
    return d;
}
