#include "sweep.h"
#include "options.h"

#include <string.h>

enum { EVERY_SIZE_TO = 18, MOST_STEPS = 192, CONFIRMING_ROUNDS = 15 };

typedef struct {
    const char *shape, *name;
    bool is_racing;
} step;

/* A row's data may be on the stack of the function that enters it. So each step is entered from within the
 * finish_row of the one before, and the last of them starts the race. */
static struct {
    shape_runner *run_shape;
    const void *kind;
    step steps[MOST_STEPS];
    size_t count, next;
    const char *row_name;
    standing *standings;
} current;

static bool note_name(const char *name) {
    current.row_name = name;
    return false;
}

/* NULL if the shape is ruled out. */
static const char *row_name_of(const char *shape) {
    current.row_name = NULL;
    divert_rows(&(diversion){.begin = note_name});
    current.run_shape(shape, current.kind);
    divert_rows(NULL);
    return current.row_name;
}

static void enter_next_step(void) {
    while (current.next < current.count && !current.steps[current.next].is_racing) current.next++;
    if (current.next < current.count)
        current.run_shape(current.steps[current.next].shape, current.kind);
    else
        current.standings = race(&(size_t){0});
}

static bool begin_step(const char *name) { return name != NULL; }

static void finish_step(void) {
    make_step(current.steps[current.next++].name);
    enter_next_step();
}

/* A standing for each step that is racing, in order. */
static standing *race_steps(void) {
    current.next = 0;
    divert_rows(&(diversion){begin_step, finish_step});
    enter_next_step();
    divert_rows(NULL);
    return current.standings;
}

/* Among so many pairs, noise alone makes some cliffs. So those near one race again, for longer and in new
 * memory. */
static void confirm_cliffs(standing *standings) {
    const double suspect_ratio = 1.1;
    bool any = false;
    for (size_t i = 0; i < current.count; i++) current.steps[i].is_racing = false;
    for (size_t i = 0; i < current.count; i++) {
        if (!(standings[i].figures[RELATIVE_SPEED] * suspect_ratio < 1)) continue;
        any = current.steps[i].is_racing = true;
        for (step *larger = current.steps + i; larger < current.steps + current.count; larger++)
            larger->is_racing |= larger->name == standings[i].fastest_larger;
    }
    if (!any) return;
    const size_t rounds = options.rounds;
    if (rounds > 1 && rounds < CONFIRMING_ROUNDS) options.rounds = CONFIRMING_ROUNDS;
    const standing *again = race_steps();
    options.rounds = rounds;
    for (size_t i = 0; i < current.count; i++) {
        if (!current.steps[i].is_racing) continue;
        if (standings[i].figures[RELATIVE_SPEED] * suspect_ratio < 1) standings[i] = *again;
        again++;
    }
}

/* Every small size; then four to each doubling, and the sizes on both sides of each power of two. */
static size_t size_after(size_t size) {
    size_t power = 1;
    while (power <= size / 2) power *= 2;
    if (size < EVERY_SIZE_TO || size == power) return size + 1;
    size_t next = (size / (power / 4) + 1) * (power / 4);
    return next == 2 * power && size < next - 1 ? next - 1 : next;
}

static const char *spell(extents shape) {
    const char *spelling = text("%zu", shape.size[0]);
    for (size_t i = 1; i < options.dimensions; i++) spelling = text("%sx%zu", spelling, shape.size[i]);
    return spelling;
}

static void list_steps(extents shape, size_t axis) {
    const size_t twice = product(shape.size[axis], 2), last = twice > 16 ? twice : 16;
    current.count = 0;
    for (shape.size[axis] = 1; shape.size[axis] <= last; shape.size[axis] = size_after(shape.size[axis])) {
        const char *spelling = spell(shape), *name = row_name_of(spelling);
        if (name) current.steps[current.count++] = (step){spelling, name, true};
    }
}

void sweep(const char *shape, shape_runner *run_shape, const void *kind) {
    current.run_shape = run_shape;
    current.kind = kind;
    const extents sizes = parse_extents("shape", shape, options.dimensions);
    const char *axis_name = options.shape_syntax;
    for (size_t axis = 0; axis < options.dimensions; axis++) {
        const int length = (int)strcspn(axis_name, "x");
        const char *whole = row_name_of(spell(sizes)); /* `shape` may have gone with the last row's memory */
        if (!whole) fail("bad shape '%s': it does not suit the other flags", spell(sizes));
        if (begin_row(text("%.*s of %s", length, axis_name, whole))) {
            list_steps(sizes, axis);
            standing *standings = race_steps();
            confirm_cliffs(standings);
            report_row(standings, current.count);
        }
        axis_name += length + 1;
    }
}
