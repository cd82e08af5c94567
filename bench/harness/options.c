#include "options.h"
#include "distribution.h"

#include <ctype.h>
#include <getopt.h>
#include <halfk/testing.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FLAGS = 48, MOST_THREADS = 1024, FIRST_FLAG_CODE = 256 };

common_options options;
const char *const precision_names[] = {"accurate", "strict", "fast", "normwise", NULL};
const char *const activation_type_names[] = {[HALFK_F16] = "f16", [HALFK_F32] = "f32", NULL};

static const char *threads = "1", *precision = "accurate", *isa, *rounds, *quick, *peers, *help;
static const char *mode = "suite", *count = "300", *seed = "1", *cold, *shares, *activations = "f16";

static const flag common_flags[] = {
    {"threads", "N", "threads, for halfk and the peers alike (1)", &threads},
    {"isa", "NAME", "the highest kernel set, such as avx2 or neon, for the peers too", &isa},
    {"mask", "LIST", "hide features of the CPU from halfk, such as avx_vnni", &options.mask},
    {"kernel", "NAME", "force a kernel wherever it can run; a wrong name lists them", &options.kernel},
    {"precision", "NAME", "accurate (the default), strict, fast or normwise", &precision},
    {"activations", "NAME", "the type of inputs and outputs: f16 (the default) or f32", &activations},
    {"peers", NULL, "race other libraries too, in a build by `bench/run --peers`", &peers},
    {"shares", "N", "also time the shares of N threads one by one, and count the slowest", &shares},
    {"cold", NULL, "rotate copies of the weights, so that they come from DRAM", &cold},
    {"mode", "NAME", "suite (the default); survey: random shapes against the peers; or sweep: finds cliffs",
     &mode},
    {"count", "N", "the shapes in a survey (300)", &count},
    {"seed", "N", "which shapes a survey draws (1)", &seed},
    {"filter", "TEXT", "run only the rows whose names contain this", &options.filter},
    {"rounds", "N", "interleaved rounds to take the median of (21)", &rounds},
    {"quick", NULL, "fewer and shorter rounds", &quick},
    {"json", "[=FILE]", "print JSON in place of the table, or write it to a file as well", &options.json},
    {"help", NULL, "print this", &help},
    {0},
};

/* Reads the digits at *cursor, and moves it past them. */
static bool scan_number(const char **cursor, size_t least, size_t most, size_t *number) {
    if (!isdigit((unsigned char)**cursor)) return false;
    char *end;
    unsigned long long value = strtoull(*cursor, &end, 10);
    *cursor = end;
    *number = (size_t)value;
    return value >= least && value <= most;
}

size_t parse_number(const char *what, const char *value, size_t least, size_t most) {
    const char *cursor = value;
    size_t number;
    if (!scan_number(&cursor, least, most, &number) || *cursor)
        fail("bad %s '%s': expected a whole number from %zu to %zu", what, value, least, most);
    return number;
}

extents parse_extents(const char *what, const char *value, size_t dimensions) {
    extents parsed = {{0}};
    const char *cursor = value;
    if (dimensions == 1) return (extents){{parse_number(what, value, 1, INT32_MAX)}};
    for (size_t i = 0; i < dimensions; i++, cursor++) {
        char separator = i + 1 < dimensions ? 'x' : '\0';
        if (!scan_number(&cursor, 1, INT32_MAX, &parsed.size[i]) || *cursor != separator)
            fail("bad %s '%s': expected %zu whole numbers from 1 to %d, joined by x", what, value, dimensions,
                 INT32_MAX);
    }
    return parsed;
}

size_t parse_choice(const char *what, const char *value, const char *const *names) {
    const char *known = names[0];
    for (size_t i = 0; names[i]; i++) {
        if (strcmp(value, names[i]) == 0) return i;
        if (i > 0) known = text("%s, %s", known, names[i]);
    }
    fail("bad %s '%s': expected one of %s", what, value, known);
}

const char *const *shapes_or(const char *const *suite) { return options.shapes[0] ? options.shapes : suite; }

static int argument_kind(const flag *f) {
    if (!f->argument) return no_argument;
    return f->argument[0] == '[' ? optional_argument : required_argument;
}

static void print_help(const command *accepted, const flag *flags) {
    printf("Usage: %s [FLAG]... [%s]...\n\n%s\n\n", program_name, accepted->shape_syntax, accepted->about);
    for (const flag *f = flags; f->name; f++) {
        const char *space = argument_kind(f) == required_argument ? " " : "";
        printf("  --%-18s %s\n", text("%s%s%s", f->name, space, f->argument ? f->argument : ""), f->help);
    }
}

/* An optional value must be joined to its flag. A word that follows one, and is no shape, was meant as its
 * value. */
static void refuse_detached_value(const flag *f, const char *next) {
    if (argument_kind(f) == optional_argument && next && next[0] != '-' && next[strspn(next, "0123456789x")])
        fail("write --%s=%s, with no space", f->name, next);
}

