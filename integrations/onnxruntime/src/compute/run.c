#include "compute/run.h"

#include <string.h>

/* ---- Inputs ---- */

const struct tensor *tensor_of(const struct run *run, const struct value *value) {
    static const struct tensor absent;
    if (!value) return &absent;
    return value->constant ? &value->constant->tensor : &run->slots[value->slot].tensor;
}

size_t bytes_to_compare(const struct tensor *initial) {
    enum { MOST = 4096 };
    return bytes_of(initial) < MOST ? bytes_of(initial) : MOST;
}

/* ONNX Runtime does not say whether an input was fed. But it never moves a large initial tensor. */
bool is_as_packed(const struct run *run, size_t i) {
    const struct value *value = input_of(run->node, i);
    if (!value || !value->initial) return !value || value->constant;
    const struct tensor *initial = &value->initial->tensor, *given = input(run, i);
    size_t bytes = bytes_to_compare(initial);
    return same_shape(&given->shape, &initial->shape) &&
           (bytes == bytes_of(initial) || (uintptr_t)given->data == value->initial->address) &&
           memcmp(given->data, initial->data, bytes) == 0;
}

/* ---- Memory ---- */

void *scratch(struct run *run, size_t count, size_t size) {
    if (count > PTRDIFF_MAX / size) fail("out of memory, for %zu items of %zu bytes", count, size);
    return take_buffer(run->workspace, count * size)->data;
}

struct tensor temporary(struct run *run, enum type type, struct shape shape, const struct tensor *like) {
    struct buffer *buffer = take_buffer(run->workspace, count_of(&shape) * element_size(type));
    struct tensor t = contiguous(buffer->data, type, shape);
    t.buffer = buffer;
    if (like && !is_contiguous(like)) lay_out_like(&t, like);
    return t;
}

struct tensor temporary_image(struct run *run, enum type type, struct shape shape) {
    struct tensor pixels = with_axis_moved(&(struct tensor){.shape = shape}, 1, shape.rank - 1);
    pixels = temporary(run, type, pixels.shape, NULL);
    return with_axis_moved(&pixels, shape.rank - 1, 1);
}

/* ---- Results ---- */

/* Constants count only if the node reads no other floats: choose_types() has seen that they fit. */
static bool reads_f16(const struct run *run, bool only) {
    bool has[2][TYPE_BOOL + 1] = {0};
    for (size_t i = 0; i < run->node->input_count; i++)
        has[is_constant(run->node->inputs[i])][input(run, i)->type] = true;
    const bool *types = has[!has[0][TYPE_F16] && !has[0][TYPE_F32]];
    return types[TYPE_F16] && !(only && types[TYPE_F32]);
}

enum type result_type(const struct run *run, size_t i, const struct shape *shape) {
    enum { LEAST_WORTH_NARROWING = 1 << 17 }; /* a smaller tensor stays in L2 either way */
    const struct value *value = run->node->outputs[i];
    if (!holds_floats(value)) return value->type;
    bool is_narrow = value->storage == STORE_F16;
    if (value->storage == STORE_AS_INPUTS) is_narrow = reads_f16(run, true);
    if (value->storage == STORE_F16_IF_IT_FITS) {
        size_t count = count_of(shape); /* the parts of a whole should agree */
        if (value->whole) count = count / (size_t)value->dims[1] * (size_t)value->whole->dims[1];
        is_narrow = !run->avoids_f16 && count >= LEAST_WORTH_NARROWING &&
                    (has_trait(run->node->op, MULTIPLIES) || reads_f16(run, false));
    }
    return is_narrow ? TYPE_F16 : TYPE_F32;
}

void set_slot(struct run *run, struct slot *slot, const struct tensor *t) {
    hold_buffer(t->buffer);
    release_buffer(run->workspace, slot->tensor.buffer);
    slot->tensor = *t;
}

void set_result(struct run *run, size_t i, const struct tensor *t) {
    const struct value *value = output_of(run->node, i);
    if (value) set_slot(run, &run->slots[value->slot], t);
}

struct tensor callers_output(const struct run *run, const struct value *value, struct shape shape) {
    return contiguous(run->caller->output(run->caller->context, value->output_index, &shape), value->type,
                      shape);
}

