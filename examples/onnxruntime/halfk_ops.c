/* The ONNX Runtime operator halfk.Gemm: Y = activation(alpha * A * B + bias + residual). README.md lists its
 * inputs and attributes. */
#define _DEFAULT_SOURCE
#include <halfk/halfk.h>
#include <onnxruntime_c_api.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if ORT_API_VERSION < 24
#error "halfk_ops needs ONNX Runtime 1.24 or later"
#endif

/* Returns from the calling function if an ONNX Runtime call fails. */
#define TRY(call)                                                                                            \
    do {                                                                                                     \
        OrtStatus *failure = (call);                                                                         \
        if (failure) return failure;                                                                         \
    } while (0)

enum { API_VERSION = 24, MAX_RANK = 16, MAX_THREADS = 4096, CACHE_LINE = 64 };
enum { INPUT_A, INPUT_B, INPUT_BIAS, INPUT_RESIDUAL, INPUT_COUNT };

static const OrtApi *ort;

static OrtStatus *invalid(const char *why) { return ort->CreateStatus(ORT_INVALID_ARGUMENT, why); }
static OrtStatus *out_of_memory(void) { return ort->CreateStatus(ORT_FAIL, "halfk.Gemm: out of memory"); }
static OrtStatus *to_ort(halfk_status status) {
    return status == HALFK_OK ? NULL : ort->CreateStatus(ORT_FAIL, halfk_last_error());
}

/* ---- Tensors ---- */

typedef struct {
    bool present;
    const void *data;
    const int64_t *shape;
    size_t rank;
} tensor;

/* A NULL value is an optional input that the node leaves out. */
static OrtStatus *view(const OrtValue *value, tensor *result) {
    *result = (tensor){.present = value != NULL};
    if (!value) return NULL;
    ONNXTensorElementDataType type;
    TRY(ort->GetTensorElementTypeAndShapeDataReference(value, &type, &result->shape, &result->rank));
    return ort->GetTensorData(value, &result->data);
}

static bool absent_or_shaped(tensor input, const int64_t *shape, size_t rank) {
    return !input.present || (input.rank == rank && memcmp(input.shape, shape, rank * sizeof *shape) == 0);
}

/* ---- Loading a node ---- */

typedef struct {
    size_t n, k, threads;
    void *packed_b;
    bool transposed_a;
    float alpha;
    halfk_activation activation;
} gemm_node;

/* An attribute that the node leaves out is 0, or `fallback`. */
static bool flag_attribute(const OrtKernelInfo *info, const char *name) {
    int64_t value = 0;
    ort->ReleaseStatus(ort->KernelInfoGetAttribute_int64(info, name, &value));
    return value != 0;
}

static float float_attribute(const OrtKernelInfo *info, const char *name, float fallback) {
    ort->ReleaseStatus(ort->KernelInfoGetAttribute_float(info, name, &fallback));
    return fallback;
}

static OrtStatus *read_activation(const OrtKernelInfo *info, halfk_activation *activation) {
    static const char *const names[] = {
        [HALFK_IDENTITY] = "Identity",
        [HALFK_RELU] = "Relu",
        [HALFK_LEAKY_RELU] = "LeakyRelu",
        [HALFK_TANH] = "Tanh",
        [HALFK_SIGMOID] = "Sigmoid",
        [HALFK_CLIP] = "Clip",
        [HALFK_HARD_SIGMOID] = "HardSigmoid",
        [HALFK_HARD_SWISH] = "HardSwish",
        [HALFK_GELU] = "Gelu",
        [HALFK_SILU] = "Silu",
    };
    char name[64];
    size_t size = sizeof name;
    TRY(ort->KernelInfoGetAttribute_string(info, "activation", name, &size));
    for (size_t kind = 0; kind < sizeof names / sizeof *names; kind++) {
        if (strcmp(name, names[kind]) != 0) continue;
        activation->kind = (halfk_activation_kind)kind;
        activation->alpha = float_attribute(info, "activation_alpha", 0);
        activation->beta = float_attribute(info, "activation_beta", 0);
        return NULL;
    }
    char why[128];
    snprintf(why, sizeof why, "halfk.Gemm: unknown activation '%s'", name);
    return invalid(why);
}

