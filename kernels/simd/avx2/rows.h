/* Two sets of 8 halves, which make one row of a panel. AVX-512 transposes with these too. */
#ifndef HALFK_AVX2_ROWS_H
#define HALFK_AVX2_ROWS_H

#include "common.h"

#include <immintrin.h>

typedef __m256i vrows;

INLINE vrows load_rows(const char *source, size_t set_stride) {
    return _mm256_loadu2_m128i((const void *)(source + set_stride), (const void *)source);
}

INLINE vrows zip_lower(vrows a, vrows b) { return _mm256_unpacklo_epi16(a, b); }
INLINE vrows zip_upper(vrows a, vrows b) { return _mm256_unpackhi_epi16(a, b); }

#endif
