/* DeiT-Ti on one crop, with every matrix product in 16-bit integers. int16.py loads it.
 *
 * AVX2 multiplies twice as many int16 as float32 per instruction. Both factors of a product are
 * scaled to the Euclidean length LENGTH, so by Cauchy-Schwarz no sum can overflow 32 bits,
 * whatever the frame shows, and nothing has to be calibrated. All else stays in float32.
 */
#include <immintrin.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

enum {
    SIDE = 224, PATCH = 16, GRID = SIDE / PATCH, TOKENS = GRID * GRID + 1,
    WIDTH = 192, HEAD = 64, HIDDEN = 768, BLOCKS = 12,
    LANES = 8, TILE_ROWS = 6, TILE_COLUMNS = 2 * LANES,
    ROWS = 198, KEYS = 208, /* TOKENS, rounded up to whole tiles of rows and of columns */
    STRIP = 18,             /* rows that pass through a layer together and so stay in cache */
};
#define LENGTH 32000.0f

/* The right-hand factor, laid out as [outputs / TILE_COLUMNS][inputs / 2][TILE_COLUMNS][2]. */
typedef struct { int16_t *values; float *scales, *bias; int outputs, inputs; } Matrix;
typedef struct { Matrix query, key_value, projection, expand, contract; } Block;
typedef struct { Matrix patch; Block blocks[BLOCKS]; float *tokens, *gain, *shift; } Network;

/* The left-hand factor. */
typedef struct { _Alignas(32) int16_t values[STRIP * HIDDEN]; float scales[STRIP]; } Strip;

typedef struct {
    _Alignas(32) float tokens[ROWS][WIDTH];
    float queries[ROWS][WIDTH], keys_values[KEYS][2 * WIDTH], mixed[ROWS][WIDTH];
    float scratch[STRIP * HIDDEN];
    Strip strip;
} Workspace;

#define EACH_LANE_GROUP(i, count) for (int i = 0; i < (count); i += LANES)
#define load _mm256_loadu_ps
#define store _mm256_storeu_ps
#define all _mm256_set1_ps

static inline float total(__m256 v) {
    return ((v[0] + v[4]) + (v[1] + v[5])) + ((v[2] + v[6]) + (v[3] + v[7]));
}

static inline float sum_of_squares(const float *row, int count) {
    __m256 even = all(0), odd = all(0);
    for (int i = 0; i < count; i += 2 * LANES) {
        even += load(row + i) * load(row + i);
        odd += load(row + i + LANES) * load(row + i + LANES);
    }
    return total(even + odd);
}

/* Round rows to integers. All scales come first, so that their square roots overlap. */
static void fill_strip(Strip *strip, const float *rows, int stride, int count, int inputs) {
    for (int r = 0; r < count; r++)
        strip->scales[r] = sqrtf(sum_of_squares(rows + r * stride, inputs)) / LENGTH + 1e-20f;
    for (int r = 0; r < count; r++) {
        const float *row = rows + r * stride, inverse = 1 / strip->scales[r];
        for (int i = 0; i < inputs; i += 2 * LANES) {
            __m256i low = _mm256_cvtps_epi32(load(row + i) * inverse);
            __m256i high = _mm256_cvtps_epi32(load(row + i + LANES) * inverse);
            __m256i in_order = _mm256_permute4x64_epi64(_mm256_packs_epi32(low, high), 0xD8);
            _mm256_storeu_si256((__m256i *)(strip->values + r * inputs + i), in_order);
        }
    }
}

/* Fill a matrix from one row of floats per output. */
void fill_matrix(const Matrix *matrix, const float *rows, int stride) {
    Strip strip;
    int inputs = matrix->inputs;
    int16_t *out = matrix->values;
    for (int column = 0; column < matrix->outputs; column += TILE_COLUMNS) {
        fill_strip(&strip, rows + column * stride, stride, TILE_COLUMNS, inputs);
        memcpy(matrix->scales + column, strip.scales, TILE_COLUMNS * sizeof(float));
        for (int i = 0; i < inputs; i += 2)
            for (int c = 0; c < TILE_COLUMNS; c++, out += 2)
                memcpy(out, strip.values + c * inputs + i, 2 * sizeof(int16_t));
    }
}

/* Written in assembly to pin the order of the instructions and the use of all 16 registers. */
#define MULTIPLY_ADD(r)                                                                         \
    __asm__("vpbroadcastd %6, %3\n vpmaddwd %4, %3, %2\n vpmaddwd %5, %3, %3\n"                 \
            "vpaddd %2, %0, %0\n vpaddd %3, %1, %1"                                             \
            : "+x"(left##r), "+x"(right##r), "=&x"(product), "=&x"(pair)                        \
            : "x"(left), "x"(right), "m"(*(const int16_t(*)[2])(rows + r * inputs + i)))
#define FINISH(r, sums, at) {                                                                   \
        float *to = out + (row + r) * stride + at;                                              \
        __m256 scale = load(scales + at) * strip->scales[row + r];                              \
        __m256 result = _mm256_cvtepi32_ps(sums) * scale + load(bias + at);                     \
        if (mode == ADD) result += load(to);                                                    \
        store(to, result); }
