#include "properties.h"

#include "flaw.h"
#include "gemm.h"
#include "sparse.h"
#include "vector.h"
#include "window.h"

#include <string.h>

static void check_valid_and_broken(struct problem *problem, struct source *source) {
    struct pool pool = draw_pool(source);
    expect_drawn_flaws_refused(problem, source, pool);
    check_on(problem, pool);
}

static size_t draw_size_or_zero(struct source *source, size_t most) {
    return one_in(source, 24) ? 0 : draw_size(source, most);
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

static struct window_case draw_window_case(struct source *source, enum window_operation operation) {
    halfk_shape shape = {.batch = draw_size_or_zero(source, 2)};
    shape.height = draw_size(source, 10);
    shape.width = draw_size(source, 34);
    shape.channels = draw_size_or_zero(source, 70);
    halfk_window window = draw_window(source, shape);
    struct window_case spec = draw_window_options(source, operation, shape, window);
    spec.multiplier = one_in(source, 4) ? draw_between(source, 1, 4) : 0;
    return spec;
}

static void check_mlas(struct source *source) {
    if (one_in(source, 2)) {
        struct window_case spec =
            draw_window_case(source, (enum window_operation)draw_below(source, WINDOW_OPERATIONS));
        spec.through_table = true;
        check_valid_and_broken(window_problem(spec), source);
        return;
    }
    struct gemm_case spec = draw_gemm(source);
    bool only_packs = one_in(source, 6);
    check_valid_and_broken(only_packs ? pack_problem(spec, true)
                                      : mlas_gemm_problem(spec, draw_size_or_zero(source, 2)),
                           source);
}

static void check_depthwise(struct source *source) {
    check_valid_and_broken(window_problem(draw_window_case(source, DEPTHWISE)), source);
}

static void check_pooling(struct source *source) {
    enum window_operation operation = one_in(source, 2) ? MAX_POOL : AVERAGE_POOL;
    check_valid_and_broken(window_problem(draw_window_case(source, operation)), source);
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
    check_valid_and_broken(sparse_problem(spec), source);
}

static void check_lyra(struct source *source) {
    check_valid_and_broken(lyra_problem(draw_matvec(source)), source);
}

static void check_vectors(struct source *source) {
    enum vector_operation operation = (enum vector_operation)draw_below(source, VECTOR_OPERATIONS);
    size_t count = draw_size_or_zero(source, 1100);
    check_valid_and_broken(vector_problem(operation, count, draw_setting(source, false)), source);
}

/* ---- Calls that take only sizes, and so can be given any ---- */

static size_t draw_any_size(struct source *source, size_t least) {
    size_t size = one_in(source, 8) ? draw_extreme_size(source) : draw_below(source, 12);
    return size > least ? size : least;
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
}

static bool is_past_limit(struct axis axis) {
    return (axis.taps - 1) * axis.dilation + 1 > (int64_t)HALFK_MAX_WINDOW_EXTENT;
}

static void check_output_shape(struct source *source) {
    size_t sizes[12];
    bool past_limit = false;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        sizes[i] = draw_any_size(source, i < 4);
        past_limit |= sizes[i] > HALFK_MAX_WINDOW_EXTENT;
    }
    halfk_shape input = {1, sizes[0], sizes[1], 1}, output = {0};
    halfk_window window = {sizes[2], sizes[3], sizes[4],  sizes[5],  sizes[6],         sizes[7],
                           sizes[8], sizes[9], sizes[10], sizes[11], one_in(source, 2)};
    describe_case("halfk_output_shape of %zu x %zu, window %zu x %zu, stride %zu %zu, dilation %zu %zu, "
                  "pad %zu %zu %zu %zu, ceil %d",
                  sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5], sizes[6], sizes[7], sizes[8],
                  sizes[9], sizes[10], sizes[11], window.ceil_mode);
    halfk_status status = halfk_output_shape(input, &window, &output);
    if (status != HALFK_OK) expect(output.batch == 0 && output.height == 0, "a failed call wrote the shape");
    if (past_limit) {
        expect(status != HALFK_OK, "a size past the limit was accepted");
        return;
    }
    struct axis vertical = vertical_axis(input, &window), horizontal = horizontal_axis(input, &window);
    bool refused = is_past_limit(vertical) || is_past_limit(horizontal) || vertical.output < 1 ||
                   horizontal.output < 1 ||
                   vertical.taps * horizontal.taps > (int64_t)HALFK_MAX_WINDOW_EXTENT;
    bool may_overflow = 2 * vertical.input * horizontal.input > PTRDIFF_MAX ||
                        (!refused && 2 * vertical.output * horizontal.output > PTRDIFF_MAX);
    if (may_overflow && status != HALFK_OK) return;
    expect((status != HALFK_OK) == refused, "status %d: %s", status, halfk_last_error());
    expect(refused || (output.batch == 1 && (int64_t)output.height == vertical.output &&
                       (int64_t)output.width == horizontal.output && output.channels == 1),
           "the output is %zu x %zu x %zu x %zu", output.batch, output.height, output.width, output.channels);
}

static void check_sizes(struct source *source) {
    (one_in(source, 4) ? check_packed_size : check_output_shape)(source);
    forget_case();
}

void check_drawn_case(const char *family, struct source *source) {
    static const struct {
        const char *name;
        void (*check)(struct source *source);
    } families[] = {
        {"gemm", check_gemm},       {"mlas", check_mlas},     {"depthwise", check_depthwise},
        {"pooling", check_pooling}, {"sparse", check_sparse}, {"lyra", check_lyra},
        {"vectors", check_vectors}, {"sizes", check_sizes},
    };
    size_t i = 0;
    while (i < COUNT_OF(families) && strcmp(families[i].name, family) != 0) i++;
    expect(i < COUNT_OF(families), "no family is named %s", family);
    families[i].check(source);
}
