/* The part of a call from Python that runs without the GIL. After a step fails, the later ones do nothing. */
#ifndef EXTENSION_CALL_H
#define EXTENSION_CALL_H

#include <Python.h>

#include "array.h"

enum { MOST_TEMPORARIES = 8 };

struct call {
    halfk_threadpool pool;
    halfk_status status;
    void *temporaries[MOST_TEMPORARIES];
    size_t temporary_count;
    PyThreadState *thread;
    uint32_t float_modes; /* the caller's */
};

#define STEP(call, ...) ((call)->status = (call)->status == HALFK_OK ? (__VA_ARGS__) : (call)->status)

/* Releases the GIL. */
struct call begin_call(halfk_threadpool pool);

/* Until the call ends. */
void flush_subnormals(struct call *call);

/* Takes the GIL back, and frees the temporaries. If a step failed, it raises why and returns false. */
bool end_call(struct call *call);

/* Gives `a`, whose strides leave no gaps, memory until the call ends. */
void make_temporary(struct call *call, struct array *a);

void copy_array(struct call *call, const struct array *to, const struct array *from);

/* Replaces `a` by a contiguous copy. */
void replace_by_copy(struct call *call, struct array *a, halfk_type type);

/* Raises a ValueError, and returns NULL. */
PyObject *refuse(const char *why);

#endif
