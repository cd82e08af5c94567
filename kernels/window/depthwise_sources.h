/* What every depthwise kernel shares. */
#ifndef HALFK_DEPTHWISE_SOURCES_H
#define HALFK_DEPTHWISE_SOURCES_H

#include "contract.h"
#include "epilogue/activations.h"
#include "simd/effort.h"
#include "simd/spans.h"

/* Whether part of a vector costs no more to load or store than the whole. */
#if LANES == 16 && !defined(HALF_ARITHMETIC)
enum { HAS_MASKS = 1 };
#else
enum { HAS_MASKS = 0 };
#endif

/* Pixels that lie a multiple of a large power of two apart share a few sets and banks of the caches. */
INLINE size_t power_of_two_in(uint64_t step) { return (size_t)(step & -step); }

/* For small numbers. Vectors have no integer division. */
INLINE vint divide_lanes(vint numbers, size_t divisor) {
    vfloat quotients = (__builtin_convertvector(numbers, vfloat) + 0.5f) * (1.0f / (float)(int32_t)divisor);
    return __builtin_convertvector(quotients, vint);
}

/* The input channel that each lane reads, counted from lane 0's, which has had `repeats` outputs already. */
INLINE vint sources_from(size_t repeats, size_t multiplier) {
    const size_t most = smaller(multiplier, LANES), left = smaller(multiplier - repeats, most);
    return divide_lanes(lane_numbers() + (int32_t)(most - left), most);
}

/* The commonest epilogues are applied by the kernel. The rest go through memory, to KERNEL(finish). */
enum ending { STORES, CLAMPS, HARD_SWISH, IN_MEMORY };

struct finish {
    enum ending ending;
    float low, high;
};

INLINE struct finish finish_of(const struct epilogue *e, bool can_store) {
    if (e->residual || !can_store) return (struct finish){.ending = IN_MEMORY};
    switch (e->activation.kind) {
    case HALFK_IDENTITY: return (struct finish){.ending = STORES};
    case HALFK_RELU: return (struct finish){CLAMPS, 0, __builtin_inff()};
    case HALFK_CLIP: return (struct finish){CLAMPS, e->activation.alpha, e->activation.beta};
    case HALFK_HARD_SWISH: return (struct finish){.ending = HARD_SWISH};
    default: return (struct finish){.ending = IN_MEMORY};
    }
}

INLINE vfloat ended(const struct finish *finish, enum ending ending, vfloat x) {
    return ending == CLAMPS ? clamp(x, finish->low, finish->high) : ending == HARD_SWISH ? hard_swish(x) : x;
}

/* For sums that started from the bias. Its rows are every `step`-th pixel from this one. */
INLINE struct epilogue epilogue_from(const struct depthwise_problem *p, size_t pixel, size_t step) {
    struct epilogue e = p->output;
    e.c = output_at(e.c, e.c_type, pixel * e.ldc);
    if (e.residual) e.residual = element_at(e.residual, e.residual_type, pixel * e.ldr);
    e.ldc *= step;
    e.ldr *= step;
    e.bias = NULL;
    return e;
}

#endif
