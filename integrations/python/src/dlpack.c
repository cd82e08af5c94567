#include "dlpack.h"

#include "memory.h"

/* DLManagedTensor, whose layout DLPack fixes. */
struct managed_tensor {
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
    void *context;
    void (*deleter)(struct managed_tensor *self);
};

enum { DEVICE_CPU = 1, CODE_FLOAT = 2, CODE_BFLOAT = 4, CODE_BOOL = 6 };
static const char UNCONSUMED[] = "dltensor";

static int read_array(PyObject *capsule, struct array *a, bool may_be_bool) {
    const struct managed_tensor *t = PyCapsule_GetPointer(capsule, UNCONSUMED);
    if (!t) return false;
    bool is_float = t->type_code == CODE_FLOAT && t->type_bits <= 32;
    if (t->device_type != DEVICE_CPU || t->rank > HALFK_MAX_RANK ||
        !(is_float || t->type_code == CODE_BFLOAT || (may_be_bool && t->type_code == CODE_BOOL)))
        return refuse("halfk takes CPU tensors of fp32, fp16 or bf16, with at most 8 dimensions"), false;
    a->type = t->type_bits == 32  ? HALFK_F32
              : t->type_bits == 8 ? HALFK_BOOL
              : is_float          ? HALFK_F16
                                  : HALFK_BF16;
    a->rank = (size_t)t->rank;
    for (size_t i = 0; i < a->rank; i++) a->shape[i] = (size_t)t->shape[i];
    if (!t->strides) lay_out(a);
    for (size_t i = 0; t->strides && i < a->rank; i++) a->strides[i] = t->strides[i];
    if (!t->data || count_of(a, a->rank) == 0) return refuse("a tensor is empty"), false;
    a->data = (char *)t->data + t->byte_offset;
    return true;
}

int read_floats(PyObject *capsule, void *array) { return read_array(capsule, array, false); }

static int read_optional(PyObject *capsule, struct array *a, bool may_be_bool) {
    if (capsule != Py_None) return read_array(capsule, a, may_be_bool);
    *a = (struct array){0};
    return true;
}

int read_optional_floats(PyObject *capsule, void *array) { return read_optional(capsule, array, false); }
int read_optional_mask(PyObject *capsule, void *array) { return read_optional(capsule, array, true); }

/* One allocation holds the description, and then the values. */
struct result {
    struct managed_tensor tensor;
    int64_t shape[HALFK_MAX_RANK], strides[HALFK_MAX_RANK];
    _Alignas(64) char values[];
};

void make_result(struct call *call, struct array *a) {
    size_t count = count_of(a, a->rank);
    struct result *result = count <= PTRDIFF_MAX / sizeof(float)
                                ? take_memory(sizeof *result + count * element_size(a->type))
                                : NULL;
    a->data = result ? result->values : NULL;
    STEP(call, result ? HALFK_OK : HALFK_OUT_OF_MEMORY);
}

static void delete_result(struct managed_tensor *tensor) { return_memory(tensor); }

static void delete_if_unconsumed(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, UNCONSUMED)) delete_result(PyCapsule_GetPointer(capsule, UNCONSUMED));
}

PyObject *export_result(struct call *call, const struct array *a) {
    struct result *result = a->data ? (struct result *)(a->data - offsetof(struct result, values)) : NULL;
    if (!end_call(call) || !result) return return_memory(result), NULL;
    result->tensor = (struct managed_tensor){.data = a->data,
                                             .device_type = DEVICE_CPU,
                                             .rank = (int32_t)a->rank,
                                             .type_code = a->type == HALFK_BF16 ? CODE_BFLOAT : CODE_FLOAT,
                                             .type_bits = (uint8_t)(8 * element_size(a->type)),
                                             .type_lanes = 1,
                                             .shape = result->shape,
                                             .strides = result->strides,
                                             .deleter = delete_result};
    for (size_t i = 0; i < a->rank; i++)
        result->shape[i] = (int64_t)a->shape[i], result->strides[i] = a->strides[i];
    PyObject *capsule = PyCapsule_New(result, UNCONSUMED, delete_if_unconsumed);
    if (!capsule) return_memory(result);
    return capsule;
}
