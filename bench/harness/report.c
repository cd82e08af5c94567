#include "report.h"
#include "options.h"
#include "peers.h"
#include "writers.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#if defined(__APPLE__)
#include <sys/sysctl.h>
#endif

enum { MOST_TALLIES = 32 };

static struct {
    const writer *format;
    page sheet;
} outputs[2];
static size_t output_count;

static tally tallies[MOST_TALLIES];
static size_t tally_count;
static const char *row_name;
static const diversion *diverted;
static bool halfk_was_wrong;
static char *held_json;
static size_t held_bytes;

static const char *cpu_name(void) {
    static char name[LONGEST_NAME];
    static struct utsname host;
#if defined(__APPLE__)
    sysctlbyname("machdep.cpu.brand_string", name, &(size_t){sizeof name}, NULL, 0);
#else
    /* A virtual machine's name for its CPU is often vague, so add the numbers that identify it. */
    char line[256], brand[64] = "", family[8] = "?", model[8] = "?", maker[8] = "", part[8] = "";
    FILE *file = fopen("/proc/cpuinfo", "r");
    while (file && !brand[0] && fgets(line, sizeof line, file)) {
        sscanf(line, "cpu family : %7s", family);
        sscanf(line, "model : %7s", model);
        sscanf(line, "model name : %63[^\n]", brand);
        sscanf(line, "CPU implementer : %7s", maker);
        sscanf(line, "CPU part : %7s", part);
    }
    if (file) fclose(file);
    if (brand[0]) snprintf(name, sizeof name, "%s (family %s model %s)", brand, family, model);
    if (part[0]) snprintf(name, sizeof name, "Arm (implementer %s part %s)", maker, part);
#endif
    return name[0] || uname(&host) ? name : host.machine;
}

static void add_output(const writer *format, page sheet) {
    outputs[output_count].format = format;
    outputs[output_count++].sheet = sheet;
}

/* The JSON waits in memory until the run has succeeded, so that a failure leaves an earlier file as it was.
 */
static FILE *hold_json(void) {
    struct stat status;
    bool is_new = lstat(options.json, &status) != 0;
    FILE *trial = fopen(options.json, "a");
    if (!trial) fail("cannot write %s: %s", options.json, strerror(errno));
    fclose(trial);
    if (is_new) remove(options.json);
    FILE *held = open_memstream(&held_json, &held_bytes);
    if (!held) fail("out of memory");
    return held;
}

static void save_json(void) {
    FILE *file = fopen(options.json, "w");
    if (!file || fwrite(held_json, 1, held_bytes, file) != held_bytes || fclose(file))
        fail("cannot write %s: %s", options.json, strerror(errno));
}

void begin_report(const char *title, unsigned shown) {
    if (options.peers && !*racing_peers()) fail("--peers needs a build that has them: use bench/run --peers");
    shown |= SHOW(SECONDS) | SHOW(RMS_ERROR) | (options.peers ? SHOW(HALFK_OVER_PEER) : 0);
    if (options.sweep) shown = SHOW(SECONDS) | SHOW(RELATIVE_SPEED);
    cap_peers();
    page sheet = {.file = stdout, .cpu = cpu_name(), .shown = shown};
    snprintf(sheet.title, sizeof sheet.title, "%s%s", title, options.sweep ? " sweep" : "");
    if (!options.json || *options.json) add_output(&table_writer, sheet);
    if (options.json && *options.json) sheet.file = hold_json();
    if (options.json) add_output(&json_writer, sheet);
}

void divert_rows(const diversion *to) { diverted = to; }

bool begin_row(const char *name) {
    reseed();
    if (diverted) return diverted->begin(name);
    row_name = name;
    return !options.filter || strstr(name, options.filter);
}

static void add_to_tally(const char *name, const char *row, double ratio) {
    if (!isfinite(ratio)) return;
    tally *t = tallies;
    while (t < tallies + tally_count && strcmp(t->name, name) != 0) t++;
    if (t == tallies + tally_count) {
        if (tally_count++ == MOST_TALLIES) fail("the summary has more than %d lines", MOST_TALLIES);
        *t = (tally){.geometric_mean = 1, .worst = INFINITY};
        snprintf(t->name, sizeof t->name, "%s", name);
    }
    t->geometric_mean *= pow(ratio / t->geometric_mean, 1 / (double)++t->count);
    if (ratio >= t->worst) return;
    t->worst = ratio;
    snprintf(t->worst_row, sizeof t->worst_row, "%s", row);
}

static void tally_row(const standing *standings, size_t count) {
    double over_best_peer = INFINITY;
    const char *best_peer = NULL;
    for (const standing *s = standings; s < standings + count; s++) {
        const contender *c = &s->entrant;
        double relative = s->figures[RELATIVE_SPEED];
        if (s->wrong && c->role != PEER) halfk_was_wrong = true;
        if (s->fastest_larger)
            add_finding(relative, s->figures[SECONDS], c->name, c->form ? c->form : "", s->fastest_larger);
        if (c->role == VARIANT)
            add_to_tally(text("%s / %s", standings->entrant.name, c->name), row_name, 1 / relative);
        add_to_tally(text("halfk / %s", c->name), row_name, s->figures[HALFK_OVER_PEER]);
        /* A survey looks for losses, and a loss to generic code is one too. */
        if (s->wrong || (c->generic_code && !options.survey)) continue;
        if (s->figures[HALFK_OVER_PEER] < over_best_peer) {
            over_best_peer = s->figures[HALFK_OVER_PEER];
            best_peer = c->name;
        }
    }
    add_to_tally("halfk / best peer", row_name, over_best_peer);
    const contender *subject = &standings->entrant;
    if (options.survey && best_peer)
        add_finding(over_best_peer, standings->figures[SECONDS], row_name, subject->form ? subject->form : "",
                    best_peer);
    if (options.survey && !best_peer && !options.peers) fail("--mode survey needs --peers");
}

void report_row(const standing *standings, size_t count) {
    tally_row(standings, count);
    for (size_t i = 0; i < output_count; i++) {
        page *sheet = &outputs[i].sheet;
        /* The header waits for the first row, so that a bad file or shape prints its error alone. */
        if (sheet->rows == 0) outputs[i].format->header(sheet);
        outputs[i].format->row(sheet, row_name, standings, count);
        sheet->rows++;
        fflush(sheet->file);
    }
    release_row();
}

void finish_row(void) {
    if (diverted) {
        diverted->finish();
        return;
    }
    size_t count;
    const standing *standings = race(&count);
    report_row(standings, count);
}

int finish_report(void) {
    if (outputs[0].sheet.rows == 0) fail("no row's name contains '%s'", options.filter);
    distribution found = distribution_of_findings();
    for (size_t i = 0; i < output_count; i++) {
        FILE *file = outputs[i].sheet.file;
        outputs[i].format->summary(&outputs[i].sheet, tallies, tally_count, &found);
        if (fflush(file) || ferror(file)) fail("cannot write the results: %s", strerror(errno));
    }
    release_row();
    if (halfk_was_wrong) fail("a result of halfk's is far from the reference, or overflows fp16");
    if (held_json) save_json();
    return EXIT_SUCCESS;
}
