/* halfk: half-precision CPU inference kernels.
 *
 * Zero-initialise every struct: a zero field means the default. Sizes and strides count elements unless
 * they say bytes. Buffers need only their element type's alignment, and outputs must not overlap inputs.
 * Every call is thread-safe. A call that fails writes no output. */
#ifndef HALFK_HALFK_H
#define HALFK_HALFK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(HALFK_BUILDING_SHARED)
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

typedef enum { HALFK_F16, HALFK_F32, HALFK_I16, HALFK_I32 } halfk_type;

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
    HALFK_FAST      /* may use fp16 FMA, in runs of at most 64 terms that are summed in fp32 */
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
    HALFK_SILU          /* x * sigmoid(x) */
} halfk_activation_kind;

/* Applied in fp32, before the result is rounded. It errs by at most 2^-14 of its value plus 2^-20, keeps NaN,
 * and gives its limit at infinity. alpha and beta have no defaults, and must not be NaN where they are used.
 */
typedef struct {
    halfk_activation_kind kind;
    float alpha, beta;
} halfk_activation;

/* ---- Conversions and dot products ---- */

/* Narrowing rounds to nearest even, and widening is exact. Both keep subnormals, infinities and NaN. */
HALFK_API halfk_f16 halfk_to_f16(float x);
HALFK_API float halfk_to_f32(halfk_f16 x);

/* With a NULL pointer and a count above 0, these write nothing and set halfk_last_error(). */
HALFK_API void halfk_convert_f32_to_f16(const float *source, halfk_f16 *destination, size_t count);
HALFK_API void halfk_convert_f16_to_f32(const halfk_f16 *source, float *destination, size_t count);

/* Sums in fp32, with the same bits at any alignment. A count of 0 gives 0. With a NULL pointer and a count
 * above 0, these return NaN and set halfk_last_error(). */
HALFK_API float halfk_dot_f16(const halfk_f16 *a, const halfk_f16 *b, size_t count);
HALFK_API float halfk_dot_f32(const float *a, const float *b, size_t count);

/* ---- GEMM ---- */

typedef enum {
    HALFK_ROW_MAJOR,
    HALFK_TRANSPOSED, /* stored rows are the matrix's columns, like a PyTorch Linear weight used as B */
    HALFK_PACKED      /* B only: made by halfk_pack_b; ld and type are ignored */
} halfk_layout;

typedef struct {
    const void *data;
    size_t ld;       /* elements between stored rows; 0: contiguous */
    halfk_type type; /* F16, or F32, which is rounded to fp16 first */
    halfk_layout layout;
} halfk_matrix;

/* A rectangle of C. */
typedef struct {
    size_t row, column, rows, columns;
} halfk_tile;

/* C = activation(alpha * A * B + beta * C + bias + residual), rounded once. A is m x k, and B is k x n. */
typedef struct {
    size_t m, n, k; /* m or n of 0 does nothing; k of 0 makes A * B zero */
    halfk_matrix a, b;
    void *c;
    size_t ldc;               /* 0: n */
    halfk_type c_type;        /* F16 or F32 */
    const float *alpha;       /* NULL: 1. An alpha of 0 still multiplies. */
    float beta;               /* 0: C is not read */
    const void *bias;         /* n values, or NULL */
    halfk_type bias_type;     /* F16 or F32, used as it is */
    const void *residual;     /* m x n, or NULL. It may be c, with the same type and stride. */
    size_t ldr;               /* 0: n */
    halfk_type residual_type; /* F16 or F32, used as it is */
    halfk_activation activation;
    halfk_precision precision;
    /* If set, told of each finished tile, on any thread. The tiles cover C once. It may call halfk. */
    void (*on_tile)(void *context, halfk_tile tile);
    void *on_tile_context;
} halfk_gemm_args;

HALFK_API halfk_status halfk_gemm(const halfk_gemm_args *args, const halfk_threadpool *threads);

/* Runs `count` products, which may differ in shape, in any order. All are checked before any is run. */
HALFK_API halfk_status halfk_gemm_batch(const halfk_gemm_args *args, size_t count,
                                        const halfk_threadpool *threads);

/* The bytes that a packed k x n B takes, the same under every cap; 0 only on overflow. */
HALFK_API size_t halfk_packed_b_size(size_t n, size_t k);

/* Writes all halfk_packed_b_size(n, k) bytes of `packed`. The result serves every m and precision, holds no
 * pointer, and can be copied to any address; 64-byte alignment is fastest. It is refused when used with
 * another n or k, or with kernels that need another layout. It is a cache, not a file format. */
HALFK_API halfk_status halfk_pack_b(size_t n, size_t k, halfk_matrix b, void *packed);

/* ---- Depthwise convolution and pooling, on contiguous NHWC tensors ---- */

typedef struct {
    size_t batch, height, width, channels;
} halfk_shape;

/* The most that an image's or a window's height or width, a stride, a dilation or a padding may be. A dilated
 * window's extent and its number of taps have the same limit. Past it, a call returns HALFK_UNSUPPORTED. */
#define HALFK_MAX_WINDOW_EXTENT ((size_t)1 << 28)

