/* What every family shares: types, errors, kernel sets, threads, precisions and activations. */
#ifndef HALFK_API_BASE_H
#define HALFK_API_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(HALFK_BUILDING_SHARED) && defined(_WIN32)
#define HALFK_API __declspec(dllexport)
#elif defined(HALFK_BUILDING_SHARED)
#define HALFK_API __attribute__((visibility("default")))
#else
#define HALFK_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Types and errors ---- */

/* The bits of an IEEE binary16 number. */
typedef uint16_t halfk_f16;

/* Activations are F16 or F32. Weights may be BF16 too, which is the upper 16 bits of an F32. A BOOL is a
 * byte, which is written as 0 or 1. */
typedef enum {
    HALFK_F16,
    HALFK_F32,
    HALFK_I16,
    HALFK_I32,
    HALFK_BF16,
    HALFK_BOOL,
    HALFK_I8,
    HALFK_U8,
    HALFK_I64
} halfk_type;

typedef enum {
    HALFK_OK,
    HALFK_INVALID_ARGUMENT, /* a needed NULL, a short stride, a size that overflows, an unknown enum value */
    HALFK_OUT_OF_MEMORY,
    HALFK_UNSUPPORTED /* well formed, but past a stated limit */
} halfk_status;

/* Why this thread's last failed call failed: "halfk_gemm: a.ld (3) is less than k (8)". It is "" before any
 * failure, and stays until the thread's next one. */
HALFK_API const char *halfk_last_error(void);

/* "major.minor.patch". */
HALFK_API const char *halfk_version(void);

/* ---- Kernel sets ---- */

/* The kernel set that a call made now would use. More names will come.
 *   x86-64: "scalar" < "avx2" < "avx512" < "avx512fp16" < "amx"
 *   Arm64:  "scalar" < "neon" < "neon-fp16"
 * Unless capped below "amx", the first call that selects kernels on a CPU with AMX asks Linux for it. */
HALFK_API const char *halfk_isa(void);

/* Caps the kernel set for the whole process; NULL lifts the cap. The environment variable HALFK_MAX_ISA sets
 * the first cap, and an unknown name there is ignored. Each call reads the cap once. A level above the CPU's
 * allows all that the CPU has, another architecture's name changes nothing, and an unknown name is an error.
 */
HALFK_API halfk_status halfk_set_max_isa(const char *name);

/* ---- Threads ---- */

/* How a call reaches other threads. A NULL pool means the calling thread. No result depends on the pool. */
typedef struct halfk_threadpool {
    size_t threads; /* 0: 1 */
    /* Runs task(argument, i) for every i < count, in any order, on any threads, and then returns. One halfk
     * call may use it several times, each with count <= threads. Tasks never wait for each other. */
    void (*parallel_for)(const struct halfk_threadpool *self, size_t count,
                         void (*task)(void *argument, size_t i), void *argument);
    void *context; /* the pool's own */
    /* For engines that enter on every thread: with parallel_for NULL, the call computes only share `part` of
     * `threads`, and waits for no other share. */
    size_t part;
} halfk_threadpool;

/* A pool on OpenMP; 0 threads is OpenMP's default. It runs on the calling thread in a forked child, and in a
 * library built without OpenMP. No other call pulls OpenMP into a static link. */
HALFK_API halfk_threadpool halfk_openmp_threadpool(size_t threads);

/* ---- Precision and activations ---- */

typedef enum {
    HALFK_ACCURATE, /* strict, or on AMX within 2^-13 of each product */
    HALFK_STRICT,   /* exact products, fp32 sums */
    HALFK_FAST,     /* may use fp16 FMA, in runs of at most 64 terms that are summed in fp32 */
    HALFK_NORMWISE  /* keeps fp32's range, and may scale the operands to int16 or fp16 where they suit it */
} halfk_precision;

typedef enum {
    HALFK_IDENTITY,
    HALFK_RELU,
    HALFK_LEAKY_RELU, /* slope alpha below zero */
    HALFK_TANH,
    HALFK_SIGMOID,
    HALFK_CLIP,         /* to [alpha, beta]; alpha must not exceed beta */
    HALFK_HARD_SIGMOID, /* clip(alpha * x + beta, 0, 1) */
    HALFK_HARD_SWISH,   /* x * clip(x / 6 + 1/2, 0, 1) */
    HALFK_GELU,         /* the erf form */
    HALFK_SILU,         /* x * sigmoid(x) */
    HALFK_GELU_TANH     /* GELU's tanh form */
} halfk_activation_kind;

/* Applied in fp32, before the result is rounded. It errs by at most 2^-14 of its value plus 2^-20, keeps NaN,
 * and gives its limit at infinity. alpha and beta have no defaults, and must not be NaN where they are used.
 */
typedef struct {
    halfk_activation_kind kind;
    float alpha, beta;
} halfk_activation;

/* ---- Strided tensors ---- */

typedef struct {
    const void *data; /* the element whose indices are all 0 */
    halfk_type type;
    /* One for each dimension, taken literally: 0 broadcasts, and a negative one reverses. NULL: contiguous.
     */
    const ptrdiff_t *strides;
} halfk_view;

#ifdef __cplusplus
}
#endif
#endif
