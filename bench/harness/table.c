/* The report as a table for people: a line for each contender. */
#include "options.h"
#include "peers.h"
#include "writers.h"

#include <math.h>
#include <string.h>

enum { ROW_WIDTH = 27, NAME_WIDTH = 21, FIGURE_WIDTH = 9, MOST_LOSERS_SHOWN = 50 };

static const char *const headings[FIGURE_COUNT] = {
    [SECONDS] = "time", [GFLOPS] = "GFLOP/s",        [NS_PER_BLOCK] = "ns/block",    [PEAK_SHARE] = "of peak",
    [GBPS] = "GB/s",    [MEMORY_SHARE] = "of plain", [HALFK_OVER_PEER] = "halfk is", [RMS_ERROR] = "error",
};

static const char *duration(double seconds) {
    static const char *const units[] = {"ns", "us", "ms", "s"};
    double value = seconds * 1e9;
    size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < LENGTH(units); unit++) value /= 1000;
    return text("%.*f %s", (value < 99.95) + (value < 9.995), value, units[unit]);
}

static const char *cell(figure which, double value) {
    if (isnan(value)) return "";
    switch (which) {
    case SECONDS: return duration(value);
    case NS_PER_BLOCK: return text("%.3f", value);
    case PEAK_SHARE:
    case MEMORY_SHARE: return text("%.0f%%", 100 * value);
    case HALFK_OVER_PEER: return text("%.2fx", value);
    case RMS_ERROR: return text("%.2e", value);
    default: return text("%.1f", value);
    }
}

/* All ratios share one column, in which more than 1 means that the row's first line is the faster. A sweep
 * has no such line, so there it is each step that is compared with the fastest larger one. */
static bool has_column(const page *p, int which) {
    if (which == HALFK_OVER_PEER) return p->shown & (1U << RELATIVE_SPEED | 1U << HALFK_OVER_PEER);
    return which != RELATIVE_SPEED && p->shown >> which & 1;
}

static double value_in_column(const standing *s, int which) {
    if (which != HALFK_OVER_PEER || s->entrant.role == PEER) return s->figures[which];
    return s->entrant.role == STEP ? s->figures[RELATIVE_SPEED] : 1 / s->figures[RELATIVE_SPEED];
}

/* A survey or a sweep has too many, unless a filter picks among them. */
static bool lists_rows(void) { return !(options.survey || options.sweep) || options.filter; }

static void write_header(const page *p) {
    fprintf(p->file, "halfk %s, %s: %s\n", halfk_version(), p->title, p->cpu);
    fprintf(p->file, "%s kernels, %s, %zu thread%s, %smedians of %zu rounds\n", options.isa,
            precision_names[options.precision], options.pool.threads, options.pool.threads > 1 ? "s" : "",
            options.cold ? "weights from DRAM, " : "", options.rounds);
    if (options.activation_type == HALFK_F32) fputs("The activations are fp32\n", p->file);
    if (options.mask) fprintf(p->file, "halfk runs without %s\n", options.mask);
    if (options.kernel) fprintf(p->file, "%s is forced wherever it can run\n", options.kernel);
    for (size_t i = 0; racing_peers()[i]; i++)
        fprintf(p->file, "%s %s%s", racing_peers()[i]->name, peer_description(i),
                racing_peers()[i + 1] ? ", " : "\n");
    if (!lists_rows()) return;
    fprintf(p->file, "\n%*s", ROW_WIDTH + 1 + NAME_WIDTH, "");
    for (int i = 0; i < FIGURE_COUNT; i++)
        if (has_column(p, i)) fprintf(p->file, " %*s", FIGURE_WIDTH, headings[i]);
    fputc('\n', p->file);
}