/* A sliding window, as in ONNX and PyTorch. */
typedef struct {
    size_t height, width;                              /* taps; at least 1 */
    size_t stride_h, stride_w, dilation_h, dilation_w; /* 0: 1 */
    size_t pad_top, pad_left, pad_bottom, pad_right;
    /* Rounds the output's size up, but drops a last window that would start at or past the input's end. */
    bool ceil_mode;
} halfk_window;

/* The shape of pooling's output; depthwise multiplies its channels. A height or width below 1 is an error. */
HALFK_API halfk_status halfk_output_shape(halfk_shape input, const halfk_window *window, halfk_shape *output);

typedef struct {
    const halfk_f16 *input;
    halfk_shape shape;
    halfk_window window;
    size_t multiplier;       /* 0: 1. Output channel c * multiplier + j reads input channel c. */
    const halfk_f16 *filter; /* [window.height][window.width][channels * multiplier] */
    const void *bias;        /* channels * multiplier values, or NULL */
    halfk_type bias_type;    /* F16 or F32 */
    halfk_activation activation;
    halfk_precision precision;
    halfk_f16 *output;
} halfk_depthwise_args;

/* Padding is skipped or multiplied as zero, which differs only for a weight that is not finite. */
HALFK_API halfk_status halfk_depthwise(const halfk_depthwise_args *args, const halfk_threadpool *threads);

typedef struct {
    const halfk_f16 *input;
    halfk_shape shape;
    halfk_window window;    /* one the size of the image is global pooling */
    bool count_include_pad; /* average only: count the explicit padding, but never ceil mode's overhang */
    halfk_f16 *output;
} halfk_pool_args;

/* Ignores padding, and gives NaN if any tap is NaN. A window with no tap gives -infinity. */
HALFK_API halfk_status halfk_max_pool(const halfk_pool_args *args, const halfk_threadpool *threads);

/* Sums in fp32. A window with no tap gives 0. */
HALFK_API halfk_status halfk_avg_pool(const halfk_pool_args *args, const halfk_threadpool *threads);

/* ---- Block-sparse matvec ---- */

/* The most rows or columns of a sparse matrix, and the most rows or columns of one block. Past either,
 * halfk_sparse_create returns HALFK_UNSUPPORTED. Stored blocks are limited to INT32_MAX, as in BSR. */
#define HALFK_MAX_SPARSE_EXTENT ((size_t)1 << 26)
#define HALFK_MAX_SPARSE_BLOCK_EXTENT ((size_t)1 << 12)

typedef struct {
    /* Any block shape works, and need not divide the matrix. 4x4, 8x4, 16x1, 1x16 and their multiples have
     * tuned kernels. */
    size_t rows, columns, block_height, block_width;
    halfk_type type; /* of `values`: F16, F32 or I16 */
    /* Where row_starts is NULL, the dense row-major matrix, whose all-zero blocks are dropped. Else the
     * blocks, each full-size and row-major; entries outside the matrix are ignored. */
    const void *values;
    /* BSR, as SciPy's indptr (which starts at 0) and indices. Indices may be unsorted, and duplicates add. */
    const int32_t *row_starts, *block_columns;
} halfk_sparse_source;

/* An immutable, checked copy of a source. Threads may share it, and it outlives any change of the cap. */
typedef struct halfk_sparse halfk_sparse;

/* Sets *matrix only on success. */
HALFK_API halfk_status halfk_sparse_create(const halfk_sparse_source *source, halfk_sparse **matrix);

/* NULL is allowed. */
HALFK_API void halfk_sparse_destroy(halfk_sparse *matrix);

typedef struct {
    size_t blocks; /* stored blocks of the source's shape; duplicates count each time */
    size_t bytes;  /* all the memory that the matrix holds */
} halfk_sparse_size;

/* All zero for a NULL matrix. */
HALFK_API halfk_sparse_size halfk_sparse_stored_size(const halfk_sparse *matrix);

/* y = activation(W * x + bias). Floating sums are fp32, and F32 values and x stay fp32. Integer sums wrap in
 * 32 bits. An absent block's x has no effect, even if it is NaN. */
typedef struct {
    const halfk_sparse *matrix;
    const void *x;     /* may be NULL if the matrix stores no block */
    halfk_type x_type; /* F16 or F32; I16 with an I16 matrix */
    void *y;
    halfk_type y_type;           /* F16 or F32; I16 or I32 with an I16 matrix */
    const void *bias;            /* a float for each row, or an int32_t with an I16 matrix; or NULL */
    halfk_activation activation; /* an I16 matrix takes IDENTITY and RELU */
    unsigned shift;              /* I16 matrix, 0 to 31: y = sum >> shift, rounded half up, saturated */
    size_t replicas;             /* copies of y; 0: 1 */
    size_t replica_stride;       /* elements between copies; at least the rows, if there are several */
} halfk_sparse_matvec_args;

HALFK_API halfk_status halfk_sparse_matvec(const halfk_sparse_matvec_args *args,
                                           const halfk_threadpool *threads);

#ifdef __cplusplus
}
#endif
#endif
