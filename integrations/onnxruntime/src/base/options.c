#include "base/options.h"

#include <stdlib.h>
#include <string.h>

#include "base/system.h"

enum { MAX_THREADS = 4096 };

struct options default_options(void) {
    return (struct options){.precision = HALFK_NORMWISE, .threads = usable_cpus()};
}

static halfk_precision parse_precision(const char *text) {
    static const char *const names[] = {[HALFK_ACCURATE] = "accurate",
                                        [HALFK_STRICT] = "strict",
                                        [HALFK_FAST] = "fast",
                                        [HALFK_NORMWISE] = "normwise"};
    for (size_t i = 0; i < LENGTH(names); i++)
        if (strcmp(text, names[i]) == 0) return (halfk_precision)i;
    fail("precision is \"%s\", but must be normwise, accurate, strict or fast", text);
}

static bool parse_switch(const char *name, const char *text) {
    if (strcmp(text, "0") != 0 && strcmp(text, "1") != 0)
        fail("%s is \"%s\", but must be 0 or 1", name, text);
    return *text == '1';
}

static size_t parse_threads(const char *text) {
    char *end;
    long threads = strtol(text, &end, 10);
    if (!*text || *end || threads < 0 || threads > MAX_THREADS)
        fail("threads is \"%s\", but must be a whole number from 1 to %d, or 0 for the default", text,
             MAX_THREADS);
    return threads ? (size_t)threads : usable_cpus();
}

void set_option(struct options *options, const char *name, const char *text) {
    if (strcmp(name, "precision") == 0)
        options->precision = parse_precision(text);
    else if (strcmp(name, "fp32_as_fp16") == 0)
        options->fp32_as_fp16 = parse_switch(name, text);
    else if (strcmp(name, "take_all") == 0)
        options->take_all = parse_switch(name, text);
    else if (strcmp(name, "threads") == 0)
        options->threads = parse_threads(text);
    else
        fail("there is no option \"%s\": the options are precision, fp32_as_fp16, threads and take_all",
             name);
}