static void read_flags(const flag *flags, int argc, char **argv) {
    static const flag help_flag = {.name = "help", .value = &help};
    struct option known[MOST_FLAGS] = {{0}};
    for (int i = 0; flags[i].name; i++)
        known[i] = (struct option){flags[i].name, argument_kind(&flags[i]), NULL, FIRST_FLAG_CODE + i};
    /* The leading colon silences getopt's own messages. */
    for (int code; (code = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (code == ':') fail("%s needs a value", argv[optind - 1]);
        if (code == '?' && optopt > 0 && optopt < FIRST_FLAG_CODE)
            fail("bad flag or negative size '-%c': see --help", optopt);
        if (code == '?') fail("bad flag '%s': see --help", argv[optind - 1]);
        const flag *given = code == 'h' ? &help_flag : &flags[code - FIRST_FLAG_CODE];
        if (!optarg) refuse_detached_value(given, argv[optind]);
        if (given->value) *given->value = optarg ? optarg : "";
    }
}

static void force_kernel(const char *name) {
    if (halfk_force_kernel(name) == HALFK_OK) return;
    fprintf(stderr, "%s: error: bad --kernel '%s': expected one of", program_name, name);
    for (size_t i = 0; halfk_kernel_name(i); i++)
        fprintf(stderr, "%s %s", i ? "," : "", halfk_kernel_name(i));
    fputc('\n', stderr);
    exit(EXIT_FAILURE);
}

static void choose_kernels(void) {
    const char *cap = getenv("HALFK_MAX_ISA");
    if (cap && *cap && halfk_set_max_isa(cap) != HALFK_OK)
        warning("HALFK_MAX_ISA=%s names no kernel set, and is ignored", cap);
    if (halfk_mask_features(options.mask) != HALFK_OK)
        fail("bad --mask '%s': %s", options.mask, halfk_last_error());
    if (isa && halfk_set_max_isa(isa) != HALFK_OK) fail("bad --isa '%s': %s", isa, halfk_last_error());
    options.isa = halfk_isa();
    options.is_capped = isa || (cap && *cap);
    if (isa && strcmp(isa, options.isa) != 0) warning("%s cannot run here: using %s", isa, options.isa);
    if (options.kernel) force_kernel(options.kernel);
}

static const flag *find_flag(const flag *flags, const char *name) {
    for (const flag *f = flags; f && f->name; f++)
        if (strcmp(f->name, name) == 0) return f;
    return NULL;
}

static void choose_mode(const flag *own_mode) {
    static const char *const modes[] = {"suite", "survey", "sweep", NULL};
    if (!own_mode) parse_choice("--mode", mode, modes);
    const char *chosen = own_mode ? *own_mode->value : mode;
    options.survey = chosen && strcmp(chosen, "survey") == 0;
    if (options.survey && options.shapes[0]) fail("--mode survey draws its own shapes, so it takes none");
    options.sweep = chosen && strcmp(chosen, "sweep") == 0;
    if (options.sweep && (peers || shares || cold))
        fail("--mode sweep compares halfk with itself, so it takes no --peers, --shares or --cold");
    options.count = parse_number("--count", count, 1, MOST_SURVEYED);
    options.seed = parse_number("--seed", seed, 0, INT32_MAX);
}

void parse_options(const command *accepted, int argc, char **argv) {
    program_name = accepted->program;
    flag flags[MOST_FLAGS] = {{0}}, *next = flags;
    for (const flag *f = accepted->flags; f && f->name; f++) *next++ = *f;
    for (const flag *f = common_flags; f->name; f++)
        if (!find_flag(accepted->flags, f->name)) *next++ = *f;
    read_flags(flags, argc, argv);
    if (help) {
        print_help(accepted, flags);
        exit(EXIT_SUCCESS);
    }

    options.shape_syntax = accepted->shape_syntax;
    options.dimensions = accepted->dimensions;
    options.shapes = (const char *const *)argv + optind;
    for (int i = optind; i < argc; i++) parse_extents("shape", argv[i], accepted->dimensions);
    options.pool = halfk_openmp_threadpool(parse_number("--threads", threads, 1, MOST_THREADS));
    options.precision = (halfk_precision)parse_choice("--precision", precision, precision_names);
    options.activation_type = (halfk_type)parse_choice("--activations", activations, activation_type_names);
    choose_mode(find_flag(accepted->flags, "mode"));
    options.rounds = options.survey ? 3 : quick || options.sweep ? 5 : 21;
    if (rounds) options.rounds = parse_number("--rounds", rounds, 1, MOST_ROUNDS);
    options.turn_seconds = options.survey || options.sweep ? 2e-4 : quick ? 1e-3 : 3e-3;
    options.peers = peers != NULL;
    options.shares = shares ? parse_number("--shares", shares, 1, MOST_THREADS) : 0;
    options.cold = cold != NULL;
    choose_kernels();
}
