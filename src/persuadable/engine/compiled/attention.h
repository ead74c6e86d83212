/* Attention in float32 that never holds all its logits, and skips the keys that a mask hides. attention.py calls this.

It is compiled once for each instruction set. The including file defines LANES, the floats in a register; VECTORS, the
registers of queries that are worked on at once; ANY_ABOVE and SUM_OF_LANES; and EXPORTED, which names a function.
*/
#include <math.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int32_t Integers __attribute__((vector_size(4 * LANES)));

/* A tensor, whose last dimension is contiguous. */
typedef struct { float *data; int64_t sizes[5], strides[5]; } Tensor;

enum {
    SCALARS = 4, /* keys, or dimensions of the values, that are multiplied by the queries at once */
    CHUNK = 64,  /* keys whose logits are held at once */
};
/* A softmax starts from this largest logit, since -infinity less -infinity is no number. */
static const float LEAST_LOGIT = -1e30f;

INLINE Vector all(float value) { return value - (Vector){0}; }

INLINE Vector choose(Integers condition, Vector yes, Vector no) {
    return (Vector)((condition & (Integers)yes) | (~condition & (Integers)no));
}

/* Returns exp(x) for x ≤ 0, to float32's precision. Below -60 it gives 0, since tiny numbers multiply slowly. */
INLINE Vector exponential(Vector x) {
    const float rounder = 12582912; /* 1.5 · 2^23: adding it leaves the nearest whole number in the lowest bits. */
    Vector shifted = x * 1.44269504f + rounder, doublings = shifted - rounder;
    /* ln 2 is subtracted in two parts, of which the first multiplies exactly. */
    Vector rest = x - doublings * 0.693359375f + doublings * 2.12194440e-4f;
    Vector series = ((rest * (1.0f / 720) + 1.0f / 120) * rest + 1.0f / 24) * rest + 1.0f / 6;
    series = ((series * rest + 0.5f) * rest + 1) * rest + 1;
    Vector power_of_two = (Vector)(((Integers)shifted + 127) << 23);
    return choose(x < -60, all(0), series * power_of_two);
}

/* Up to VECTORS registers of queries that share their keys. A register has LANES neighbouring rows of one head. */
typedef struct {
    int64_t head_dim, value_dim;
    Vector (*queries)[VECTORS]; /* [head_dim] */
    Vector (*mixed)[VECTORS];   /* [value_dim]: the sum of the values so far, by their weights */
    Vector largest[VECTORS], total[VECTORS]; /* of the logits so far, and of their weights */
    int waiting; /* keys that have been gathered below */
    const float *keys[CHUNK], *values[CHUNK];
    Vector logits[CHUNK][VECTORS]; /* They start as the mask, and end as weights. */
} Tile;

/* `vectors` is a constant wherever the next three functions are inlined, so that the sums stay in registers. */

INLINE void add_products(int vectors, Tile *tile, int first) {
    Vector sums[SCALARS][VECTORS];
    for (int i = 0; i < SCALARS; i++)
        for (int v = 0; v < vectors; v++) sums[i][v] = tile->logits[first + i][v];
    for (int64_t d = 0; d < tile->head_dim; d++)
        for (int i = 0; i < SCALARS; i++)
            for (int v = 0; v < vectors; v++) sums[i][v] += tile->queries[d][v] * tile->keys[first + i][d];
    for (int i = 0; i < SCALARS; i++)
        for (int v = 0; v < vectors; v++) tile->logits[first + i][v] = sums[i][v];
}

INLINE void add_values(int vectors, Tile *tile, int64_t first, const Vector *faded) {
    Vector sums[SCALARS][VECTORS];
    for (int i = 0; i < SCALARS; i++)
        for (int v = 0; v < vectors; v++) sums[i][v] = all(0);
    for (int key = 0; key < tile->waiting; key++)
        for (int i = 0; i < SCALARS; i++)
            for (int v = 0; v < vectors; v++) sums[i][v] += tile->logits[key][v] * tile->values[key][first + i];
    for (int i = 0; i < SCALARS; i++)
        for (int v = 0; v < vectors; v++) tile->mixed[first + i][v] = tile->mixed[first + i][v] * faded[v] + sums[i][v];
}

/* Takes the waiting keys into the softmax. What came before fades by as much as the largest logit grows. */
INLINE void take_keys(int vectors, Tile *tile) {
    /* The last few keys are padded with one whose logits nothing reads. */
    for (int key = tile->waiting; key % SCALARS; key++) {
        tile->keys[key] = tile->keys[0];
        memset(tile->logits[key], 0, sizeof(tile->logits[key]));
    }
    for (int key = 0; key < tile->waiting; key += SCALARS) add_products(vectors, tile, key);
    Vector faded[VECTORS];
    for (int v = 0; v < vectors; v++) {
        Vector largest = tile->largest[v], total = all(0);
        for (int key = 0; key < tile->waiting; key++)
            largest = choose(tile->logits[key][v] > largest, tile->logits[key][v], largest);
        for (int key = 0; key < tile->waiting; key++) {
            tile->logits[key][v] = exponential(tile->logits[key][v] - largest);
            total += tile->logits[key][v];
        }
        faded[v] = exponential(tile->largest[v] - largest);
        tile->total[v] = tile->total[v] * faded[v] + total;
        tile->largest[v] = largest;
    }
    for (int64_t d = 0; d < tile->value_dim; d += SCALARS) add_values(vectors, tile, d, faded);
    tile->waiting = 0;
}

