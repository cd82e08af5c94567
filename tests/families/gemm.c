#include "problems/gemm.h"
#include "problems/family.h"

static const struct gemm_case small_gemms[] = {
    {.m = 1, .n = 70, .k = 37, .packed = true, .bias = ADDEND_F16},
    {.m = 3, .n = 67, .k = 35, .residual = ADDEND_F16, .activation = {HALFK_CLIP, -3, 6}},
    {.m = 5, .n = 19, .k = 75, .b_layout = HALFK_TRANSPOSED, .b_type = HALFK_F32, .c_type = HALFK_F32},
    {.m = 37, .n = 70, .k = 67, .packed = true, .bias = ADDEND_F32, .activation = {.kind = HALFK_GELU}},
    {.m = 35, .n = 41, .k = 45, .a_type = HALFK_F32, .a_layout = HALFK_TRANSPOSED, .beta = 1},
    {.m = 34,
     .n = 33,
     .k = 39,
     .b_layout = HALFK_TRANSPOSED,
     .precision = HALFK_STRICT,
     .reports_tiles = true},
    {.m = 15, .n = 35, .k = 70, .precision = HALFK_FAST, .activation = {HALFK_HARD_SIGMOID, 0.2f, 0.5f}},
    {.m = 2, .n = 71, .k = 37, .packed = true, .precision = HALFK_NORMWISE, .bias = ADDEND_F16},
    {.m = 35, .n = 41, .k = 381, .packed = true, .precision = HALFK_NORMWISE, .residual = ADDEND_F16},
    {.m = 51, .n = 37, .k = 59, .precision = HALFK_NORMWISE, .activation = {.kind = HALFK_SILU}},
    {.m = 38,
     .n = 50,
     .k = 70,
     .a_type = HALFK_F32,
     .b_type = HALFK_BF16,
     .c_type = HALFK_F32,
     .packed = true,
     .precision = HALFK_NORMWISE,
     .gate = ADDEND_F32},
    {.m = 2,
     .n = 77,
     .k = 43,
     .a_type = HALFK_F32,
     .b_type = HALFK_F32,
     .precision = HALFK_NORMWISE,
     .bias = ADDEND_BF16},
    {.m = 9, .n = 75, .k = 41, .b_type = HALFK_F32, .precision = HALFK_NORMWISE, .gate_is_c = true},
    {.m = 45, .n = 3, .k = 35, .bias = ADDEND_F16},
    {.m = 21, .n = 3, .k = 3, .beta = 1},
    {.m = 7, .n = 2, .k = 2, .a_type = HALFK_F32},
    {.m = 2, .n = 1, .k = 77},
    {.m = 75, .n = 91, .k = 7, .packed = true, .bias = ADDEND_F16},
};

static struct gemm_case small_gemm(size_t index, struct setting setting) {
    struct gemm_case spec = small_gemms[index];
    spec.setting = setting;
    return spec;
}

static struct problem *small_sample(size_t *index, struct setting setting) {
    if (among(index, COUNT_OF(small_gemms))) return gemm_problem(small_gemm(*index, setting));
    if (among(index, 1)) {
        struct gemm_case batch[] = {small_gemm(0, setting), small_gemm(4, setting), small_gemm(1, setting)};
        return gemm_batch_problem(batch, COUNT_OF(batch));
    }
    if (among(index, PROCESSOR_KINDS)) {
        struct gemm_case spec = small_gemm(*index, setting);
        spec.processor = (enum processor_kind) * index;
        return mlas_gemm_problem(spec, 2);
    }
    if (among(index, 4)) return pack_problem(small_gemm(1 + *index % 2, setting), *index >= 2);
    return NULL;
}

