#include "survey.h"
#include "options.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

static uint64_t state;

size_t draw_extent(size_t least, size_t most) {
    double extent = (double)least * pow((double)(most + 1) / (double)least, next_uniform(&state));
    return (size_t)fmin(extent, (double)most);
}

size_t draw_choice(size_t count) { return (size_t)(next_uniform(&state) * (double)count); }

int run_survey(const char *title, unsigned shown, void (*run_drawn_row)(void)) {
    bool shows_progress = isatty(STDERR_FILENO) && !options.filter;
    begin_report(text("%s survey", title), shown | SHOW(HALFK_OVER_PEER));
    for (size_t row = 0; row < options.count; row++) {
        state = (uint64_t)options.seed << 32 | row;
        run_drawn_row();
        if (shows_progress) fprintf(stderr, "%zu of %zu\r", row + 1, options.count);
    }
    return finish_report();
}
