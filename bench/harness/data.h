/* Inputs, random or from files, and the double reference that results are checked against. */
#ifndef BENCH_DATA_H
#define BENCH_DATA_H

#include "support.h"
#include "support/activations.h"

/* Restarts the random numbers, so that a row gets the same data whichever rows ran before it. */
void reseed(void);
double random_uniform(void); /* in [0, 1) */
double random_normal(void);  /* nearly: mean 0, deviation 1 */
halfk_f16 *random_halves(size_t count, double deviation);
void *random_values(size_t count, double deviation, halfk_type type); /* F16 or F32 */

/* random_uniform, from a sequence of the caller's own. */
double next_uniform(uint64_t *state);

/* A raw file, which must hold exactly rows x columns elements. */
void *read_matrix(const char *path, size_t rows, size_t columns, halfk_type type);

float *widen(const halfk_f16 *halves, size_t count);                 /* NULL gives NULL */
float *as_floats(const void *values, halfk_type type, size_t count); /* a copy; NULL gives NULL */
size_t type_size(halfk_type type);
double element(const void *array, halfk_type type, size_t index);

/* The exact values of all of a small result's elements, or of a sample of a large one's. */
typedef struct reference reference;
const reference *make_reference(size_t elements, double (*exact)(const void *problem, size_t index),
                                const void *problem);

/* The same with fewer samples, for elements that are slow to compute. */
const reference *make_sampled_reference(size_t elements, size_t samples,
                                        double (*exact)(const void *problem, size_t index),
                                        const void *problem);

/* A few sums may all cancel by chance, which would make a right result's relative error large. With this,
 * their RMS counts as at least the typical one. */
const reference *allow_for_cancelling(const reference *expected, double typical_rms);

/* The RMS of the error over the RMS of the exact values. It is infinite where only one of the two is finite.
 */
double relative_error(const reference *expected, const void *result, halfk_type type, bool rounds_to_f16);

#endif
