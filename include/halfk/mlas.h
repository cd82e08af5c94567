/* ONNX Runtime's half-precision MLAS calls, in C, over halfk's kernels. Use it in place of MLAS's own header.
 * Calls that are void there return a status here, explained by halfk_last_error(). Sizes and strides count
 * elements unless they say bytes. */
#ifndef HALFK_MLAS_H
#define HALFK_MLAS_H

#include "halfk.h"

#ifdef __cplusplus
#define HALFK_ZERO_BY_DEFAULT = {}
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

/* The two built-in processors: make one with the calls below, and pass `&processor.Base`. They may be fused,
 * which skips the rounding of C before the activation. */
typedef struct {
    MLAS_HALF_GEMM_POSTPROCESSOR Base;
    MLAS_ACTIVATION Activation;
    const MLAS_FP16 *SumBuf;
} MLAS_HALF_GEMM_ACTIVATION_PROCESSOR;

typedef struct {
    MLAS_HALF_GEMM_POSTPROCESSOR Base;
    MLAS_ACTIVATION Activation;
    float *Output;
    size_t RowStride;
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
    bool AIsfp32 HALFK_ZERO_BY_DEFAULT; /* an fp32 operand is rounded to fp16 first */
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

/* Pack a row-major K x N matrix, as halfk_pack_b does. An ldb of 0 is N. */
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

#ifdef __cplusplus
}
#endif
#undef HALFK_ZERO_BY_DEFAULT
#endif
