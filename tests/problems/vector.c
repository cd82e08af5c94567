#include "vector.h"

#include "flaw.h"

#include <halfk/mlas.h>

struct vector_problem {
    struct problem base;
    enum vector_operation operation;
    const struct tensor *input, *weights, *output;
    void *first, *second; /* the two pointer arguments */
};

static const struct {
    const char *function, *first, *second;
    halfk_type input_type, output_type;
} signatures[] = {
    [DOT_F16] = {"halfk_dot_f16", "a", "b", HALFK_F16, HALFK_F32},
    [DOT_F32] = {"halfk_dot_f32", "a", "b", HALFK_F32, HALFK_F32},
    [WIDEN] = {"halfk_convert_f16_to_f32", "source", "destination", HALFK_F16, HALFK_F32},
    [NARROW] = {"halfk_convert_f32_to_f16", "source", "destination", HALFK_F32, HALFK_F16},
    [MLAS_WIDEN] = {"MlasConvertHalfToFloatBuffer", "Source", "Destination", HALFK_F16, HALFK_F32},
    [MLAS_NARROW] = {"MlasConvertFloatToHalfBuffer", "Source", "Destination", HALFK_F32, HALFK_F16},
};

/* These calls return no status, so a NULL pointer stands for one. The message is checked all the same. */
static halfk_status call(struct problem *problem, const halfk_threadpool *threads) {
    const struct vector_problem *self = (struct vector_problem *)problem;
    size_t count = self->input->columns;
    float dot = NAN;
    (void)threads;
    switch (self->operation) {
    case DOT_F16: dot = halfk_dot_f16(self->first, self->second, count); break;
    case DOT_F32: dot = halfk_dot_f32(self->first, self->second, count); break;
    case WIDEN: halfk_convert_f16_to_f32(self->first, self->second, count); break;
    case NARROW: halfk_convert_f32_to_f16(self->first, self->second, count); break;
    case MLAS_WIDEN: MlasConvertHalfToFloatBuffer(self->first, self->second, count); break;
    default: MlasConvertFloatToHalfBuffer(self->first, self->second, count); break;
    }
    if (count > 0 && !(self->first && self->second)) {
        expect(isnan(dot), "the dot product of a NULL pointer is %g", dot);
        return HALFK_INVALID_ARGUMENT;
    }
    if (self->weights) tensor_set(self->output, 0, 0, dot);
    return HALFK_OK;
}

static void verify_dot(struct problem *problem) {
    const struct vector_problem *self = (struct vector_problem *)problem;
    struct sum sum = {0};
    for (size_t i = 0; i < self->input->columns; i++)
        add_term(&sum, tensor_get(self->input, 0, i) * tensor_get(self->weights, 0, i));
    expect_element(self->output, 0, 0, allowed_sum(problem, sum, HALFK_STRICT));
}

static void verify_conversion(struct problem *problem) {
    const struct vector_problem *self = (struct vector_problem *)problem;
    for (size_t i = 0; i < self->input->columns; i++)
        expect_element(self->output, 0, i, exactly(tensor_get(self->input, 0, i)));
}

struct problem *vector_problem(enum vector_operation operation, size_t count, struct setting setting) {
    struct vector_problem *self = problem_create(sizeof *self, signatures[operation].function, setting);
    struct problem *problem = &self->base;
    bool is_dot = operation == DOT_F16 || operation == DOT_F32;
    problem->call = call;
    problem->verify = is_dot ? verify_dot : verify_conversion;
    problem_describe(problem, "; count %zu", count);

    struct tensor input = vector_of("input", signatures[operation].input_type, count);
    self->operation = operation;
    self->input = add_input(problem, input, setting.data);
    if (is_dot) self->weights = add_input(problem, input, setting.weights);
    self->output =
        add_output(problem, vector_of("result", signatures[operation].output_type, is_dot ? 1 : count));
    self->first = self->input->data;
    self->second = is_dot ? self->weights->data : self->output->data;
    offer_null(problem, signatures[operation].first, &self->first);
    offer_null(problem, signatures[operation].second, &self->second);
    return problem;
}
