/* halfk_attention's checks, and its choice of method. */
#include "attention.h"
#include "base/strides.h"
#include "runtime/scheduler.h"
#include "runtime/target.h"

#include <math.h>

struct tensor_names {
    const char *data, *type, *strides;
};

#define NAMES_OF(view) ((struct tensor_names){#view ".data", #view ".type", #view ".strides"})

static enum reading reading_of(halfk_type type) { return type == HALFK_F16 ? AS_HALVES : AS_FLOATS; }

static halfk_status check_contiguous_rows(const char *call, const char *name, const size_t *shape,
                                          struct attention_tensor *tensor) {
    if (shape[BY_ELEMENT] > 1 && tensor->strides[BY_ELEMENT] != 1)
        return INVALID(call, "%s[3] (%td) is not 1", name, tensor->strides[BY_ELEMENT]);
    tensor->strides[BY_ELEMENT] = 1;
    return HALFK_OK;
}

static halfk_status check_view(const char *call, struct tensor_names names, halfk_view view,
                               const size_t *shape, struct attention_tensor *tensor) {
    TRY(check_pointer(call, names.data, view.data));
    TRY(check_float_type(call, names.type, view.type));
    *tensor =
        (struct attention_tensor){.data = view.data, .type = view.type, .reading = reading_of(view.type)};
    return halfk_resolve_strides(call, names.strides, (struct extents){ATTENTION_RANK, shape}, view.strides,
                                 view.type, tensor->strides);
}

static halfk_status check_operand(const char *call, struct tensor_names names, halfk_view view,
                                  const size_t *shape, halfk_precision precision,
                                  struct attention_tensor *tensor) {
    TRY(check_view(call, names, view, shape, tensor));
    if (view.type == HALFK_F32 && precision != HALFK_NORMWISE) tensor->reading = AS_ROUNDED_FLOATS;
    return check_contiguous_rows(call, names.strides, shape, tensor);
}

static halfk_status check_tensors(const char *call, const halfk_attention_args *args,
                                  struct attention_problem *p) {
    size_t batch = args->batch, heads = args->heads;
    const size_t output_shape[] = {batch, heads, p->queries, p->value_size};
    p->output = (struct attention_tensor){
        .data = args->output, .type = args->output_type, .reading = reading_of(args->output_type)};
    TRY(check_float_type(call, "output_type", args->output_type));
    TRY(check_pointer(call, "output", args->output));
    TRY(halfk_resolve_output_strides(call, "output_strides", (struct extents){ATTENTION_RANK, output_shape},
                                     args->output_strides, args->output_type, p->output.strides));
    TRY(check_contiguous_rows(call, "output_strides", output_shape, &p->output));
    if (p->keys == 0) return HALFK_OK;

    TRY(check_operand(call, NAMES_OF(q), args->q, (size_t[]){batch, heads, p->queries, p->head_size},
                      args->precision, &p->q));
    TRY(check_operand(call, NAMES_OF(k), args->k, (size_t[]){batch, p->kv_heads, p->keys, p->head_size},
                      args->precision, &p->k));
    TRY(check_operand(call, NAMES_OF(v), args->v, (size_t[]){batch, p->kv_heads, p->keys, p->value_size},
                      args->precision, &p->v));
    if (!args->mask.data) return HALFK_OK;
    return check_view(call, NAMES_OF(mask), args->mask, (size_t[]){batch, heads, p->queries, p->keys},
                      &p->mask);
}

static halfk_status check_sizes(const char *call, const halfk_attention_args *args) {
    if (args->heads % or_default(args->kv_heads, 1) != 0)
        return INVALID(call, "kv_heads (%zu) does not divide heads (%zu)", args->kv_heads, args->heads);
    if (args->head_size == 0) return INVALID(call, "head_size is 0, but value_size is %zu", args->value_size);
    TRY(check_limit(call, "head_size", args->head_size, MOST_STREAMED_SIZE));
    return check_limit(call, "value_size", args->value_size, MOST_STREAMED_SIZE);
}

static halfk_status check_options(const char *call, const halfk_attention_args *args) {
    for (size_t entry = 0; args->key_counts && entry < args->batch; entry++)
        if (args->key_counts[entry] > args->keys)
            return INVALID(call, "key_counts[%zu] (%zu) is above keys (%zu)", entry, args->key_counts[entry],
                           args->keys);
    if (args->scale && !isfinite(*args->scale))
        return INVALID(call, "scale (%g) is not finite", *args->scale);
    if (!isfinite(args->softcap) || args->softcap < 0)
        return INVALID(call, "softcap (%g) is negative or not finite", args->softcap);
    return check_enum(call, "precision", (int)args->precision, HALFK_NORMWISE);
}

/* scale / softcap must neither overflow nor underflow. Products lie within 2^48 of 1 either way, or 2^100 if
 * they are wide, so past the limit tanh is already a step, or a straight line. */
static struct scoring scoring_for(const halfk_attention_args *args, bool has_wide_products) {
    float scale = args->scale ? *args->scale : 1 / __builtin_sqrtf((float)args->head_size);
    if (args->softcap == 0) return (struct scoring){scale, 0};
    const double limit = has_wide_products ? 0x1p120 : 0x1p60;
    double slope = fabs((double)scale) / args->softcap, sign = scale < 0 ? -1 : 1;
    if (slope > limit) return (struct scoring){(float)(sign * limit), args->softcap};
    if (slope > 0 && slope < 1 / limit)
        return (struct scoring){(float)(sign / limit), fabsf(scale) * (float)limit};
    return (struct scoring){(float)(sign * slope), args->softcap};
}

static struct attention_choice choice_for(const struct attention_problem *p, halfk_precision precision) {
    bool is_wide = p->q.reading == AS_FLOATS || p->k.reading == AS_FLOATS || p->v.reading == AS_FLOATS;
    struct attention_shape shape = {p->group_queries, p->keys,   p->head_size,
                                    p->value_size,    precision, is_wide};
    return halfk_choose_attention(p->target, &shape);
}

halfk_status halfk_attention(const halfk_attention_args *args, const halfk_threadpool *threads) {
    const char *call = __func__;
    TRY(check_pointer(call, "args", args));
    TRY(halfk_check_pool(call, threads));
    size_t value_size = or_default(args->value_size, args->head_size),
           kv_heads = or_default(args->kv_heads, args->heads);
    if (args->batch == 0 || args->heads == 0 || args->queries == 0 || value_size == 0) return HALFK_OK;
    TRY(check_sizes(call, args));

    struct attention_problem p = {.groups = args->batch * kv_heads,
                                  .kv_heads = kv_heads,
                                  .group_heads = args->heads / kv_heads,
                                  .group_queries = args->heads / kv_heads * args->queries,
                                  .queries = args->queries,
                                  .keys = args->keys,
                                  .head_size = args->head_size,
                                  .value_size = value_size,
                                  .key_counts = args->key_counts,
                                  .causal = args->causal};
    TRY(check_tensors(call, args, &p));
    TRY(check_options(call, args));

    p.scoring = scoring_for(args, p.q.reading == AS_FLOATS || p.k.reading == AS_FLOATS);
    p.target = halfk_target();
    p.choice = choice_for(&p, args->precision);
    return p.choice.method ? halfk_attend_in_blocks(call, &p, threads)
                           : halfk_attend_by_streaming(call, &p, threads);
}
