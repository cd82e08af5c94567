#include "samples.h"

#include "gemm.h"
#include "sparse.h"
#include "vector.h"
#include "window.h"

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
};

static const struct window_case small_windows[] = {
    {.operation = DEPTHWISE, .window = {3, 3, .pad_top = 1}, .bias = ADDEND_F16},
    {.operation = DEPTHWISE, .window = {5, 5, 2, 2, .pad_left = 2}, .precision = HALFK_FAST},
    {.operation = DEPTHWISE, .window = {2, 3, .dilation_w = 2}, .multiplier = 2, .bias = ADDEND_F32},
    {.operation = MAX_POOL, .window = {3, 3, 2, 2, .ceil_mode = true}},
    {.operation = AVERAGE_POOL, .window = {3, 3, .pad_bottom = 1}},
    {.operation = AVERAGE_POOL, .window = {.height = 6, .width = 9}},
    {.operation = DEPTHWISE, .window = {3, 3, .pad_top = 1}, .through_table = true, .bias = ADDEND_F16},
    {.operation = DEPTHWISE, .window = {.height = 2, .width = 2}, .through_table = true, .processor = WIDENS},
    {.operation = MAX_POOL, .window = {3, 3, .pad_left = 1}, .through_table = true},
    {.operation = AVERAGE_POOL, .window = {2, 2, .pad_right = 1}, .through_table = true},
};

static const struct sparse_case small_matvecs[] = {
    {.block_height = 4, .block_width = 4, .type = HALFK_F16, .replicas = 2},
    {.block_height = 8, .block_width = 4, .type = HALFK_F32, .x_type = HALFK_F32, .y_type = HALFK_F32},
    {.block_height = 4, .block_width = 4, .type = HALFK_I16, .x_type = HALFK_I16, .y_type = HALFK_I32},
    {.block_height = 3, .block_width = 5, .form = DENSE_SOURCE, .bias = true},
    {.block_height = 16, .block_width = 1, .form = MESSY_BSR, .y_type = HALFK_F32},
    {.block_height = 1, .block_width = 16, .activation = {HALFK_LEAKY_RELU, 0.1f, 0}},
};

/* Whether the index falls among the next `count` samples. If not, it moves past them. */
static bool among(size_t *index, size_t count) {
    if (*index < count) return true;
    *index -= count;
    return false;
}

static struct gemm_case small_gemm(size_t index, struct setting setting) {
    struct gemm_case spec = small_gemms[index];
    spec.setting = setting;
    return spec;
}

static struct sparse_case small_matvec(size_t index, struct setting setting) {
    struct sparse_case spec = small_matvecs[index];
    spec.rows = 45;
    spec.columns = 99;
    spec.blocks_per_row = 5;
    spec.setting = setting;
    return spec;
}

struct problem *small_sample(size_t index, struct setting setting) {
    if (among(&index, COUNT_OF(small_gemms))) return gemm_problem(small_gemm(index, setting));
    if (among(&index, 1)) {
        struct gemm_case batch[] = {small_gemm(0, setting), small_gemm(4, setting), small_gemm(1, setting)};
        return gemm_batch_problem(batch, COUNT_OF(batch));
    }
    if (among(&index, PROCESSOR_KINDS)) {
        struct gemm_case spec = small_gemm(index, setting);
        spec.processor = (enum processor_kind)index;
        return mlas_gemm_problem(spec, 2);
    }
    if (among(&index, 4)) return pack_problem(small_gemm(1 + index % 2, setting), index >= 2);
    if (among(&index, COUNT_OF(small_windows))) {
        struct window_case spec = small_windows[index];
        spec.shape = (halfk_shape){1, 6, 9, 21};
        spec.setting = setting;
        return window_problem(spec);
    }
    if (among(&index, COUNT_OF(small_matvecs))) return sparse_problem(small_matvec(index, setting));
    if (among(&index, COUNT_OF(small_matvecs))) {
        struct sparse_case spec = small_matvec(index, setting);
        spec.created_in_call = true;
        return sparse_problem(spec);
    }
    if (among(&index, 4)) return lyra_problem(small_matvec(index, setting));
    if (among(&index, VECTOR_OPERATIONS)) return vector_problem((enum vector_operation)index, 301, setting);
    return NULL;
}

struct problem *large_sample(size_t index) {
    size_t scale = full_or_light(4, 1);
    const struct gemm_case gemms[] = {
        {.m = 200, .n = 130 * scale, .k = 390, .packed = true, .bias = ADDEND_F16, .reports_tiles = true},
        {.m = 75 * scale, .n = 300, .k = 230, .precision = HALFK_FAST, .beta = 1},
        {.m = 1, .n = 1100, .k = 515 * scale, .b_layout = HALFK_TRANSPOSED, .c_type = HALFK_F32},
        {.m = 7, .n = 700 * scale, .k = 600, .c_type = HALFK_F32},
    };
    const struct window_case windows[] = {
        {.operation = DEPTHWISE, .shape = {1, 28 * scale, 56, 72}, .window = square_window(3, 1)},
        {.operation = MAX_POOL, .shape = {scale, 57, 57, 64}, .window = square_window(3, 2)},
        {.operation = AVERAGE_POOL, .shape = {1, 28 * scale, 28, 136}, .window = square_window(3, 1)},
        {.operation = AVERAGE_POOL,
         .shape = {1, 14 * scale, 28, 1100},
         .window = {.height = 14 * scale, .width = 28}},
    };
    const struct gemm_case batch[] = {
        {.m = 64 * scale, .n = 90, .k = 300, .c_type = HALFK_F32, .processor = CALLERS_OWN},
        {.m = 2, .n = 300, .k = 200},
        {.m = 0, .n = 9, .k = 9},
        {.m = 33, .n = 150 * scale, .k = 260, .b_layout = HALFK_TRANSPOSED, .precision = HALFK_STRICT},
    };
    if (among(&index, COUNT_OF(gemms))) return gemm_problem(gemms[index]);
    if (among(&index, 1)) return gemm_batch_problem(batch, COUNT_OF(batch));
    if (among(&index, 1)) return mlas_gemm_problem(batch[0], 2);
    if (among(&index, COUNT_OF(windows))) return window_problem(windows[index]);
    if (among(&index, 3)) {
        struct sparse_case spec = small_matvec(index, (struct setting){0});
        spec.rows = 1023 * scale;
        spec.columns = 2048;
        spec.blocks_per_row = 100;
        return sparse_problem(spec);
    }
    return NULL;
}