static void write_row(const page *p, const char *name, const standing *standings, size_t count) {
    if (!lists_rows() && !standings->wrong) return;
    bool name_fits = strlen(name) <= ROW_WIDTH;
    if (!name_fits) fprintf(p->file, "%s\n", name);
    for (const standing *s = standings; s < standings + count; s++) {
        fprintf(p->file, "%-*s %-*s", ROW_WIDTH, s == standings && name_fits ? name : "", NAME_WIDTH,
                s->entrant.name);
        for (int i = 0; i < FIGURE_COUNT; i++) {
            /* How long a peak loop happens to be says nothing. */
            bool is_noise = i == SECONDS && s->entrant.role == YARDSTICK && s->entrant.work > 0;
            if (has_column(p, i))
                fprintf(p->file, " %*s", FIGURE_WIDTH,
                        is_noise ? "" : cell((figure)i, value_in_column(s, i)));
        }
        if (s->entrant.form) fprintf(p->file, "  %s", s->entrant.form);
        if (caveat_of(s)) fprintf(p->file, "  (%s)", caveat_of(s));
        if (alarm_of(s)) fprintf(p->file, "  %s", alarm_of(s));
        fputc('\n', p->file);
    }
}

static void write_survey(FILE *file, const distribution *found) {
    fprintf(file, "\n%-10s", "percentile");
    for (size_t i = 0; i < PERCENTILES; i++) fprintf(file, " %7d", found->percentiles[i].percent);
    fprintf(file, "\n%-10s", "halfk is");
    for (size_t i = 0; i < PERCENTILES; i++) fprintf(file, " %6.2fx", found->percentiles[i].ratio);
    fprintf(file,
            "\n\nOf %zu shapes that take the best peer %.0f us or more, %zu (%.1f%%) are below %.1fx and %zu "
            "below %.1fx\n",
            found->long_calls.count, short_call_seconds * 1e6, found->long_calls.losing,
            100 * (double)found->long_calls.losing / fmax(1, (double)found->long_calls.count), losing_ratio,
            found->long_calls.far_losing, far_losing_ratio);
    fprintf(file,
            "Of %zu shorter ones, %zu take over %.0f ns more than it, and the worst excess is %.0f ns\n",
            found->short_calls.count, found->short_calls.losing, allowed_excess_seconds * 1e9,
            found->short_calls.worst_excess * 1e9);
}

static void write_losers(FILE *file, const distribution *found) {
    if (found->loser_count > 0) fprintf(file, "\n%9s %9s %9s\n", "time lost", "time", "halfk is");
    for (size_t i = 0; i < found->loser_count && i < MOST_LOSERS_SHOWN; i++) {
        const finding *f = &found->losers[i];
        fprintf(file, "%9s %9s %8.2fx  %-*s  %s%sagainst %s\n", duration(seconds_lost(f)),
                duration(f->seconds), f->ratio, ROW_WIDTH + NAME_WIDTH, f->row, f->kernel,
                *f->kernel ? " " : "", f->rival);
    }
    if (found->loser_count > MOST_LOSERS_SHOWN)
        fprintf(file, "and %zu more, which --json lists\n", found->loser_count - MOST_LOSERS_SHOWN);
}

static void write_summary(const page *p, const tally *tallies, size_t count, const distribution *found) {
    const int width = ROW_WIDTH + 1 + NAME_WIDTH;
    if (count > 0)
        fprintf(p->file, "\n%-*s %9s %9s %9s\n", width, "Speed ratios", "cases", "geomean", "worst");
    for (const tally *t = tallies; t < tallies + count; t++)
        fprintf(p->file, "%-*s %9zu %8.2fx %8.2fx  %s\n", width, t->name, t->count, t->geometric_mean,
                t->worst, t->worst_row);
    if (found->count > 0 && options.survey) write_survey(p->file, found);
    if (options.sweep)
        fprintf(p->file, "\n%zu of %zu sizes take over %.2f times as long as a larger one\n",
                found->loser_count, found->count, cliff_ratio);
    write_losers(p->file, found);
}

const writer table_writer = {write_header, write_row, write_summary};
