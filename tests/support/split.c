#include "split.h"

#include "gemm/amx_split.h"

void split_half(halfk_f16 x, uint32_t planes[2]) {
    struct planes both = to_planes(_mm256_set1_epi16((short)x));
    for (size_t p = 0; p < PLANES; p++) planes[p] = (uint32_t)((vint)both.plane[p])[0];
}
