#include "contract.h"

/* clang-format off */
const struct kernel_choice halfk_attention_choices[] = {
    CHOICE(amx, split_attention)
    CHOICE(avx512_vnni, crossed_int16_attention)
    CHOICE(avx512_vnni, int16_attention)
    CHOICE(avx512fp16, half_attention)
    CHOICE(avx512, float_attention)
    CHOICE(avx_vnni, int16_attention)
    CHOICE(avx2, crossed_int16_attention)
    CHOICE(avx2, float_attention)
    CHOICE(sme, outer_attention)
    CHOICE(i8mm, digit_attention)
    CHOICE(neon_fp16, half_attention)
    CHOICE(neon, float_attention)
    CHOICE(scalar, float_attention)
    {0}};
/* clang-format on */

const struct kernel_choice halfk_attention_strip_choices[] = {BASE_CHOICES(attention_strip){0}};
const struct kernel_choice halfk_attention_stream_choices[] = {BASE_CHOICES(attention_stream){0}};

enum { SWITCHING_CYCLES = 300 }; /* to start on a group a second time */

static bool can_take(const struct attention_method *method, const struct attention_shape *shape) {
    return !method->keeps_promises || method->keeps_promises(shape);
}

static struct attention_choice best_with(const struct attention_method *method,
                                         const struct attention_stream_kernels *stream,
                                         const struct attention_shape *shape, const struct tuning *tuning) {
    struct attention_choice all = {method, shape->queries, method->cycles(shape, tuning)};
    struct attention_shape vectors = *shape, leftovers = *shape;
    leftovers.queries = shape->queries % method->lanes;
    vectors.queries -= leftovers.queries;
    if (vectors.queries == 0 || leftovers.queries == 0) return all;
    struct attention_choice most = {method, vectors.queries,
                                    method->cycles(&vectors, tuning) + stream->cycles(&leftovers, tuning) +
                                        SWITCHING_CYCLES};
    return most.cycles < all.cycles ? most : all;
}

struct attention_choice halfk_choose_attention(struct target target, const struct attention_shape *shape) {
    const struct kernel_choice *choice = choose_kernel(target, halfk_attention_stream_choices);
    ASSUME(choice); /* both lists end with the portable set */
    const struct attention_stream_kernels *stream = choice->kernel;
    struct attention_choice best = {NULL, 0, stream->cycles(shape, target.tuning)};
    if (choice == target.forced || shape->keys == 0 ||
        larger(shape->head_size, shape->value_size) > MOST_BLOCKED_SIZE)
        return best;
    choice = choose_kernel(target, halfk_attention_choices);
    ASSUME(choice);
    if (choice == target.forced && can_take(choice->kernel, shape))
        return (struct attention_choice){choice->kernel, shape->queries, best.cycles};
    for (choice = halfk_attention_choices; shape->queries > 1; choice++) {
        if (!has_features(target.features, choice->needs) || !can_take(choice->kernel, shape)) continue;
        struct attention_choice other = best_with(choice->kernel, stream, shape, target.tuning);
        if (other.cycles < best.cycles) best = other;
        if (!((const struct attention_method *)choice->kernel)->keeps_promises)
            break; /* the rest have narrower vectors */
    }
    return best;
}
