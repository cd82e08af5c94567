#include "mlas_calls.h"

#include "flaw.h"
#include "rows.h"

#include <halfk/mlas.h>

#define CAP 1.5
#define SINK 0.75f /* which must have no effect */
#define ALPHA 0.5
#define BETA (-2.0)
#define SLOPE 0.25f

/* The names are the arguments'. NULL: the call has no such argument. */
static const struct {
    const char *function, *a, *b, *output, *columns;
} signatures[] = {
    [MLAS_ADD] = {"MlasEltwiseAdd", "left", "right", "output", "N"},
    [MLAS_MULTIPLY] = {"MlasEltwiseMul", "left", "right", "output", "N"},
    [MLAS_EXP] = {"MlasComputeExp", "Input", NULL, "Output", "N"},
    [MLAS_TANH] = {"MlasComputeTanh", "Input", NULL, "Output", "N"},
    [MLAS_SOFTCAP] = {"MlasComputeSoftcap", "Input", NULL, "Output", "N"},
    [MLAS_GELU] = {"MlasComputeFP16Gelu", "input", NULL, "output", "count"},
    [MLAS_ACTIVATE] = {"MlasFp16Activation", NULL, NULL, "Buffer", "N"},
    [MLAS_TRANSPOSITION] = {"MlasTranspose", "Input", NULL, "Output", "N"},
    [MLAS_SOFTMAX] = {"MlasComputeSoftmax", "Input", NULL, "Output", "D"},
    [MLAS_ROTATE] = {"MlasRotaryEmbedOneRow", "input", "sin_data", "output", "dim"},
    [MLAS_GEMM] = {"MlasGemm", "A", "B", "C", "N"},
    [MLAS_GEMM_BATCH] = {"MlasGemmBatch", "A", "B", "C", "N"},
};

struct mlas_problem {
    struct problem base;
    struct mlas_case spec;
    const struct tensor *a, *b, *output;
    const struct tensor *extra; /* the cosines, or C as it was */
    /* The arguments. */
    const MLAS_FP16 *a_data, *b_data;
    MLAS_FP16 *output_data;
    size_t columns;
    int trans_a, trans_b;
};

static bool is_product(enum mlas_call call) { return call == MLAS_GEMM || call == MLAS_GEMM_BATCH; }

/* A batch's second entry has the opposite alpha, and its C follows the first's. */
static halfk_status multiply(const struct mlas_problem *self, const halfk_threadpool *threads) {
    const struct mlas_case *spec = &self->spec;
    MLAS_HGEMM_DATA_PARAMS p = {self->a_data,        self->a->stride,   self->b_data,
                                self->b->stride,     self->output_data, self->output->stride,
                                nearest_half(ALPHA), nearest_half(BETA)};
    if (spec->call == MLAS_GEMM)
        return MlasGemm(self->trans_a, self->trans_b, spec->rows, self->columns, spec->depth, p.A, p.lda, p.B,
                        p.ldb, p.C, p.ldc, p.alpha, p.beta, threads);
    MLAS_HGEMM_DATA_PARAMS batch[] = {p, p};
    if (p.C) batch[1].C += spec->rows * p.ldc;
    batch[1].alpha ^= HALF_SIGN;
    return MlasGemmBatch(self->trans_a, self->trans_b, spec->rows, self->columns, spec->depth, batch, 2,
                         threads);
}

