#include "problems/sparse.h"
#include "problems/family.h"

static const struct sparse_case small_matvecs[] = {
    {.block_height = 4, .block_width = 4, .type = HALFK_F16, .replicas = 2},
    {.block_height = 8, .block_width = 4, .type = HALFK_F32, .x_type = HALFK_F32, .y_type = HALFK_F32},
    {.block_height = 4, .block_width = 4, .type = HALFK_I16, .x_type = HALFK_I16, .y_type = HALFK_I32},
    {.block_height = 3, .block_width = 5, .form = DENSE_SOURCE, .bias = true},
    {.block_height = 16, .block_width = 1, .form = MESSY_BSR, .y_type = HALFK_F32},
    {.block_height = 1, .block_width = 16, .activation = {HALFK_LEAKY_RELU, 0.1f, 0}},
};

static struct sparse_case small_matvec(size_t index, struct setting setting) {
    struct sparse_case spec = small_matvecs[index];
    spec.rows = 45;
    spec.columns = 99;
    spec.blocks_per_row = 5;
    spec.setting = setting;
    return spec;
}

static struct problem *small_sample(size_t *index, struct setting setting) {
    if (among(index, COUNT_OF(small_matvecs))) return sparse_problem(small_matvec(*index, setting));
    if (among(index, COUNT_OF(small_matvecs))) {
        struct sparse_case spec = small_matvec(*index, setting);
        spec.created_in_call = true;
        return sparse_problem(spec);
    }
    if (among(index, 4)) return lyra_problem(small_matvec(*index, setting));
    return NULL;
}

static struct problem *large_sample(size_t *index) {
    size_t scale = full_or_light(4, 1);
    if (among(index, 3)) {
        struct sparse_case spec = small_matvec(*index, (struct setting){0});
        spec.rows = 1023 * scale;
        spec.columns = 2048;
        spec.blocks_per_row = 100;
        return sparse_problem(spec);
    }
    return NULL;
}

static struct sparse_case draw_matvec(struct source *source) {
    size_t odd_block[2];
    for (size_t i = 0; i < 2; i++) odd_block[i] = draw_size(source, 34);
    const size_t *block = one_in(source, 3) ? odd_block : DRAW_FROM(source, tuned_blocks);
    halfk_type type = (halfk_type)draw_below(source, HALFK_I32);
    size_t rows = draw_size_or_zero(source, 150), columns = draw_size_or_zero(source, 200);
    return draw_sparse_options(source, type, rows, columns, block);
}

static void check_sparse(struct source *source) {
    struct sparse_case spec = draw_matvec(source);
    spec.created_in_call = one_in(source, 2);
    if (spec.type == HALFK_F32 && one_in(source, 3)) spec.type = HALFK_BF16;
    check_valid_and_broken(sparse_problem(spec), source);
}

static void check_lyra(struct source *source) {
    check_valid_and_broken(lyra_problem(draw_matvec(source)), source);
}

FAMILY(sparse, .small_sample = small_sample, .large_sample = large_sample, .check_drawn_case = check_sparse,
       .drawn_cases = 600)
FAMILY(lyra, .check_drawn_case = check_lyra, .drawn_cases = 400)
