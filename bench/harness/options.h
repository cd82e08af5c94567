/* The command line. Whatever is wrong with it ends the program with one line. */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include "support.h"

enum { MOST_ROUNDS = 200, MOST_DIMENSIONS = 8 };

typedef struct {
    const char *name;
    const char *argument; /* for --help. NULL: it takes none. In brackets: it is optional. */
    const char *help;
    const char **value; /* set to the argument, or to "" without one */
} flag;

typedef struct {
    const char *program, *about;
    const char *shape_syntax; /* "MxNxK" */
    size_t dimensions;        /* of a shape */
    const flag *flags;        /* its own, ended by one with no name; or NULL. They may replace --mode. */
} command;

typedef struct {
    size_t size[MOST_DIMENSIONS];
} extents;

typedef struct {
    halfk_threadpool pool;
    const char *isa;    /* the kernel set in use */
    bool is_capped;     /* by --isa or HALFK_MAX_ISA */
    const char *mask;   /* the features that are hidden from halfk, or NULL */
    const char *kernel; /* that is forced, or NULL */
    halfk_precision precision;
    halfk_type activation_type; /* of the inputs and outputs: F16 or F32 */
    size_t shares;              /* see shares.h; 0: none */
    size_t rounds;
    double turn_seconds; /* how long a contender runs in each round */
    bool peers;
    bool cold;          /* see cold.h */
    bool survey;        /* see survey.h */
    bool sweep;         /* see sweep.h */
    size_t count, seed; /* of a survey */
    const char *filter;
    const char *json; /* NULL: none. "": stdout. */
    const char *shape_syntax;
    size_t dimensions;
    const char *const *shapes; /* well formed, and ended by NULL */
} common_options;

extern common_options options;
extern const char *const precision_names[], *const activation_type_names[];

void parse_options(const command *accepted, int argc, char **argv);

/* `what` names the value in an error. */
size_t parse_number(const char *what, const char *value, size_t least, size_t most);
extents parse_extents(const char *what, const char *value, size_t dimensions);      /* "3x3" */
size_t parse_choice(const char *what, const char *value, const char *const *names); /* ended by NULL */

/* The command line's shapes if there are any, or else the suite. */
const char *const *shapes_or(const char *const *suite);

#endif