static halfk_status call(struct problem *problem, const halfk_threadpool *threads) {
    const struct mlas_problem *self = (struct mlas_problem *)problem;
    const struct mlas_case *spec = &self->spec;
    const MLAS_FP16 *a = self->a_data, *b = self->b_data;
    MLAS_FP16 *output = self->output_data;
    size_t n = self->columns;
    MLAS_ACTIVATION leaky = {MlasLeakyReluActivation, .Parameters.LeakyRelu.alpha = SLOPE};
    switch (spec->call) {
    case MLAS_ADD: return MlasEltwiseAdd(a, b, output, n);
    case MLAS_MULTIPLY: return MlasEltwiseMul(a, b, output, n);
    case MLAS_EXP: return MlasComputeExp(a, output, n);
    case MLAS_TANH: return MlasComputeTanh(a, output, n);
    case MLAS_SOFTCAP: return MlasComputeSoftcap(a, output, n, nearest_half(CAP));
    case MLAS_GELU:
        return MlasComputeFP16Gelu(a, output, NULL, n, spec->first_option ? MlasGeluTanh : MlasGeluErf);
    case MLAS_ACTIVATE: return MlasFp16Activation(&leaky, output, spec->rows, n, self->output->stride);
    case MLAS_TRANSPOSITION: return MlasTranspose(a, output, spec->rows, n, threads);
    case MLAS_SOFTMAX:
        return MlasComputeSoftmax(a, output, spec->rows, n, spec->first_option, spec->second_option, SINK,
                                  threads);
    case MLAS_ROTATE: return MlasRotaryEmbedOneRow(a, b, self->extra->data, n, spec->first_option, output);
    default: return multiply(self, threads);
    }
}

/* ---- The reference ---- */

static struct interval probability_at(const struct mlas_problem *self, size_t row, size_t column) {
    double sink = self->spec.second_option ? 0 : -INFINITY, maximum = sink;
    for (size_t i = 0; i < self->a->columns; i++) maximum = fmax(maximum, tensor_get(self->a, row, i));
    if (maximum == -INFINITY) maximum = 0;
    double sum = exp(sink - maximum);
    for (size_t i = 0; i < self->a->columns; i++) sum += exp(tensor_get(self->a, row, i) - maximum);
    return softmax_bound(tensor_get(self->a, row, column) - maximum - (sum == 0 ? 0 : log(sum)),
                         self->spec.first_option, HALFK_F16);
}

static struct interval rotation_at(const struct mlas_problem *self, size_t i) {
    size_t pairs = self->b->columns, distance = self->spec.first_option ? 1 : pairs;
    size_t pair = self->spec.first_option ? i / 2 : i % pairs;
    bool is_first = i / distance % 2 == 0;
    double other = is_first ? -tensor_get(self->a, 0, i + distance) : tensor_get(self->a, 0, i - distance);
    struct sum sum = {0};
    add_term(&sum, tensor_get(self->a, 0, i) * tensor_get(self->extra, 0, pair));
    add_term(&sum, other * tensor_get(self->b, 0, pair));
    return within_bound(sum, HALFK_STRICT);
}

static struct interval product_in(const struct mlas_problem *self, size_t row, size_t column) {
    const struct mlas_case *spec = &self->spec;
    size_t r = row % spec->rows;
    struct sum sum = {0};
    for (size_t k = 0; k < spec->depth; k++)
        add_term(&sum,
                 (spec->first_option ? tensor_get(self->a, k, r) : tensor_get(self->a, r, k)) *
                     (spec->second_option ? tensor_get(self->b, column, k) : tensor_get(self->b, k, column)));
    scale_sum(&sum, row < spec->rows ? ALPHA : -ALPHA);
    add_term(&sum, BETA * tensor_get(self->extra, row, column));
    return within_bound(sum, HALFK_ACCURATE);
}

static struct interval allowed_at(const struct mlas_problem *self, size_t row, size_t column) {
    enum mlas_call call = self->spec.call;
    if (is_product(call)) return product_in(self, row, column);
    if (call == MLAS_TRANSPOSITION) return exactly(tensor_get(self->a, column, row));
    double x = tensor_get(self->a, row, column);
    switch (call) {
    case MLAS_ADD: return rounded(exactly(x + tensor_get(self->b, 0, column)), HALFK_F32);
    case MLAS_MULTIPLY: return exactly(x * tensor_get(self->b, 0, column));
    case MLAS_EXP: return around(exp(x), 0x1p-14 * exp(x));
    case MLAS_TANH: return activated(exactly(x), (halfk_activation){HALFK_TANH, 0, 0});
    case MLAS_SOFTCAP: return around(CAP * tanh(x / CAP), 0x1p-14 * fabs(CAP * tanh(x / CAP)));
    case MLAS_GELU:
        return activated(exactly(x),
                         (halfk_activation){self->spec.first_option ? HALFK_GELU_TANH : HALFK_GELU, 0, 0});
    case MLAS_ACTIVATE: return activated(exactly(x), (halfk_activation){HALFK_LEAKY_RELU, SLOPE, 0});
    case MLAS_SOFTMAX: return probability_at(self, row, column);
    default: return rotation_at(self, column);
    }
}

