#include "compute/weights.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/subnormals.h"

const char *identity_of(struct weights *weights, const struct value *value) {
    const struct constant *constant = weights_of(value);
    if (!constant) return "";
    return constant->identity ? constant->identity
                              : format_string(&weights->arena, "%p", (const void *)constant);
}

const struct packed *request_form(struct weights *weights, const char *key, size_t bytes, packer *pack,
                                  const struct node *node) {
    struct entry *entry = entry_for(&weights->forms, &weights->arena, key);
    if (entry->item) return entry->item;
    struct packed *packed = NEW(&weights->arena, struct packed, 1);
    *packed = (struct packed){allocate(&weights->arena, bytes, 1), .pack = pack, .node = node,
                              .older = weights->newest};
    return entry->item = weights->newest = packed;
}

void *share_bytes(struct weights *weights, const struct constant *constant, size_t bytes) {
    if (!constant->identity) return constant->tensor.data; /* it is the provider's own */
    const char *key = format_string(&weights->arena, "%zu bytes of %s", bytes, constant->identity);
    struct entry *entry = entry_for(&weights->forms, &weights->arena, key);
    if (!entry->item) entry->item = duplicate(&weights->arena, constant->tensor.data, bytes);
    return entry->item;
}

void free_weights(struct weights *weights) {
    for (const struct packed *packed = weights->newest; packed; packed = packed->older) {
        halfk_conv_destroy(packed->conv);
        halfk_rnn_destroy(packed->rnn);
    }
    free_arena(&weights->arena);
}

/* ---- Packing. ONNX Runtime lends its pool only during a run, so this starts threads of its own. ---- */

struct queue {
    halfk_precision precision;
    struct packed **forms;
    size_t count;
    atomic_size_t next;
    atomic_flag has_failed;
    char failure[MESSAGE_SIZE];
};

static void empty_queue(void *argument) {
    struct queue *queue = argument;
    for (size_t i; (i = atomic_fetch_add(&queue->next, 1)) < queue->count;) {
        struct packed *packed = queue->forms[i];
        blame(packed->node->label, packed->node->name);
        packed->pack(packed->node, queue->precision, packed);
        packed->pack = NULL;
    }
}

static void *serve_queue(void *argument) {
    struct queue *queue = argument;
    uint32_t modes = float_modes();
    set_float_modes(modes | FLUSH_SUBNORMALS);
    const char *failure = guard(empty_queue, queue);
    set_float_modes(modes);
    if (failure && !atomic_flag_test_and_set(&queue->has_failed))
        snprintf(queue->failure, sizeof queue->failure, "%s", failure);
    return NULL;
}

void pack_weights(struct weights *weights, size_t threads) {
    enum { FORMS_FOR_A_THREAD = 4, MOST_THREADS = 16 }; /* more would only wait for memory */
    struct queue queue = {weights->precision, .has_failed = ATOMIC_FLAG_INIT};
    for (const struct packed *packed = weights->newest; packed && packed->pack; packed = packed->older)
        queue.count++;
    queue.forms = NEW(&weights->arena, struct packed *, queue.count);
    struct packed *packed = weights->newest;
    for (size_t i = queue.count; i-- > 0; packed = packed->older) queue.forms[i] = packed;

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
