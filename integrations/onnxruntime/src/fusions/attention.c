/* softmax(scale * Q * K^T + mask) * V, as exporters spell it. The transposes that split and merge heads need
 * no fusing: they are views, and halfk's attention takes any strides. */
#include <math.h>
#include <string.h>

#include "fusions/fusions.h"
#include "operators/attend.h"

enum { MAX_CASTS = 4 };

struct match {
    struct parts parts;
    struct spelled_attention spelled;
    size_t casts;
};

/* The step that makes a value, if it has that type and no other step needs the value. */
static struct node *privately_made_by(const struct value *value, const char *type) {
    return sole_reader(value) ? made_by(value, type) : NULL;
}

static const struct value *before_casts(struct match *match, const struct value *value) {
    for (struct node *cast;
         (cast = made_by(value, "Cast")) && is_float(cast->inputs[0]->type) && match->casts < MAX_CASTS;
         value = cast->inputs[0], match->casts++)
        add_part(&match->parts, cast);
    return value;
}

/* Keys and values, unlike scores, may have other readers, such as a cache. */
static const struct value *before_own_cast(struct match *match, const struct value *value) {
    struct node *cast = privately_made_by(value, "Cast");
    if (!cast || !is_float(cast->inputs[0]->type)) return value;
    add_part(&match->parts, cast);
    return cast->inputs[0];
}

/* A scale may be computed from a shape, so all that is known here is that it looks like one number. */
static bool looks_scalar(const struct value *value) {
    return value->count == 1 || (value->count == UNKNOWN && value->rank == 1);
}

static const struct value *before_scales(struct match *match, const struct value *value) {
    while (match->spelled.scale_count < MAX_SCALES && sole_reader(value)) {
        struct node *node = maker(value);
        if (!is(node, "Mul") && !is(node, "Div")) break;
        const struct value *scale = node->inputs[is(node, "Div") || looks_scalar(node->inputs[1])];
        if (!looks_scalar(scale)) break;
        match->spelled.scales[match->spelled.scale_count++] = (struct spelled_scale){scale, is(node, "Div")};
        add_part(&match->parts, node);
        value = other_input(node, scale);
    }
    return value;
}

/* Grouped queries share a head of keys and values, which the model repeats for each of them. */
static struct spelled_heads before_repeat(struct match *match, const struct value *value) {
    value = before_own_cast(match, value);
    struct node *reshape = privately_made_by(value, "Reshape");
    if (!reshape || !made_by(reshape->inputs[0], "Expand")) return (struct spelled_heads){value, NULL};
    add_part(&match->parts, reshape);
    return (struct spelled_heads){reshape->inputs[0], reshape};
}

static bool has_order(const struct node *transpose, const int64_t *order, size_t rank) {
    const struct attribute *perm = is(transpose, "Transpose") ? find_attribute(transpose, "perm") : NULL;
    return perm && perm->count == rank && memcmp(perm->integers, order, rank * sizeof *order) == 0;
}

static void match_keys(struct match *match, const struct value *transposed) {
    struct node *swap = sole_reader(transposed) ? maker(transposed) : NULL;
    match->spelled.k_is_transposed =
        !swap || (swap->op != &fused_swap && !has_order(swap, (int64_t[]){0, 1, 3, 2}, 4));
    if (match->spelled.k_is_transposed) {
        match->spelled.k.value = transposed;
    } else {
        add_part(&match->parts, swap);
        match->spelled.k = before_repeat(match, swap->inputs[0]);
    }
}

static bool match_product(struct match *match, const struct value *scores) {
    struct node *product = made_by(before_scales(match, scores), "MatMul");
    if (!product || is_constant(product->inputs[1])) return false;
    add_part(&match->parts, product);
    match->spelled.q = before_scales(match, product->inputs[0]);
    match_keys(match, before_own_cast(match, before_scales(match, product->inputs[1])));
    return true;
}

/* Where(condition, scores, fill) is an added mask if the fill leaves no weight. A penalty that swallows any
 * score keeps a wholly masked row uniform, as the fill does. */
static bool describe_mask(const struct node *node, size_t scores, struct spelled_mask *mask) {
    if (is(node, "Add")) {
        *mask = (struct spelled_mask){.value = node->inputs[!scores]};
        return scores < 2;
    }
    const struct value *fill = is(node, "Where") && scores > 0 ? node->inputs[3 - scores] : NULL;
    if (!fill || !is_scalar(fill, node->inputs[scores]) || !(float_at(&fill->constant, 0) <= -1e4F))
        return false;
    *mask = (struct spelled_mask){node->inputs[0], scores == 2, fminf(float_at(&fill->constant, 0), -1e30F)};
    return true;
}

/* Changes the match only if it succeeds. */
static bool match_scores(struct match *match, const struct value *scores) {
    struct match base = *match;
    scores = before_casts(&base, scores);
    struct match trial = base;
    bool found = match_product(&trial, scores);
    struct node *node = maker(scores);
    for (size_t i = 0; !found && node && i < node->input_count && base.spelled.mask_count < MAX_MASKS; i++) {
        trial = base;
        if (!describe_mask(node, i, &trial.spelled.masks[trial.spelled.mask_count++])) continue;
        add_part(&trial.parts, node);
        found = match_scores(&trial, node->inputs[i]);
    }
    if (found) *match = trial;
    return found;
}

