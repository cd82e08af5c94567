/* halfk_elementwise's checks. */
#include "base/strides.h"
#include "elementwise.h"
#include "runtime/scheduler.h"
#include "runtime/target.h"

static const struct {
    const char *data, *type, *strides;
} names[TENSORS] = {{"a.data", "a.type", "a.strides"},
                    {"b.data", "b.type", "b.strides"},
                    {"output", "output_type", "output_strides"},
                    {"condition.data", "condition.type", "condition.strides"}};

static halfk_status add_tensor(const char *call, struct elementwise_problem *p, struct extents shape,
                               size_t tensor, halfk_view view) {
    ptrdiff_t strides[HALFK_MAX_RANK];
    TRY(check_pointer(call, names[tensor].data, view.data));
    TRY(check_enum(call, names[tensor].type, (int)view.type, HALFK_I64));
    TRY((tensor == TENSOR_OUTPUT ? halfk_resolve_output_strides : halfk_resolve_strides)(
        call, names[tensor].strides, shape, view.strides, view.type, strides));
    p->data[tensor] = view.data;
    p->types[tensor] = view.type;
    for (size_t d = 0; d < shape.rank; d++) p->dimensions[d].strides[tensor] = strides[d];
    return HALFK_OK;
}

static halfk_status check_in_place(const char *call, const struct elementwise_problem *p, size_t input) {
    if (p->data[input] != p->data[TENSOR_OUTPUT]) return HALFK_OK;
    if (p->types[input] != p->types[TENSOR_OUTPUT])
        return INVALID(call, "%s is the output, but %s (%d) is not output_type (%d)", names[input].data,
                       names[input].type, (int)p->types[input], (int)p->types[TENSOR_OUTPUT]);
    for (size_t d = 0; d < p->rank; d++) {
        const ptrdiff_t *strides = p->dimensions[d].strides;
        if (strides[input] != strides[TENSOR_OUTPUT])
            return INVALID(call, "%s is the output, but %s[%zu] (%td) is not output_strides[%zu] (%td)",
                           names[input].data, names[input].strides, d, strides[input], d,
                           strides[TENSOR_OUTPUT]);
    }
    return HALFK_OK;
}

static halfk_status check_integer_formula(const char *call, struct formula formula) {
    if (!takes_integers(formula.operation))
        return INVALID(call, "operation (%d) needs floats, and every tensor holds integers",
                       formula.operation);
    if (formula.activation.kind != HALFK_IDENTITY)
        return INVALID(call, "activation.kind (%d) needs floats, and every tensor holds integers",
                       (int)formula.activation.kind);
    return HALFK_OK;
}

halfk_status halfk_elementwise(const halfk_elementwise_args *args, const halfk_threadpool *threads) {
    const char *call = __func__;
    TRY(check_pointer(call, "args", args));
    TRY(halfk_check_pool(call, threads));
    if (args->rank > HALFK_MAX_RANK)
        return INVALID(call, "rank (%zu) is above HALFK_MAX_RANK (%d)", args->rank, HALFK_MAX_RANK);
    if (args->rank > 0) TRY(check_pointer(call, "shape", args->shape));

    struct elementwise_problem problem; /* only `rank` dimensions are set, which spares small calls */
    problem.formula = (struct formula){(int)args->operation, args->activation};
    problem.rank = args->rank;
    for (size_t d = 0; d < args->rank; d++) {
        if (args->shape[d] == 0) return HALFK_OK;
        problem.dimensions[d] = (struct dimension){.length = args->shape[d]};
    }
    TRY(check_enum(call, "operation", (int)args->operation, LAST_OPERATION));
    TRY(halfk_check_activation(call, args->activation));

    struct extents shape = {args->rank, args->shape};
    halfk_view output = {args->output, args->output_type, args->output_strides};
    TRY(add_tensor(call, &problem, shape, TENSOR_OUTPUT, output));
    TRY(add_tensor(call, &problem, shape, TENSOR_A, args->a));
    TRY(check_in_place(call, &problem, TENSOR_A));
    problem.data[TENSOR_B] = problem.data[TENSOR_CONDITION] = NULL;
    problem.types[TENSOR_B] = problem.types[TENSOR_CONDITION] = HALFK_F16;
    if (reads_b((int)args->operation)) {
        TRY(add_tensor(call, &problem, shape, TENSOR_B, args->b));
        TRY(check_in_place(call, &problem, TENSOR_B));
    }
    if (args->operation == HALFK_SELECT) {
        if (args->condition.type != HALFK_BOOL)
            return INVALID(call, "condition.type (%d) is not HALFK_BOOL", (int)args->condition.type);
        TRY(add_tensor(call, &problem, shape, TENSOR_CONDITION, args->condition));
        TRY(check_in_place(call, &problem, TENSOR_CONDITION));
    }
    if (computes_integers(&problem)) TRY(check_integer_formula(call, problem.formula));
    problem.target = halfk_target();
    return halfk_run_elementwise(call, &problem, threads);
}
