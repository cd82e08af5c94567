#include "distribution.h"
#include "support.h"

#include <stdio.h>
#include <stdlib.h>

static finding findings[MOST_SURVEYED];
static size_t finding_count;

void add_finding(double ratio, const char *row, const char *kernel, const char *peer) {
    if (finding_count == MOST_SURVEYED) fail("a survey has more than %d rows", MOST_SURVEYED);
    finding *f = &findings[finding_count++];
    f->ratio = ratio;
    snprintf(f->row, sizeof f->row, "%s", row);
    snprintf(f->kernel, sizeof f->kernel, "%s", kernel);
    snprintf(f->peer, sizeof f->peer, "%s", peer);
}

static int worst_first(const void *a, const void *b) {
    double x = ((const finding *)a)->ratio, y = ((const finding *)b)->ratio;
    return (x > y) - (x < y);
}

distribution distribution_of_findings(void) {
    static const int percents[PERCENTILES] = {0, 1, 5, 10, 25, 50, 75, 90, 100};
    distribution d = {.findings = findings, .count = finding_count};
    qsort(findings, d.count, sizeof *findings, worst_first);
    while (d.losses < d.count && findings[d.losses].ratio < losing_ratio) d.losses++;
    for (size_t i = 0; d.count > 0 && i < PERCENTILES; i++) {
        d.percentiles[i].percent = percents[i];
        d.percentiles[i].ratio = findings[(d.count - 1) * (size_t)percents[i] / 100].ratio;
    }
    return d;
}