static __attribute__((noinline)) void take_waiting_keys(int vectors, Tile *tile) {
    switch (vectors) {
    case 1: take_keys(1, tile); break;
    case 2: take_keys(2, tile); break;
    case 3: take_keys(3, tile); break;
    default: take_keys(VECTORS, tile);
    }
}

/* Reads the mask of LANES rows for `count` keys into one register for each key. Without a mask, it is causal. */
INLINE void read_mask(const Tensor *mask, int64_t member, int64_t first_row, int64_t rows, int64_t first_key, int count,
                      Vector *into) {
    if (!mask) {
        Vector row_numbers;
        for (int lane = 0; lane < LANES; lane++) row_numbers[lane] = first_row + lane;
        for (int key = 0; key < count; key++)
            into[key] = choose(row_numbers >= (float)(first_key + key), all(0), all(-INFINITY));
        return;
    }
    for (int lane = 0; lane < LANES; lane++) {
        int64_t row = first_row + lane < rows ? first_row + lane : first_row;
        const float *of_row = mask->data + member * mask->strides[0] + row * mask->strides[1] + first_key;
        for (int key = 0; key < count; key++) ((float *)(into + key))[lane] = of_row[key];
    }
}

/* Attends from the registers `first` to `first + vectors`, which are numbered by their rows and then by their head. */
static void attend_tile(const Tensor *query, const Tensor *keys, const Tensor *values, const Tensor *mask, float scale,
                        int64_t kv_head, int64_t member, int64_t first, int vectors, const Tensor *output) {
    int64_t rows = query->sizes[2], group = query->sizes[0] / keys->sizes[0], heads[VECTORS], first_rows[VECTORS];
    Vector queries[query->sizes[3]][VECTORS] __attribute__((aligned(64)));
    Vector mixed[values->sizes[3]][VECTORS] __attribute__((aligned(64)));
    Tile tile __attribute__((aligned(64)));
    tile.head_dim = query->sizes[3], tile.value_dim = values->sizes[3];
    tile.queries = queries, tile.mixed = mixed, tile.waiting = 0;
    memset(queries, 0, sizeof(queries));
    memset(mixed, 0, sizeof(mixed));
    for (int v = 0; v < vectors; v++) {
        heads[v] = kv_head * group + (first + v) % group;
        first_rows[v] = (first + v) / group * LANES;
        tile.largest[v] = all(LEAST_LOGIT), tile.total[v] = all(0);
        const float *of_head = query->data + heads[v] * query->strides[0] + member * query->strides[1];
        for (int lane = 0; lane < LANES && first_rows[v] + lane < rows; lane++)
            for (int64_t d = 0; d < tile.head_dim; d++)
                ((float *)&queries[d][v])[lane] = of_head[(first_rows[v] + lane) * query->strides[2] + d] * scale;
    }

    const float *first_key = keys->data + kv_head * keys->strides[0] + member * keys->strides[1];
    const float *first_value = values->data + kv_head * values->strides[0] + member * values->strides[1];
    int64_t reach = keys->sizes[2];
    if (!mask && first_rows[vectors - 1] + LANES < reach) reach = first_rows[vectors - 1] + LANES;
    for (int64_t start = 0; start < reach; start += CHUNK) {
        int count = reach - start < CHUNK ? reach - start : CHUNK;
        Vector masks[VECTORS][CHUNK] __attribute__((aligned(64))), *mask_of[VECTORS];
        for (int v = 0; v < vectors; v++) {
            int has_new_rows = v == 0 || first_rows[v] != first_rows[v - 1];
            mask_of[v] = has_new_rows ? masks[v] : mask_of[v - 1];
            if (has_new_rows) read_mask(mask, member, first_rows[v], rows, start, count, masks[v]);
        }
        for (int key = 0; key < count; key++) {
            int is_seen = 0;
            for (int v = 0; v < vectors; v++) {
                tile.logits[tile.waiting][v] = mask_of[v][key];
                is_seen |= ANY_ABOVE(mask_of[v][key], all(-INFINITY));
            }
            if (!is_seen) continue;
            tile.keys[tile.waiting] = first_key + (start + key) * keys->strides[2];
            tile.values[tile.waiting] = first_value + (start + key) * values->strides[2];
            for (int64_t d = 0; d < tile.head_dim; d += 16) __builtin_prefetch(tile.keys[tile.waiting] + d, 0, 2);
            for (int64_t d = 0; d < tile.value_dim; d += 16) __builtin_prefetch(tile.values[tile.waiting] + d, 0, 2);
            if (++tile.waiting == CHUNK) take_waiting_keys(vectors, &tile);
        }
    }
    if (tile.waiting) take_waiting_keys(vectors, &tile);

    for (int v = 0; v < vectors; v++) {
        /* A row of padding may see no key at all. */
        Vector inverse = choose(tile.total[v] == 0, all(0), 1 / tile.total[v]);
        float *of_head = output->data + member * output->strides[0] + heads[v] * output->strides[2];
        for (int lane = 0; lane < LANES && first_rows[v] + lane < rows; lane++)
            for (int64_t d = 0; d < tile.value_dim; d++)
                of_head[(first_rows[v] + lane) * output->strides[1] + d] = ((float *)&mixed[d][v])[lane] * inverse[lane];
    }
}

