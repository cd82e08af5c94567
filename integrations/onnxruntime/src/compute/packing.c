/* Fills a session's packed forms. ONNX Runtime lends its pool only during a run, so this starts threads of
 * its own. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "common/subnormals.h"
#include "compute/arrange.h"
#include "compute/weights.h"

struct queue {
    halfk_precision precision;
    struct packed **forms;
    size_t count;
    atomic_size_t next;
    atomic_flag has_failed;
    char failure[MESSAGE_SIZE];
};

/* Memory that is used again and again. */
struct room {
    struct arena arena;
    void *data;
    size_t capacity;
};

struct worker {
    struct queue *queue;
    struct room read, derived;
};

static void *room_for(struct room *room, size_t bytes) {
    if (room->capacity < bytes) {
        free_arena(&room->arena);
        room->data = allocate(&room->arena, bytes, 1);
        room->capacity = bytes;
    }
    return room->data;
}

static bool can_be_read_later(const struct constant *source) {
    enum { LEAST_BYTES = 1 << 16 };
    if (source->recipe) {
        for (size_t i = 0; i < source->recipe->part_count; i++)
            if (!can_be_read_later(&source->recipe->parts[i])) return false;
        return true;
    }
    size_t bytes = bytes_of(&source->tensor);
    return source->place && bytes >= LEAST_BYTES &&
           file_holds(*source->place, source->tensor.data, source->is_external ? LEAST_BYTES : bytes);
}

static struct tensor fetched(struct worker *worker, const struct constant *source, bool is_postponed) {
    struct tensor t = source->tensor;
    if (!is_postponed) return t;
    t.data = room_for(&worker->read, bytes_of(&t));
    read_file(*source->place, t.data, bytes_of(&t));
    return t;
}

static struct tensor derived(struct worker *worker, const struct constant *source, bool is_postponed) {
    const struct recipe *recipe = source->recipe;
    struct tensor whole =
        contiguous(NULL, recipe->scales ? TYPE_F32 : source->tensor.type, source->tensor.shape);
    whole.data = room_for(&worker->derived, bytes_of(&whole));
    struct tensor scales = {(void *)recipe->scales, TYPE_F32, .shape = whole.shape};
    scales.strides[recipe->axis] = 1;
    for (size_t i = 0, start = 0, size; i < recipe->part_count; i++, start += size) {
        struct tensor part = fetched(worker, &recipe->parts[i], is_postponed);
        size = part.shape.dims[recipe->axis];
        struct tensor place = sliced(&whole, recipe->axis, start, size);
        if (recipe->scales) {
            struct tensor factors = sliced(&scales, recipe->axis, start, size);
            combine(&(struct run){0}, &place, &part, HALFK_MULTIPLY, &factors, NO_ACTIVATION);
        } else {
            copy(&(struct run){0}, &place, &part);
        }
    }
    return whole;
}

static void empty_queue(void *argument) {
    struct worker *worker = argument;
    struct queue *queue = worker->queue;
    for (size_t i; (i = atomic_fetch_add(&queue->next, 1)) < queue->count;) {
        struct packed *packed = queue->forms[i];
        blame(packed->node->label, packed->node->name);
        if (!packed->is_postponed && can_be_read_later(&packed->source)) {
            packed->is_postponed = true;
            continue;
        }
        packed->source.tensor =
            (packed->source.recipe ? derived : fetched)(worker, &packed->source, packed->is_postponed);
        packed->pack(packed, queue->precision);
        packed->pack = NULL;
    }
}

static void *serve_queue(void *argument) {
    struct worker worker = {.queue = argument};
    uint32_t modes = float_modes();
    set_float_modes(modes | FLUSH_SUBNORMALS);
    const char *failure = guard(empty_queue, &worker);
    set_float_modes(modes);
    free_arena(&worker.read.arena);
    free_arena(&worker.derived.arena);
    if (failure && !atomic_flag_test_and_set(&worker.queue->has_failed))
        snprintf(worker.queue->failure, sizeof worker.queue->failure, "%s", failure);
    return NULL;
}

static void pack_forms(struct weights *weights, size_t threads, bool postponed) {
    enum { FORMS_FOR_A_THREAD = 4, MOST_THREADS = 16 }; /* more would only wait for memory */
    struct queue queue = {weights->precision, .has_failed = ATOMIC_FLAG_INIT};
    for (const struct packed *packed = weights->newest; packed; packed = packed->older)
        queue.count += packed->pack && packed->is_postponed == postponed;
    queue.forms = NEW(&weights->arena, struct packed *, queue.count);
    size_t left = queue.count;
    for (struct packed *packed = weights->newest; packed; packed = packed->older)
        if (packed->pack && packed->is_postponed == postponed) queue.forms[--left] = packed;

    pthread_t helpers[MOST_THREADS - 1];
    size_t started = 0;
    while (started < LENGTH(helpers) && started + 1 < threads &&
           (started + 1) * FORMS_FOR_A_THREAD < queue.count &&
           pthread_create(&helpers[started], NULL, serve_queue, &queue) == 0)
        started++;
    serve_queue(&queue);
    for (size_t i = 0; i < started; i++) pthread_join(helpers[i], NULL);
    if (queue.failure[0]) fail("%s", queue.failure);
}

/* All at once, since each allocation may waste most of a huge page. */
static void allocate_forms(struct weights *weights) {
    size_t total = 0;
    for (const struct packed *packed = weights->newest; packed && !packed->data; packed = packed->older)
        total += packed->bytes + -packed->bytes % CACHE_LINE;
    char *end = (char *)allocate(&weights->forms_data, total, 1) + total;
    for (struct packed *packed = weights->newest; packed && !packed->data; packed = packed->older)
        packed->data = end -= packed->bytes + -packed->bytes % CACHE_LINE;
}

void pack_weights(struct weights *weights, size_t threads) {
    allocate_forms(weights);
    pack_forms(weights, threads, false);
}

void pack_postponed_weights(struct weights *weights, size_t threads) { pack_forms(weights, threads, true); }