const struct tensor *overlapped_input(const struct run *run, const struct tensor *t) {
    uintptr_t start = (uintptr_t)t->data, end = start + bytes_of(t);
    for (size_t i = 0; i < run->graph->input_count; i++) {
        const struct tensor *given = tensor_of(run, run->graph->inputs[i]);
        if ((uintptr_t)given->data < end && start < (uintptr_t)given->data + bytes_of(given)) return given;
    }
    return NULL;
}

static struct tensor make_result(struct run *run, size_t i, struct shape shape, const struct tensor *like,
                                 const struct tensor *past) {
    static int64_t nothing;
    const struct value *value = run->node->outputs[i];
    enum type type = result_type(run, i, &shape);
    if (run->node->gives_only_shape) return (struct tensor){&nothing, type, .shape = shape};
    if (value->is_output && !value->is_kept && (!like || is_contiguous(like))) {
        struct tensor output = callers_output(run, value, shape);
        bool is_past =
            past && past->data == output.data && past->type == type && same_shape(&past->shape, &shape);
        if (is_past || !overlapped_input(run, &output)) return output;
    }
    return temporary(run, type, shape, like);
}

struct tensor new_result(struct run *run, size_t i, struct shape shape, const struct tensor *like) {
    struct tensor result = make_result(run, i, shape, like, NULL);
    set_result(run, i, &result);
    return result;
}

struct tensor updated_result(struct run *run, size_t i, struct shape shape, const struct tensor *past) {
    struct tensor result = make_result(run, i, shape, NULL, past);
    set_result(run, i, &result);
    return result;
}

struct tensor place_in_whole(struct run *run, enum type type, struct shape shape) {
    const struct value *part = run->node->outputs[0];
    if (!part->whole || shape.rank < 3 || shape.dims[1] != (size_t)part->dims[1] || count_of(&shape) == 0)
        return (struct tensor){0};
    struct slot *slot = &run->slots[part->whole->slot];
    shape.dims[1] = (size_t)part->whole->dims[1];
    if (!exists(&slot->tensor)) {
        struct tensor whole = temporary_image(run, type, shape);
        set_slot(run, slot, &whole);
    }
    if (slot->tensor.type != type || !same_shape(&slot->tensor.shape, &shape)) return (struct tensor){0};
    return sliced(&slot->tensor, 1, part->first_channel, (size_t)part->dims[1]);
}

/* A result that may have to be computed again needs its inputs for that. */
bool may_overwrite(const struct run *run, size_t i, const struct tensor *t) {
    const struct value *value = run->node->outputs[0];
    bool may_be_redone = value->storage == STORE_F16_IF_IT_FITS && t->type == TYPE_F16;
    return i < 8 * sizeof run->dying_inputs && run->dying_inputs >> i & 1 && t->buffer &&
           t->buffer->holders == 1 && !value->is_output && !may_be_redone &&
           t->type == result_type(run, 0, &t->shape) && has_no_gaps(t);
}

struct tensor result_over(struct run *run, size_t i) {
    const struct tensor *t = input(run, i);
    if (!may_overwrite(run, i, t)) return new_result(run, 0, t->shape, t);
    set_result(run, 0, t);
    return *t;
}

/* ---- Threads and logs ---- */

struct shares {
    size_t count, tasks;
    void (*work)(const void *argument, size_t first, size_t end);
    const void *argument;
};

static void do_share(void *argument, size_t task) {
    const struct shares *s = argument;
    s->work(s->argument, s->count * task / s->tasks, s->count * (task + 1) / s->tasks);
}

void share_out(const struct run *run, size_t count, size_t bytes,
               void (*work)(const void *argument, size_t first, size_t end), const void *argument) {
    enum { BYTES_FOR_A_TASK = 1 << 18 };
    size_t paid = bytes / BYTES_FOR_A_TASK, tasks = paid < run->pool->threads ? paid : run->pool->threads;
    if (tasks > 1)
        run->pool->parallel_for(run->pool, tasks, do_share, &(struct shares){count, tasks, work, argument});
    else
        work(argument, 0, count);
}

void log_unfused(const struct run *run) {
    log_line(&run->caller->logger, LOG_VERBOSE, "halfk ran %s \"%.200s\" unfused", run->node->label,
             run->node->name);
}
