/* Matrix products in integers of 16 or 8 bits, of which a processor does two or four times as many as of floats.

integers.py calls this. Both matrices are rounded as integer_rounding.h says, and every sum is then exact, so AVX2 and
AVX-512 give the same result. Rows are laid out in groups, as [groups, cells, rows of a group].
*/
#include "integer_rounding.h"

#define AVX512 __attribute__((target("avx512f,avx512bw,avx512vnni")))

enum {
    OUTPUTS = 16, /* rows of the weight in a group: two registers of AVX2, or one of AVX-512 */
    GROUPS = 4,   /* of the weight, which AVX-512 takes at once */
    INPUTS = 6,   /* rows of the input in a group: their sums take three quarters of the registers */
    CACHED_CELLS = 1 << 19, /* of the input, which is read again for each group of the weight */
    MOST_INPUT_GROUPS = 64, /* at once */
    PANEL = 1024, /* cells of each row of the weight that AVX-512 takes at once, so that they stay in the L2 cache */
    CELLS_AHEAD = 32,
    ROWS_AHEAD = 8,
};
typedef int32_t Sums[INPUTS][GROUPS * OUTPUTS];

/* Returns the number of cells in a rounded row of the weight. */
int64_t weight_cells(int64_t width, int bits) {
    return bits == 16 ? (width + 1) / 2 : (width + ROTATED - 1) / ROTATED * ROTATED / 4;
}

/* Returns the number of cells that a rounded row of the input takes. The last holds its step. */
int64_t input_cells(int64_t width, int bits) {
    int64_t cells = weight_cells(width, bits);
    return bits == 16 ? cells + 1 : cells + cells / RUN + 2;
}

/* bfloat16 [outputs, width] → `rounded` and `steps`, which both have `padded` rows. */
void round_weight(const uint16_t *weight, int64_t outputs, int64_t width, int64_t padded, int32_t *rounded, float *steps,
                  int bits, int threads) {
    int64_t cells = weight_cells(width, bits);
#pragma omp parallel for num_threads(threads)
    for (int64_t first = 0; first < padded; first += OUTPUTS)
        for (int64_t i = 0; i < OUTPUTS; i++) {
            const uint16_t *row = weight + (first + i < outputs ? first + i : 0) * width;
            int32_t *into = rounded + first * cells + i;
            if (bits == 16) steps[first + i] = round_to_16_bits(row, 1, width, into, OUTPUTS);
            else steps[first + i] = round_to_8_bits(row, 1, width, cells, into, OUTPUTS);
        }
}

/* The next three functions multiply a group of the input by one or by GROUPS groups of the weight.
`rows` and `bits` are constants wherever they are inlined, so that the sums stay in registers. */

INLINE void sum_16_bits_avx2(int rows, const int32_t *input, const int32_t *weight, int64_t cells, Sums sums) {
    __m256i low[INPUTS], high[INPUTS];
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) low[i] = high[i] = _mm256_setzero_si256();
#pragma GCC unroll 2
    for (; cells; cells--, input += INPUTS, weight += OUTPUTS) {
        __builtin_prefetch(weight + CELLS_AHEAD * OUTPUTS);
        __m256i first = _mm256_loadu_si256((const __m256i *)weight);
        __m256i second = _mm256_loadu_si256((const __m256i *)weight + 1);
#pragma GCC unroll 6
        for (int i = 0; i < rows; i++) {
            __m256i cell = _mm256_set1_epi32(input[i]), product;
            /* From intrinsics, compilers start all the products first, and run out of registers. */
            __asm__("vpmaddwd %[first], %[cell], %[product]; vpaddd %[product], %[low], %[low];"
                    "vpmaddwd %[second], %[cell], %[cell]; vpaddd %[cell], %[high], %[high]"
                    : [low] "+x"(low[i]), [high] "+x"(high[i]), [cell] "+x"(cell), [product] "=&x"(product)
                    : [first] "x"(first), [second] "x"(second));
        }
    }
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) {
        _mm256_storeu_si256((__m256i *)sums[i], low[i]);
        _mm256_storeu_si256((__m256i *)sums[i] + 1, high[i]);
    }
}

/* Adds each pair of 16-bit numbers in `halves` to one of 8 `sums`. */
INLINE void add_halves(int32_t *sums, __m256i halves) {
    __m256i widened = _mm256_madd_epi16(halves, _mm256_set1_epi16(1));
    _mm256_storeu_si256((__m256i *)sums, _mm256_add_epi32(_mm256_loadu_si256((__m256i *)sums), widened));
}

