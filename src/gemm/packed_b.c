#include "packed_b.h"

#include "arguments.h"
#include "gemm/int16_layout.h"
#include "operands.h"
#include "runtime/target.h"

/* Normwise precision's form may be this much larger than the halves, from one run of k on. */
enum { MOST_EXTRA_PERCENT = 3 };

static bool has_room_for_int16(halfk_precision precision, size_t k) {
    size_t halves = k * PANEL_ROW_BYTES;
    return precision == HALFK_NORMWISE &&
           (k < INT16_RUN || int16_panel_bytes(k) - halves <= halves / 100 * MOST_EXTRA_PERCENT);
}

size_t halfk_packed_b_size_for(halfk_precision precision, size_t n, size_t k) {
    size_t panels = divide_up(n, PANEL);
    if ((unsigned)precision > HALFK_NORMWISE || !fits_in_memory(panels, k, PANEL_ROW_BYTES)) return 0;
    if (panels == 0) return PACKED_HEADER_BYTES;
    size_t panel_bytes = has_room_for_int16(precision, k) ? int16_panel_bytes(k) : k * PANEL_ROW_BYTES;
    if (!fits_in_memory(panels, panel_bytes, 1)) return 0;
    size_t bytes = PACKED_HEADER_BYTES + panels * panel_bytes;
    return bytes <= PTRDIFF_MAX ? bytes : 0;
}

size_t halfk_packed_b_size(size_t n, size_t k) { return halfk_packed_b_size_for(HALFK_ACCURATE, n, k); }

/* A method that writes int16 panels, if a product of many rows is fastest from those; or else NULL. */
static const struct gemm_method *int16_packer(struct target target, halfk_precision precision, size_t n,
                                              size_t k) {
    if (!has_room_for_int16(precision, k) || is_shallow(n, k)) return NULL;
    const struct gemm_method *method =
        halfk_choose_gemm(target, &(struct gemm_shape){1024, n, k, precision, B_PRIVATE})->kernel;
    if (!method->recode_b) return method->b_form == B_INT16 ? method : NULL;
    target.features &= ~(feature_set)FEATURE_AMX;
    target.forced = NULL;
    return halfk_choose_gemm(target, &(struct gemm_shape){1, n, k, precision, B_INT16})->kernel;
}

/* Writes the form that suits the product, and returns the bytes that it took. */
static size_t pack(halfk_precision precision, size_t n, size_t k, halfk_matrix b, char *values,
                   enum packed_form *form) {
    struct target target = halfk_target();
    halfk_tile whole = {0, 0, k, n};
    if (is_narrow(n, k) && !is_shallow(n, k)) {
        *form = HALF_COLUMNS;
        b.layout = other_layout(b.layout);
        halfk_copy_as_rows(target, b, transposed_tile(whole), values, k);
        return n * k * sizeof(halfk_f16);
    }
    const struct gemm_method *method = int16_packer(target, precision, n, k);
    *form = method ? INT16_PANELS : HALF_PANELS;
    size_t panel_bytes = method ? int16_panel_bytes(k) : k * PANEL_ROW_BYTES;
    halfk_pack_b_part(target, method, b, whole, values, panel_bytes);
    return divide_up(n, PANEL) * panel_bytes;
}

halfk_status halfk_run_pack_b(const char *call, const struct gemm_names *names, halfk_precision precision,
                              size_t n, size_t k, halfk_matrix b, void *packed) {
    TRY(check_enum(call, names->precision, (int)precision, HALFK_NORMWISE));
    bool is_empty = n == 0 || k == 0;
    if (is_empty && !packed) return HALFK_OK;
    size_t bytes = halfk_packed_b_size_for(precision, n, k);
    if (bytes == 0)
        return INVALID(call, "the packed size overflows: %s is %zu and %s is %zu", names->n, n, names->k, k);
    TRY(check_pointer(call, names->packed, packed));
    if (!is_empty)
        TRY(halfk_check_matrix(call, &names->b, b, (struct named_size){names->k, k},
                               (struct named_size){names->n, n}));

    enum packed_form form = HALF_PANELS;
    char *values = (char *)packed + PACKED_HEADER_BYTES;
    b.ld = stride_of(b, k, n);
    size_t used = is_empty ? 0 : pack(precision, n, k, b, values, &form);
    memset(values + used, 0, bytes - PACKED_HEADER_BYTES - used);

    struct packed_header header = {.n = n, .k = k, .is_normwise = precision == HALFK_NORMWISE};
    memcpy(header.form, packed_form_names[form], sizeof header.form);
    memset(packed, 0, PACKED_HEADER_BYTES);
    memcpy(packed, &header, sizeof header);
    return HALFK_OK;
}

halfk_status halfk_pack_b(size_t n, size_t k, halfk_matrix b, void *packed) {
    return halfk_run_pack_b(__func__, &halfk_native_names, HALFK_ACCURATE, n, k, b, packed);
}

halfk_status halfk_pack_b_for(halfk_precision precision, size_t n, size_t k, halfk_matrix b, void *packed) {
    return halfk_run_pack_b(__func__, &halfk_native_names, precision, n, k, b, packed);
}
