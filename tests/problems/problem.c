#include "problem.h"

#include "flaw.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct buffer {
    struct tensor tensor;
    char *initial; /* an output's rows before any call; NULL for an input */
    struct buffer *next;
};

void draw_wide_data(struct source *source, struct setting *setting) {
    setting->data = one_in(source, 2) ? ABOVE_HALVES : BELOW_HALVES;
    setting->weights = one_in(source, 2) ? ABOVE_HALVES : BELOW_HALVES;
}

struct setting draw_setting(struct source *source, bool tame) {
    static const enum data pairs[][2] = {
        {ORDINARY, ORDINARY},     {SMALL_INTEGERS, SMALL_INTEGERS},
        {ORDINARY, ORDINARY},     {SMALL_INTEGERS, SMALL_INTEGERS},
        {SUBNORMAL, ORDINARY},    {BETWEEN_BF16, BETWEEN_BF16},
        {FULL_RANGE, FULL_RANGE}, {NOT_FINITE, ORDINARY},
    };
    const enum data *pair = pairs[draw_below(source, COUNT_OF(pairs) - (tame ? 2 : 0))];
    struct setting setting = {.data = pair[0], .weights = pair[1]};
    setting.seed = (uint32_t)draw_below(source, 1 << 16);
    setting.placement = (enum placement)draw_below(source, PLACEMENTS);
    setting.gap = one_in(source, 2) ? draw_between(source, 1, 17) : 0;
    return setting;
}

void *problem_create(size_t bytes, const char *function, struct setting setting) {
    struct problem *problem = allocate(1, bytes);
    problem->function = function;
    problem->setting = setting;
    problem->random = seeded(setting.seed);
    problem->exact = setting.data == SMALL_INTEGERS && setting.weights == SMALL_INTEGERS;
    problem_describe(problem, "%s, seed %u, %s by %s, placement %d, gap %zu, stride %zu", function,
                     (unsigned)setting.seed, data_name(setting.data), data_name(setting.weights),
                     setting.placement, setting.gap, setting.stride);
    return problem;
}

void problem_describe(struct problem *problem, const char *format, ...) {
    size_t used = strlen(problem->description);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem->description + used, sizeof problem->description - used, format, arguments);
    va_end(arguments);
    describe_case("making %s", problem->description);
}

void describe_activation(struct problem *problem, halfk_activation activation) {
    if (activation.kind == HALFK_IDENTITY) return;
    problem_describe(problem, ", activation %d (%g, %g)", activation.kind, activation.alpha, activation.beta);
}

void problem_destroy(struct problem *problem) {
    if (problem->release) problem->release(problem);
    while (problem->buffers) {
        struct buffer *buffer = problem->buffers;
        problem->buffers = buffer->next;
        tensor_unmap(&buffer->tensor);
        free(buffer->initial);
        free(buffer);
    }
    destroy_flaws(problem->flaws);
    free(problem);
    forget_case();
}

struct tensor matrix_of(const char *name, halfk_type type, size_t rows, size_t columns) {
    return (struct tensor){.name = name,
                           .type = type,
                           .element_size = type_size(type),
                           .rows = rows,
                           .columns = columns,
                           .stride = columns};
}

struct tensor vector_of(const char *name, halfk_type type, size_t count) {
    return matrix_of(name, type, 1, count);
}

struct tensor raw_array_of(const char *name, size_t element_size, size_t count) {
    struct tensor tensor = vector_of(name, HALFK_I32, count);
    tensor.element_size = element_size;
    return tensor;
}

struct tensor strided(const struct problem *problem, struct tensor tensor) {
    tensor.stride = problem->setting.stride ? problem->setting.stride : tensor.columns + problem->setting.gap;
    return tensor;
}

size_t stride_argument(const struct tensor *tensor) {
    return tensor->stride == tensor->columns ? 0 : tensor->stride;
}

struct tensor *add_blank(struct problem *problem, struct tensor tensor) {
    struct buffer *buffer = allocate(1, sizeof *buffer);
    *buffer = (struct buffer){.tensor = tensor, .next = problem->buffers};
    problem->buffers = buffer;
    tensor_map(&buffer->tensor, problem->setting.placement);
    return &buffer->tensor;
}

struct tensor *add_input(struct problem *problem, struct tensor tensor, enum data data) {
    struct tensor *input = add_blank(problem, tensor);
    tensor_fill(input, data, &problem->random);
    return input;
}

struct tensor *add_addend(struct problem *problem, struct tensor tensor, bool present) {
    if (!present) tensor.rows = 0;
    return add_input(problem, tensor, problem->setting.data);
}

static char *initial_row(const struct buffer *buffer, size_t row) {
    return buffer->initial + row * tensor_row_bytes(&buffer->tensor);
}