#define FINISH_ROW(r) FINISH(r, left##r, column) FINISH(r, right##r, column + LANES)
#define CLEAR(r) __m256i left##r = _mm256_setzero_si256(), right##r = left##r
#define EACH_TILE_ROW(step) step(0); step(1); step(2); step(3); step(4); step(5)

enum Mode { REPLACE, ADD };

/* Inlined with `inputs` a constant, which spares the inner loop its address arithmetic. */
__attribute__((always_inline)) static inline void
multiply(const Strip *strip, int count, long inputs, const Matrix *matrix, float *out, int stride,
         enum Mode mode) {
    const float *scales = matrix->scales, *bias = matrix->bias;
    for (int column = 0; column < matrix->outputs; column += TILE_COLUMNS)
        for (int row = 0; row < count; row += TILE_ROWS) {
            const int16_t *rows = strip->values + row * inputs;
            const __m256i *columns = (const __m256i *)(matrix->values + column * inputs);
            __m256i product, pair;
            EACH_TILE_ROW(CLEAR);
            for (long i = 0; i < inputs; i += 2) {
                __m256i left = _mm256_loadu_si256(columns + i);
                __m256i right = _mm256_loadu_si256(columns + i + 1);
                EACH_TILE_ROW(MULTIPLY_ADD);
            }
            EACH_TILE_ROW(FINISH_ROW);
        }
}

/* Layer normalisation. Its gain and shift are folded into the matrix that follows. */
static void normalise(const float *row, float *out) {
    __m256 sum = all(0);
    EACH_LANE_GROUP(i, WIDTH) sum += load(row + i);
    float mean = total(sum) / WIDTH;
    EACH_LANE_GROUP(i, WIDTH) store(out + i, load(row + i) - mean);
    float inverse = 1 / sqrtf(sum_of_squares(out, WIDTH) / WIDTH + 1e-6f);
    EACH_LANE_GROUP(i, WIDTH) store(out + i, load(out + i) * inverse);
}

static void fill_strip_normalised(Workspace *work, int first, int count) {
    for (int r = 0; r < count; r++) normalise(work->tokens[first + r], work->scratch + r * WIDTH);
    fill_strip(&work->strip, work->scratch, WIDTH, count, WIDTH);
}

/* With erf from Abramowitz and Stegun, formula 7.1.28. */
static inline __m256 gelu(__m256 x) {
    __m256 size = _mm256_andnot_ps(all(-0.0f), x), z = size * 0.70710678f;
    __m256 p = 1 + z * (0.0705230784f + z * (0.0422820123f + z * (0.0092705272f
                 + z * (0.0001520143f + z * (0.0002765672f + z * 0.0000430638f)))));
    p *= p, p *= p, p *= p, p *= p;
    return _mm256_max_ps(all(0), x) - 0.5f * size / p;
}

/* Four at a time, because each is one long chain of dependent instructions. */
static void activate(float *values, int count) {
    for (float *at = values; at < values + count; at += 4 * LANES) {
        __m256 results[4];
        for (int i = 0; i < 4; i++) results[i] = gelu(load(at + i * LANES));
        for (int i = 0; i < 4; i++) store(at + i * LANES, results[i]);
    }
}

/* For x <= 0. The floor keeps clear of denormals, which are slow. */
static inline __m256 exponential(__m256 x) {
    __m256 power = _mm256_max_ps(all(-40), x * 1.44269504f);
    __m256i whole = _mm256_cvtps_epi32(power);
    __m256 f = power - _mm256_cvtepi32_ps(whole);
    __m256 series = 1 + f * (0.69314718f + f * (0.24022651f + f * (0.05550411f
                      + f * (0.00961813f + f * 0.00133336f))));
    return series * (__m256)_mm256_slli_epi32(_mm256_add_epi32(whole, _mm256_set1_epi32(127)), 23);
}

/* Softmax, short of its division: return the divisor. */
static float exponentiate(float *row) {
    __m256 peaks = load(row), sum = all(0);
    EACH_LANE_GROUP(i, KEYS) peaks = _mm256_max_ps(peaks, load(row + i));
    float peak = peaks[0];
    for (int i = 1; i < LANES; i++) peak = peaks[i] > peak ? peaks[i] : peak;
    EACH_LANE_GROUP(i, KEYS) {
        __m256 weights = exponential(load(row + i) - peak);
        store(row + i, weights);
        sum += weights;
    }
    return total(sum);
}

