/* The report as one JSON object. A figure that does not apply is left out. */
#include "options.h"
#include "peers.h"
#include "writers.h"

#include <math.h>

static const char *const figure_keys[FIGURE_COUNT] = {
    [SECONDS] = "seconds",
    [GFLOPS] = "gflops",
    [NS_PER_BLOCK] = "ns_per_block",
    [PEAK_SHARE] = "peak_share",
    [GBPS] = "gbps",
    [MEMORY_SHARE] = "memory_share",
    [RELATIVE_SPEED] = "relative_speed",
    [HALFK_OVER_PEER] = "halfk_over_peer",
    [RMS_ERROR] = "error",
};

static const char *const role_names[] = {[SUBJECT] = "subject",
                                         [VARIANT] = "variant",
                                         [STEP] = "step",
                                         [PEER] = "peer",
                                         [YARDSTICK] = "yardstick"};

/* The bytes of the UTF-8 character at c, or 0 if there is none: a file's name may hold any bytes. */
static size_t character_length(const unsigned char *c) {
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (*c < 0x80) return 1;
    if (*c < 0xC0 || *c >= 0xF8) return 0;
    size_t length = 2U + (*c >= 0xE0) + (*c >= 0xF0);
    uint32_t code = *c & 0x7FU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((c[i] & 0xC0) != 0x80) return 0;
        code = code << 6 | (c[i] & 0x3FU);
    }
    bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code >= least[length] && code <= 0x10FFFF && !is_surrogate ? length : 0;
}

/* `before` is the punctuation that leads to the member. A NULL value writes nothing. */
static void write_string(FILE *file, const char *before, const char *key, const char *value) {
    if (!value) return;
    fprintf(file, "%s\"%s\": \"", before, key);
    for (const unsigned char *c = (const unsigned char *)value; *c;) {
        size_t length = character_length(c);
        if (length == 0)
            fputs("\\ufffd", file);
        else if (*c < ' ' || *c == '"' || *c == '\\')
            fprintf(file, "\\u%04x", *c);
        else
            fwrite(c, 1, length, file);
        c += length ? length : 1;
    }
    fputc('"', file);
}

static void write_number(FILE *file, const char *key, double value) {
    if (isfinite(value)) fprintf(file, ", \"%s\": %.5g", key, value);
}

static void write_header(const page *p) {
    write_string(p->file, "{", "benchmark", p->title);
    write_string(p->file, ", ", "halfk", halfk_version());
    write_string(p->file, ", ", "cpu", p->cpu);
    write_string(p->file, ", ", "isa", options.isa);
    write_string(p->file, ", ", "mask", options.mask);
    write_string(p->file, ", ", "kernel", options.kernel);
    write_string(p->file, ", ", "precision", precision_names[options.precision]);
    write_string(p->file, ", ", "activations", activation_type_names[options.activation_type]);
    write_number(p->file, "threads", (double)options.pool.threads);
    write_number(p->file, "rounds", (double)options.rounds);
    fprintf(p->file, ", \"cold\": %s", options.cold ? "true" : "false");
    fputs(",\n \"peers\": {", p->file);
    for (size_t i = 0; racing_peers()[i]; i++)
        write_string(p->file, i ? ", " : "", racing_peers()[i]->name, peer_description(i));
    fputs("},\n \"rows\": [", p->file);
}

static void write_row(const page *p, const char *name, const standing *standings, size_t count) {
    write_string(p->file, p->rows ? ",\n  {" : "\n  {", "name", name);
    fputs(", \"contenders\": [", p->file);
    for (const standing *s = standings; s < standings + count; s++) {
        write_string(p->file, s > standings ? ",\n   {" : "\n   {", "name", s->entrant.name);
        write_string(p->file, ", ", "role", role_names[s->entrant.role]);
        write_string(p->file, ", ", "form", s->entrant.form);
        write_string(p->file, ", ", "alarm", alarm_of(s));
        write_string(p->file, ", ", "caveat", caveat_of(s));
        for (int i = 0; i < FIGURE_COUNT; i++)
            if (p->shown >> i & 1) write_number(p->file, figure_keys[i], s->figures[i]);
        fputc('}', p->file);
    }
    fputs("]}", p->file);
}

static void write_findings(FILE *file, const distribution *found) {
    fprintf(file, ",\n \"findings\": {\"cases\": %zu", found->count);
    if (options.survey) {
        fprintf(file, ", \"seed\": %zu, \"long\": %zu, \"long_losing\": %zu, \"long_far_losing\": %zu",
                options.seed, found->long_calls.count, found->long_calls.losing,
                found->long_calls.far_losing);
        fprintf(file, ", \"short\": %zu, \"short_losing\": %zu", found->short_calls.count,
                found->short_calls.losing);
        write_number(file, "worst_excess", found->short_calls.worst_excess);
    }
    fputs(", \"losers\": [", file);
    for (const finding *f = found->losers; f < found->losers + found->loser_count; f++) {
        write_string(file, f > found->losers ? ",\n  {" : "\n  {", "name", f->row);
        write_number(file, "ratio", f->ratio);
        write_number(file, "seconds_lost", seconds_lost(f));
        write_string(file, ", ", "form", f->kernel);
        write_string(file, ", ", "rival", f->rival);
        fputc('}', file);
    }
    fputs("]}", file);
}

static void write_summary(const page *p, const tally *tallies, size_t count, const distribution *found) {
    fputs("],\n \"summary\": [", p->file);
    for (const tally *t = tallies; t < tallies + count; t++) {
        write_string(p->file, t > tallies ? ",\n  {" : "\n  {", "name", t->name);
        write_number(p->file, "cases", (double)t->count);
        write_number(p->file, "geometric_mean", t->geometric_mean);
        write_number(p->file, "worst", t->worst);
        write_string(p->file, ", ", "worst_row", t->worst_row);
        fputc('}', p->file);
    }
    fputc(']', p->file);
    if (found->count > 0) write_findings(p->file, found);
    fputs("}\n", p->file);
}

const writer json_writer = {write_header, write_row, write_summary};
