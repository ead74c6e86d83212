/* attention.h for AVX2. */
#pragma GCC target("avx2,fma")
#include <immintrin.h>

#define LANES 8
#define VECTORS 3
#define ANY_ABOVE(first, second) _mm256_movemask_ps(_mm256_cmp_ps(first, second, _CMP_GT_OQ))
#define EXPORTED(name) name##_avx2

static inline float SUM_OF_LANES(__m256 lanes) {
    __m128 sums = _mm256_castps256_ps128(lanes) + _mm256_extractf128_ps(lanes, 1);
    sums += _mm_movehl_ps(sums, sums);
    return sums[0] + sums[1];
}

#include "attention.h"