/* A 16-bit sum may wrap around within a run. It starts from what undoes the offset, so it is right at the end. */
INLINE void sum_8_bits_avx2(int rows, const int32_t *input, const int32_t *weight, int64_t cells, Sums sums) {
    const int32_t *starts = input + cells * INPUTS;
    for (int i = 0; i < rows; i++) memset(sums[i], 0, OUTPUTS * sizeof(int32_t));
    for (; cells; cells -= RUN, starts += INPUTS) {
        __m256i low[INPUTS], high[INPUTS];
#pragma GCC unroll 6
        for (int i = 0; i < rows; i++) low[i] = high[i] = _mm256_set1_epi32(starts[i]);
#pragma GCC unroll 2
        for (int left = RUN; left; left--, input += INPUTS, weight += OUTPUTS) {
            __builtin_prefetch(weight + CELLS_AHEAD * OUTPUTS);
            __m256i first = _mm256_loadu_si256((const __m256i *)weight);
            __m256i second = _mm256_loadu_si256((const __m256i *)weight + 1);
#pragma GCC unroll 6
            for (int i = 0; i < rows; i++) {
                __m256i cell = _mm256_set1_epi32(input[i]), product;
                __asm__("vpmaddubsw %[cell], %[first], %[product]; vpaddw %[product], %[low], %[low];"
                        "vpmaddubsw %[cell], %[second], %[cell]; vpaddw %[cell], %[high], %[high]"
                        : [low] "+x"(low[i]), [high] "+x"(high[i]), [cell] "+x"(cell), [product] "=&x"(product)
                        : [first] "x"(first), [second] "x"(second));
            }
        }
        /* This keeps the compiler from holding `sums` in registers, which the loop above needs. */
        __asm__ volatile("" : : "r"(sums) : "memory");
#pragma GCC unroll 6
        for (int i = 0; i < rows; i++) {
            add_halves(sums[i], low[i]);
            add_halves(sums[i] + OUTPUTS / 2, high[i]);
        }
    }
}

/* Adds the products of `count` cells to `sums`. Meanwhile it fetches as many cells of `upcoming` from memory. */
INLINE AVX512 void add_avx512(int rows, int bits, const int32_t *input, const int32_t *weight, int64_t cells,
                              int64_t count, const int32_t *upcoming, Sums sums) {
    __m512i totals[INPUTS][GROUPS];
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++)
#pragma GCC unroll 4
        for (int group = 0; group < GROUPS; group++) totals[i][group] = _mm512_loadu_si512(sums[i] + group * OUTPUTS);
    for (; count; count--, input += INPUTS, weight += OUTPUTS, upcoming += OUTPUTS) {
        __builtin_prefetch(upcoming, 0, 2);
        __m512i weights[GROUPS];
#pragma GCC unroll 4
        for (int group = 0; group < GROUPS; group++) {
            __builtin_prefetch(weight + (group * cells + CELLS_AHEAD) * OUTPUTS);
            weights[group] = _mm512_loadu_si512(weight + group * cells * OUTPUTS);
        }
#pragma GCC unroll 6
        for (int i = 0; i < rows; i++) {
            __m512i cell = _mm512_set1_epi32(input[i]);
#pragma GCC unroll 4
            for (int group = 0; group < GROUPS; group++) {
                /* From intrinsics, compilers copy each sum to another register and back. */
                if (bits == 16) __asm__("vpdpwssd %2, %1, %0" : "+v"(totals[i][group]) : "v"(weights[group]), "v"(cell));
                else __asm__("vpdpbusd %2, %1, %0" : "+v"(totals[i][group]) : "v"(weights[group]), "v"(cell));
            }
        }
    }
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++)
#pragma GCC unroll 4
        for (int group = 0; group < GROUPS; group++) _mm512_storeu_si512(sums[i] + group * OUTPUTS, totals[i][group]);
}

/* Calls `function` on the next group of `rows` rows, with its number of rows as a constant. */
#define WITH_CONSTANT_ROWS(function, rows, ...)     \
    switch (rows) {                                 \
    case 1: function(1, __VA_ARGS__); break;        \
    case 2: function(2, __VA_ARGS__); break;        \
    case 3: function(3, __VA_ARGS__); break;        \
    case 4: function(4, __VA_ARGS__); break;        \
    case 5: function(5, __VA_ARGS__); break;        \
    default: function(INPUTS, __VA_ARGS__);         \
    }

/* These two multiply `rows` rows of the input by one or by GROUPS groups of the weight. Each group has its `sums`. */

static __attribute__((noinline)) void sum_with_avx2(int64_t rows, int bits, const int32_t *input, int64_t row_cells,
                                                    const int32_t *weight, int64_t cells, Sums *sums) {
    for (int64_t first = 0; first < rows; first += INPUTS, input += INPUTS * row_cells, sums++) {
        if (bits == 16) WITH_CONSTANT_ROWS(sum_16_bits_avx2, rows - first, input, weight, cells, *sums)
        else WITH_CONSTANT_ROWS(sum_8_bits_avx2, rows - first, input, weight, cells, *sums)
    }
}

