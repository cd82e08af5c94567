#include "packed_forms.h"

#include "gemm/int16_layout.h"
#include "operands.h"

/* Normwise precision's values may be this much larger than the halves, from one run of k on. */
enum { MOST_EXTRA_PERCENT = 3 };

static size_t bytes_of_halves(size_t k) { return k * sizeof(halfk_f16); }
static size_t bytes_of_floats(size_t k) { return k * sizeof(float); }
static size_t bytes_of_half_panel(size_t k) { return k * PANEL_ROW_BYTES; }

static bool has_room_for(const struct packed_form *form, size_t k) {
    size_t halves = bytes_of_half_panel(k);
    return k < INT16_RUN || form->line_bytes(k) - halves <= halves / 100 * MOST_EXTRA_PERCENT;
}

size_t halfk_packed_panel_bytes(halfk_precision precision, size_t k) {
    if (precision != HALFK_NORMWISE) return bytes_of_half_panel(k);
    size_t most = bytes_of_half_panel(k) + PANEL * sizeof(float);
    for (const struct packed_form *form = halfk_packed_forms; form->pack; form++)
        if (holds_integers(form->b_form) && has_room_for(form, k)) most = larger(most, form->line_bytes(k));
    return most;
}

/* Whether B must not simply be rounded to fp16. */
static bool is_wide(const struct packing *p) {
    return p->precision == HALFK_NORMWISE && p->b.type != HALFK_F16;
}

static void undo_each(char *factors, size_t count) {
    for (float factor; count > 0; count--, factors += sizeof factor) {
        memcpy(&factor, factors, sizeof factor);
        memcpy(factors, &(float){undoing(factor)}, sizeof factor);
    }
}

/* The values overwrite the balance, so its factors first move to where their lifts and scales will be. */
static bool write_panels(const struct packed_form *form, const struct packing *p,
                         const struct gemm_method *method) {
    const struct balance *balance = &p->balance;
    struct b_source b = {.matrix = p->b};
    if (balance->is_lifted) b.row_factors = memcpy(p->lifts, balance->row_factors, p->k * sizeof(float));
    if (balance->is_scaled)
        b.column_factors = memmove(p->scales, balance->column_factors, p->n * sizeof(float));
    halfk_pack_b_part(p->target, method, b, (halfk_tile){0, 0, p->k, p->n}, p->values,
                      form->line_bytes(p->k));
    undo_each(p->lifts, balance->is_lifted ? p->k : 0);
    undo_each(p->scales, balance->is_scaled ? p->n : 0);
    return true;
}

/* Up to half a panel of floats takes no more room than the panel's halves. */
static bool pack_columns(const struct packed_form *form, struct packing *p) {
    if (!suits_columns(p->precision, p->n, p->k) || is_shallow(p->n, p->k) ||
        is_wide(p) != (form->type == HALFK_F32) ||
        p->n * form->line_bytes(p->k) > divide_up(p->n, PANEL) * bytes_of_half_panel(p->k))
        return false;
    halfk_matrix columns = p->b;
    columns.layout = other_layout(columns.layout);
    halfk_copy_as_rows(p->target, columns, (halfk_tile){0, 0, p->n, p->k}, form->type, p->values, p->k);
    return true;
}

/* It is for a B whose product with many rows is fastest in integers. A method that has a form of its own
 * recodes int16, which another then writes. */
static bool pack_integers(const struct packed_form *form, struct packing *p) {
    if (p->precision != HALFK_NORMWISE || !has_room_for(form, p->k) || is_shallow(p->n, p->k)) return false;
    struct gemm_shape shape = {1024, p->n, p->k, p->precision, B_PRIVATE, 0};
    const struct gemm_method *fastest = chosen_method(p->target, &shape);
    if ((fastest->recode_b ? B_INT16 : fastest->b_form) != form->b_form) return false;
    if (halfk_balance_for_integers(&p->balance) == PEAKED) return false;
    shape.b_form = form->b_form;
    shape.unwanted = MATRIX_UNIT;
    return write_panels(form, p, chosen_method(p->target, &shape));
}

/* It also takes halves that were found not to suit integers, so that no product tries them again. */
static bool pack_scaled_halves(const struct packed_form *form, struct packing *p) {
    if (!is_wide(p) && !p->balance.is_measured) return false;
    halfk_balance_for_halves(&p->balance);
    return write_panels(form, p, NULL);
}

static bool pack_halves(const struct packed_form *form, struct packing *p) {
    return write_panels(form, p, NULL);
}

/* clang-format off */
const struct packed_form halfk_packed_forms[] = {
    {"halfk columns", B_COLUMNS, 0, HALFK_F16, bytes_of_halves, pack_columns},
    {"halfk columns32", B_COLUMNS, 0, HALFK_F32, bytes_of_floats, pack_columns},
    {"halfk int16", B_INT16, 0, HALFK_F16, int16_panel_bytes, pack_integers},
    IF_BUILT_i8mm({"halfk digits", B_DIGITS, 0, HALFK_F16, digit_panel_bytes, pack_integers}, )
    {"halfk scaled", B_HALVES, INTEGERS, HALFK_F16, bytes_of_half_panel, pack_scaled_halves},
    {"halfk k16 fp16", B_HALVES, 0, HALFK_F16, bytes_of_half_panel, pack_halves},
    {.name = ""}};
/* clang-format on */
