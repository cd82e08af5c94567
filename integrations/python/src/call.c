#include "call.h"

#include "common/subnormals.h"
#include "memory.h"

struct call begin_call(halfk_threadpool pool) {
    return (struct call){.pool = pool, .thread = PyEval_SaveThread(), .float_modes = float_modes()};
}

void flush_subnormals(struct call *call) { set_float_modes(call->float_modes | FLUSH_SUBNORMALS); }

bool end_call(struct call *call) {
    set_float_modes(call->float_modes);
    while (call->temporary_count > 0) return_memory(call->temporaries[--call->temporary_count]);
    PyEval_RestoreThread(call->thread);
    if (call->status == HALFK_OUT_OF_MEMORY)
        PyErr_NoMemory();
    else if (call->status != HALFK_OK)
        refuse(halfk_last_error());
    return call->status == HALFK_OK;
}

void make_temporary(struct call *call, struct array *a) {
    size_t count = count_of(a, a->rank);
    a->data = count <= PTRDIFF_MAX / sizeof(float) ? take_memory(count * element_size(a->type)) : NULL;
    call->temporaries[call->temporary_count++] = a->data;
    STEP(call, a->data ? HALFK_OK : HALFK_OUT_OF_MEMORY);
}

void copy_array(struct call *call, const struct array *to, const struct array *from) {
    halfk_elementwise_args args = {.rank = to->rank,
                                   .shape = to->shape,
                                   .a = view_of(from),
                                   .output = to->data,
                                   .output_type = to->type,
                                   .output_strides = to->strides};
    STEP(call, halfk_elementwise(&args, &call->pool));
}

void replace_by_copy(struct call *call, struct array *a, halfk_type type) {
    struct array original = *a;
    a->type = type;
    lay_out(a);
    make_temporary(call, a);
    copy_array(call, a, &original);
}

PyObject *refuse(const char *why) {
    PyErr_SetString(PyExc_ValueError, why);
    return NULL;
}
