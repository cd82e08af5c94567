#include "flaw.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct flaw *offer(struct problem *problem, struct flaw flaw) {
    flaw.function = problem->function;
    flaw.status = HALFK_INVALID_ARGUMENT;
    flaw.next = problem->flaws;
    problem->flaws = allocate(1, sizeof flaw);
    *problem->flaws = flaw;
    return problem->flaws;
}

struct flaw *offer_size(struct problem *problem, const char *argument, size_t *field, size_t value) {
    return offer(problem, (struct flaw){
                              .argument = argument, .kind = WRONG_SIZE, .field = field, .value.size = value});
}

struct flaw *offer_int(struct problem *problem, const char *argument, void *field, int value) {
    return offer(
        problem,
        (struct flaw){.argument = argument, .kind = WRONG_INT, .field = field, .value.integer = value});
}

void offer_float(struct problem *problem, const char *argument, float *field, float value) {
    offer(problem,
          (struct flaw){.argument = argument, .kind = WRONG_FLOAT, .field = field, .value.real = value});
}

void offer_null(struct problem *problem, const char *argument, void *field) {
    void *pointer;
    memcpy(&pointer, field, sizeof pointer);
    if (pointer) offer(problem, (struct flaw){.argument = argument, .kind = WRONG_POINTER, .field = field});
}

void offer_unknown_enum(struct problem *problem, const char *argument, void *field, int last_known) {
    const int values[] = {last_known + 1, 256, INT_MAX, -1};
    int value = DRAW_FROM(&problem->random, values);
    offer_int(problem, argument, field, value);
}

void offer_non_float_type(struct problem *problem, const char *argument, halfk_type *field) {
    offer_unknown_enum(problem, argument, field, HALFK_I32);
    offer_int(problem, argument, field, one_in(&problem->random, 2) ? HALFK_I16 : HALFK_I32);
}

void offer_non_weight_type(struct problem *problem, const char *argument, halfk_type *field) {
    offer_unknown_enum(problem, argument, field, HALFK_BF16);
    offer_int(problem, argument, field, one_in(&problem->random, 2) ? HALFK_I16 : HALFK_I32);
}

void offer_overflow(struct problem *problem, const char *argument, size_t *field) {
    /* Times two bytes, the last of these wraps to a harmless size. */
    const size_t values[] = {SIZE_MAX, SIZE_MAX - 63, SIZE_MAX / 2 + 2};
    offer_size(problem, argument, field, DRAW_FROM(&problem->random, values))->derived = true;
}

void offer_past_limit(struct problem *problem, const char *argument, size_t *field, size_t limit) {
    const size_t values[] = {limit + 1, SIZE_MAX / 2 + 1, SIZE_MAX};
    offer_size(problem, argument, field, DRAW_FROM(&problem->random, values))->status = HALFK_UNSUPPORTED;
}

void offer_wrong_strides(struct problem *problem, const char *argument, size_t *field,
                         const struct tensor *tensor) {
    if (!tensor->data) return;
    if (tensor->columns > 1) offer_size(problem, argument, field, tensor->columns - 1);
    if (tensor->rows > 1) offer_overflow(problem, argument, field);
}

void offer_wrong_activations(struct problem *problem, halfk_activation *activation) {
    halfk_activation_kind kind = activation->kind;
    bool uses_beta = kind == HALFK_CLIP || kind == HALFK_HARD_SIGMOID;
    offer_unknown_enum(problem, "activation.kind", &activation->kind, HALFK_GELU_TANH);
    if (uses_beta || kind == HALFK_LEAKY_RELU) offer_float(problem, "alpha", &activation->alpha, NAN);
    if (uses_beta) offer_float(problem, "beta", &activation->beta, NAN);
    if (kind == HALFK_CLIP) offer_float(problem, "alpha", &activation->alpha, 1000);
}

/* Applies the flaw, or takes it back if it is applied. */
static void toggle(struct flaw *flaw) {
    static const size_t sizes[] = {sizeof(void *), sizeof(size_t), sizeof(int), sizeof(float)};
    char former[sizeof flaw->value];
    memcpy(former, flaw->field, sizes[flaw->kind]);
    memcpy(flaw->field, &flaw->value, sizes[flaw->kind]);
    memcpy(&flaw->value, former, sizes[flaw->kind]);
}

static void print_value(const struct flaw *flaw, char *text, size_t size) {
    switch (flaw->kind) {
    case WRONG_POINTER: snprintf(text, size, "NULL"); break;
    case WRONG_SIZE: snprintf(text, size, "%zu", flaw->value.size); break;
    case WRONG_INT: snprintf(text, size, "%d", flaw->value.integer); break;
    case WRONG_FLOAT: snprintf(text, size, "%g", flaw->value.real); break;
    }
}

void expect_flaw_refused(struct problem *problem, struct flaw *flaw, struct pool pool) {
    char value[32];
    print_value(flaw, value, sizeof value);
    size_t description_end = strlen(problem->description);
    problem_describe(problem, ", but %s is %s", flaw->argument, value);
    toggle(flaw);
    halfk_status status = problem_run(problem, pool);
    toggle(flaw);
    expect_refusal(status, flaw->status, flaw->function, flaw->derived ? NULL : flaw->argument,
                   flaw->derived ? NULL : value);
    expect_untouched_outputs(problem);
    problem->description[description_end] = '\0';
}

void expect_drawn_flaws_refused(struct problem *problem, struct source *source, struct pool pool) {
    size_t offered = 0;
    for (const struct flaw *flaw = problem->flaws; flaw; flaw = flaw->next) offered++;
    if (offered == 0) return;

    struct flaw *drawn[2];
    for (size_t i = 0; i < COUNT_OF(drawn); i++) {
        drawn[i] = problem->flaws;
        for (size_t skip = draw_below(source, offered); skip > 0 && drawn[i]->next; skip--)
            drawn[i] = drawn[i]->next;
    }
    expect_flaw_refused(problem, drawn[0], pool);
    if (drawn[0]->field == drawn[1]->field) return;

    toggle(drawn[0]);
    toggle(drawn[1]);
    halfk_status status = problem_run(problem, pool);
    toggle(drawn[1]);
    toggle(drawn[0]);
    expect(status != HALFK_OK, "a wrong %s and a wrong %s were accepted", drawn[0]->argument,
           drawn[1]->argument);
    expect_untouched_outputs(problem);
}

void destroy_flaws(struct flaw *flaws) {
    while (flaws) {
        struct flaw *next = flaws->next;
        free(flaws);
        flaws = next;
    }
}
