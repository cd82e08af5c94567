#include "common/normwise.h"
#include "functions.h"
#include "pool.h"

static PyObject *py_isa(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    return PyUnicode_FromString(halfk_isa());
}

static PyObject *py_normwise_gains(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    return PyBool_FromLong(normwise_gains());
}

static PyObject *py_forget_threads(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    forget_own_threads();
    Py_RETURN_NONE;
}

/* NOLINTBEGIN(performance-no-int-to-ptr): ctypes gives addresses as numbers. */
static PyObject *py_share_openmp(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long long parallel, thread_number;
    if (!PyArg_ParseTuple(arguments, "KK", &parallel, &thread_number)) return NULL;
    share_openmp((struct openmp){(void (*)(void (*)(void *), void *, unsigned, unsigned))(uintptr_t)parallel,
                                 (int (*)(void))(uintptr_t)thread_number});
    Py_RETURN_NONE;
}
/* NOLINTEND(performance-no-int-to-ptr) */

#define FUNCTION(name, flags) {#name, (PyCFunction)(void (*)(void))py_##name, flags, NULL}

static PyMethodDef functions[] = {
    FUNCTION(isa, METH_NOARGS),
    FUNCTION(forget_threads, METH_NOARGS),
    FUNCTION(share_openmp, METH_VARARGS),
    FUNCTION(matmul, METH_FASTCALL),
    FUNCTION(pack, METH_VARARGS),
    FUNCTION(pack_linear, METH_VARARGS),
    FUNCTION(linear, METH_VARARGS),
    FUNCTION(bmm, METH_VARARGS),
    FUNCTION(pack_conv, METH_VARARGS),
    FUNCTION(convolve, METH_VARARGS),
    FUNCTION(pool, METH_VARARGS),
    FUNCTION(attention, METH_VARARGS),
    FUNCTION(norm, METH_VARARGS),
    FUNCTION(elementwise, METH_VARARGS),
    FUNCTION(contiguous, METH_VARARGS),
    FUNCTION(normwise_gains, METH_NOARGS),
    {0},
};

#define CONSTANT(name) {#name, HALFK_##name}

static int add_constants(PyObject *module) {
    static const struct {
        const char *name;
        long value;
    } constants[] = {
        CONSTANT(ACCURATE), CONSTANT(STRICT),       CONSTANT(FAST),       CONSTANT(NORMWISE),
        CONSTANT(RELU),     CONSTANT(LEAKY_RELU),   CONSTANT(TANH),       CONSTANT(SIGMOID),
        CONSTANT(CLIP),     CONSTANT(HARD_SIGMOID), CONSTANT(HARD_SWISH), CONSTANT(GELU),
        CONSTANT(SILU),     CONSTANT(GELU_TANH),    CONSTANT(COPY),       CONSTANT(ADD),
        CONSTANT(MULTIPLY),
    };
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++)
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) != 0) return -1;
    return PyModule_AddStringConstant(module, "version", halfk_version());
}

static PyModuleDef_Slot slots[] = {{Py_mod_exec, import_numpy}, {Py_mod_exec, add_constants}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "halfk._halfk", .m_methods = functions,
                                 .m_slots = slots};

PyMODINIT_FUNC PyInit__halfk(void);
PyMODINIT_FUNC PyInit__halfk(void) { return PyModuleDef_Init(&definition); }
