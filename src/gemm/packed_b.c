#include "packed_b.h"

#include "arguments.h"
#include "runtime/target.h"
#include "staging.h"

#include <string.h>

struct header {
    char layout[16];
    uint64_t n, k;
};

/* Kernels that need other panels must take another name. */
static const char panel_layout[16] = "halfk k16 fp16";

size_t halfk_packed_b_size(size_t n, size_t k) {
    size_t panels = divide_up(n, PANEL);
    if (!fits_in_memory(panels, k, PANEL_ROW_BYTES)) return 0;
    size_t bytes = PACKED_HEADER_BYTES + panels * k * PANEL_ROW_BYTES;
    return bytes <= PTRDIFF_MAX ? bytes : 0;
}

halfk_status halfk_check_packed_b(const char *call, const struct gemm_names *names,
                                  const halfk_gemm_args *args) {
    struct header header;
    memcpy(&header, args->b.data, sizeof header);
    if (memcmp(header.layout, panel_layout, sizeof panel_layout) != 0)
        return INVALID(call, "%s is given as packed, but was not packed for these kernels", names->b.data);
    if (header.n == args->n && header.k == args->k) return HALFK_OK;
    return INVALID(call, "%s (%zu) and %s (%zu) are not those that %s was packed for: %zu and %zu", names->n,
                   args->n, names->k, args->k, names->b.data, (size_t)header.n, (size_t)header.k);
}

/* Up to STAGED_HALVES of F32, or any amount of F16; one panel, if B is transposed. */
static void pack_piece(const struct kernels *kernels, halfk_matrix b, halfk_tile piece, char *panels,
                       size_t panel_stride) {
    halfk_f16 room[STAGED_HALVES];
    if (b.layout == HALFK_ROW_MAJOR) {
        struct halves rows = as_halves(kernels, b, piece, room);
        kernels->packing->to_panels((const char *)rows.data, rows.ld * sizeof(halfk_f16), piece.rows,
                                    piece.columns, panels, panel_stride);
        return;
    }
    struct halves columns =
        as_halves(kernels, b, (halfk_tile){piece.column, piece.row, piece.columns, piece.rows}, room);
    if (piece.columns < PANEL) memset(panels, 0, piece.rows * PANEL_ROW_BYTES);
    kernels->packing->transpose((const char *)columns.data, columns.ld * sizeof(halfk_f16), piece.columns,
                                piece.rows, panels, PANEL_ROW_BYTES);
}

void halfk_pack_panels(const struct kernels *kernels, halfk_matrix b, halfk_tile part, char *panels,
                       size_t panel_stride) {
    size_t width = b.layout == HALFK_TRANSPOSED ? PANEL : 16 * PANEL;
    size_t depth = b.type == HALFK_F32 ? STAGED_HALVES / width : part.rows;
    for (size_t column = 0; column < part.columns; column += width) {
        for (size_t k = 0; k < part.rows; k += depth) {
            halfk_tile piece = {part.row + k, part.column + column, smaller(depth, part.rows - k),
                                smaller(width, part.columns - column)};
            pack_piece(kernels, b, piece, panels + column / PANEL * panel_stride + k * PANEL_ROW_BYTES,
                       panel_stride);
        }
    }
}

halfk_status halfk_run_pack_b(const char *call, const struct gemm_names *names, size_t n, size_t k,
                              halfk_matrix b, void *packed) {
    bool is_empty = n == 0 || k == 0;
    if (is_empty && !packed) return HALFK_OK;
    if (halfk_packed_b_size(n, k) == 0)
        return INVALID(call, "the packed size overflows: %s is %zu and %s is %zu", names->n, n, names->k, k);
    TRY(check_pointer(call, names->packed, packed));
    if (!is_empty)
        TRY(halfk_check_matrix(call, &names->b, b, (struct named_size){names->k, k},
                               (struct named_size){names->n, n}));

    struct header header = {.n = n, .k = k};
    memcpy(header.layout, panel_layout, sizeof panel_layout);
    memset(packed, 0, PACKED_HEADER_BYTES);
    memcpy(packed, &header, sizeof header);
    if (is_empty) return HALFK_OK;
    b.ld = stride_of(b, k, n);
    struct kernels kernels = select_gemm(halfk_target());
    halfk_pack_panels(&kernels, b, (halfk_tile){0, 0, k, n}, (char *)packed + PACKED_HEADER_BYTES,
                      k * PANEL_ROW_BYTES);
    return HALFK_OK;
}

halfk_status halfk_pack_b(size_t n, size_t k, halfk_matrix b, void *packed) {
    return halfk_run_pack_b(__func__, &halfk_native_names, n, k, b, packed);
}

size_t halfk_packed_b_size_for(halfk_precision precision, size_t n, size_t k) {
    return (unsigned)precision <= HALFK_NORMWISE ? halfk_packed_b_size(n, k) : 0;
}

halfk_status halfk_pack_b_for(halfk_precision precision, size_t n, size_t k, halfk_matrix b, void *packed) {
    TRY(check_enum(__func__, "precision", (int)precision, HALFK_NORMWISE));
    return halfk_run_pack_b(__func__, &halfk_native_names, n, k, b, packed);
}
