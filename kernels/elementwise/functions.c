/* Functions, comparisons and selection, of floats and of integers. Each has one loop, over whole vectors. */
#include "contract.h"
#include "simd/elementary.h"

#include <string.h>

typedef int64_t vlong __attribute__((vector_size(sizeof(vfloat))));
typedef uint64_t vulong __attribute__((vector_size(sizeof(vfloat)))); /* which may wrap */

/* A row of each tensor, as whole vectors. A constant is one vector, with a step of 0. */
struct streams {
    char *data[TENSORS];
    size_t steps[TENSORS];
    size_t vectors;
};

typedef void stream_loop(int operation, const struct streams *streams);

/* Stores the expression, which is of the vectors a, b and condition of the given type. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is one. */
#define MAP(type, s, expression)                                                                             \
    ROLLED for (size_t i = 0; i < (s).vectors; i++) {                                                        \
        __attribute__((unused)) type a = (type)vector_at(&(s), TENSOR_A, i),                                 \
                                     b = (type)vector_at(&(s), TENSOR_B, i),                                 \
                                     condition = (type)vector_at(&(s), TENSOR_CONDITION, i);                 \
        store_f32((s).data[TENSOR_OUTPUT] + i * sizeof(vfloat), (vfloat)(expression));                       \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

INLINE vfloat vector_at(const struct streams *s, const size_t tensor, size_t i) {
    return load_f32(s->data[tensor] + i * s->steps[tensor]);
}

/* ---- Floats ---- */

INLINE vfloat sign_of(vfloat x) {
    return where((vint)(absolute(x) > 0.0f), flip_signs(splat(1), (vint)x), x);
}

/* As pow does, it gives neither -0 nor, for -infinity, NaN. */
INLINE vfloat half_power(vfloat x) { return absolute(square_root(where((vint)(x == -INFINITY), -x, x))); }

/* The exponents that models use most need no logarithm. */
INLINE void raise_floats(const struct streams s) {
    float exponent = s.steps[TENSOR_B] == 0 ? vector_at(&s, TENSOR_B, 0)[0] : NAN;
    if (exponent == 2) {
        MAP(vfloat, s, a * a)
    } else if (exponent == 3) {
        MAP(vfloat, s, a * a * a)
    } else if (exponent == 0.5f) {
        MAP(vfloat, s, half_power(a))
    } else {
        MAP(vfloat, s, raised_to(a, b))
    }
}

NOINLINE void map_floats(int operation, const struct streams *streams) {
    const struct streams s = *streams;
    /* clang-format off */
    switch (operation) {
    case HALFK_POWER:         raise_floats(s); break;
    case HALFK_PRELU:         MAP(vfloat, s, where((vint)(a < 0.0f), a * b, a)) break;
    case HALFK_ELU:           MAP(vfloat, s, where((vint)(a < 0.0f), b * exp_minus_one(at_most(splat(0), a)), a)) break;
    case HALFK_EQUAL:         MAP(vfloat, s, one_where((vint)(a == b))) break;
    case HALFK_NOT_EQUAL:     MAP(vfloat, s, one_where((vint)(a != b))) break;
    case HALFK_LESS:          MAP(vfloat, s, one_where((vint)(a < b))) break;
    case HALFK_LESS_OR_EQUAL: MAP(vfloat, s, one_where((vint)(a <= b))) break;
    case HALFK_SELECT:        MAP(vfloat, s, where((vint)(condition != 0.0f), a, b)) break;
    case HALFK_NEGATE:        MAP(vfloat, s, -a) break;
    case HALFK_ABSOLUTE:      MAP(vfloat, s, absolute(a)) break;
    case HALFK_SIGN:          MAP(vfloat, s, sign_of(a)) break;
    case HALFK_FLOOR:         MAP(vfloat, s, whole_below(a)) break;
    case HALFK_CEILING:       MAP(vfloat, s, whole_above(a)) break;
    case HALFK_ROUND:         MAP(vfloat, s, nearest_whole(a)) break;
    case HALFK_EXP:           MAP(vfloat, s, precise_exp(at_most(splat(100), a))) break;
    case HALFK_LOG:           MAP(vfloat, s, precise_log(a)) break;
    case HALFK_SOFTPLUS:      MAP(vfloat, s, softplus(a)) break;
    case HALFK_MISH:          MAP(vfloat, s, mish(a)) break;
    case HALFK_ERF:           MAP(vfloat, s, error_function(a)) break;
    case HALFK_SIN:           MAP(vfloat, s, sine(a)) break;
    case HALFK_COS:           MAP(vfloat, s, cosine(a)) break;
    default:                  MAP(vfloat, s, arctangent(a)) break;
    }
    /* clang-format on */
}

/* ---- Integers. A comparison of vectors gives -1 where it holds. ---- */

INLINE vlong choose_long(vlong mask, vlong if_set, vlong if_clear) {
    return (mask & if_set) | (~mask & if_clear);
}
INLINE vlong negated(vlong x) { return (vlong) - (vulong)x; }

INLINE vlong quotient(vlong a, vlong b) {
    vlong result = negated(a);
    UNROLLED (i, LANES / 2)
        if (b[i] != -1) result[i] = b[i] == 0 ? 0 : a[i] / b[i];
    return result;
}

NOINLINE void map_integers(int operation, const struct streams *streams) {
    const struct streams s = *streams;
    /* clang-format off */
    switch (operation) {
    case HALFK_COPY:          MAP(vlong, s, a) break;
    case HALFK_ADD:           MAP(vulong, s, a + b) break;
    case HALFK_SUBTRACT:      MAP(vulong, s, a - b) break;
    case HALFK_MULTIPLY:      MAP(vulong, s, a * b) break;
    case HALFK_DIVIDE:        MAP(vlong, s, quotient(a, b)) break;
    case HALFK_MINIMUM:       MAP(vlong, s, choose_long((vlong)(a < b), a, b)) break;
    case HALFK_MAXIMUM:       MAP(vlong, s, choose_long((vlong)(a > b), a, b)) break;
    case HALFK_EQUAL:         MAP(vlong, s, -(a == b)) break;
    case HALFK_NOT_EQUAL:     MAP(vlong, s, -(a != b)) break;
    case HALFK_LESS:          MAP(vlong, s, -(a < b)) break;
    case HALFK_LESS_OR_EQUAL: MAP(vlong, s, -(a <= b)) break;
    case HALFK_SELECT:        MAP(vlong, s, choose_long(-condition, a, b)) break;
    case HALFK_NEGATE:        MAP(vlong, s, negated(a)) break;
    case HALFK_ABSOLUTE:      MAP(vlong, s, choose_long((vlong)(a < 0), negated(a), a)) break;
    default:                  MAP(vlong, s, (a < 0) - (a > 0)) break;
    }
    /* clang-format on */
}

/* ---- Rows ---- */

INLINE vfloat repeated(const void *element, const size_t size) {
    int64_t wide;
    int32_t narrow;
    if (size == sizeof wide) return memcpy(&wide, element, size), (vfloat)((vlong){0} + wide);
    return memcpy(&narrow, element, size), (vfloat)((vint){0} + narrow);
}

/* A row's last, partial vector goes through a copy. */
INLINE void map_rows(stream_loop *loop, int operation, const struct plane planes[TENSORS], size_t rows,
                     size_t columns, const size_t size) {
    size_t vectors = columns * size / sizeof(vfloat), whole_bytes = vectors * sizeof(vfloat);
    size_t last_halves = (columns * size - whole_bytes) / sizeof(uint16_t);
    for (size_t r = 0; r < rows; r++) {
        vfloat copies[TENSORS] = {0};
        struct streams whole = {.vectors = vectors}, last = {.vectors = 1};
        UNROLLED (t, TENSORS) {
            whole.data[t] = last.data[t] = (char *)&copies[t];
            if (!planes[t].data) continue;
            char *row = (char *)planes[t].data + (ptrdiff_t)r * planes[t].row_stride * (ptrdiff_t)size;
            if (planes[t].column_stride == 0) {
                copies[t] = repeated(row, size);
                continue;
            }
            whole.data[t] = row;
            whole.steps[t] = last.steps[t] = sizeof(vfloat);
            if (last_halves > 0 && t != TENSOR_OUTPUT)
                copies[t] = (vfloat)load_bits_part(row + whole_bytes, last_halves);
        }
        if (vectors > 0) loop(operation, &whole);
        if (last_halves == 0) continue;
        loop(operation, &last);
        store_bits_part(whole.data[TENSOR_OUTPUT] + whole_bytes, (vushort)copies[TENSOR_OUTPUT], last_halves);
    }
}

static void on_floats(int operation, const struct plane planes[TENSORS], size_t rows, size_t columns) {
    NOTE_RUN(functions);
    map_rows(map_floats, operation, planes, rows, columns, sizeof(float));
}

static void on_integers(int operation, const struct plane planes[TENSORS], size_t rows, size_t columns) {
    map_rows(map_integers, operation, planes, rows, columns, sizeof(int64_t));
}

const struct function_kernels KERNEL(functions) = {on_floats, on_integers};
