/* Matrix products in 16-bit integers, of which AVX2 does twice as many in a cycle as of floats. int16.py calls this.

Each row of either matrix is rounded to whole multiples of a step of its own. The step keeps the rounded row shorter
than the root of 2^31, so by Cauchy and Schwarz no product of two rows overflows 32 bits, and every sum is exact.
Rows are laid out in groups, as [groups, pairs, rows of a group], where a pair is two neighbouring numbers of one row.
*/
#include <immintrin.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

enum {
    OUTPUTS = 16, /* rows of the weight in a group: two registers */
    INPUTS = 6,   /* rows of the input in a group: their sums take 12 of the 16 registers */
    CACHED_PAIRS = 1 << 19, /* of the input, which is read again for each group of the weight */
    PAIRS_AHEAD = 32,
};
static const double LONGEST = 46340;

static inline float at(const void *row, int bfloat16, int64_t i) {
    union { uint32_t bits; float value; } widened;
    if (!bfloat16) return ((const float *)row)[i];
    widened.bits = (uint32_t)((const uint16_t *)row)[i] << 16;
    return widened.value;
}

/* Returns the step, which is not finite if the row is not. */
static inline __attribute__((always_inline)) float
round_row(const void *row, int bfloat16, int64_t width, int32_t *pairs, int64_t stride) {
    double squares = 0;
    float largest = 0;
#pragma omp simd simdlen(16) reduction(+ : squares) reduction(max : largest)
    for (int64_t i = 0; i < width; i++) {
        float size = fabsf(at(row, bfloat16, i));
        squares += (double)size * size;
        largest = size > largest ? size : largest;
    }
    /* Rounding can lengthen a row by half the root of its width. The lower bound keeps 1 / step finite. */
    float by_length = sqrt(squares) / (LONGEST - 1 - sqrt(width) / 2), by_size = fmaxf(largest / 32766, 1e-37f);
    float step = by_size > by_length ? by_size : by_length, inverse = 1 / step;
    enum { PIECE = 512 };
    union { int16_t numbers[PIECE]; int32_t pairs[PIECE / 2]; } piece;
    for (int64_t start = 0; start < width; start += PIECE) {
        int64_t count = width - start < PIECE ? width - start : PIECE;
#pragma omp simd
        for (int64_t i = 0; i < count; i++) piece.numbers[i] = (int32_t)nearbyintf(at(row, bfloat16, start + i) * inverse);
        if (count % 2) piece.numbers[count] = 0;
        for (int64_t i = 0; i < (count + 1) / 2; i++) pairs[(start / 2 + i) * stride] = piece.pairs[i];
    }
    return step;
}

/* bfloat16 [outputs, width] → `rounded` and `steps`, both padded to whole groups. */
void round_weight(const uint16_t *weight, int64_t outputs, int64_t width, int32_t *rounded, float *steps, int threads) {
    int64_t pairs = (width + 1) / 2;
#pragma omp parallel for num_threads(threads)
    for (int64_t first = 0; first < outputs; first += OUTPUTS)
        for (int64_t i = 0; i < OUTPUTS; i++) {
            int64_t row = first + i < outputs ? first + i : first;
            steps[first + i] = round_row(weight + row * width, 1, width, rounded + first * pairs + i, OUTPUTS);
        }
}

/* `rows` is a constant wherever this is inlined, so that the sums stay in registers. */
static inline __attribute__((always_inline)) void
sum_groups(int rows, const int32_t *input, const int32_t *weight, int64_t pairs, int32_t sums[INPUTS][OUTPUTS]) {
    __m256i low[INPUTS], high[INPUTS];
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) low[i] = high[i] = _mm256_setzero_si256();
#pragma GCC unroll 2
    for (; pairs; pairs--, input += INPUTS, weight += OUTPUTS) {
        __builtin_prefetch(weight + PAIRS_AHEAD * OUTPUTS);
        __m256i first = _mm256_loadu_si256((const __m256i *)weight);
        __m256i second = _mm256_loadu_si256((const __m256i *)weight + 1);
#pragma GCC unroll 6
        for (int i = 0; i < rows; i++) {
            __m256i pair = _mm256_set1_epi32(input[i]), product;
            /* From intrinsics, compilers start all the products first, and run out of registers. */
            __asm__("vpmaddwd %[first], %[pair], %[product]; vpaddd %[product], %[low], %[low];"
                    "vpmaddwd %[second], %[pair], %[pair]; vpaddd %[pair], %[high], %[high]"
                    : [low] "+x"(low[i]), [high] "+x"(high[i]), [pair] "+x"(pair), [product] "=&x"(product)
                    : [first] "x"(first), [second] "x"(second));
        }
    }
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) {
        _mm256_storeu_si256((__m256i *)sums[i], low[i]);
        _mm256_storeu_si256((__m256i *)sums[i] + 1, high[i]);
    }
}

static __attribute__((noinline)) void
sum_any_groups(int rows, const int32_t *input, const int32_t *weight, int64_t pairs, int32_t sums[INPUTS][OUTPUTS]) {
    switch (rows) {
    case 1: sum_groups(1, input, weight, pairs, sums); break;
    case 2: sum_groups(2, input, weight, pairs, sums); break;
    case 3: sum_groups(3, input, weight, pairs, sums); break;
    case 4: sum_groups(4, input, weight, pairs, sums); break;
    case 5: sum_groups(5, input, weight, pairs, sums); break;
    default: sum_groups(INPUTS, input, weight, pairs, sums);
    }
}

/* [rows, width] → `result` [rows, outputs]. `room` takes pairs + 1 numbers for each row, padded to whole groups. */
void multiply(const float *input, int64_t rows, int64_t width, const int32_t *weight, const float *weight_steps,
              int64_t outputs, int32_t *room, float *result, int threads) {
    int64_t pairs = (width + 1) / 2, at_once = (CACHED_PAIRS / pairs / INPUTS + 1) * INPUTS;
    float *steps = (float *)(room + (rows + INPUTS - 1) / INPUTS * INPUTS * pairs);
#pragma omp parallel num_threads(threads)
    {
#pragma omp for
        for (int64_t first = 0; first < rows; first += INPUTS)
            for (int64_t i = 0; i < INPUTS && first + i < rows; i++)
                steps[first + i] = round_row(input + (first + i) * width, 0, width, room + first * pairs + i, INPUTS);
        for (int64_t start = 0; start < rows; start += at_once) {
#pragma omp for schedule(guided, 2) nowait
            for (int64_t output = 0; output < outputs; output += OUTPUTS) {
                int64_t wanted = outputs - output < OUTPUTS ? outputs - output : OUTPUTS;
                for (int64_t first = start; first < rows && first < start + at_once; first += INPUTS) {
                    int count = rows - first < INPUTS ? rows - first : INPUTS;
                    int32_t sums[INPUTS][OUTPUTS];
                    for (int i = 0; i < count; i++) __builtin_prefetch(result + (first + i) * outputs + output, 1);
                    sum_any_groups(count, room + first * pairs, weight + output * pairs, pairs, sums);
                    for (int i = 0; i < count; i++) {
                        float *into = result + (first + i) * outputs + output, step = steps[first + i];
#pragma omp simd
                        for (int64_t j = 0; j < wanted; j++) into[j] = sums[i][j] * weight_steps[output + j] * step;
                    }
                }
            }
        }
    }
}
