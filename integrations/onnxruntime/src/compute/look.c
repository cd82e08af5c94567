/* Reading a whole result again would cost a few percent of a mobile network's time. The CPU's overflow flag
 * and a sample nearly always prove what that would find, so it is read only if they do not. */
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
static bool suffices(struct run *run, const struct tensor *some, const struct tensor *entry) {
    static const float LEAST_RMS = 0x1p-8F; /* where a subnormal's error is 2^-17 of it */
    float squares;
    halfk_reduce_args args = {HALFK_REDUCE_SUM_OF_SQUARES,
                              1,
                              count_of(&some->shape),
                              1,
                              without_gaps(run, some, TYPE_F16).data,
                              HALFK_F16,
                              &squares,
                              .output_type = HALFK_F32};
    check_halfk(halfk_reduce(&args, run->pool));
    return isfinite(squares) && squares >= LEAST_RMS * LEAST_RMS * (float)count_of(&entry->shape);
}

/* From the middle of the axis that is outermost in memory. */
static struct tensor sample_of(const struct tensor *t) {
    enum { SHARE = 32 };
    const size_t *dims = t->shape.dims;
    size_t outermost = 0;
    for (size_t axis = 1; axis < t->shape.rank; axis++)
        if (dims[axis] > 1 && (dims[outermost] == 1 || t->strides[axis] > t->strides[outermost]))
            outermost = axis;
    return sliced(t, outermost, dims[outermost] / 2, (dims[outermost] + SHARE - 1) / SHARE);
}

bool fits_f16_when_computed(struct run *run, void (*compute)(struct run *run)) {
    bool is_suspect = may_overflow(run, compute);
    const struct tensor *result = tensor_of(run, run->node->outputs[0]);
    if (result->type != TYPE_F16 || count_of(&result->shape) == 0) return true;
    size_t batch = result->shape.rank > 2 ? result->shape.dims[0] : 1;
    for (size_t i = 0; i < batch; i++) {
        struct tensor entry = batch > 1 ? sliced(result, 0, i, 1) : *result, sample = sample_of(&entry);
        if ((is_suspect || !suffices(run, &sample, &entry)) && !suffices(run, &entry, &entry)) return false;
    }
    return true;
}
