/* How a family of calls joins the tests of what every call promises. Each file in tests/families/ registers
 * its own, and so gets the tests of guard pages, pools, stack, bad input and failed allocation, and the
 * fuzzer. */
#ifndef HALFK_TESTS_FAMILY_H
#define HALFK_TESTS_FAMILY_H

#include "problem.h"

/* A family's samples are numbered on from the last family's. Each function that makes them tests *index with
 * among(), list by list, and returns NULL if it lies past them all. Any function may be NULL. */
struct family {
    const char *name;

    /* Every entry point and each of its main paths, at ragged sizes. The setting is tame. */
    struct problem *(*small_sample)(size_t *index, struct setting setting);

    /* The calls that take a pool, with enough work for several tasks. */
    struct problem *(*large_sample)(size_t *index);

    /* Draws one case, of a few megabytes and milliseconds at most, and checks it. */
    void (*check_drawn_case)(struct source *source);
    size_t drawn_cases; /* in a full run */
};

/* `FAMILY(name, .small_sample = ..., ...)` registers one. */
#define FAMILY(title, ...)                                                                                   \
    __attribute__((constructor)) static void register_family_##title(void) {                                 \
        register_family((struct family){.name = #title, __VA_ARGS__});                                       \
    }

void register_family(struct family family);

/* Whether the index falls among the next `count` samples. If not, it moves past them. */
bool among(size_t *index, size_t count);

/* The call matches the reference on a drawn pool, and with drawn flaws it is refused and writes nothing. */
void check_valid_and_broken(struct problem *problem, struct source *source);

size_t draw_size_or_zero(struct source *source, size_t most);

/* ---- For the tests ---- */

/* The families in use, in the order of their names; NULL past the last. */
const struct family *family_at(size_t index);

/* Any registered family, or NULL. */
const struct family *family_named(const char *name);

/* Once this is called, only the families that were chosen are in use. */
void choose_family(const struct family *family);

/* Checks the first `count` of a family's seeded cases. */
void check_drawn_cases(const struct family *family, size_t count);

#endif
