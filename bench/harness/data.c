#include "data.h"
#include "options.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_SAMPLES = 1024, FEW_ELEMENTS = 64 };

struct reference {
    size_t count;
    double least_rms;
    struct {
        size_t index;
        double value;
    } samples[MOST_SAMPLES];
};

static uint64_t random_state;

void reseed(void) { random_state = 0; }

/* SplitMix64. */
static uint64_t next_bits(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

double next_uniform(uint64_t *state) { return (double)(next_bits(state) >> 11) * 0x1p-53; }

double random_uniform(void) { return next_uniform(&random_state); }

/* The sum of four uniform numbers is close enough, and quick to draw by the million. */
double random_normal(void) {
    uint64_t bits = next_bits(&random_state);
    int sum = 0;
    for (int shift = 0; shift < 64; shift += 16) sum += (int)(bits >> shift & 0xffff);
    return (sum * 0x1p-16 - 2) * sqrt(3);
}

halfk_f16 *random_halves(size_t count, double deviation) {
    halfk_f16 *halves = allocate(count, sizeof *halves);
    for (size_t i = 0; i < count; i++) halves[i] = halfk_to_f16((float)(deviation * random_normal()));
    return halves;
}

void *random_values(size_t count, double deviation, halfk_type type) {
    if (type == HALFK_F16) return random_halves(count, deviation);
    float *floats = allocate(count, sizeof *floats);
    for (size_t i = 0; i < count; i++) floats[i] = (float)(deviation * random_normal());
    return floats;
}

void *read_matrix(const char *path, size_t rows, size_t columns, halfk_type type) {
    size_t bytes = product(product(rows, columns), type_size(type));
    struct stat status;
    if (stat(path, &status)) fail("cannot open %s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode)) fail("%s is not a regular file", path);
    if ((uintmax_t)status.st_size != bytes)
        fail("%s holds %jd bytes, but %zux%zu values of %zu bytes take %zu", path, (intmax_t)status.st_size,
             rows, columns, type_size(type), bytes);
    void *matrix = allocate(bytes, 1);
    FILE *file = fopen(path, "rb");
    if (!file || fread(matrix, 1, bytes, file) != bytes) fail("cannot read %s: %s", path, strerror(errno));
    fclose(file);
    return matrix;
}

float *widen(const halfk_f16 *halves, size_t count) {
    if (!halves) return NULL;
    float *floats = allocate(count, sizeof *floats);
    halfk_convert_f16_to_f32(halves, floats, count);
    return floats;
}

float *as_floats(const void *values, halfk_type type, size_t count) {
    if (!values || type == HALFK_F16) return widen(values, count);
    return duplicate(values, product(count, sizeof(float)));
}

size_t type_size(halfk_type type) {
    return type == HALFK_I64 ? 8 : type == HALFK_F32 || type == HALFK_I32 ? 4 : 2;
}

double element(const void *array, halfk_type type, size_t index) {
    switch (type) {
    case HALFK_F16: return halfk_to_f32(((const halfk_f16 *)array)[index]);
    case HALFK_F32: return ((const float *)array)[index];
    case HALFK_I16: return ((const int16_t *)array)[index];
    case HALFK_I64: return (double)((const int64_t *)array)[index];
    default: return ((const int32_t *)array)[index];
    }
}

const reference *make_reference(size_t elements, double (*exact)(const void *problem, size_t index),
                                const void *problem) {
    return make_sampled_reference(elements, MOST_SAMPLES, exact, problem);
}

const reference *make_sampled_reference(size_t elements, size_t samples,
                                        double (*exact)(const void *problem, size_t index),
                                        const void *problem) {
    reference *made = allocate(1, sizeof *made);
    if (options.sweep) return made;
    bool any_finite = false;
    for (; made->count < elements && made->count < samples; made->count++) {
        size_t index = elements <= samples ? made->count : (size_t)(next_bits(&random_state) % elements);
        made->samples[made->count].index = index;
        made->samples[made->count].value = exact(problem, index);
        any_finite |= isfinite(made->samples[made->count].value) != 0;
    }
    if (!any_finite) fail("the exact results are all NaN or infinite, so nothing can be checked");
    return made;
}

const reference *allow_for_cancelling(const reference *expected, double typical_rms) {
    if (expected->count >= FEW_ELEMENTS) return expected;
    reference *allowing = duplicate(expected, sizeof *expected);
    allowing->least_rms = typical_rms;
    return allowing;
}

double relative_error(const reference *expected, const void *result, halfk_type type, bool rounds_to_f16) {
    double error = 0, signal = 0;
    for (size_t i = 0; i < expected->count; i++) {
        double exact = expected->samples[i].value, got = element(result, type, expected->samples[i].index);
        if (rounds_to_f16) got = halfk_to_f32(halfk_to_f16((float)got));
        if (!isfinite(exact) != !isfinite(got)) return INFINITY;
        if (!isfinite(exact)) continue; /* a user's file may hold anything */
        error += pow(got - exact, 2);
        signal += pow(exact, 2);
    }
    signal = fmax(signal, (double)expected->count * pow(expected->least_rms, 2));
    return sqrt(signal > 0 ? error / signal : error);
}
