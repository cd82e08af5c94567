#include "layer.h"

int read_activation(PyObject *tuple, void *activation) {
    halfk_activation *a = activation;
    int kind = HALFK_IDENTITY;
    a->alpha = a->beta = 0;
    if (tuple != Py_None && !PyArg_ParseTuple(tuple, "iff", &kind, &a->alpha, &a->beta)) return false;
    a->kind = (halfk_activation_kind)kind;
    return true;
}

void widen(struct call *call, struct array *a) {
    if (a->type == HALFK_BF16) replace_by_copy(call, a, HALFK_F32);
}

size_t as_rows(struct call *call, struct array *a) {
    if (!a->data) return 0;
    if (a->type == HALFK_BF16 || row_stride(a) == 0) replace_by_copy(call, a, computed_type(a->type));
    return row_stride(a);
}

void as_contiguous(struct call *call, struct array *a) {
    if (a->type == HALFK_BF16 || !is_contiguous(a)) replace_by_copy(call, a, computed_type(a->type));
}

struct array start_result(struct call *call, struct array *result) {
    make_result(call, result);
    struct array computed = *result;
    computed.type = computed_type(result->type);
    if (computed.type != result->type) make_temporary(call, &computed);
    return computed;
}

void finish_result(struct call *call, const struct array *result, const struct array *computed) {
    if (computed->type != result->type) copy_array(call, result, computed);
}

bool fits_result(struct array *operand, const struct array *result) {
    return !operand->data || (operand->type == result->type && broadcast(operand, result));
}
