/* Rounding a row of floats to whole multiples of a step of its own, in 16 bits or in 8.

A cell is 32 bits: two neighbouring numbers of 16 bits, or four of 8. A row's cells are written `stride` apart.
Each function returns the step, which is not finite if the row is not.
*/
#include <immintrin.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

/* This bound keeps 1 / step finite. */
static const float LEAST_STEP = 1e-37f;

INLINE float at(const void *row, int bfloat16, int64_t i) {
    union { uint32_t bits; float value; } widened;
    if (!bfloat16) return ((const float *)row)[i];
    widened.bits = (uint32_t)((const uint16_t *)row)[i] << 16;
    return widened.value;
}

/* The rounded row is shorter than the root of 2^31, so by Cauchy and Schwarz no product of two overflows 32 bits. */
INLINE float round_to_16_bits(const void *row, int bfloat16, int64_t width, int32_t *cells, int64_t stride) {
    const double longest = 46340;
    double squares = 0;
    float largest = 0;
#pragma omp simd simdlen(16) reduction(+ : squares) reduction(max : largest)
    for (int64_t i = 0; i < width; i++) {
        float size = fabsf(at(row, bfloat16, i));
        squares += (double)size * size;
        largest = size > largest ? size : largest;
    }
    /* Rounding can lengthen a row by half the root of its width. */
    float by_length = sqrt(squares) / (longest - 1 - sqrt(width) / 2), by_size = fmaxf(largest / 32766, LEAST_STEP);
    float step = by_size > by_length ? by_size : by_length, inverse = 1 / step;
    enum { PIECE = 512 };
    union { int16_t numbers[PIECE]; int32_t cells[PIECE / 2]; } piece;
    for (int64_t start = 0; start < width; start += PIECE) {
        int64_t count = width - start < PIECE ? width - start : PIECE;
#pragma omp simd
        for (int64_t i = 0; i < count; i++) piece.numbers[i] = (int32_t)nearbyintf(at(row, bfloat16, start + i) * inverse);
        if (count % 2) piece.numbers[count] = 0;
        for (int64_t i = 0; i < (count + 1) / 2; i++) cells[(start / 2 + i) * stride] = piece.cells[i];
    }
    return step;
}

/* In 8 bits, one large number would leave no levels for the others. So each ROTATED numbers of both matrices are first
turned by the same rotation, which spreads it out and leaves their products as they are.

The instructions take one factor without a sign, so a weight has 7 bits and is stored with WEIGHT_OFFSET added.
AVX2 sums in 16 bits: one sum for the first halves of RUN cells, and one for their second halves. The steps keep each
such set of 32 numbers short enough that no sum overflows, by Cauchy and Schwarz again.
*/
enum { ROTATED = 256, RUN = 16, WEIGHT_OFFSET = 64 };
typedef struct { float largest, longest; } Bounds;
/* Rounding can lengthen 32 numbers by 2.83. With that added, the product of the two lengths is below 2^15. */
static const Bounds WEIGHT_BOUNDS = {63, 125}, INPUT_BOUNDS = {127, 253};

