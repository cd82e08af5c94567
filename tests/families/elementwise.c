#include "problems/elementwise.h"
#include "problems/family.h"

static const struct elementwise_case small_cases[] = {
    {HALFK_ADD, {2, {5, 131}}, .b.broadcast = 1, .activation = {HALFK_GELU, 0, 0}},
    {HALFK_MULTIPLY, {2, {37, 3}}, .b.broadcast = 2, .place = OVER_A},
    {HALFK_DIVIDE, {3, {3, 19, 21}}, .a.order = "021", .b_type = HALFK_F32, .output.spaced = 4},
    {HALFK_COPY, {2, {35, 41}}, .a.order = "10"},
    {HALFK_COPY, {2, {77, 3}}, .a.order = "10", .a_type = HALFK_F32},
    {HALFK_COPY, {2, {3, 77}}, .a.order = "10"},
    {HALFK_SELECT, {2, {9, 83}}, .b.broadcast = 3, .condition.broadcast = 1},
    {HALFK_SIN, {1, {203}}, .a_type = HALFK_F32, .output_type = HALFK_BF16},
    {HALFK_LESS, {2, {3, 77}}, .a_type = HALFK_I64, .b_type = HALFK_I32, .output_type = HALFK_BOOL},
    {HALFK_MAXIMUM, {0}, .output_type = HALFK_F32},
};

static struct problem *small_sample(size_t *index, struct setting setting) {
    if (!among(index, COUNT_OF(small_cases))) return NULL;
    struct elementwise_case spec = small_cases[*index];
    spec.setting = setting;
    return elementwise_problem(spec);
}

static struct problem *large_sample(size_t *index) {
    static const struct elementwise_case cases[] = {
        {HALFK_ADD, {2, {301, 515}}, .b.broadcast = 1, .activation = {HALFK_SILU, 0, 0}},
        {HALFK_SUBTRACT, {2, {515, 401}}, .a.order = "10", .b.broadcast = 2},
        {HALFK_LOG, {2, {301, 515}}, .output_type = HALFK_F32},
    };
    return among(index, COUNT_OF(cases)) ? elementwise_problem(cases[*index]) : NULL;
}

static struct shape draw_shape(struct source *source) {
    struct shape shape = {.rank = one_in(source, 4) ? draw_below(source, HALFK_MAX_RANK + 1)
                                                    : draw_between(source, 2, 3)};
    size_t room = one_in(source, 8) ? 40000 : 3000, start = draw_below(source, HALFK_MAX_RANK);
    for (size_t i = 0; i < shape.rank; i++) {
        size_t most = shape.rank > 3 ? 6 : shape.rank == 1 || one_in(source, 6) ? room : 150;
        size_t size = draw_size(source, most < room ? most : room);
        shape.sizes[(start + i) % shape.rank] = one_in(source, 80) ? 0 : size;
        room /= size;
    }
    return shape;
}

static halfk_type draw_any_type(struct source *source) {
    return (halfk_type)draw_below(source, HALFK_I64 + 1);
}

static halfk_type draw_integer_type(struct source *source) {
    static const halfk_type types[] = {HALFK_BOOL, HALFK_I8, HALFK_U8, HALFK_I16, HALFK_I32, HALFK_I64};
    return DRAW_FROM(source, types);
}

static void check_elementwise(struct source *source) {
    struct elementwise_case spec = {.shape = draw_shape(source)};
    size_t rank = spec.shape.rank;
    if (!one_in(source, 4))
        spec.operation =
            (halfk_operation)draw_below(source, one_in(source, 2) ? HALFK_MAXIMUM + 1 : HALFK_ATAN + 1);
    spec.a = draw_arrangement(source, rank, rank, true);
    spec.b = draw_arrangement(source, rank, rank, true);
    if (one_in(source, 2)) spec.output = draw_arrangement(source, rank, rank, false);
    spec.condition = draw_arrangement(source, rank, rank, true);
    static halfk_type (*const draws[])(struct source *) = {draw_float_type, draw_float_type, draw_weight_type,
                                                           draw_any_type, draw_integer_type};
    halfk_type (*draw_type)(struct source *) = DRAW_FROM(source, draws);
    spec.a_type = draw_type(source);
    spec.b_type = draw_type(source);
    spec.output_type = draw_type(source);
    if (one_in(source, 4)) spec.place = one_in(source, 2) ? OVER_A : OVER_B;
    spec.activation = draw_activation(source);
    spec.setting = draw_setting(source, false);
    if (one_in(source, 8)) spec.setting.data = one_in(source, 2) ? ABOVE_HALVES : BELOW_HALVES;
    check_valid_and_broken(elementwise_problem(spec), source);
}

FAMILY(elementwise, .small_sample = small_sample, .large_sample = large_sample,
       .check_drawn_case = check_elementwise, .drawn_cases = 3000)
