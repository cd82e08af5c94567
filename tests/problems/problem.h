/* A problem is one call with all its buffers, which can be run again and again and checked against the
 * reference. Each entry point has a constructor, so a promise that every call makes is tested once. */
#ifndef HALFK_TESTS_PROBLEM_H
#define HALFK_TESTS_PROBLEM_H

#include "support/data.h"
#include "support/pools.h"

/* What a problem's buffers hold, and where they lie. */
struct setting {
    uint32_t seed;
    enum data data, weights;
    enum placement placement;
    size_t gap;    /* elements between the rows of a strided matrix */
    size_t stride; /* if set, the stride of all of those, in place of the gap */
};

#define EXACT_SETTING ((struct setting){.data = SMALL_INTEGERS, .weights = SMALL_INTEGERS})

/* `tame` keeps sums finite and far from 65504, as the fast precision's bound requires. */
struct setting draw_setting(struct source *source, bool tame);

/* Changes the data and the weights to magnitudes that are far outside fp16's range. */
void draw_wide_data(struct source *source, struct setting *setting);

/* An optional bias or residual. */
enum addend { ABSENT, ADDEND_F16, ADDEND_F32, ADDEND_BF16 /* for a bias */ };

static inline halfk_type addend_type(enum addend addend) {
    return addend == ADDEND_BF16 ? HALFK_BF16 : addend == ADDEND_F32 ? HALFK_F32 : HALFK_F16;
}

/* The first member of each entry point's own struct. */
struct problem {
    const char *function;
    char description[640];
    struct setting setting;
    struct source random;
    bool takes_pool;
    bool exact; /* no sum is rounded, so none is allowed any error */
    halfk_status (*call)(struct problem *problem, const halfk_threadpool *threads);
    void (*verify)(struct problem *problem);
    void (*release)(struct problem *problem); /* or NULL */
    struct buffer *buffers;
    struct flaw *flaws;
    struct pool pool; /* of the last run */
};

/* ---- Running ---- */

/* Puts the outputs back as they were at first, and makes the call: once for each share, if need be. */
halfk_status problem_run(struct problem *problem, struct pool pool);

void problem_reset(struct problem *problem);

/* The outputs match the reference, and nothing around them was written. */
void expect_right_outputs(struct problem *problem);
void expect_untouched_outputs(const struct problem *problem);

/* A hash of the outputs' bits. */
uint64_t problem_digest(const struct problem *problem);

/* Runs the problem, expects success, and returns the digest. */
uint64_t digest_on(struct problem *problem, struct pool pool);

/* Runs the problem, expects the right outputs, and destroys it. */
void check_on(struct problem *problem, struct pool pool);
void check(struct problem *problem);

void problem_destroy(struct problem *problem);

/* ---- Constructing ---- */

/* Allocates a zeroed struct of `bytes` that starts with a problem. */
void *problem_create(size_t bytes, const char *function, struct setting setting);

/* Adds to what a failure prints. */
void problem_describe(struct problem *problem, const char *format, ...) PRINTF_LIKE(2);
void describe_activation(struct problem *problem, halfk_activation activation);

/* Descriptions of tensors to add. */
struct tensor vector_of(const char *name, halfk_type type, size_t count);
struct tensor matrix_of(const char *name, halfk_type type, size_t rows, size_t columns);
struct tensor raw_array_of(const char *name, size_t element_size, size_t count);

/* The description, with the stride that the problem's setting asks for. */
struct tensor strided(const struct problem *problem, struct tensor tensor);

/* The stride to pass for a tensor: 0, the default, where it is contiguous. */
size_t stride_argument(const struct tensor *tensor);

/* These map a tensor that the problem then owns. A blank one and an output start as poison. */
struct tensor *add_blank(struct problem *problem, struct tensor tensor);
struct tensor *add_input(struct problem *problem, struct tensor tensor, enum data data);
struct tensor *add_output(struct problem *problem, struct tensor tensor);
struct tensor *add_input_output(struct problem *problem, struct tensor tensor, enum data data);

/* Makes an output of an added tensor. Each run starts from what it holds now. */
struct tensor *mark_as_output(struct tensor *tensor);

/* The optional input, which has no element if it is absent. */
struct tensor *add_addend(struct problem *problem, struct tensor tensor, bool present);

/* ---- Verifying ---- */

struct interval allowed_sum(const struct problem *problem, struct sum sum, halfk_precision precision);

/* A light run checks only every so many outputs of a large problem. Returns how many. */
size_t verifying_step(size_t outputs, size_t terms_each);

#endif
