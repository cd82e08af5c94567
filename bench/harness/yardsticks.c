#include "yardsticks.h"
#include "cold.h"
#include "loops.h"
#include "options.h"

#include <halfk/testing.h>
#include <string.h>

/* The loops that each kernel set allows; any other set gets the baseline. A compiler that cannot build a
 * set's loops cannot build its kernels either. */
typedef struct {
    const char *isa;
    const loop_set *fp32, *fp16, *matrix;
} level;

static const level levels[] = {
    {"scalar", &baseline_loops, NULL, NULL},
#if defined(HAVE_avx2_loops)
    {"avx2", &avx2_loops, NULL, NULL},
#endif
#if defined(HAVE_avx512_loops)
    {"avx512", &avx512_loops, NULL, NULL},
#endif
#if defined(HAVE_avx512fp16_loops)
    {"avx512fp16", &avx512_loops, &avx512fp16_loops, NULL},
#endif
#if defined(HAVE_avx512fp16_loops) && defined(HAVE_amx_loops)
    {"amx", &avx512_loops, &avx512fp16_loops, &amx_loops},
#endif
#if defined(HAVE_neon_fp16_loops)
    {"neon-fp16", &baseline_loops, &neon_fp16_loops, NULL},
#endif
};

static const level *level_in_use(void) {
    for (size_t i = 0; i < LENGTH(levels); i++)
        if (strcmp(levels[i].isa, options.isa) == 0) return &levels[i];
    return &levels[0];
}

/* The int16 loops for each set of kernels, best first. */
static const struct {
    const char *suffix;
    const loop_set *loops;
} int16_sets[] = {
#if defined(HAVE_avx512_vnni_loops)
    {".avx512_vnni", &avx512_vnni_loops},
#endif
#if defined(HAVE_avx512_int16_loops)
    {".avx512", &avx512_int16_loops},
#endif
#if defined(HAVE_avx_vnni_loops)
    {".avx_vnni", &avx_vnni_loops},
#endif
#if defined(HAVE_avx2_int16_loops)
    {".avx2", &avx2_int16_loops},
#endif
#if defined(HAVE_i8mm_loops)
    {".i8mm", &i8mm_loops},
#endif
    {NULL, NULL},
};

static bool has_kernels_of(const char *suffix) {
    for (size_t i = 0; halfk_kernel_name(i); i++)
        if (strstr(halfk_kernel_name(i), suffix)) return true;
    return false;
}

/* NULL where int16 is no faster than fp32. */
static const loop_set *int16_loops(void) {
    for (size_t set = 0; int16_sets[set].loops; set++)
        if (has_kernels_of(int16_sets[set].suffix)) return int16_sets[set].loops;
    return NULL;
}

typedef struct {
    void (*task)(void *job, size_t thread);
    const halfk_threadpool *pool;
    const loop_set *loops;
    const char *source;
    char *destination;
    size_t share;     /* bytes for each thread */
    rotation sources; /* of a read */
} job;

static void run_job(void *context) {
    job *j = context;
    if (j->sources.count > 1) j->source = next_copy(&j->sources);
    if (j->pool->threads > 1)
        j->pool->parallel_for(j->pool, j->pool->threads, j->task, j);
    else
        j->task(j, 0);
}

static void multiply(void *context, size_t thread) {
    (void)thread;
    ((const job *)context)->loops->multiply();
}

static void read_in_order(void *context, size_t thread) {
    const job *j = context;
    j->loops->read_in_order(j->source + thread * j->share, j->share);
}

static void read_in_streams(void *context, size_t thread) {
    const job *j = context;
    j->loops->read_in_streams(j->source + thread * j->share, j->share);
}

static void copy(void *context, size_t thread) {
    const job *j = context;
    memcpy(j->destination + thread * j->share, j->source + thread * j->share, j->share);
}

static void enter_job(contender entrant, job j) {
    entrant.role = YARDSTICK;
    entrant.run = run_job;
    entrant.context = duplicate(&j, sizeof j);
    enter(entrant);
}

static const char *name_on(const halfk_threadpool *pool, const char *name) {
    return pool->threads > 1 ? text("%s x%zu", name, pool->threads) : name;
}

static void enter_loop(const char *name, const loop_set *loops, const halfk_threadpool *pool) {
    contender entrant = {.name = name, .work = loops->operations * (double)pool->threads};
    if (!has_entered(name)) enter_job(entrant, (job){.task = multiply, .pool = pool, .loops = loops});
}

typedef struct {
    const char *name;
    const loop_set *loops;
} peak;

static peak peak_for(halfk_precision precision) {
    const level *in_use = level_in_use();
    if (precision == HALFK_FAST && in_use->fp16) return (peak){"fp16 FMA peak", in_use->fp16};
    const loop_set *int16 = precision == HALFK_NORMWISE ? int16_loops() : NULL;
    if (int16) return (peak){"int16 peak", int16};
    return (peak){"fp32 FMA peak", in_use->fp32};
}

const char *peak_name(halfk_precision precision, const halfk_threadpool *pool) {
    return name_on(pool, peak_for(precision).name);
}

void enter_peak(halfk_precision precision, const halfk_threadpool *pool) {
    const level *in_use = level_in_use();
    enter_loop(peak_name(precision, pool), peak_for(precision).loops, pool);
    if (in_use->matrix && precision != HALFK_STRICT)
        enter_loop(name_on(pool, "AMX bf16 peak"), in_use->matrix, pool);
#if defined(HAVE_sme_loops)
    if (has_kernels_of(".sme") && precision != HALFK_STRICT)
        enter_loop(name_on(pool, "SME fp16 peak"), &sme_loops, pool);
#endif
}

static job memory_job(void (*task)(void *, size_t), size_t bytes) {
    size_t share = (bytes / options.pool.threads / READ_STEP + 1) * READ_STEP;
    char *source = allocate(options.pool.threads, share);
    memset(source, 1, options.pool.threads * share); /* pages of zeros may all be one page */
    return (job){
        .task = task, .pool = &options.pool, .loops = level_in_use()->fp32, .source = source, .share = share};
}

void enter_plain_read(const char *name, size_t bytes) {
    if (options.survey || options.sweep) return;
    job j = memory_job(read_in_order, bytes);
    j.sources = rotate(j.source, j.share * options.pool.threads);
    contender entrant = {.name = name, .bytes = (double)(j.share * options.pool.threads)};
    enter_job(entrant, j);
    j.task = read_in_streams;
    j.sources = rotate(j.source, j.share * options.pool.threads);
    enter_job(entrant, j);
}

const char plain_copy[] = "plain copy";

void enter_plain_copy(size_t bytes) {
    if (options.survey || options.sweep) return;
    job j = memory_job(copy, bytes / 2);
    j.destination = allocate(options.pool.threads, j.share);
    enter_job((contender){.name = plain_copy, .bytes = 2 * (double)(j.share * options.pool.threads)}, j);
}
