/* ONNX Runtime's half-precision MLAS calls, in C, over halfk's kernels. Use it in place of MLAS's own header.
 * Calls that are void there return a status here, explained by halfk_last_error(). Sizes and strides count
 * elements unless they say bytes. */
#ifndef HALFK_MLAS_H
#define HALFK_MLAS_H

#include "halfk.h"

#ifdef __cplusplus
#define HALFK_ZERO_BY_DEFAULT = {}
/* Without a namespace, these types' constructors would have the same symbols as the real MLAS's. */
inline namespace halfk_mlas {
extern "C" {
#else
#define HALFK_ZERO_BY_DEFAULT
#endif

typedef halfk_f16 MLAS_FP16;
typedef halfk_threadpool MLAS_THREADPOOL;

typedef enum {
    MlasIdentityActivation,
    MlasReluActivation,
    MlasLeakyReluActivation,
    MlasTanhActivation,
    MlasLogisticActivation,
    MlasClipActivation,
    MlasHardSigmoidActivation,
    MlasHardSwishActivation
} MLAS_ACTIVATION_KIND;

typedef struct {
    MLAS_ACTIVATION_KIND ActivationKind;
    union {
        struct {
            float alpha;
        } LeakyRelu;
        struct {
            float minimum, maximum;
        } Clip;
        struct {
            float alpha, beta;
        } HardSigmoid;
        float Values[2];
    } Parameters;
} MLAS_ACTIVATION;

/* Called on each finished tile of the output, on any thread. C is the whole matrix, not the tile's corner.
 * To write your own, make this the first member of your struct. */
typedef struct MLAS_HALF_GEMM_POSTPROCESSOR {
    void (*Process)(const struct MLAS_HALF_GEMM_POSTPROCESSOR *Self, MLAS_FP16 *C, size_t StartM,
                    size_t StartN, size_t CountM, size_t CountN, size_t ldc);
} MLAS_HALF_GEMM_POSTPROCESSOR;

/* The two built-in processors, which are passed as `&processor.Base`. They may be fused, which skips the
 * rounding of C before the activation.
 *
 * MLAS's constructors work in C++, and as there they refer to the caller's activation, so that a later change
 * to it counts. The calls below them take one by value instead. In C, set Reference to refer to one. */
typedef struct MLAS_HALF_GEMM_ACTIVATION_PROCESSOR {
    MLAS_HALF_GEMM_POSTPROCESSOR Base;
    MLAS_ACTIVATION Activation;
    const MLAS_FP16 *SumBuf;
    const MLAS_ACTIVATION *Reference; /* or NULL; read at each use, in place of Activation */
#ifdef __cplusplus
    MLAS_HALF_GEMM_ACTIVATION_PROCESSOR() = default;
    MLAS_HALF_GEMM_ACTIVATION_PROCESSOR(const MLAS_ACTIVATION &activation, const MLAS_FP16 *sums = nullptr);
#endif
} MLAS_HALF_GEMM_ACTIVATION_PROCESSOR;

typedef struct MLAS_HALF_GEMM_2FLOAT_PROCESSOR {
    MLAS_HALF_GEMM_POSTPROCESSOR Base;
    MLAS_ACTIVATION Activation;
    float *Output;
    size_t RowStride;
    const MLAS_ACTIVATION *Reference;
#ifdef __cplusplus
    MLAS_HALF_GEMM_2FLOAT_PROCESSOR() = default;
    MLAS_HALF_GEMM_2FLOAT_PROCESSOR(const MLAS_ACTIVATION &activation, float *output, size_t row_stride);
#endif
} MLAS_HALF_GEMM_2FLOAT_PROCESSOR;

/* C = activation(C + SumBuf). SumBuf has C's stride, or is NULL. */
HALFK_API MLAS_HALF_GEMM_ACTIVATION_PROCESSOR MlasHalfGemmActivationProcessor(MLAS_ACTIVATION Activation,
                                                                              const MLAS_FP16 *SumBuf);

/* Output = activation(C), and C stays as computed. RowStride is Output's, and at least N. */
HALFK_API MLAS_HALF_GEMM_2FLOAT_PROCESSOR MlasHalfGemm2FloatProcessor(MLAS_ACTIVATION Activation,
                                                                      float *Output, size_t RowStride);

/* C = A * B + Bias, all row-major. A is M x K, and B is K x N. */
typedef struct MLAS_HALF_GEMM_DATA_PARAMS {
    const void *A HALFK_ZERO_BY_DEFAULT;
    const void *B HALFK_ZERO_BY_DEFAULT;
    const MLAS_FP16 *Bias HALFK_ZERO_BY_DEFAULT; /* N values, or NULL */
    MLAS_FP16 *C HALFK_ZERO_BY_DEFAULT;
    size_t lda HALFK_ZERO_BY_DEFAULT; /* 0: K */
    size_t ldb HALFK_ZERO_BY_DEFAULT; /* 0: B is packed, whatever BIsfp32 says */
    size_t ldc HALFK_ZERO_BY_DEFAULT; /* 0: N */
    const MLAS_HALF_GEMM_POSTPROCESSOR *OutputProcessor HALFK_ZERO_BY_DEFAULT; /* or NULL */
    bool AIsfp32 HALFK_ZERO_BY_DEFAULT; /* rounded to fp16 first, unless Precision is normwise */
    bool BIsfp32 HALFK_ZERO_BY_DEFAULT;
    halfk_precision Precision HALFK_ZERO_BY_DEFAULT;
} MLAS_HALF_GEMM_DATA_PARAMS;

/* Whether the kernels in use are not the scalar ones. */
HALFK_API bool MlasFp16AccelerationSupported(void);

/* Runs BatchN products of one shape. A NULL ThreadPool is the calling thread. */
HALFK_API halfk_status MlasHalfGemmBatch(size_t M, size_t N, size_t K, size_t BatchN,
                                         const MLAS_HALF_GEMM_DATA_PARAMS *DataParams,
                                         const MLAS_THREADPOOL *ThreadPool);

/* The bytes of a packed B, whatever float2half says. Unlike MLAS's, it is 0 only on overflow. */
HALFK_API size_t MlasHalfGemmPackBSize(size_t N, size_t K, bool float2half);

/* Pack a row-major K x N matrix, as halfk_pack_b does, but as in MLAS a weight that is too large for fp16
 * becomes infinite. An ldb of 0 is N. */
HALFK_API halfk_status MlasHalfGemmPackB(size_t N, size_t K, const MLAS_FP16 *B, size_t ldb, void *PackedB);
HALFK_API halfk_status MlasHalfGemmConvertPackB(size_t N, size_t K, const float *B, size_t ldb,
                                                void *PackedB);

/* The pointer-table forms. Input holds OutputCount * KernelSize pointers, each to Channels values, and a NULL
 * tap is skipped. Output is OutputCount x Channels. They run on the calling thread, and sum in fp32. */

/* Filter is [KernelSize][Channels]. Bias and PostProc may be NULL; PostProc sees Output as its C. */
HALFK_API halfk_status MlasConvDepthwise(const MLAS_FP16 *const *Input, const MLAS_FP16 *Filter,
                                         const MLAS_FP16 *Bias, MLAS_FP16 *Output, size_t Channels,
                                         size_t OutputCount, size_t KernelSize,
                                         const MLAS_HALF_GEMM_POSTPROCESSOR *PostProc);

/* NaN if any tap is NaN, and -infinity with no tap. */
HALFK_API halfk_status MlasNhwcMaxPool(const MLAS_FP16 *const *Input, MLAS_FP16 *Output, size_t Channels,
                                       size_t OutputCount, size_t KernelSize);

/* Divides by the taps that are not NULL, and gives 0 with none. */
HALFK_API halfk_status MlasNhwcAvgPool(const MLAS_FP16 *const *Input, MLAS_FP16 *Output, size_t Channels,
                                       size_t OutputCount, size_t KernelSize);

/* As halfk_convert_f16_to_f32 and halfk_convert_f32_to_f16. */
HALFK_API void MlasConvertHalfToFloatBuffer(const MLAS_FP16 *Source, float *Destination, size_t Count);
HALFK_API void MlasConvertFloatToHalfBuffer(const float *Source, MLAS_FP16 *Destination, size_t Count);

/* ---- Products with transposes, alpha and beta ---- */

/* CBLAS's values. The calls take an int, so that they take CBLAS_TRANSPOSE too. */
typedef enum { MlasNoTrans = 111, MlasTrans = 112, MlasConjTrans = 113 } MLAS_TRANSPOSE;

/* CBLAS's own names stand for those, unless a CBLAS header has begun by the place where they are used. Such a
 * header may thus come before this one, after it, or not at all. The choice pastes the headers' include
 * guards into one name, which is a macro only if none of them is defined. */
#define HALFK_SECOND(first, second, ...) second
#define HALFK_SECOND_OF(list) HALFK_SECOND list
#define HALFK_PASTE(a, b, c, d) HALFK_NO_##a##b##c##d
#define HALFK_PASTE_GUARDS(a, b, c, d) HALFK_PASTE(a, b, c, d)
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
#define HALFK_NO_CBLAS_HCBLAS_ENUM_DEFINED_H__MKL_CBLAS_H____GSL_CBLAS_H__(ours) 0, ours
#define HALFK_UNLESS_CBLAS(ours, theirs)                                                                     \
    HALFK_SECOND_OF(                                                                                         \
        (HALFK_PASTE_GUARDS(CBLAS_H, CBLAS_ENUM_DEFINED_H, __MKL_CBLAS_H__, __GSL_CBLAS_H__)(ours), theirs,  \
         0))
#define CBLAS_TRANSPOSE HALFK_UNLESS_CBLAS(MLAS_TRANSPOSE, CBLAS_TRANSPOSE)
#define CblasNoTrans HALFK_UNLESS_CBLAS(MlasNoTrans, CblasNoTrans)
#define CblasTrans HALFK_UNLESS_CBLAS(MlasTrans, CblasTrans)
#define CblasConjTrans HALFK_UNLESS_CBLAS(MlasConjTrans, CblasConjTrans)

/* C = alpha * op(A) * op(B) + beta * C, where op(A) is M x K, and op(B) is K x N. A stride of 0 is
 * contiguous. */
typedef struct MLAS_HGEMM_DATA_PARAMS {
    const MLAS_FP16 *A;
    size_t lda;
    const MLAS_FP16 *B;
    size_t ldb;
    MLAS_FP16 *C;
    size_t ldc;
    uint16_t alpha, beta; /* the bits of halves. With a beta of 0, C is not read. */
} MLAS_HGEMM_DATA_PARAMS;

/* True on every CPU, for any two of the three values. */
HALFK_API bool MlasHGemmSupported(int TransA, int TransB);

HALFK_API halfk_status MlasGemmBatch(int TransA, int TransB, size_t M, size_t N, size_t K,
                                     const MLAS_HGEMM_DATA_PARAMS *Data, size_t BatchSize,
                                     const MLAS_THREADPOOL *ThreadPool);

HALFK_API halfk_status MlasGemm(int TransA, int TransB, size_t M, size_t N, size_t K, const MLAS_FP16 *A,
                                size_t lda, const MLAS_FP16 *B, size_t ldb, MLAS_FP16 *C, size_t ldc,
                                uint16_t alpha, uint16_t beta, const MLAS_THREADPOOL *ThreadPool);

/* ---- Rows and elements. They compute in fp32, and an output may be an input, except in a transpose. ---- */

/* N rows of D. Smooth softmax gives each row one more element, of 0. As in MLAS's fp16 form, Sink is not
 * used. */
HALFK_API halfk_status MlasComputeSoftmax(const MLAS_FP16 *Input, MLAS_FP16 *Output, size_t N, size_t D,
                                          bool LogSoftmax, bool SmoothSoftmax, float Sink,
                                          const MLAS_THREADPOOL *ThreadPool);

/* One head of `dim` values, as in halfk_rope. Note that the sines come first. */
HALFK_API halfk_status MlasRotaryEmbedOneRow(const MLAS_FP16 *input, const MLAS_FP16 *sin_data,
                                             const MLAS_FP16 *cos_data, size_t dim, bool interleaved,
                                             MLAS_FP16 *output);

/* cap * tanh(Input / cap). */
HALFK_API halfk_status MlasComputeSoftcap(const MLAS_FP16 *Input, MLAS_FP16 *Output, size_t N, MLAS_FP16 cap);
HALFK_API halfk_status MlasComputeExp(const MLAS_FP16 *Input, MLAS_FP16 *Output, size_t N);
HALFK_API halfk_status MlasComputeTanh(const MLAS_FP16 *Input, MLAS_FP16 *Output, size_t N);

typedef enum { MlasGeluErf, MlasGeluTanh } MLAS_GELU_ALGORITHM;

/* `temp` is not used, and may be NULL. */
HALFK_API halfk_status MlasComputeFP16Gelu(const MLAS_FP16 *input, MLAS_FP16 *output, MLAS_FP16 *temp,
                                           size_t count, MLAS_GELU_ALGORITHM algo);

HALFK_API halfk_status MlasEltwiseAdd(const MLAS_FP16 *left, const MLAS_FP16 *right, MLAS_FP16 *output,
                                      size_t N);
HALFK_API halfk_status MlasEltwiseMul(const MLAS_FP16 *left, const MLAS_FP16 *right, MLAS_FP16 *output,
                                      size_t N);

/* From M x N to N x M. It keeps every bit. */
HALFK_API halfk_status MlasTranspose(const MLAS_FP16 *Input, MLAS_FP16 *Output, size_t M, size_t N,
                                     const MLAS_THREADPOOL *ThreadPool);

/* Activates M rows of N in place. An ldc of 0 is N. */
HALFK_API halfk_status MlasFp16Activation(const MLAS_ACTIVATION *Activation, MLAS_FP16 *Buffer, size_t M,
                                          size_t N, size_t ldc);

#ifdef __cplusplus
}

inline MLAS_HALF_GEMM_ACTIVATION_PROCESSOR::MLAS_HALF_GEMM_ACTIVATION_PROCESSOR(
    const MLAS_ACTIVATION &activation, const MLAS_FP16 *sums)
    : MLAS_HALF_GEMM_ACTIVATION_PROCESSOR(MlasHalfGemmActivationProcessor(MLAS_ACTIVATION(), sums)) {
    Reference = &activation;
}

inline MLAS_HALF_GEMM_2FLOAT_PROCESSOR::MLAS_HALF_GEMM_2FLOAT_PROCESSOR(const MLAS_ACTIVATION &activation,
                                                                        float *output, size_t row_stride)
    : MLAS_HALF_GEMM_2FLOAT_PROCESSOR(MlasHalfGemm2FloatProcessor(MLAS_ACTIVATION(), output, row_stride)) {
    Reference = &activation;
}

/* These are templates in MLAS, so its callers may write MlasEltwiseAdd<MLAS_FP16>(...). */
#define HALFK_ALSO_A_TEMPLATE(name)                                                                          \
    template <typename T, typename... Arguments> halfk_status name(Arguments... arguments) {                 \
        static_assert(sizeof(T) == sizeof(MLAS_FP16), "halfk has only the fp16 form");                       \
        return name(arguments...);                                                                           \
    }
extern "C++" {
HALFK_ALSO_A_TEMPLATE(MlasComputeSoftmax)
HALFK_ALSO_A_TEMPLATE(MlasRotaryEmbedOneRow)
HALFK_ALSO_A_TEMPLATE(MlasComputeSoftcap)
HALFK_ALSO_A_TEMPLATE(MlasComputeExp)
HALFK_ALSO_A_TEMPLATE(MlasComputeTanh)
HALFK_ALSO_A_TEMPLATE(MlasEltwiseAdd)
HALFK_ALSO_A_TEMPLATE(MlasEltwiseMul)
HALFK_ALSO_A_TEMPLATE(MlasTranspose)
}
#undef HALFK_ALSO_A_TEMPLATE
}
#endif
#undef HALFK_ZERO_BY_DEFAULT
#endif
