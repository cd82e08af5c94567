#include "support/options.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ONNX Runtime files a provider's options under its name in lower case. */
static const char PREFIX[] = "ep.halfkexecutionprovider.";
enum { MAX_THREADS = 4096 };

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
    if (*end || threads < 1 || threads > MAX_THREADS)
        fail("threads is \"%s\", but must be a whole number from 1 to %d", text, MAX_THREADS);
    return (size_t)threads;
}

struct options read_options(const OrtKeyValuePairs *entries) {
    struct options options = {.precision = HALFK_NORMWISE, .threads = (size_t)sysconf(_SC_NPROCESSORS_ONLN)};
    const char *const *keys, *const *values;
    size_t count;
    ort->GetKeyValuePairs(entries, &keys, &values, &count);
    for (size_t i = 0; i < count; i++) {
        if (strncmp(keys[i], PREFIX, strlen(PREFIX)) != 0) continue;
        const char *name = keys[i] + strlen(PREFIX);
        if (strcmp(name, "precision") == 0)
            options.precision = parse_precision(values[i]);
        else if (strcmp(name, "fp32_as_fp16") == 0)
            options.fp32_as_fp16 = parse_switch(name, values[i]);
        else if (strcmp(name, "threads") == 0)
            options.threads = parse_threads(values[i]);
        else
            fail("there is no option \"%s\": the options are precision, fp32_as_fp16 and threads", name);
    }
    return options;
}