/* ONNX Runtime does not tell an operator the size of its pool, so the user can. A wrong one costs only speed.
 */
static OrtStatus *read_threads(const OrtKernelInfo *info, size_t *threads) {
    OrtKeyValuePairs *config;
    TRY(ort->KernelInfo_GetConfigEntries(info, &config));
    const char *text = ort->GetKeyValue(config, "halfk.threads");
    char *rest = "";
    long count = text ? strtol(text, &rest, 10) : sysconf(_SC_NPROCESSORS_ONLN);
    bool valid = !*rest && count >= 1 && count <= MAX_THREADS;
    ort->ReleaseKeyValuePairs(config);
    *threads = (size_t)count;
    return valid ? NULL : invalid("halfk.Gemm: halfk.threads must be a whole number from 1 to 4096");
}

static OrtStatus *pack_weights(const OrtKernelInfo *info, gemm_node *node) {
    int is_constant;
    const OrtValue *value;
    tensor b;
    TRY(ort->KernelInfoGetConstantInput_tensor(info, INPUT_B, &is_constant, &value));
    TRY(view(is_constant ? value : NULL, &b));
    if (b.rank != 2) return invalid("halfk.Gemm: B must be a constant matrix");

    bool transposed = flag_attribute(info, "transB");
    node->k = (size_t)b.shape[transposed ? 1 : 0];
    node->n = (size_t)b.shape[transposed ? 0 : 1];
    if (posix_memalign(&node->packed_b, CACHE_LINE, halfk_packed_b_size(node->n, node->k)) != 0)
        return out_of_memory();
    halfk_matrix weights = {.data = b.data, .layout = transposed ? HALFK_TRANSPOSED : HALFK_ROW_MAJOR};
    return to_ort(halfk_pack_b(node->n, node->k, weights, node->packed_b));
}

static OrtStatus *load(const OrtKernelInfo *info, gemm_node *node) {
    node->transposed_a = flag_attribute(info, "transA");
    node->alpha = float_attribute(info, "alpha", 1);
    TRY(read_activation(info, &node->activation));
    TRY(read_threads(info, &node->threads));
    return pack_weights(info, node);
}

static void destroy(void *kernel) {
    gemm_node *node = kernel;
    if (node) free(node->packed_b);
    free(node);
}

static OrtStatus *create(const OrtCustomOp *op, const OrtApi *api, const OrtKernelInfo *info, void **kernel) {
    (void)op, (void)api;
    gemm_node *node = calloc(1, sizeof *node);
    OrtStatus *status = node ? load(info, node) : out_of_memory();
    if (status) destroy(node);
    *kernel = status ? NULL : node;
    return status;
}

/* ---- Running a node ---- */

/* halfk's pool and ONNX Runtime's take the same kind of task. */
static void run_on_ort_pool(const halfk_threadpool *self, size_t count,
                            void (*task)(void *argument, size_t i), void *argument) {
    OrtStatus *status = ort->KernelContext_ParallelFor(self->context, task, count, 0, argument);
    if (!status) return;
    /* It refuses before it starts any task, and a pool cannot fail. */
    ort->ReleaseStatus(status);
    for (size_t i = 0; i < count; i++) task(argument, i);
}

static OrtStatus *view_input(const OrtKernelContext *context, size_t index, tensor *result) {
    size_t count;
    const OrtValue *value = NULL;
    TRY(ort->KernelContext_GetInputCount(context, &count));
    if (index < count) TRY(ort->KernelContext_GetInput(context, index, &value));
    return view(value, result);
}