static size_t output_rows(const struct buffer *buffer) { return buffer->initial ? buffer->tensor.rows : 0; }

struct tensor *mark_as_output(struct tensor *tensor) {
    struct buffer *buffer = (struct buffer *)tensor;
    if (tensor->data) buffer->initial = allocate(tensor->rows, tensor_row_bytes(tensor));
    for (size_t row = 0; row < output_rows(buffer); row++)
        memcpy(initial_row(buffer, row), tensor_row(tensor, row), tensor_row_bytes(tensor));
    return tensor;
}

struct tensor *add_output(struct problem *problem, struct tensor tensor) {
    return mark_as_output(add_blank(problem, tensor));
}

struct tensor *add_input_output(struct problem *problem, struct tensor tensor, enum data data) {
    return mark_as_output(add_input(problem, tensor, data));
}

void problem_reset(struct problem *problem) {
    for (const struct buffer *buffer = problem->buffers; buffer; buffer = buffer->next)
        for (size_t row = 0; row < output_rows(buffer); row++)
            memcpy(tensor_row(&buffer->tensor, row), initial_row(buffer, row),
                   tensor_row_bytes(&buffer->tensor));
}

static void describe_last_run(const struct problem *problem) {
    describe_case("%s; %s of %zu", problem->description, pool_name(problem->pool.kind),
                  problem->pool.threads);
}

halfk_status problem_run(struct problem *problem, struct pool pool) {
    problem->pool = problem->takes_pool ? pool : ALONE;
    describe_last_run(problem);
    problem_reset(problem);
    if (problem->pool.kind == NO_POOL) return problem->call(problem, NULL);
    halfk_threadpool threads = pool_for_halfk(&problem->pool);
    halfk_status status = problem->call(problem, &threads);
    while (pool.kind == SHARES && status == HALFK_OK && ++threads.part < threads.threads)
        status = problem->call(problem, &threads);
    return status;
}

static void expect_nothing_around_outputs(const struct problem *problem) {
    describe_last_run(problem);
    for (const struct buffer *buffer = problem->buffers; buffer; buffer = buffer->next)
        if (buffer->initial) expect_poison_intact(&buffer->tensor);
}

void expect_right_outputs(struct problem *problem) {
    expect_nothing_around_outputs(problem);
    problem->verify(problem);
}

void expect_untouched_outputs(const struct problem *problem) {
    expect_nothing_around_outputs(problem);
    for (const struct buffer *buffer = problem->buffers; buffer; buffer = buffer->next) {
        const struct tensor *tensor = &buffer->tensor;
        for (size_t row = 0; row < output_rows(buffer); row++)
            expect(memcmp(tensor_row(tensor, row), initial_row(buffer, row), tensor_row_bytes(tensor)) == 0,
                   "row %zu of %s was written by a call that failed: %s", row, tensor->name,
                   halfk_last_error());
    }
}

uint64_t problem_digest(const struct problem *problem) {
    uint64_t digest = 0;
    for (const struct buffer *buffer = problem->buffers; buffer; buffer = buffer->next) {
        for (size_t row = 0; row < output_rows(buffer); row++) {
            const unsigned char *bytes = tensor_row(&buffer->tensor, row);
            for (size_t i = 0; i < tensor_row_bytes(&buffer->tensor); i++)
                digest = (digest ^ bytes[i]) * 0x100000001B3; /* FNV-1a */
        }
    }
    return digest;
}

uint64_t digest_on(struct problem *problem, struct pool pool) {
    expect_ok(problem_run(problem, pool));
    return problem_digest(problem);
}

void check_on(struct problem *problem, struct pool pool) {
    expect_ok(problem_run(problem, pool));
    expect_right_outputs(problem);
    problem_destroy(problem);
}

void check(struct problem *problem) { check_on(problem, ALONE); }

struct interval allowed_sum(const struct problem *problem, struct sum sum, halfk_precision precision) {
    bool may_be_scaled = precision == HALFK_NORMWISE && sum.norms > 0;
    return problem->exact && !may_be_scaled ? exactly(sum.value) : within_bound(sum, precision);
}

size_t verifying_step(size_t outputs, size_t terms_each) {
    /* Primes, so that the checked outputs visit every position in a tile. */
    static const size_t steps[] = {1, 7, 31, 127};
    enum { TERMS_PER_COMPARISON = 20, LIGHT_BUDGET = 300000 };
    uint64_t work = (uint64_t)outputs * (terms_each + TERMS_PER_COMPARISON);
    size_t i = 0;
    while (light_run && i + 1 < COUNT_OF(steps) && work / steps[i] > LIGHT_BUDGET) i++;
    return steps[i];
}
