/* Reading a whole result again would cost a few percent of a mobile network's time. The CPU's overflow flag and
 * a sample nearly always prove what that would find, so it is read only if they do not. */
#include "compute/look.h"

#include <fenv.h>
#include <math.h>
#include <stdatomic.h>

/* ---- A pool that gathers its threads' flags ---- */

struct watch {
    const halfk_threadpool *pool;
    void (*task)(void *argument, size_t i);
    void *argument;
    atomic_bool has_overflowed;
};

static void note_overflow(struct watch *watch) {
    if (fetestexcept(FE_OVERFLOW)) atomic_store(&watch->has_overflowed, true);
}

static void forget_overflow(void) {
    if (fetestexcept(FE_OVERFLOW)) feclearexcept(FE_OVERFLOW); /* clearing is the slower */
}

static void run_watched_task(void *argument, size_t i) {
    struct watch *watch = argument;
    forget_overflow();
    watch->task(watch->argument, i);
    note_overflow(watch);
}

static void run_watched_tasks(const halfk_threadpool *self, size_t count, void (*task)(void *, size_t),
                              void *argument) {
    struct watch *watch = self->context;
    note_overflow(watch);
    watch->task = task;
    watch->argument = argument;
    watch->pool->parallel_for(watch->pool, count, run_watched_task, watch);
}

static bool may_overflow(struct run *run, void (*compute)(struct run *run)) {
    struct watch watch = {.pool = run->pool};
    halfk_threadpool watching = {run->pool->threads, run_watched_tasks, .context = &watch};
    forget_overflow();
    run->pool = &watching;
    compute(run);
    run->pool = watch.pool;
    note_overflow(&watch);
    return watch.has_overflowed;
}

/* ---- Looking ---- */

/* Whether some of an entry's numbers are finite, and by themselves give all of it a large enough RMS. */
static bool suffices(struct run *run, const halfk_f16 *numbers, size_t count, size_t entry_count) {
    static const float LEAST_RMS = 0x1p-8F; /* where a subnormal's error is 2^-17 of it */
    float squares;
    halfk_reduce_args args = {HALFK_REDUCE_SUM_OF_SQUARES, 1, count, 1, numbers, HALFK_F16, &squares, .output_type = HALFK_F32};
    check_halfk(halfk_reduce(&args, run->pool));
    return isfinite(squares) && squares >= LEAST_RMS * LEAST_RMS * (float)entry_count;
}

bool fits_f16_when_computed(struct run *run, void (*compute)(struct run *run)) {
    enum { SAMPLED_SHARE = 32 };
    bool is_suspect = may_overflow(run, compute);
    const struct tensor *result = tensor_of(run, run->node->outputs[0]);
    size_t count = count_of(&result->shape), batch = result->shape.rank > 1 ? result->shape.dims[0] : 1;
    if (result->type != TYPE_F16 || count == 0) return true;
    struct tensor whole = without_gaps(run, result, TYPE_F16);
    if ((size_t)whole.strides[0] * batch != count) batch = 1;
    count /= batch;
    for (const halfk_f16 *entry = whole.data; batch > 0; batch--, entry += count)
        if ((is_suspect || !suffices(run, entry + count / 2, count / SAMPLED_SHARE, count)) &&
            !suffices(run, entry, count, count))
            return false;
    return true;
}