static struct problem *large_sample(size_t *index) {
    size_t scale = full_or_light(4, 1);
    const struct gemm_case gemms[] = {
        {.m = 200, .n = 130 * scale, .k = 390, .packed = true, .bias = ADDEND_F16, .reports_tiles = true},
        {.m = 75 * scale, .n = 300, .k = 230, .precision = HALFK_FAST, .beta = 1},
        {.m = 1, .n = 1100, .k = 515 * scale, .b_layout = HALFK_TRANSPOSED, .c_type = HALFK_F32},
        {.m = 7, .n = 700 * scale, .k = 600, .c_type = HALFK_F32},
        {.m = 70 * scale,
         .n = 150,
         .k = 1100,
         .packed = true,
         .precision = HALFK_NORMWISE,
         .c_type = HALFK_F32},
        {.m = 1500 * scale, .n = 3, .k = 300, .c_type = HALFK_F32},
    };
    const struct gemm_case batch[] = {
        {.m = 64 * scale, .n = 90, .k = 300, .c_type = HALFK_F32, .processor = CALLERS_OWN},
        {.m = 2, .n = 300, .k = 200},
        {.m = 0, .n = 9, .k = 9},
        {.m = 33, .n = 150 * scale, .k = 260, .b_layout = HALFK_TRANSPOSED, .precision = HALFK_STRICT},
    };
    if (among(index, COUNT_OF(gemms))) return gemm_problem(gemms[*index]);
    if (among(index, 1)) return gemm_batch_problem(batch, COUNT_OF(batch));
    if (among(index, 1)) return mlas_gemm_problem(batch[0], 2);
    return NULL;
}

/* At most one dimension is long, which bounds the work. */
static struct gemm_case draw_gemm(struct source *source) {
    size_t sizes[3], long_one = draw_below(source, 12);
    for (size_t i = 0; i < 3; i++) sizes[i] = draw_size_or_zero(source, i == long_one ? 1100 : 70);
    return draw_gemm_options(source, sizes[0], sizes[1], sizes[2]);
}

static void check_gemm(struct source *source) {
    struct gemm_case specs[3];
    size_t count = one_in(source, 4) ? draw_between(source, 1, COUNT_OF(specs)) : 0;
    specs[0] = draw_gemm(source);
    for (size_t i = 1; i < count; i++) {
        specs[i] = draw_gemm(source);
        /* The first entry's data serves the batch, and suits the fast precision only if that entry has it. */
        if (specs[i].precision == HALFK_FAST) specs[i].precision = specs[0].precision;
    }
    if (one_in(source, 12))
        check_valid_and_broken(pack_problem(specs[0], false), source);
    else
        check_valid_and_broken(count ? gemm_batch_problem(specs, count) : gemm_problem(specs[0]), source);
}

static void check_mlas(struct source *source) {
    struct gemm_case spec = draw_gemm(source);
    bool only_packs = one_in(source, 6);
    check_valid_and_broken(only_packs ? pack_problem(spec, true)
                                      : mlas_gemm_problem(spec, draw_size_or_zero(source, 2)),
                           source);
}

static void check_packed_size(struct source *source) {
    size_t n = draw_extreme_size(source), k = draw_extreme_size(source), bytes = halfk_packed_b_size(n, k);
    double values_bytes = 2.0 * (double)n * (double)k;
    double padded_bytes = 2 * ((double)n + 256) * ((double)k + 256);
    describe_case("halfk_packed_b_size(%zu, %zu) is %zu", n, k, bytes);
    if (bytes == 0)
        expect(padded_bytes > (double)PTRDIFF_MAX, "0 without an overflow");
    else
        expect((double)bytes >= values_bytes && (double)bytes <= padded_bytes,
               "that is not B's size, padded");
    forget_case();
}

FAMILY(gemm, .small_sample = small_sample, .large_sample = large_sample, .check_drawn_case = check_gemm,
       .drawn_cases = 600)
FAMILY(mlas, .check_drawn_case = check_mlas, .drawn_cases = 200)
FAMILY(packed_sizes, .check_drawn_case = check_packed_size, .drawn_cases = 5000)