/* For many rows over the same keys. The shapes are those of `attend` in attention.py. */
void EXPORTED(attend)(const Tensor *query, const Tensor *keys, const Tensor *values, const Tensor *mask, float scale,
                      const Tensor *output, int threads) {
    int64_t kv_heads = keys->sizes[0], members = keys->sizes[1];
    int64_t registers = (query->sizes[2] + LANES - 1) / LANES * (query->sizes[0] / kv_heads);
#pragma omp parallel for collapse(3) schedule(dynamic) num_threads(threads)
    for (int64_t kv_head = 0; kv_head < kv_heads; kv_head++)
        for (int64_t member = 0; member < members; member++)
            for (int64_t first = 0; first < registers; first += VECTORS) {
                int vectors = registers - first < VECTORS ? registers - first : VECTORS;
                attend_tile(query, keys, values, mask, scale, kv_head, member, first, vectors, output);
            }
}

INLINE float dot(const float *first, const float *second, int64_t size) {
    Vector sums = all(0);
    for (int64_t d = 0; d < size; d += LANES) sums += *(const Vector *)(first + d) * *(const Vector *)(second + d);
    return SUM_OF_LANES(sums);
}

/* Attends from one row of one head. `logits` holds the mask of the keys that it sees, with room to a whole register. */
INLINE void attend_row(const float *query, const float **keys, const float **values, float *logits, int64_t count,
                       int64_t size, float scale, float *output) {
    float largest = LEAST_LOGIT;
    for (int64_t key = 0; key < count; key++) {
        logits[key] += dot(query, keys[key], size) * scale;
        largest = logits[key] > largest ? logits[key] : largest;
    }
    for (int64_t key = count; key % LANES; key++) logits[key] = -INFINITY;
    Vector totals = all(0);
    for (int64_t key = 0; key < count; key += LANES) {
        *(Vector *)(logits + key) = exponential(*(Vector *)(logits + key) - largest);
        totals += *(Vector *)(logits + key);
    }
    float inverse = 1 / SUM_OF_LANES(totals);
    for (int64_t d = 0; d < size; d += 2 * LANES) {
        Vector low = all(0), high = all(0);
        for (int64_t key = 0; key < count; key++) {
            low += *(const Vector *)(values[key] + d) * logits[key];
            high += *(const Vector *)(values[key] + d + LANES) * logits[key];
        }
        *(Vector *)(output + d) = low * inverse;
        *(Vector *)(output + d + LANES) = high * inverse;
    }
}

/* For rows that each have keys of their own. The shapes are those of `attend_replies` in attention.py. */
void EXPORTED(attend_replies)(const Tensor *query, const Tensor *trunk_keys, const Tensor *trunk_values,
                              const Tensor *own_keys, const Tensor *own_values, const int64_t *places,
                              const Tensor *mask, float scale, const Tensor *output, int threads) {
    int64_t rows = query->sizes[1], size = query->sizes[2], kv_heads = trunk_keys->sizes[1];
    int64_t group = query->sizes[0] / kv_heads, reach = trunk_keys->sizes[2], all_keys = mask->sizes[1];
#pragma omp parallel for collapse(2) schedule(guided) num_threads(threads)
    for (int64_t kv_head = 0; kv_head < kv_heads; kv_head++)
        for (int64_t row = 0; row < rows; row++) {
            int64_t trunk = places[row], slot = places[rows + row], count = 0;
            const float *keys[all_keys], *values[all_keys];
            float biases[all_keys], logits[all_keys + LANES];
            for (int64_t key = 0; key < all_keys; key++) {
                biases[count] = mask->data[row * mask->strides[0] + key];
                if (biases[count] == -INFINITY) continue;
#define IN_TRUNK(t) (t->data + trunk * t->strides[0] + kv_head * t->strides[1] + key * t->strides[2])
#define IN_SLOT(t) \
    (t->data + trunk * t->strides[0] + kv_head * t->strides[1] + slot * t->strides[2] + (key - reach) * t->strides[3])
                keys[count] = key < reach ? IN_TRUNK(trunk_keys) : IN_SLOT(own_keys);
                values[count] = key < reach ? IN_TRUNK(trunk_values) : IN_SLOT(own_values);
                count++;
            }
            for (int64_t head = kv_head * group; head < (kv_head + 1) * group; head++) {
                memcpy(logits, biases, count * sizeof(float));
                const float *of_head = query->data + head * query->strides[0] + row * query->strides[1];
                float *into = output->data + row * output->strides[0] + head * output->strides[1];
                attend_row(of_head, keys, values, logits, count, size, scale, into);
            }
        }
}
