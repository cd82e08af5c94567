/* The report's two formats. Each writes a row as soon as it has it. */
#ifndef BENCH_WRITERS_H
#define BENCH_WRITERS_H

#include "distribution.h"
#include "race.h"

#include <stdio.h>

typedef struct {
    FILE *file;
    char title[LONGEST_NAME];
    const char *cpu;
    unsigned shown; /* a bit for each figure */
    size_t rows;    /* written so far */
} page;

/* One ratio, over all the rows that have it. */
typedef struct {
    char name[LONGEST_NAME], worst_row[LONGEST_NAME];
    size_t count;
    double geometric_mean, worst;
} tally;

typedef struct {
    void (*header)(const page *p);
    void (*row)(const page *p, const char *name, const standing *standings, size_t count);
    void (*summary)(const page *p, const tally *tallies, size_t count, const distribution *found);
} writer;

extern const writer table_writer, json_writer;

/* "WRONG RESULT", "CLIFF" or NULL. */
static inline const char *alarm_of(const standing *s) {
    if (s->wrong) return "WRONG RESULT";
    return s->entrant.role == STEP && s->figures[RELATIVE_SPEED] * cliff_ratio < 1 ? "CLIFF" : NULL;
}

static inline const char *caveat_of(const standing *s) {
    return s->entrant.generic_code ? "generic code" : NULL;
}

#endif