static void verify(struct problem *problem) {
    const struct mlas_problem *self = (struct mlas_problem *)problem;
    const struct tensor *output = self->output;
    size_t outputs = output->rows * output->columns;
    for (size_t i = 0, step = verifying_step(outputs, self->spec.columns); i < outputs; i += step)
        expect_element(output, i / output->columns, i % output->columns,
                       allowed_at(self, i / output->columns, i % output->columns));
}

/* ---- Constructing ---- */

static const struct tensor *add_operand(struct problem *problem, const char *name, size_t rows,
                                        size_t columns, bool transposed) {
    struct tensor matrix =
        matrix_of(name, HALFK_F16, transposed ? columns : rows, transposed ? rows : columns);
    return add_input(problem, strided(problem, matrix), problem->setting.data);
}

static void add_tensors(struct mlas_problem *self) {
    struct problem *problem = &self->base;
    const struct mlas_case *spec = &self->spec;
    size_t rows = spec->rows, columns = self->columns;
    if (is_product(spec->call)) {
        self->a = add_operand(problem, "A", rows, spec->depth, spec->first_option);
        self->b = add_operand(problem, "B", spec->depth, columns, spec->second_option);
        self->extra =
            add_operand(problem, "the first C", spec->call == MLAS_GEMM ? rows : 2 * rows, columns, false);
        self->output = add_overwritten(problem, "C", self->extra);
        return;
    }
    self->a = add_input(problem, matrix_of("input", HALFK_F16, rows, columns), spec->setting.data);
    self->b = add_operand(problem, "second input", 1, spec->columns, false);
    self->extra = add_operand(problem, "cosines", 1, spec->columns, false);
    bool turns = spec->call == MLAS_TRANSPOSITION;
    self->output = spec->call == MLAS_ACTIVATE
                       ? add_overwritten(problem, "Buffer", self->a)
                       : add_output(problem, matrix_of("output", HALFK_F16, turns ? columns : rows,
                                                       turns ? rows : columns));
}

struct problem *mlas_call_problem(struct mlas_case spec) {
    struct mlas_problem *self = problem_create(sizeof *self, signatures[spec.call].function, spec.setting);
    struct problem *problem = &self->base;
    problem->takes_pool =
        spec.call == MLAS_TRANSPOSITION || spec.call == MLAS_SOFTMAX || is_product(spec.call);
    problem->call = call;
    problem->verify = verify;
    if (!problem->takes_pool && spec.call != MLAS_ACTIVATE) spec.rows = 1;
    problem_describe(problem, "; %zu x %zu, depth %zu, options %d %d", spec.rows, spec.columns, spec.depth,
                     spec.first_option, spec.second_option);
    self->spec = spec;
    self->columns = spec.call == MLAS_ROTATE ? 2 * spec.columns : spec.columns;
    self->trans_a = spec.first_option ? CblasTrans : CblasNoTrans;
    self->trans_b = spec.second_option ? CblasTrans : CblasNoTrans;
    add_tensors(self);
    self->a_data = self->a->data;
    self->b_data = self->b->data;
    self->output_data = self->output->data;

    if (!self->output_data) return problem;
    if (signatures[spec.call].a) offer_null(problem, signatures[spec.call].a, &self->a_data);
    if (signatures[spec.call].b) offer_null(problem, signatures[spec.call].b, &self->b_data);
    offer_null(problem, signatures[spec.call].output, &self->output_data);
    offer_overflow(problem, signatures[spec.call].columns, &self->columns);
    if (is_product(spec.call)) offer_int(problem, "TransB", &self->trans_b, 1);
    return problem;
}
