/* The calls that pack B. */
#include "arguments.h"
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
    uint64_t bytes = panels * panel_bytes;
    /* Only with a k of a few dozen or less does the balance need more room than the values. */
    if (precision == HALFK_NORMWISE)
        bytes = larger(panels * panel_bytes,
                       halfk_balance_bytes((struct weights){.taps = 1, k, 1, n}) + CACHE_LINE);
    bytes += PACKED_HEADER_BYTES + lift_bytes(precision, k);
    return bytes <= PTRDIFF_MAX ? (size_t)bytes : 0;
}

size_t halfk_packed_b_size(size_t n, size_t k) { return halfk_packed_b_size_for(HALFK_ACCURATE, n, k); }

/* Returns the form that took them. */
static const struct packed_form *pack_values(struct packing *p) {
    if (p->precision == HALFK_NORMWISE)
        p->balance = halfk_start_balance(p->target, (struct weights){p->b, 1, p->k, 1, p->n},
                                         p->values + -(uintptr_t)p->values % CACHE_LINE);
    const struct packed_form *form = halfk_packed_forms;
    while (!form->pack(form, p)) form++;
    return form;
}

/* Writes all `bytes`. */
static void pack(struct packing p, char *packed, size_t bytes) {
    struct packed_header header = {.n = p.n, .k = p.k, .is_normwise = p.precision == HALFK_NORMWISE};
    const struct packed_form *form = halfk_packed_forms;
    if (p.n > 0 && p.k > 0) {
        p.values = packed + PACKED_HEADER_BYTES;
        p.scales = p.values + divide_up(p.n, PANEL) * p.k * PANEL_ROW_BYTES;
        p.lifts = packed + bytes - lift_bytes(p.precision, p.k);
        form = pack_values(&p);
        char *unused =
            p.values + (form->b_form == B_COLUMNS ? p.n : divide_up(p.n, PANEL)) * form->line_bytes(p.k);
        if (p.balance.is_scaled) header.scales = (size_t)(p.scales - packed), unused += p.n * sizeof(float);
        if (p.balance.is_lifted) header.lifts = (size_t)(p.lifts - packed);
        memset(unused, 0, (size_t)((p.balance.is_lifted ? p.lifts : packed + bytes) - unused));
    }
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
    const struct target target = halfk_target();
    if (!is_empty && precision != HALFK_NORMWISE && !names->packs_infinities)
        TRY(halfk_check_half_range(call, names->b.data, target, b, k, n));
    pack((struct packing){target, precision, n, k, .b = b}, packed, bytes);
    return HALFK_OK;
}

halfk_status halfk_pack_b(size_t n, size_t k, halfk_matrix b, void *packed) {
    return halfk_run_pack_b(__func__, &halfk_native_names, HALFK_ACCURATE, n, k, b, packed);
}

halfk_status halfk_pack_b_for(halfk_precision precision, size_t n, size_t k, halfk_matrix b, void *packed) {
    return halfk_run_pack_b(__func__, &halfk_native_names, precision, n, k, b, packed);
}
