/* Activations that a model spells out. Exporters arrange GELU and its kin in too many ways to list, so this
 * takes any small formula of one value and scalar constants, and compares its curve with halfk's. */
#include <math.h>

#include "fusions/fusions.h"

enum { LONGEST_FORMULA = 12, NEAR_SAMPLES = 129, FAR_SAMPLES = 28, SAMPLES = NEAR_SAMPLES + FAR_SAMPLES };

/* Relative to the input's magnitude: what rounding a formula's constants to fp16 can change. */
static const float TOLERANCE = 3e-4F;

struct curve {
    float at[SAMPLES];
};

/* Eighths from -8 to 8, where activations bend, and then powers of two of both signs to fp16's end. */
static struct curve sample_points(void) {
    struct curve x;
    for (int i = 0; i < NEAR_SAMPLES; i++) x.at[i] = (float)i / 8 - 8;
    for (int i = 0; i < FAR_SAMPLES; i++) x.at[NEAR_SAMPLES + i] = ldexpf(i % 2 ? -1 : 1, 3 + i / 2);
    return x;
}

static struct curve activated(const struct curve *x, halfk_activation activation) {
    struct curve y;
    halfk_elementwise_args args = {.rank = 1,
                                   .shape = &(size_t){SAMPLES},
                                   .a = {x->at, HALFK_F32, NULL},
                                   .activation = activation,
                                   .output = y.at,
                                   .output_type = HALFK_F32};
    check_halfk(halfk_elementwise(&args, NULL));
    return y;
}

static struct curve evaluate(const struct value *value, const struct value *x) {
    struct curve y = sample_points();
    if (value == x) return y;
    if (is_constant(value)) {
        for (size_t i = 0; i < SAMPLES; i++) y.at[i] = float_at(&value->constant, 0);
        return y;
    }
    const struct node *node = maker(value);
    struct curve a = evaluate(node->inputs[0], x);
    if (node->is_activation) return activated(&a, node->activation);
    struct curve b = node->input_count > 1 ? evaluate(node->inputs[1], x) : a;
    for (size_t i = 0; i < SAMPLES; i++) y.at[i] = node->op->on_floats(a.at[i], b.at[i]);
    return y;
}

static float distance(const struct curve *formula, halfk_activation activation) {
    struct curve x = sample_points(), y = activated(&x, activation);
    float worst = 0;
    for (size_t i = 0; i < SAMPLES; i++) {
        float size = fmaxf(fabsf(y.at[i]), fminf(fabsf(x.at[i]), 4)), gap = fabsf(formula->at[i] - y.at[i]);
        if (isnan(gap)) return INFINITY;
        worst = fmaxf(worst, gap / (size + 0.01F));
    }
    return worst;
}

static bool recognise(const struct curve *formula, halfk_activation *found) {
    static const halfk_activation known[] = {{.kind = HALFK_GELU},    {.kind = HALFK_GELU_TANH},
                                             {.kind = HALFK_SILU},    {.kind = HALFK_HARD_SWISH},
                                             {.kind = HALFK_SIGMOID}, {HALFK_HARD_SIGMOID, 1.0F / 6, 0.5F}};
    float best = TOLERANCE;
    for (size_t i = 0; i < LENGTH(known); i++) {
        float gap = distance(formula, known[i]);
        if (gap < best) *found = known[i];
        best = fminf(best, gap);
    }
    return best < TOLERANCE;
}

static bool is_pointwise(const struct node *node) {
    return node && node->op && is_float(node->outputs[0]->type) &&
           (node->is_activation || node->op->on_floats);
}

/* The values that the parts read and do not make: the one that is made last, and whether it is the only one.
 */
static struct value *latest_source(const struct parts *parts, bool *is_only) {
    struct value *latest = NULL;
    *is_only = true;
    for (size_t i = 0; i < parts->count; i++) {
        const struct node *part = parts->nodes[i];
        for (size_t j = 0; j < (part->is_activation ? 1 : part->input_count); j++) {
            struct value *value = part->inputs[j];
            const struct node *source = maker(value);
            if (is_scalar(value, part->outputs[0]) || value == latest) continue;
            if (source && source->position >= parts->nodes[0]->position) continue;
            *is_only = !latest;
            if (!latest || (source && (!maker(latest) || source->position > maker(latest)->position)))
                latest = value;
        }
    }
    return latest;
}

/* A constant of higher rank than x would add dimensions to the result. */
static bool keeps_shape(const struct parts *parts, const struct value *x) {
    for (size_t i = 0; i < parts->count; i++)
        for (size_t j = 0; j < parts->nodes[i]->input_count; j++)
            if (is_constant(parts->nodes[i]->inputs[j]) && !is_scalar(parts->nodes[i]->inputs[j], x))
                return false;
    return true;
}

/* Grows the formula backward from its last step, always by the latest step that it reads. */
void fuse_activation(struct graph *graph, struct node *step) {
    struct parts parts = {0};
    for (struct node *next = step; is_pointwise(next) && parts.count < LONGEST_FORMULA;) {
        add_part(&parts, next);
        bool is_only;
        struct value *x = latest_source(&parts, &is_only);
        next = maker(x);
        if (!x || !is_only || parts.count < 2 || !are_private(&parts) || !keeps_shape(&parts, x)) continue;
        struct curve formula = evaluate(step->outputs[0], x);
        halfk_activation activation;
        if (!recognise(&formula, &activation)) continue;
        struct node *group = make_group(graph, &parts, &fused_activation, &x, 1);
        group->is_activation = true;
        group->activation = activation;
        return;
    }
}