/* Where(IsNaN(weights), 0, weights) zeroes the rows that see no key, as halfk does. */
static const struct value *before_nan_guard(struct match *match, const struct value *value) {
    struct node *where = made_by(value, "Where"), *test = where ? made_by(where->inputs[0], "IsNaN") : NULL;
    if (!test || test->inputs[0] != where->inputs[2] || !is_number(where->inputs[1], 0, where->inputs[2]))
        return value;
    add_part(&match->parts, where);
    add_part(&match->parts, test);
    return test->inputs[0];
}

/* An operand that one of the parts makes, as in x + x, would not be there when the group runs. */
static bool reads_only_outside(const struct match *match) {
    const struct spelled_attention *spelled = &match->spelled;
    const struct value *operands[3 + MAX_SCALES + MAX_MASKS] = {spelled->q, spelled->k.value,
                                                                spelled->v.value};
    for (size_t i = 0; i < spelled->scale_count; i++) operands[3 + i] = spelled->scales[i].value;
    for (size_t i = 0; i < spelled->mask_count; i++) operands[3 + MAX_SCALES + i] = spelled->masks[i].value;
    for (size_t i = 0; i < LENGTH(operands); i++)
        if (has_part(&match->parts, maker(operands[i]))) return false;
    return true;
}

void fuse_attention(struct graph *graph, struct node *step) {
    if (!is(step, "MatMul") || is_constant(step->inputs[1])) return;
    struct match match = {.parts = {1, {step}}};
    const struct value *weights = before_nan_guard(&match, before_casts(&match, step->inputs[0]));
    struct node *softmax = made_by(before_casts(&match, weights), "Softmax");
    if (!softmax || !match_scores(&match, softmax->inputs[0])) return;
    add_part(&match.parts, softmax);
    match.spelled.softmax_axis = int_attribute(softmax, "axis", softmax->version < 13 ? 1 : -1);
    match.spelled.v = before_repeat(&match, step->inputs[1]);
    if (!are_private(&match.parts) || !reads_only_outside(&match)) return;
    struct spelled_attention *state = NEW(&graph->arena, struct spelled_attention, 1);
    *state = match.spelled;
    make_group(graph, &match.parts, &fused_attention, NULL, 0)->state = state;
}

/* ---- The newer exporter's K^T ---- */

enum piece { BATCH_AXES, ROWS, COLUMNS, INFERRED };

/* Whether `value` is that piece of x's shape. */
static bool match_piece(const struct value *value, const struct value *x, enum piece piece,
                        struct parts *parts) {
    if (piece == INFERRED)
        return is_constant(value) && value->count == 1 && integer_at(&value->constant, 0) == -1;
    struct node *slice = made_by(value, "Slice"), *shape = slice ? made_by(slice->inputs[0], "Shape") : NULL;
    int64_t start, end;
    if (!shape || shape->inputs[0] != x || int_attribute(shape, "start", 0) || find_attribute(shape, "end") ||
        input_of(slice, 4) || !single_integer(slice, "starts", 1, &start) ||
        !single_integer(slice, "ends", 2, &end))
        return false;
    add_part(parts, slice);
    add_part(parts, shape);
    if (piece == BATCH_AXES) return (start == 0 || start <= -MAX_RANK) && end == -2;
    return piece == ROWS ? start == -2 && end == -1 : start == -1 && end >= MAX_RANK;
}

static bool match_reshape(struct node *reshape, const struct value *x, const enum piece pieces[3],
                          struct parts *parts) {
    struct node *concat = made_by(reshape->inputs[1], "Concat");
    if (!concat || concat->input_count != 3) return false;
    add_part(parts, reshape);
    add_part(parts, concat);
    for (size_t i = 0; i < 3; i++)
        if (!match_piece(concat->inputs[i], x, pieces[i], parts)) return false;
    return true;
}

/* It flattens the batch axes, transposes, and restores them. The flattening alone would often need a copy. */
void fuse_swap(struct graph *graph, struct node *step) {
    struct node *transpose = is(step, "Reshape") ? maker(step->inputs[0]) : NULL;
    struct node *flatten =
        has_order(transpose, (int64_t[]){0, 2, 1}, 3) ? made_by(transpose->inputs[0], "Reshape") : NULL;
    if (!flatten) return;
    struct value *x = flatten->inputs[0];
    struct parts parts = {1, {transpose}};
    if (match_reshape(flatten, x, (enum piece[]){INFERRED, ROWS, COLUMNS}, &parts) &&
        match_reshape(step, x, (enum piece[]){BATCH_AXES, COLUMNS, ROWS}, &parts) && are_private(&parts))
        make_group(graph, &parts, &fused_swap, &x, 1);
}