/* Flips fixed signs, and applies a Hadamard matrix. The signs keep a constant row from ending up in one number. */
INLINE void rotate(__m256 *block) {
    const __m256 alternate = _mm256_setr_ps(1, -1, 1, -1, 1, -1, 1, -1);
    const __m256 by_pairs = _mm256_setr_ps(1, 1, -1, -1, 1, 1, -1, -1);
    const __m256 by_halves = _mm256_setr_ps(1, 1, 1, 1, -1, -1, -1, -1);
    uint32_t random = 1;
    for (int i = 0; i < ROTATED / 8; i++) {
        random = random * 1664525 + 1013904223;
        __m256i shifted = _mm256_sllv_epi32(_mm256_set1_epi32(random), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
        __m256 x = _mm256_xor_ps(block[i], _mm256_and_ps(_mm256_castsi256_ps(shifted), _mm256_set1_ps(-0.0f)));
        x = x * alternate + _mm256_permute_ps(x, 0xB1);
        x = x * by_pairs + _mm256_permute_ps(x, 0x4E);
        x = x * by_halves + _mm256_permute2f128_ps(x, x, 1);
        block[i] = x * (1 / sqrtf(ROTATED));
    }
#pragma GCC unroll 5
    for (int apart = 1; apart < ROTATED / 8; apart *= 2)
#pragma GCC unroll 32
        for (int i = 0; i < ROTATED / 8; i++)
            if (!(i & apart)) {
                __m256 first = block[i], second = block[i + apart];
                block[i] = first + second;
                block[i + apart] = first - second;
            }
}

/* Returns the least step that keeps `numbers` within `bounds`. */
INLINE float step_within(const __m256 *numbers, int64_t registers, Bounds bounds) {
    __m256 largest = _mm256_setzero_ps(), most_squares = largest, zero_if_finite = largest;
    for (int64_t start = 0; start < registers; start += RUN / 2) {
        __m256 squares = _mm256_setzero_ps();
        for (int64_t i = start; i < start + RUN / 2; i++) {
            squares += numbers[i] * numbers[i];
            largest = _mm256_max_ps(largest, _mm256_andnot_ps(_mm256_set1_ps(-0.0f), numbers[i]));
        }
        squares += _mm256_permute_ps(squares, 0xB1);
        squares += _mm256_permute2f128_ps(squares, squares, 1);
        most_squares = _mm256_max_ps(most_squares, squares);
        zero_if_finite += squares * 0.0f;
    }
    float step = LEAST_STEP;
    for (int i = 0; i < 8; i++) {
        if (zero_if_finite[i] != 0) return NAN;
        step = fmaxf(step, fmaxf(largest[i] / bounds.largest, sqrtf(most_squares[i]) / bounds.longest));
    }
    return step;
}

/* Writes `count` cells of a weight's row, which is given in bfloat16, or of an input's. The row is padded with zeros.

An input's cells are followed by what undoes the weights' offset: one cell for each run, and one for the whole row.
*/
INLINE float round_to_8_bits(const void *row, int is_weight, int64_t width, int64_t count, int32_t *cells, int64_t stride) {
    __m256 registers[count / 2];
    float *numbers = (float *)registers;
#pragma omp simd
    for (int64_t i = 0; i < width; i++) numbers[i] = at(row, is_weight, i);
    memset(numbers + width, 0, (4 * count - width) * sizeof(float));
    for (int64_t start = 0; start < count / 2; start += ROTATED / 8) rotate(registers + start);

    float step = step_within(registers, count / 2, is_weight ? WEIGHT_BOUNDS : INPUT_BOUNDS), inverse = 1 / step;
    int32_t whole_sum = 0;
    for (int64_t start = 0; start < count; start += RUN) {
        union { int8_t numbers[4 * RUN]; int32_t cells[RUN]; } run;
#pragma omp simd
        for (int i = 0; i < 4 * RUN; i++)
            run.numbers[i] = (int32_t)nearbyintf(numbers[4 * start + i] * inverse) + (is_weight ? WEIGHT_OFFSET : 0);
        for (int i = 0; i < RUN; i++) cells[(start + i) * stride] = run.cells[i];
        if (is_weight) continue;
        int32_t first_halves = 0, second_halves = 0;
        for (int i = 0; i < 4 * RUN; i += 4) {
            first_halves += run.numbers[i] + run.numbers[i + 1];
            second_halves += run.numbers[i + 2] + run.numbers[i + 3];
        }
        uint16_t first = -WEIGHT_OFFSET * first_halves, second = -WEIGHT_OFFSET * second_halves;
        cells[(count + start / RUN) * stride] = first | (uint32_t)second << 16;
        whole_sum += first_halves + second_halves;
    }
    if (!is_weight) cells[(count + count / RUN) * stride] = -WEIGHT_OFFSET * whole_sum;
    return step;
}
