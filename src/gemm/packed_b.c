/* The calls that pack B. */
#include "arguments.h"
#include "runtime/scratch.h"
#include "runtime/target.h"

static size_t lift_bytes(halfk_precision precision, size_t k) {
    return precision == HALFK_NORMWISE ? k * sizeof(float) : 0;
}

size_t halfk_packed_b_size_for(halfk_precision precision, size_t n, size_t k) {
    size_t panels = divide_up(n, PANEL);
    if ((unsigned)precision > HALFK_NORMWISE || !fits_in_memory(panels, k, PANEL_ROW_BYTES)) return 0;
    if (panels == 0 || k == 0) return PACKED_HEADER_BYTES;
    size_t panel_bytes = halfk_packed_panel_bytes(precision, k);
    if (!fits_in_memory(panels, panel_bytes, 1)) return 0;
    size_t bytes = PACKED_HEADER_BYTES + panels * panel_bytes + lift_bytes(precision, k);
    return bytes <= PTRDIFF_MAX ? bytes : 0;
}

size_t halfk_packed_b_size(size_t n, size_t k) { return halfk_packed_b_size_for(HALFK_ACCURATE, n, k); }

/* Copies floats to `*used`, moves that on, and returns where they went. */
static size_t append(char *packed, size_t *used, const float *floats, size_t count) {
    size_t start = *used;
    memcpy(packed + start, floats, count * sizeof *floats);
    *used += count * sizeof *floats;
    return start;
}

/* Writes all `bytes`. */
static void pack(struct packing *p, char *packed, size_t bytes) {
    struct packed_header header = {.n = p->n, .k = p->k, .is_normwise = p->precision == HALFK_NORMWISE};
    const struct packed_form *form = halfk_packed_forms;
    size_t used = PACKED_HEADER_BYTES;
    if (p->n > 0 && p->k > 0) {
        while (!form->pack(form, p)) form++;
        used += (form->b_form == B_COLUMNS ? p->n : divide_up(p->n, PANEL)) * form->line_bytes(p->k);
    }
    if (p->balance.is_scaled) header.scales = append(packed, &used, p->balance.scales, p->n);
    if (p->balance.is_lifted) header.lifts = append(packed, &used, p->balance.lifts, p->k);
    memset(packed + used, 0, bytes - used);
    memcpy(header.form, form->name, sizeof header.form);
    memset(packed, 0, PACKED_HEADER_BYTES);
    memcpy(packed, &header, sizeof header);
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

    b.ld = stride_of(b, k, n);
    struct packing packing = {
        halfk_target(), precision, n, k, b, .values = (char *)packed + PACKED_HEADER_BYTES};
    if (!is_empty && precision != HALFK_NORMWISE && !names->packs_infinities)
        TRY(halfk_check_half_range(call, names->b.data, packing.target, b, k, n));
    void *room = NULL;
    if (!is_empty && precision == HALFK_NORMWISE) {
        const struct weights weights = {b, 1, k, 1, n};
        room = halfk_take_scratch(halfk_balance_bytes(weights));
        if (!room) return OUT_OF_MEMORY(call, halfk_balance_bytes(weights));
        packing.balance = halfk_start_balance(packing.target, weights, room);
    }
    pack(&packing, packed, bytes);
    if (room) halfk_return_scratch(room);
    return HALFK_OK;
}

halfk_status halfk_pack_b(size_t n, size_t k, halfk_matrix b, void *packed) {
    return halfk_run_pack_b(__func__, &halfk_native_names, HALFK_ACCURATE, n, k, b, packed);
}

halfk_status halfk_pack_b_for(halfk_precision precision, size_t n, size_t k, halfk_matrix b, void *packed) {
    return halfk_run_pack_b(__func__, &halfk_native_names, precision, n, k, b, packed);
}