static OrtStatus *compute(void *kernel, OrtKernelContext *context) {
    const gemm_node *node = kernel;
    tensor a, bias, residual;
    TRY(view_input(context, INPUT_A, &a));
    TRY(view_input(context, INPUT_BIAS, &bias));
    TRY(view_input(context, INPUT_RESIDUAL, &residual));
    if (a.rank < 1 || a.rank > MAX_RANK || (node->transposed_a && a.rank != 2))
        return invalid("halfk.Gemm: A must have 1 to 16 axes, and 2 with transA");
    size_t last = a.rank - 1;
    if ((size_t)a.shape[node->transposed_a ? 0 : last] != node->k)
        return invalid("halfk.Gemm: A's and B's inner sizes differ");

    /* Every axis but the last counts rows. */
    int64_t shape[MAX_RANK];
    size_t m = 1;
    for (size_t axis = 0; axis < last; axis++) {
        shape[axis] = a.shape[node->transposed_a ? 1 : axis];
        m *= (size_t)shape[axis];
    }
    shape[last] = (int64_t)node->n;
    if (!absent_or_shaped(bias, &shape[last], 1))
        return invalid("halfk.Gemm: the bias must be a vector with a value for each column");
    if (!absent_or_shaped(residual, shape, a.rank))
        return invalid("halfk.Gemm: the residual must have the output's shape; leave out --fuse-residuals");

    halfk_gemm_args args = {
        .m = m,
        .n = node->n,
        .k = node->k,
        .a = {.data = a.data,
              .type = HALFK_F32,
              .layout = node->transposed_a ? HALFK_TRANSPOSED : HALFK_ROW_MAJOR},
        .b = {.data = node->packed_b, .layout = HALFK_PACKED},
        .c_type = HALFK_F32,
        .alpha = &node->alpha,
        .bias = bias.data,
        .bias_type = HALFK_F32,
        .residual = residual.data,
        .residual_type = HALFK_F32,
        .activation = node->activation,
    };
    OrtValue *output;
    TRY(ort->KernelContext_GetOutput(context, 0, shape, a.rank, &output));
    TRY(ort->GetTensorMutableData(output, &args.c));
    halfk_threadpool pool = {.threads = node->threads, .parallel_for = run_on_ort_pool, .context = context};
    return to_ort(halfk_gemm(&args, &pool));
}

/* ---- The operator's signature, and its registration ---- */

static const char *name(const OrtCustomOp *op) { return (void)op, "Gemm"; }
static const char *provider(const OrtCustomOp *op) { return (void)op, "CPUExecutionProvider"; }
static size_t input_count(const OrtCustomOp *op) { return (void)op, INPUT_COUNT; }
static size_t output_count(const OrtCustomOp *op) { return (void)op, 1; }

static ONNXTensorElementDataType input_type(const OrtCustomOp *op, size_t index) {
    (void)op;
    return index == INPUT_B ? ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16 : ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
}

static ONNXTensorElementDataType output_type(const OrtCustomOp *op, size_t index) {
    (void)op, (void)index;
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
}

static OrtCustomOpInputOutputCharacteristic input_need(const OrtCustomOp *op, size_t index) {
    (void)op;
    return index <= INPUT_B ? INPUT_OUTPUT_REQUIRED : INPUT_OUTPUT_OPTIONAL;
}

static OrtCustomOpInputOutputCharacteristic output_need(const OrtCustomOp *op, size_t index) {
    (void)op, (void)index;
    return INPUT_OUTPUT_REQUIRED;
}

static OrtMemType input_memory(const OrtCustomOp *op, size_t index) {
    (void)op, (void)index;
    return OrtMemTypeDefault;
}

static const OrtCustomOp gemm_operator = {
    .version = API_VERSION,
    .GetName = name,
    .GetExecutionProviderType = provider,
    .GetInputTypeCount = input_count,
    .GetInputType = input_type,
    .GetInputCharacteristic = input_need,
    .GetInputMemoryType = input_memory,
    .GetOutputTypeCount = output_count,
    .GetOutputType = output_type,
    .GetOutputCharacteristic = output_need,
    .CreateKernelV2 = create,
    .KernelComputeV2 = compute,
    .KernelDestroy = destroy,
};

/* The one export, which ONNX Runtime calls as it loads the library. */
__attribute__((visibility("default"))) OrtStatus *RegisterCustomOps(OrtSessionOptions *options,
                                                                    const OrtApiBase *base);

OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base) {
    ort = base->GetApi(API_VERSION);
    if (!ort) return base->GetApi(1)->CreateStatus(ORT_FAIL, "halfk_ops needs ONNX Runtime 1.24 or later");
    /* The domain must outlive every user of `options`, and nothing says when that is, so it is never freed.
     */
    OrtCustomOpDomain *domain;
    TRY(ort->CreateCustomOpDomain("halfk", &domain));
    TRY(ort->CustomOpDomain_Add(domain, &gemm_operator));
    return ort->AddCustomOpDomain(options, domain);
}
