/* Matrix products, through halfk's calls and through MLAS's. */
#ifndef HALFK_TESTS_GEMM_H
#define HALFK_TESTS_GEMM_H

#include "processor.h"

struct gemm_case {
    size_t m, n, k;
    halfk_type a_type, b_type, c_type;
    halfk_layout a_layout, b_layout;
    bool packed;           /* B is packed beforehand, from b_type and b_layout */
    bool packed_as_halves; /* by halfk_pack_b, whatever the precision */
    bool scaled;           /* alpha is passed */
    float alpha, beta;
    enum addend bias, residual;
    bool residual_is_c;
    enum addend gate;
    bool gate_is_c;
    halfk_activation activation;
    halfk_precision precision;
    bool reports_tiles;
    void (*during_tile)(void);     /* what else on_tile does, or NULL */
    enum processor_kind processor; /* MLAS only */
    /* If set, may change the stored A and B before they are used. */
    void (*edit_operands)(const struct tensor *a, const struct tensor *b);
    bool exact; /* the edited operands make sums that need no rounding */
    struct setting setting;
};

/* The three ways to pass B. */
enum b_form { B_ROW_MAJOR, B_TRANSPOSED, B_PACKED, B_FORMS };
struct gemm_case with_b_form(struct gemm_case spec, enum b_form form);

/* Draws everything but the shape. */
struct gemm_case draw_gemm_options(struct source *source, size_t m, size_t n, size_t k);

struct problem *gemm_problem(struct gemm_case spec);

/* The first entry's setting serves them all. */
struct problem *gemm_batch_problem(const struct gemm_case *specs, size_t count);

/* Leaves out what MLAS lacks: transposes, alpha, beta, the residual, the gate, bf16, and an fp32 C or bias.
 */
struct problem *mlas_gemm_problem(struct gemm_case spec, size_t count);

/* Packs the case's B, with halfk's call for its precision or with the MLAS call for its type. */
struct problem *pack_problem(struct gemm_case spec, bool through_mlas);

/* The RMS error of a plain product, relative to the RMS of its result. */
double gemm_rms_error(struct gemm_case spec);

#endif
