/* Activations that a model writes as arithmetic. Exporters order their terms in many ways, so this multiplies
 * a formula out, to the form p(x) + q(x) * curve(r(x)), and compares the polynomials' coefficients. */
#include <math.h>

#include "passes/match.h"

enum { TERMS = 4, LONGEST_FORMULA = 40, DEEPEST_FORMULA = 12 };

enum curve { NO_CURVE, ERF, TANH, SIGMOID, RAMP /* clips to [0, 1] */ };

/* A polynomial is its coefficients, from the constant up. */
struct formula {
    double p[TERMS], q[TERMS];
    enum curve curve;
    double r[TERMS];
    const struct node *curve_node;
};

/* ---- Algebra. Each function is false if its result does not have the form. ---- */

static bool add_product(double *sum, const double *a, const double *b) {
    for (size_t i = 0; i < TERMS; i++)
        for (size_t j = 0; j < TERMS; j++) {
            if (a[i] == 0 || b[j] == 0) continue;
            if (i + j >= TERMS) return false;
            sum[i + j] += a[i] * b[j];
        }
    return true;
}

static bool multiply(struct formula *a, struct formula b) {
    if (a->curve && b.curve) return false;
    const struct formula curved = a->curve ? *a : b, plain = a->curve ? b : *a;
    *a = curved;
    for (size_t i = 0; i < TERMS; i++) a->p[i] = a->q[i] = 0;
    return add_product(a->p, curved.p, plain.p) && add_product(a->q, curved.q, plain.p);
}

static bool add(struct formula *a, struct formula b) {
    if (a->curve && b.curve && a->curve_node != b.curve_node) return false;
    struct formula sum = a->curve ? *a : b;
    for (size_t i = 0; i < TERMS; i++) {
        sum.p[i] = a->p[i] + b.p[i];
        sum.q[i] = a->q[i] + b.q[i];
    }
    *a = sum;
    return true;
}

static struct formula number(double value) { return (struct formula){.p = {value}}; }

/* low + height * curve(slope * a + offset) */
static bool apply_curve(struct formula *a, const struct node *node, enum curve curve, double slope,
                        double offset, double low, double height) {
    if (a->curve) return false;
    struct formula result = {{low}, {height}, curve, {offset}, node};
    for (size_t i = 0; i < TERMS; i++) result.r[i] += slope * a->p[i];
    *a = result;
    return true;
}

static bool apply_activation(struct formula *a, const struct node *node) {
    double alpha = node->activation.alpha, beta = node->activation.beta, height = beta - alpha;
    switch (node->activation.kind) {
    case HALFK_TANH: return apply_curve(a, node, TANH, 1, 0, 0, 1);
    case HALFK_SIGMOID: return apply_curve(a, node, SIGMOID, 1, 0, 0, 1);
    case HALFK_HARD_SIGMOID: return apply_curve(a, node, RAMP, alpha, beta, 0, 1);
    case HALFK_CLIP:
        return height > 0 && apply_curve(a, node, RAMP, 1 / height, -alpha / height, alpha, height);
    default: return false;
    }
}

/* ---- From nodes ---- */

struct expansion {
    const struct value *x;
    const struct node *last;
    struct parts parts;
    size_t steps;
};

static bool expand(struct expansion *e, const struct value *value, struct formula *result) {
    const struct node *node = value->producer;
    if (value == e->x || is_scalar(value, e->x)) {
        *result = value == e->x ? (struct formula){.p = {0, 1}} : number(number_in(value));
        return true;
    }
    if (!node || node->op != OP_ELEMENTWISE || e->steps++ > LONGEST_FORMULA ||
        !expand(e, node->inputs[0], result))
        return false;
    if (node != e->last) add_part(&e->parts, node);
    if (is_activation(node)) return apply_activation(result, node);
    if (applies(node, HALFK_ERF)) return apply_curve(result, node, ERF, 1, 0, 0, 1);
    const struct value *second = input_of(node, 1);
    struct formula b, a = *result;
    if (!second || !expand(e, second, &b)) return false;
    if (applies(node, HALFK_ADD)) return add(result, b);
    if (applies(node, HALFK_MULTIPLY)) return multiply(result, b);
    if (applies(node, HALFK_DIVIDE)) return is_constant(second) && multiply(result, number(1 / b.p[0]));
    return applies(node, HALFK_POWER) && is_constant(second) && b.p[0] == 3 && multiply(result, a) &&
           multiply(result, a);
}

/* A model's constants are rounded to its type, but a term that should be absent must be exactly so. */
static bool has_coefficients(const double *given, const double *wanted, enum type type) {
    double tolerance = type == TYPE_F16 ? 0x1p-10 : 0x1p-14;
    for (size_t i = 0; i < TERMS; i++)
        if (!(fabs(given[i] - wanted[i]) <= tolerance * fabs(wanted[i]))) return false;
    return true;
}

static bool recognise(const struct formula *f, enum type type, halfk_activation *activation) {
    static const struct {
        halfk_activation activation;
        struct formula formula;
    } known[] = {
        {{.kind = HALFK_GELU}, {{0, 0.5}, {0, 0.5}, ERF, .r = {0, 0.70710678}}},
        {{.kind = HALFK_GELU_TANH},
         {{0, 0.5}, {0, 0.5}, TANH, .r = {0, 0.79788456, 0, 0.79788456 * 0.044715}}},
        {{.kind = HALFK_SILU}, {{0}, {0, 1}, SIGMOID, .r = {0, 1}}},
        {{.kind = HALFK_HARD_SWISH}, {{0}, {0, 1}, RAMP, .r = {0.5, 1.0 / 6}}},
        {{HALFK_HARD_SIGMOID, 1.0F / 6, 0.5F}, {{0}, {1}, RAMP, .r = {0.5, 1.0 / 6}}},
    };
    if (f->p[1] != 0 && f->p[1] != f->q[1]) return false; /* in GELU they cancel, far to the left */
    for (size_t i = 0; i < LENGTH(known); i++) {
        const struct formula *wanted = &known[i].formula;
        *activation = known[i].activation;
        if (f->curve == wanted->curve && has_coefficients(f->p, wanted->p, type) &&
            has_coefficients(f->q, wanted->q, type) && has_coefficients(f->r, wanted->r, type))
            return true;
    }
    return false;
}

/* Every path back from a formula's result leads to its x, so any one will do. */
static struct value *first_variable(const struct node *node) {
    if (!node || node->op != OP_ELEMENTWISE) return NULL;
    return is_constant(node->inputs[0]) ? input_of(node, 1) : node->inputs[0];
}

void fuse_activation(struct graph *graph, struct node *node) {
    if (!holds_floats(node->outputs[0]) || is_activation(node)) return;
    struct value *x = first_variable(node);
    for (size_t depth = 0; x && depth < DEEPEST_FORMULA; depth++, x = first_variable(x->producer)) {
        struct expansion e = {x, node, .steps = 0};
        struct formula formula;
        halfk_activation activation;
        if (!expand(&e, node->outputs[0], &formula) || !recognise(&formula, x->type, &activation)) continue;
        if (!are_private(&e.parts, node)) return;
        rewrite(graph, node, "halfk.Activation", OP_ELEMENTWISE, (union parameters){.operation = HALFK_COPY},
                &x, 1);
        node->activation = activation;
        return;
    }
}
