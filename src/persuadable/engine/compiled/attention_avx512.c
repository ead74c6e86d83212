/* attention.h for AVX-512. */
#pragma GCC target("avx512f,avx512dq,avx512bw,avx512vl,fma")
#include <immintrin.h>

#define LANES 16
#define VECTORS 4
#define ANY_ABOVE(first, second) _mm512_cmp_ps_mask(first, second, _CMP_GT_OQ)
#define SUM_OF_LANES _mm512_reduce_add_ps
#define EXPORTED(name) name##_avx512

#include "attention.h"