/* Mix one head's values into the first `wanted` rows. */
static void attend(Workspace *work, int head, int wanted, int count) {
    _Alignas(32) int16_t key_integers[KEYS * HEAD], value_integers[HEAD * KEYS];
    float key_scales[KEYS], value_scales[HEAD], mask[KEYS] = {0}, no_bias[HEAD] = {0};
    Matrix keys = {key_integers, key_scales, mask, KEYS, HEAD};
    Matrix values = {value_integers, value_scales, no_bias, HEAD, KEYS};
    float *scratch = work->scratch, divisors[STRIP];

    for (int t = TOKENS; t < KEYS; t++) mask[t] = -1e30f;
    fill_matrix(&keys, &work->keys_values[0][head], 2 * WIDTH);
    for (int t = 0; t < KEYS; t++)
        for (int c = 0; c < HEAD; c++)
            scratch[c * KEYS + t] = work->keys_values[t][WIDTH + head + c];
    fill_matrix(&values, scratch, KEYS);

    for (int first = 0; first < wanted; first += count) {
        fill_strip(&work->strip, &work->queries[first][head], WIDTH, count, HEAD);
        multiply(&work->strip, count, HEAD, &keys, scratch, KEYS, REPLACE);
        for (int r = 0; r < count; r++) divisors[r] = exponentiate(scratch + r * KEYS);
        fill_strip(&work->strip, scratch, KEYS, count, KEYS);
        for (int r = 0; r < count; r++) work->strip.scales[r] /= divisors[r];
        multiply(&work->strip, count, KEYS, &values, &work->mixed[first][head], WIDTH, REPLACE);
    }
}

/* Every token gives keys and values, but only the first `wanted` rows are brought up to date. */
static void run_block(Workspace *work, const Block *block, int wanted) {
    Strip *strip = &work->strip;
    float *scratch = work->scratch;
    int count = wanted < STRIP ? wanted : STRIP;

    for (int first = 0; first < ROWS; first += STRIP) {
        fill_strip_normalised(work, first, STRIP);
        multiply(strip, STRIP, WIDTH, &block->key_value, work->keys_values[first], 2 * WIDTH,
                 REPLACE);
        if (first < wanted)
            multiply(strip, count, WIDTH, &block->query, work->queries[first], WIDTH, REPLACE);
    }
    memset(work->keys_values[TOKENS], 0, (KEYS - TOKENS) * sizeof work->keys_values[0]);
    for (int head = 0; head < WIDTH; head += HEAD) attend(work, head, wanted, count);

    for (int first = 0; first < wanted; first += count) {
        fill_strip(strip, work->mixed[first], WIDTH, count, WIDTH);
        multiply(strip, count, WIDTH, &block->projection, work->tokens[first], WIDTH, ADD);
        fill_strip_normalised(work, first, count);
        multiply(strip, count, WIDTH, &block->expand, scratch, HIDDEN, REPLACE);
        activate(scratch, count * HIDDEN);
        fill_strip(strip, scratch, HIDDEN, count, HIDDEN);
        multiply(strip, count, HIDDEN, &block->contract, work->tokens[first], WIDTH, ADD);
    }
}

static void project_patches(Workspace *work, const Network *network, const float *pixels) {
    enum { AREA = PATCH * PATCH };
    memcpy(work->tokens, network->tokens, TOKENS * sizeof work->tokens[0]);
    memset(work->tokens[TOKENS], 0, (ROWS - TOKENS) * sizeof work->tokens[0]);
    for (int first = 0; first < ROWS; first += STRIP) {
        memset(work->scratch, 0, STRIP * AREA * sizeof(float));
        for (int r = 0; r < STRIP; r++) {
            int patch = first + r - 1;
            if (patch < 0 || patch >= GRID * GRID) continue; /* the class token, and padding */
            const float *corner = pixels + (patch / GRID * SIDE + patch % GRID) * PATCH;
            for (int y = 0; y < PATCH; y++)
                memcpy(work->scratch + r * AREA + y * PATCH, corner + y * SIDE,
                       PATCH * sizeof(float));
        }
        fill_strip(&work->strip, work->scratch, AREA, STRIP, AREA);
        multiply(&work->strip, STRIP, AREA, &network->patch, work->tokens[first], WIDTH, ADD);
    }
}

/* Any number of threads may call this at once. */
void embed(const Network *network, const float *pixels, float *vector) {
    static _Thread_local Workspace work;
    project_patches(&work, network, pixels);
    for (int b = 0; b < BLOCKS; b++)
        run_block(&work, &network->blocks[b], b < BLOCKS - 1 ? ROWS : TILE_ROWS);
    normalise(work.tokens[0], vector);
    for (int i = 0; i < WIDTH; i++) vector[i] = vector[i] * network->gain[i] + network->shift[i];
}