static AVX512 __attribute__((noinline)) void sum_with_avx512(int64_t rows, int bits, const int32_t *input,
                                                             int64_t row_cells, const int32_t *weight, int64_t cells,
                                                             Sums *sums) {
    for (int64_t row = 0; row < rows; row++) {
        const int32_t *of_row = input + row / INPUTS * INPUTS * row_cells + row % INPUTS;
        int32_t start = bits == 16 ? 0 : of_row[(cells + cells / RUN) * INPUTS];
        for (int j = 0; j < GROUPS * OUTPUTS; j++) sums[row / INPUTS][row % INPUTS][j] = start;
    }
    int64_t panels = (cells + PANEL - 1) / PANEL, size = (cells + panels - 1) / panels;
    for (int64_t start = 0; start < cells; start += size) {
        int64_t count = cells - start < size ? cells - start : size;
        const int32_t *panel = weight + start * OUTPUTS;
        const int32_t *next_panel = start + size < cells ? panel + size * OUTPUTS : weight + GROUPS * cells * OUTPUTS;
        for (int64_t group = 0; group * INPUTS < rows; group++) {
            /* Each of the last groups of the input fetches one group of the next panel. */
            int64_t later_groups = (rows - 1) / INPUTS - group;
            const int32_t *upcoming = later_groups < GROUPS ? next_panel + later_groups * cells * OUTPUTS : panel;
            const int32_t *inputs = input + (group * row_cells + start) * INPUTS;
            int64_t left = rows - group * INPUTS;
            if (bits == 16) WITH_CONSTANT_ROWS(add_avx512, left, 16, inputs, panel, cells, count, upcoming, sums[group])
            else WITH_CONSTANT_ROWS(add_avx512, left, 8, inputs, panel, cells, count, upcoming, sums[group])
        }
    }
}

/* [rows, width] → `result` [rows, outputs]. `room` takes `input_cells` for each row, padded to whole groups. */
void multiply(const float *input, int64_t rows, int64_t width, const int32_t *weight, const float *weight_steps,
              int64_t outputs, int32_t *room, float *result, int bits, int avx512, int threads) {
    int64_t cells = weight_cells(width, bits), row_cells = input_cells(width, bits);
    int64_t cached_groups = CACHED_CELLS / cells / INPUTS + 1;
    int64_t rows_at_once = (cached_groups < MOST_INPUT_GROUPS ? cached_groups : MOST_INPUT_GROUPS) * INPUTS;
    int64_t outputs_at_once = avx512 ? GROUPS * OUTPUTS : OUTPUTS;
#pragma omp parallel num_threads(threads)
    {
#pragma omp for
        for (int64_t first = 0; first < rows; first += INPUTS)
            for (int64_t i = 0; i < INPUTS && first + i < rows; i++) {
                const float *row = input + (first + i) * width;
                int32_t *into = room + first * row_cells + i;
                float step = bits == 16 ? round_to_16_bits(row, 0, width, into, INPUTS)
                                        : round_to_8_bits(row, 0, width, cells, into, INPUTS);
                memcpy(into + (row_cells - 1) * INPUTS, &step, sizeof(step));
            }
        Sums sums[MOST_INPUT_GROUPS] __attribute__((aligned(64)));
        for (int64_t start = 0; start < rows; start += rows_at_once) {
            int64_t count = rows - start < rows_at_once ? rows - start : rows_at_once;
            const int32_t *rounded = room + start * row_cells;
#pragma omp for schedule(guided, 1) nowait
            for (int64_t output = 0; output < outputs; output += outputs_at_once) {
                int64_t wanted = outputs - output < outputs_at_once ? outputs - output : outputs_at_once;
                (avx512 ? sum_with_avx512 : sum_with_avx2)(count, bits, rounded, row_cells, weight + output * cells, cells, sums);
                for (int64_t row = 0; row < count; row++) {
                    float *into = result + (start + row) * outputs + output, step;
                    const int32_t *of_row = rounded + row / INPUTS * INPUTS * row_cells + row % INPUTS;
                    const int32_t *row_sums = sums[row / INPUTS][row % INPUTS];
                    memcpy(&step, of_row + (row_cells - 1) * INPUTS, sizeof(step));
                    for (int64_t j = 0; j < wanted; j += OUTPUTS) __builtin_prefetch(into + ROWS_AHEAD * outputs + j, 1);
#pragma omp simd
                    for (int64_t j = 0; j < wanted; j++) into[j] = row_sums[j] * weight_steps[output + j] * step;
                }
            }
        }
    }
}
